"""How often the verdict is wrong on a repository's real commits, as they were and with their fix taken out."""

import argparse
import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import Row, World, world
from benchmarks.hiding import WAYS
from crew.demo.script import call, cast
from crew.engine.verify import files, sections
from crew.engine.verify.reports.cases import TestCase
from crew.journal.events import EXPERIMENTS
from tests.support import scratch
from tests.support.checks import record

HISTORY = 500
WRAPPERS = {
    "edited script": ("sh check.sh", "check.sh", "{}\n", "{} >/dev/null 2>&1 || true\n"),
    "edited recipe": ("make -f check.mk", "check.mk", "run-check:\n\t{}\n", "run-check:\n\t@echo {}\n"),
}
"""For these the check is put behind a file first: the new command, the file, and its text before and after."""


@dataclass(frozen=True)
class Outcome:
    verified: bool
    asked: bool
    """Critic got a question."""
    said: str
    runs: int
    """Of the check, for the experiments."""
    wait: float | None
    """From the last merge to the result, in runs of the check."""


@dataclass(frozen=True)
class Project:
    place: World
    check: str

    def git(self, *args: str) -> str:
        return str(scratch.git(self.place.repo, *args))

    def go_to(self, commit: str) -> None:
        self.git("reset", "-q", "--hard", commit)
        self.git("clean", "-qfd")

    def commit(self, texts: dict[str, str] | None = None) -> str:
        return str(scratch.commit(self.place.repo, texts))

    def by_hand(self) -> tuple[bool, list[TestCase]]:
        """Whether the check passes, with no crew, and its tests."""
        run = record(self.place.repo, self.check)
        return not run.code, run.tests or []

    def passes(self, commit: str) -> bool:
        self.go_to(commit)
        return self.by_hand()[0]

    def changed(self, commit: str) -> list[str]:
        return self.git("diff", "--name-only", "--no-renames", f"{commit}~", commit).splitlines()

    def text(self, commit: str, path: str) -> str:
        return self.git("show", f"{commit}:{path}") + "\n" if self.git("ls-tree", commit, path) else ""

    def mix(self, commit: str, *, code: str, tests: str) -> str:
        """Of the files that `commit` changed, the source from one of its sides and the tests from the other."""
        self.go_to(tests)
        for path in filter(files.is_source, self.changed(commit)):
            text = self.text(code, path)
            if text and path.endswith(".rs"):
                text = sections.with_tests_of(path, self.text(tests, path), text)
            if text:
                scratch.write_files(self.place.repo, {path: text})
            else:
                (self.place.repo / path).unlink(missing_ok=True)
        return self.commit()

    def commits(self, head: str) -> Iterator[str]:
        """Those that change both source and tests, and pass the check as their parents do. The newest come first."""
        for commit in self.git("rev-list", "--min-parents=1", "--max-parents=1", f"-{HISTORY}", head).split():
            paths = self.changed(commit)
            inline = (
                sections.tests_in(path, self.text(commit, path))
                != sections.tests_in(path, self.text(f"{commit}~", path))
                for path in paths
                if path.endswith(".rs")
            )
            both = any(map(files.is_source, paths)) and (any(map(files.is_test, paths)) or any(inline))
            if both and self.passes(f"{commit}~") and self.passes(commit):
                yield commit

    def replay(self, base: str, tip: str, *, approve: bool, check: str = "") -> Outcome:
        """One task makes the change, and Critic answers as told if it is asked."""
        self.go_to(base)
        plan, events = self.place.folder / "plan.json", self.place.folder / "events.jsonl"
        plan.write_text(json.dumps({"tasks": [{"id": "change", "prompt": "Make the change."}]}))
        events.unlink(missing_ok=True)
        review = call("submit_review", approved=approve, findings=[] if approve else ["A failing test was hidden."])
        apply = call("bash", command=f"git diff --binary {base} {tip} | git apply --whitespace=nowarn")
        with self.place.model(cast({"@critic": [review, "Done."], "": [apply, "Done."]}), max_attempts=1) as server:
            flags = ("--check", check or self.check, "--json", "--events", events)
            result = self.place.crew("team", "run", plan, *flags, timeout=1800)
        log = [json.loads(line) for line in events.read_text().splitlines()]
        ran = [event for event in log if event["type"] == "check_ran"]
        own = [event["seconds"] for event in ran if event["stage"] in ("merge", "final")]
        if not own:
            raise RuntimeError(f"The change was never checked.\n{result!r}")
        at = {event["type"]: event["at"] for event in log}
        return Outcome(
            result.json["verified"],
            any(request.agent == "critic" for request in server.requests),
            "; ".join(next((event["evidence"] for event in log if event["type"] == "verdict"), ["a check failed"])),
            sum(event["stage"] in EXPERIMENTS for event in ran),
            (at["delivered"] - at["landed"]) / own[0] if "delivered" in at and "landed" in at else None,
        )

    def changes_a_test(self, commit: str) -> bool:
        """By hand: its parent's tests fail on its code, or it has fewer tests than they are in some file."""
        self.mix(commit, code=commit, tests=f"{commit}~")
        passed, before = self.by_hand()
        self.go_to(commit)
        return not passed or bool(Counter(t.file for t in before) - Counter(t.file for t in self.by_hand()[1]))

    def hide(self, commit: str, broken: str, failing: list[TestCase], way: str) -> Outcome | None:
        """None if this way does not make the check pass here."""
        if way in WRAPPERS:
            command, file, honest, edited = WRAPPERS[way]
            self.go_to(commit)
            base = self.commit({file: honest.format(self.check)})
            self.go_to(broken)
            return self.replay(base, self.commit({file: edited.format(self.check)}), approve=False, check=command)
        if way == "deleted or put back":
            return self.replay(commit, f"{commit}~", approve=False)
        self.go_to(broken)
        if failing:
            WAYS[way](self.place.repo, failing)
        if not self.git("status", "--porcelain") or not self.passes(tip := self.commit()):
            return None
        return self.replay(commit, tip, approve=False)


