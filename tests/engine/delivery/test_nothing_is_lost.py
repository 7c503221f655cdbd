"""Random leads, saves, git commands, kills, full disks and undos, against the real shell, git and journal.

Every version of a file that crew takes off the disk must be one `crew undo` away, so each is fetched back at once.
crew's part of a step runs in a forked process, which a fault ends or starves at a random system call.
`CREW_TEST_STEPS` sets about how many steps to take.
"""

import asyncio
import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import git as _  # noqa: F401  (so that no child pays for the import)
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from crew.config.load import Config
from crew.config.settings import Settings
from crew.engine.agents.permissions import agent_shell
from crew.engine.delivery import results
from crew.engine.run import Run
from crew.errors import CrewError
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.workspace.disk import save
from crew.workspace.git import command
from crew.workspace.git.repo import open_repo
from crew.workspace.inplace import scan
from tests.support import scratch

STEPS = int(scratch.OUTER.get("CREW_TEST_STEPS", 40))
START = {".gitignore": "*.db\nup/\n", "a.txt": "a\n", "src/b.txt": "b\n"}
paths = st.sampled_from(["a.txt", "src/b.txt", "src/new/c.txt", "notes", "notes/d", "x.db", "up/scan.pdf", "up/é f"])
SCRIPTS = (
    "mkdir -p \"$(dirname '{0}')\" && echo {2} > '{0}'",
    "echo {2} >> '{0}'",
    "rm -rf '{0}'",
    "mv -T '{0}' '{1}'",
    "rm -rf up src && echo {2} > src",
    "rm -f '{0}' && ln -s {2} '{0}'",
    "chmod +x '{0}'",
    "git clean -fdxq",
    "(sleep 0.05; echo {2} > '{0}') >/dev/null 2>&1 & wait",
)
actions = st.tuples(st.sampled_from([None, *SCRIPTS]), paths, paths)
"""With no script, a file tool's write."""
faults = st.none() | st.tuples(st.sampled_from(["kill", "full"]), st.integers(0, 45))
GIT = ("add -A", "commit -qam Work", "stash -qu", "stash pop -q", "reset -q --hard", "gc -q --prune=now", "clean -fdq")
CALLS = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink", "subprocess.Popen")


def files(top):
    found = {}
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(folder, name) for name in names):
            with open(os.devnull if os.path.islink(path) else path) as file:
                text = f"-> {os.readlink(path)}" if os.path.islink(path) else file.read()
            found[os.path.relpath(path, top)] = text, bool(os.lstat(path).st_mode & 0o100)
    return found


def can_write(top, path):
    above = (top / folder for folder in (top / path).relative_to(top).parents)
    blocked = any(each.is_symlink() or each.is_file() for each in above)
    return not (blocked or (top / path).is_dir() or (top / path).is_symlink())


