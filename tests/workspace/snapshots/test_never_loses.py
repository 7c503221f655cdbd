"""Whatever the user and a run do to a tree, apply and undo lose none of the user's bytes."""

import asyncio
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import event, example, given, settings
from hypothesis import strategies as st

from crew.engine.delivery import results
from crew.errors import CrewError, Refused
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.workspace.disk import parents, remove
from crew.workspace.git.repo import open_repo
from crew.workspace.snapshots import write_tree
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.pool import Pool
from tests.support.scratch import git, make_repo, write_files
from tests.support.trees import contents

LINES = [b"line %d\n" % number for number in range(12)]
START = {"a.txt": b"".join(LINES), "d/b.txt": b"\xff\r\n" * 12, "e": b"\0binary\n", ".gitignore": b"*.log\n"}
PATHS = st.sampled_from([*START, "d", "e/inside", "new é.txt", "x.log", "d/x.log", ".env", "d/deep/er"])
KINDS = st.sampled_from(["insert", "insert", "insert", "replace", "delete", "link", "chmod", "unignore", "ignore"])
EDITS = st.lists(st.tuples(KINDS, PATHS, st.sampled_from([0, 6, 12])), max_size=3)


def perform(root, edits, who):
    """Whatever an edit writes is marked with `who`, and is unique."""
    for number, (kind, name, line) in enumerate(edits):
        path, mark = root / name, f"{who}-{number}"
        if kind in ("unignore", "ignore"):
            remove(root / ".gitignore")
            (root / ".gitignore").write_text(f"# {mark}\n" + (f"*.log\n/{name}\n" if kind == "ignore" else ""))
            continue
        for above in (root / folder for folder in parents(name)):
            if above.is_symlink() or not above.is_dir():
                remove(above)
                above.mkdir()
        plain = path.is_file() and not path.is_symlink()
        if kind == "chmod":
            if plain:
                path.chmod(0o755)
        elif kind == "insert" and plain:
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join([*lines[:line], f"{mark}\n".encode(), *lines[line:]]))
        else:
            remove(path)
            if kind != "delete":
                path.symlink_to(mark) if kind == "link" else path.write_text(f"{mark}\n")


def marks(root, who):
    held = [item.encode() if isinstance(item, str) else item[0] for item in contents(root).values()]
    return {word for data in held for word in data.split() if word.startswith(who.encode())}


async def finished_run(root, work):
    """A run whose one task did `work` in a worktree, and that is not applied yet."""
    repo, journal = await open_repo(root), Journal(root)
    base = await snapshot(repo, repo.checkout)
    async with Pool(repo).borrow(base) as worktree:
        work(worktree.path)
        tip = await snapshot(repo, worktree)
    run = journal.create()
    journal.append(run, ev.RunStarted(asdict(Request("team"))))
    journal.append(run, ev.Delivered(base, tip, list(await repo.changed(base, tip)), False, False))
    journal.append(run, ev.RunEnded("done", 0))
    return run


def attempt(root, operation):
    """Whether it went through. If not, it has changed nothing; either way, the user's words and index are there."""
    before, words, index = contents(root), marks(root, "user"), (root / ".git/index").read_bytes()
    try:
        asyncio.run(operation)
    except CrewError as error:
        assert isinstance(error, Refused) or "Nothing was" in str(error)
        assert contents(root) == before
        return False
    assert marks(root, "user") >= words
    assert (root / ".git/index").read_bytes() == index
    return True


@pytest.mark.parametrize("examples", [12, pytest.param(250, marks=pytest.mark.slow)])
def test_apply_and_undo_lose_nothing_of_the_users(tmp_path, examples):
    template = make_repo(tmp_path / "template", START)

    @settings(max_examples=examples)
    @example([], [("unignore", "e", 0), ("replace", "x.log", 0)], [], [])
    @example([("replace", "x.log", 0)], [("unignore", "e", 0), ("delete", "e", 0)], [], [])
    @example([("replace", "new é.txt", 0)], [("ignore", "new é.txt", 0)], [], [])
    @given(earlier=EDITS, agents=EDITS.filter(bool), meanwhile=EDITS, later=EDITS)
    def check(earlier, agents, meanwhile, later):
        root = shutil.copytree(template, tmp_path / uuid.uuid4().hex)
        perform(root, earlier, "seen")
        run = asyncio.run(finished_run(root, lambda folder: perform(folder, agents, "agent")))
        perform(root, meanwhile, "user-meanwhile")
        before = contents(root)
        if not attempt(root, results.apply(root, run)):
            event("not applied")
            return
        perform(root, later, "user-later")
        edited = contents(root)
        if not attempt(root, results.undo(root, run)):
            assert later or before == edited
            event("not undone")
            return
        assert later or contents(root) == before
        assert attempt(root, results.undo(root, run))
        assert contents(root) == edited

    check()


def test_undo_takes_back_a_file_that_the_user_has_since_ignored(repo):
    run = asyncio.run(finished_run(repo, lambda folder: write_files(folder, {"made.txt": "agent's"})))
    write_files(repo, {".gitignore": "made.txt\n"})
    assert attempt(repo, results.apply(repo, run)) and (repo / "made.txt").exists()
    assert attempt(repo, results.undo(repo, run)) and not (repo / "made.txt").exists()


def test_undo_keeps_an_ignored_file_that_the_run_only_wrote_again(tmp_path):
    root = make_repo(tmp_path / "project", START)
    run = asyncio.run(finished_run(root, lambda folder: write_files(folder, {".gitignore": "", "x.log": "same"})))
    write_files(root, {"x.log": "same"})
    before = contents(root)
    assert attempt(root, results.apply(root, run)) and attempt(root, results.undo(root, run))
    assert contents(root) == before


def test_a_file_that_a_program_is_writing_is_not_replaced(repo):
    run = asyncio.run(finished_run(repo, lambda folder: write_files(folder, {"app.py": "new"})))
    assert attempt(repo, results.apply(repo, run))
    with (repo / "app.py").open("a"):
        assert not attempt(repo, results.undo(repo, run))
    assert attempt(repo, results.undo(repo, run)) and not git(repo, "status", "--porcelain")


def many_changes(folder):
    remove(folder / "d")
    remove(folder / "e")
    write_files(folder, {"a.txt": "changed", "d": "was a folder", "e/inside": "was a file", "new/file": "new"})


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", [0, 2, 5])
def test_a_failed_write_is_taken_back_and_a_killed_undo_is_finished(tmp_path, monkeypatch, step):
    root = make_repo(tmp_path / "project", START)
    before, run, put = contents(root), asyncio.run(finished_run(root, many_changes)), write_tree._put

    def fail_with(error):
        steps = iter(range(100))

        def failing(*arguments):
            if next(steps) == step:
                if error is Killed:
                    arguments[-1].pop_all()  # A process that is killed takes nothing back.
                raise error
            put(*arguments)

        monkeypatch.setattr(write_tree, "_put", failing)

    fail_with(OSError(28, os.strerror(28)))
    with pytest.raises(CrewError, match="No space left"):
        asyncio.run(results.apply(root, run))
    assert contents(root) == before
    monkeypatch.setattr(write_tree, "_put", put)
    assert len(asyncio.run(results.apply(root, run)).files) == 6

    fail_with(Killed)
    with suppress(Killed):
        asyncio.run(results.undo(root, run))
    assert contents(root) != before
    monkeypatch.setattr(write_tree, "_put", put)
    assert not asyncio.run(results.undo(root, run)).applied
    assert contents(root) == before and not git(root, "status", "--porcelain")