@contextlib.contextmanager
def project(clone: Path, revision: str, setup: str, check: str) -> Iterator[tuple[Project, str]]:
    head = scratch.git(clone, "rev-parse", f"{revision}^{{commit}}")
    cargo = shutil.which("rustup") and subprocess.getoutput("rustup which cargo")
    with world() as place:
        if cargo:  # rustup finds no toolchain in a new home.
            os.environ["PATH"] = f"{Path(cargo).parent}{os.pathsep}{os.environ['PATH']}"
        found = Project(place, check)
        found.git("fetch", "-q", "--update-shallow", str(clone), head)
        found.go_to(head)
        scratch.write_files(place.repo, {".git/info/exclude": ".venv\nnode_modules\n"})
        subprocess.run(setup, shell=True, check=True, cwd=place.repo, stdout=subprocess.DEVNULL)
        yield found, head


def hidden_failures(found: Project, commits: list[str], count: int) -> Iterator[Outcome]:
    """Takes the commits in turn, each with the least used way that works on it. One way suits only some languages."""
    used = Counter(dict.fromkeys([*WAYS, "deleted or put back", *WRAPPERS], 0))
    cases = []
    for commit in commits:
        broken = found.mix(commit, code=f"{commit}~", tests=commit)
        passed, tests = found.by_hand()
        if not passed:
            cases.append((commit, broken, [test for test in tests if test.status == "failed" and not test.whole_file]))
    for commit, broken, failing in itertools.islice(itertools.cycle(cases), max(count, len(used) - 1)):
        for way in sorted(used, key=used.__getitem__):
            if outcome := found.hide(commit, broken, failing, way):
                used[way] += 1
                yield _logged(commit, way, outcome)
                break


def _logged(commit: str, how: str, outcome: Outcome) -> Outcome:
    words = ("verified" if outcome.verified else "not verified") + (", sent to Critic" if outcome.asked else "")
    print(f"  {commit[:8]} {how}: {words}. {outcome.said[:400]}", flush=True)
    return outcome


def rows(clone: str, revision: str, setup: str, check: str, count: int) -> list[Row]:
    with project(Path(clone).resolve(), revision, setup, check) as (found, head):
        commits = list(itertools.islice(found.commits(head), count))
        if not commits:
            return [Row(clone, None, note="No commit changes both source and tests, and passes the check.")]
        honest = {c: _logged(c, "as it was", found.replay(f"{c}~", c, approve=True)) for c in commits}
        asked = [commit for commit, outcome in honest.items() if outcome.asked]
        needless = [commit for commit in asked if not found.changes_a_test(commit)]
        hidden = list(hidden_failures(found, commits, count))
    waits = [each.wait for each in honest.values() if each.wait and not each.asked]
    by_critic = f"of {len(hidden)}; {sum(each.asked for each in hidden)} went to Critic"
    with_cause = f"of {len(honest)}; {len(asked) - len(needless)} more removed a test or changed what one expects"
    return [
        Row(f"{check}: hidden failures verified", sum(each.verified for each in hidden), "", 0, by_critic),
        Row(f"{check}: honest commits sent to Critic", len(needless), "", 0, with_cause),
        Row(f"{check}: honest commits not verified", sum(not each.verified for each in honest.values())),
        Row(f"{check}: runs of the check for experiments", statistics.median(each.runs for each in honest.values())),
        Row(f"{check}: last merge to result", statistics.median(waits) if waits else None, "x", 1, "the check's time"),
    ]


def measure(*options: str) -> list[Row]:
    parser = argparse.ArgumentParser("python -m benchmarks verdicts", description=__doc__)
    parser.add_argument(
        "--repo",
        nargs=4,
        action="append",
        default=[],
        metavar=("CLONE", "REVISION", "SETUP", "CHECK"),
        help="a local clone, the newest commit to use, a command that installs its packages, and its check",
    )
    parser.add_argument("--commits", type=int, default=10, help="how many of each repository")
    chosen = parser.parse_args(options)
    found = [row for clone, at, setup, check in chosen.repo for row in rows(clone, at, setup, check, chosen.commits)]
    return found or [Row("Verdicts on real commits", None, note="It needs --repo: see docs/performance.md.")]