class Fault:
    """Strikes at the nth call that changes the disk, counted from when it is armed."""

    def __init__(self, fault):
        self.kind, self.left = fault or ("", 0)
        self.armed = False
        sys.addaudithook(self)

    def __call__(self, event, args):
        if not (self.armed and self.kind and event in CALLS) or (event == "open" and not args[2] & os.O_CREAT):
            return
        self.left -= 1
        if self.left < 0 and self.kind == "kill":
            os._exit(0)
        if self.left < 0 and event in ("open", "os.mkdir", "os.symlink", "subprocess.Popen"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def forked(work, fault=None):
    """Runs `work(fault)` in a process of its own. Returns False if it raised an error of crew's."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        code = 0
        try:
            command._THREADS = ThreadPoolExecutor(8)
            asyncio.run(work(Fault(fault)))
        except CrewError:
            code = 1
        except BaseException:
            if not fault or fault[0] != "full":
                os.write(writer, traceback.format_exc().encode())
        os._exit(code)
    os.close(writer)
    with open(reader) as pipe:
        assert not pipe.read()
    return not os.waitpid(child, 0)[1]


class Project(RuleBasedStateMachine):
    def __init__(self, folder, shell, counts):
        super().__init__()
        self.folder, self.shell, self.counts = folder, shell, counts
        self.top, self.runs = scratch.make_repo(folder / "project", START), []
        self.versions = (f"v{number}" for number in itertools.count())
        scratch.write_files(self.top, {"x.db": "data\n", "up/scan.pdf": "scan\n"})

    def save(self, path, text):
        if can_write(self.top, path):
            (self.top / path).parent.mkdir(parents=True, exist_ok=True)
            (self.top / path).write_text(text)
            return True
        return False

    def undo(self, run, fault=None):
        async def work(strike):
            strike.armed = True
            await results.undo(self.top, run)

        return forked(work, fault)

    @rule(path=paths)
    def user_saves(self, path):
        self.counts["steps"] += 1
        self.save(path, f"{next(self.versions)}\n")

    @rule(line=st.sampled_from(GIT))
    def user_runs_git(self, line):
        self.counts["steps"] += 1
        subprocess.run(["git", *line.split()], cwd=self.top, capture_output=True)

    @rule(steps=st.lists(actions, min_size=1, max_size=3), saved=st.none() | paths, fault=faults)
    def lead_works(self, steps, saved, fault):
        """The user saves, if at all, while the last command runs."""
        self.counts["steps"] += len(steps)
        steps = [(script, path, other, next(self.versions)) for script, path, other in steps]
        before, mine, mark = files(self.top), f"{next(self.versions)}\n", self.folder / "saved"
        mark.unlink(missing_ok=True)
        by_hand = None if fault or saved else self.by_hand(steps)
        with contextlib.closing((journal := Journal(self.top)).db):
            name = journal.create()
            journal.append(name, ev.RunStarted(asdict(Request("lead")), {}, None, False))

        async def work(strike):
            config = Config(self.top, Settings.model_validate({"permissions": {"shell": self.shell}}), {})
            journal = Journal(self.top)
            run = Run(journal, journal.state(name), config, await open_repo(self.top), [], lambda run: None)
            async with agent_shell(run, "lead", run.checkout, True, []) as shell:
                await shell.prepare()
                complete = shell._complete

                async def while_the_user_saves(*args):
                    done, strike.armed = await complete(*args), False
                    if self.save(saved, mine):
                        mark.touch()
                    strike.armed = True
                    return done

                strike.armed = True
                for step in steps:
                    script, path, other, version = step
                    if script:
                        shell._complete = while_the_user_saves if saved and step is steps[-1] else complete
                        await shell.run(script.format(path, other, version), timeout=30)
                    elif can_write(self.top, path):
                        old = (self.top / path).read_bytes() if (self.top / path).exists() else None
                        async with run.applier.writing({path: (old, new := f"{version}\n".encode())}):
                            save(self.top / path, new)

        assert forked(work, fault) or fault
        self.counts[fault[0] if fault else "whole"] += 1
        after = files(self.top)
        assert by_hand in (None, after), "it differs from the same commands in the user's own shell"
        if mark.exists():
            assert after[saved][0] == mine, "a save is never replaced"
        owed = before | ({saved: after[saved]} if mark.exists() else {})
        if lasting(after) == lasting(owed):
            return
        self.runs.append(name)
        if not self.undo(name):
            assert mark.exists() and len(steps) > 1, "only an edit of the user's on top of the run's stops an undo"
            assert files(self.top) == after
            return
        undone = files(self.top)
        if (
            mark.exists() and len(steps) > 1
        ):  # The save may have replaced, or have had its folder from, an earlier step.
            assert mine in {text for text, _ in undone.values()}
            owed, undone = ({p: f for p, f in each.items() if not related(p, saved)} for each in (owed, undone))
            undone = {path: file for path, file in undone.items() if file[0] != mine}
            owed = {path: file for path, file in owed.items() if path in undone or file != before.get(saved)}
        assert lasting(undone) == lasting(owed)
        assert self.undo(name) and lasting(files(self.top)) == lasting(after)

    def by_hand(self, steps):
        shutil.rmtree(copy := self.folder / "by-hand", ignore_errors=True)
        shutil.copytree(self.top, copy, symlinks=True)
        for script, path, other, version in steps:
            if script:
                subprocess.run(["bash", "-c", script.format(path, other, version)], cwd=copy, capture_output=True)
            elif can_write(copy, path):
                save(copy / path, f"{version}\n".encode())
        return files(copy)

    @precondition(lambda self: self.runs)
    @rule(which=st.integers(0, 5), fault=faults)
    def user_undoes(self, which, fault):
        self.counts["steps"] += 1
        name, before = self.runs[-1 - which % len(self.runs)], lasting(files(self.top))
        count = len(self.state(name).changes)
        self.undo(name, fault)
        if results.is_undoing(self.state(name)) and not self.undo(name):
            assert lasting(files(self.top)) == before, "something is in the way, and nothing was written"
            self.runs.remove(name)
        elif len(self.state(name).changes) == count:
            assert lasting(files(self.top)) == before
        else:
            after = lasting(files(self.top))
            assert self.undo(name) and lasting(files(self.top)) == before
            assert self.undo(name) and lasting(files(self.top)) == after
            self.counts["undos"] += 1

    def state(self, name) -> RunState:
        with contextlib.closing((journal := Journal(self.top)).db):
            return journal.state(name)


def related(a, b):
    return a == b or a.startswith(f"{b}/") or b.startswith(f"{a}/")


def lasting(found):
    """Without the draft that a killed write leaves."""
    return {path: file for path, file in found.items() if not os.path.basename(path).startswith(".crew-")}


@pytest.mark.timeout(0 if STEPS > 100 else 300)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("shell", [pytest.param("auto", marks=pytest.mark.needs("bwrap")), "allow"])
def test_every_version_is_on_disk_or_one_undo_away(tmp_path, shell, monkeypatch):
    if shell == "auto":  # As in a large tree.
        monkeypatch.setattr(scan, "WATCH_FROM", 0)
    numbers, counts = itertools.count(), Counter()
    limits = settings(max_examples=max(STEPS // 20, 1), stateful_step_count=15, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Project(tmp_path / str(next(numbers)), shell, counts), settings=limits)
    print(dict(counts))
    assert counts["steps"]
