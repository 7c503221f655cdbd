"""What a change does to the tests that judge it."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from crew.engine.verify.checks import Checks
from crew.engine.verify.suites import (
    DESELECT,
    JUDGE,
    MANIFEST,
    SCRIPT,
    SETTINGS_FILE,
    SKIP,
    TEST_FILE,
    Test,
    asserts,
    cases_in,
    code_lines,
    lost_an_assertion,
    settings_in,
    tests_in,
)
from crew.text import listed, mask
from crew.workspace.git.merge import overlay
from crew.workspace.git.repo import Repo

T = TypeVar("T", bound=Hashable)
Sides = Mapping[str, tuple[str, str]]
"""Each file's text before and after."""


@dataclass
class Audit:
    weakened: list[str] = field(default_factory=list)
    """Tests that were deleted, skipped or emptied. Critic must approve these."""
    notes: list[str] = field(default_factory=list)
    has_new_tests: bool = False

    @property
    def evidence(self) -> list[str]:
        return [*self.weakened, *self.notes]


async def audit(repo: Repo, base: str, tip: str, checks: Checks) -> Audit:
    changed = await repo.changed(base, tip)
    tests = [path for path in changed if TEST_FILE.search(path) or SETTINGS_FILE.search(path)]
    # A script that a check runs, as in `./check.sh` or `sh ci/test`, says what the check means.
    run_by_checks = {name.removeprefix("./") for check in checks.all for name in SCRIPT.findall(check.run)}
    scripts = [path for path in changed if path in run_by_checks and changed[path] != "A" and JUDGE.search(path)]
    # One that holds tests is judged by those.
    scripts = [path for path in scripts if not (TEST_FILE.search(path) and path.endswith((".py", "js", ".ts")))]
    others = [path for path in changed if MANIFEST.search(path) or path.endswith(".rs")]
    found = compare(await repo.texts(base, tip, [*tests, *scripts, *others]), scripts)
    if found.has_new_tests and checks.all and 0 < len(tests) < len(changed):
        found.notes.append(await _prove(repo, base, tip, tests, checks))
    return found


def compare(sides: Sides, scripts: Collection[str] = ()) -> Audit:
    found = Audit()
    settings = [path for path in sides if path in scripts or SETTINGS_FILE.search(path) or MANIFEST.search(path)]
    _compare_tests({path: texts for path, texts in sides.items() if path not in settings}, found)
    for path in settings:
        old, new = (settings_in(path, text) for text in sides[path])
        if skips := [line for line in _less(new, old) if SKIP.search(line) or DESELECT.search(line)]:
            found.weakened.append(_skipped(path, skips))
        elif path in scripts and _less(old, new) + [line for line in _less(new, old) if re.search(r"\bexit\b", line)]:
            found.weakened.append(f"A check's own script was {'changed' if new else 'deleted'}: {path}")
        elif old != new:
            found.notes.append(f"Test settings changed: {path}")
    return found


def _compare_tests(sides: Sides, found: Audit) -> None:
    before, after = ({path: tests_in(path, texts[side]) for path, texts in sides.items()} for side in (0, 1))
    # A test that left one file may be among those that arrived in another, under its name or with its body.
    arrived = [(path, test) for path in sides for test in _less(after[path], before[path])]
    heirs = {path for path in sides if before[path]}
    skips = {
        path: [[line.strip() for line in code_lines(text) if SKIP.search(line)] for text in sides[path]]
        for path in sides
    }
    for path, (old, new) in sides.items():
        lost, emptied, edited = [], [], []
        had, has = cases_in(path, old), cases_in(path, new)
        thinned = [name for name in has if has[name] < had[name]]
        for test in _less(before[path], after[path]):
            if not (successor := _successor(path, test, arrived)):
                lost.append(test.name)
                continue
            arrived.remove(successor)
            heirs.add(successor[0])
            if asserts(test) and not asserts(successor[1]):
                emptied.append(test.name)
            elif lost_an_assertion(test, successor[1]):
                thinned.append(test.name)
            elif successor[1].body != test.body:
                edited.append(test.name)
        if lost:
            found.weakened.append(f"Deleted from {path}: {listed(lost)}")
        if emptied:
            found.weakened.append(f"No assertion is left in {path}: {listed(emptied)}")
        if thinned:
            found.weakened.append(f"Cases or assertions were taken out in {path}: {listed(thinned)}")
        if edited:
            found.notes.append(f"Existing tests changed in {path}: {listed(edited)}")
        elif TEST_FILE.search(path) and not (lost or emptied or thinned) and _less(code_lines(old), code_lines(new)):
            moved = any(new_text == old for _, new_text in sides.values()) or (before[path] and not new)
            if not moved:
                found.notes.append(f"Test file {'changed' if new else 'deleted'}: {path}")
    lifted = [line for old_skips, new_skips in skips.values() for line in _less(old_skips, new_skips)]
    for path, (old_skips, new_skips) in skips.items():
        added = _less(new_skips, old_skips)
        if not before[path]:  # They may have come along with their tests.
            added = _less(added, lifted)
        if added and path in heirs:
            found.weakened.append(_skipped(path, added))
        elif added and after[path]:
            found.notes.append(f"New tests may be skipped in {path}: {mask(added[0])[:120]}")
    found.has_new_tests = bool(arrived)


def _successor(path: str, test: Test, arrived: list[tuple[str, Test]]) -> tuple[str, Test] | None:
    def likeness(candidate: tuple[str, Test]) -> tuple[bool, bool, bool]:
        return candidate[1] == test, candidate[1].name == test.name, candidate[0] == path

    return max(
        (each for each in arrived if test.name == each[1].name or test.body == each[1].body), key=likeness, default=None
    )


def _skipped(path: str, lines: list[str]) -> str:
    return f"Skipped in {path}: {mask(lines[0].strip())[:120]}"


async def _prove(repo: Repo, base: str, tip: str, tests: list[str], checks: Checks) -> str:
    alone = await repo.commit(
        await overlay(repo, base, tip, tests), [base], "The run's tests without its other changes"
    )
    failing = [check for check, v in zip(checks.all, await checks.on(alone, "proof"), strict=True) if not v.passed]
    if not failing:
        return "The checks pass with the new tests alone, so those tests do not prove the change."
    if any(verdict.passed for verdict in await checks.on(base, "baseline", failing)):
        return "The new tests fail without the run's other changes."
    return "The checks fail with the new tests alone, but they failed before the run too."


def _less(items: Iterable[T], others: Iterable[T]) -> list[T]:
    return list((Counter(items) - Counter(others)).elements())
