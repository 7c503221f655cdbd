"""How one run of a check differs from another, test by test."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from crew.engine.jobs import CheckResult
from crew.engine.verify.files import is_test
from crew.engine.verify.reports.cases import TestCase, failure_list
from crew.journal.events import TestCounts


@dataclass(frozen=True)
class Failures:
    """Those of a check on the result, kept apart by whether the base has them too."""

    result: CheckResult
    new: list[TestCase]
    old: list[TestCase]
    any_new: bool
    """Also true of a failure that no test explains."""

    @property
    def passed(self) -> bool:
        return self.result.passed and not self.new

    @property
    def counts(self) -> TestCounts | None:
        if self.result.tests is None:
            return None
        seen = Counter(test.status for test in self.result.tests)
        new, old = ([test.id for test in tests] for tests in (self.new, self.old))
        return TestCounts(
            passed=seen["passed"], failed=seen["failed"], skipped=seen["skipped"], new_failures=new, old_failures=old
        )

    def describe(self, *, fix_old: bool) -> str:
        """For the agent that has to deal with them."""
        head = f"`{self.result.command}` failed:\n"
        if not self.old:
            before = "" if self.any_new else "\nIt failed before the run too, and making it pass is part of the job."
            return head + self.result.output.strip() + before
        new = failure_list(self.new) or (self.result.output.strip() if self.any_new else "")
        if fix_old:
            old = f"These failed before the run too, and fixing them is part of the job:\n{failure_list(self.old)}"
        else:
            old = f"These failed before the run too. Leave them:\n{failure_list(self.old, messages=False)}"
        return head + f"{new}\n\n{old}".strip()


def compare(base: CheckResult | None, tip: CheckResult, changed: Collection[str]) -> Failures:
    """`changed` are the paths in which the two trees differ."""
    changed = set(changed)
    failed_before = {test.id for test in base.failed} if base else set()
    moved = {test.name for test in base.failed if test.file in changed} if base else set()
    moved -= {test.name for test in tip.tests or () if test.id in failed_before}
    old, new = list[TestCase](), list[TestCase]()
    for test in tip.failed:
        (old if test.id in failed_before or (test.name in moved and test.file in changed) else new).append(test)
    if old and base and not base.passed:  # They failed the check there, whatever its exit code now says.
        tip = replace(tip, passed=False)
    if new or tip.passed or not base or base.passed:
        return Failures(tip, new, old, bool(new) or not tip.passed)
    if tip.failed:
        return Failures(tip, new, old, False)
    # With no failing test to go by, as with a linter, a failure is new if more is said of a file that changed.
    more = _complaints(tip.output, changed) - _complaints(base.output, changed)
    return Failures(tip, new, old, bool(more or base.failed or (base.tests and not tip.tests)))


def _complaints(output: str, changed: Collection[str]) -> Counter[str]:
    names = {path.rpartition("/")[2] for path in changed}
    lines = (line for line in output.splitlines() if not names.isdisjoint(re.findall(r"[\w.-]*\w", line)))
    return Counter(re.sub(r"[\d\s]+", " ", line) for line in lines)


@dataclass(frozen=True)
class Inventory:
    """What became of the base's tests."""

    skipped: list[TestCase]
    missing: list[TestCase]
    moved: list[TestCase]
    """Missing, but a new test elsewhere has their name."""
    renamed: list[TestCase]
    """Missing from a file that changed, with a new test that may be the same."""
    added: list[TestCase]


def inventory(base: Sequence[TestCase], tip: Sequence[TestCase], changed: Collection[str]) -> Inventory:
    now, before, changed = {test.id: test for test in tip}, {test.id for test in base}, set(changed)
    loaded = {test.file for test in tip}
    # Cargo gives a unit test the file of its crate's root.
    rust = any(path.endswith(".rs") for path in changed)

    def touched(test: TestCase) -> bool:
        return not test.file or test.file in changed or (rust and test.file.endswith(".rs") and not is_test(test.file))

    def mended(test: TestCase) -> bool:
        """What did not load was a failure in place of its tests, and goes when it is fixed."""
        holds_tests = is_test(test.file) and not test.file.endswith("conftest.py")
        return test.whole_file and test.status == "failed" and (test.file in loaded or touched(test) or not holds_tests)

    ran = [test for test in base if test.status != "skipped" and not mended(test)]
    skipped = [test for test in ran if test.id in now and now[test.id].status == "skipped"]
    missing = [test for test in ran if test.id not in now]
    added = [test for test in tip if test.id not in before and test.status != "skipped"]

    def pair(key: Callable[[TestCase], object]) -> list[TestCase]:
        """Takes out of both lists the tests that have a counterpart with the same key."""
        counts = Counter(map(key, missing)) & Counter(map(key, added))
        del counts[None]
        _take(added, key, counts.copy())
        return _take(missing, key, counts)

    moved = pair(lambda test: test.name if touched(test) else None)
    moved += pair(lambda test: test.name.rpartition("::")[2] if touched(test) and test.file.endswith(".rs") else None)
    # Cases that come from data or from the code under test change their names while their file stays.
    pair(lambda test: None if touched(test) else function_of(test))
    renamed = (
        pair(function_of)
        + pair(lambda test: test.file if touched(test) else None)
        + pair(lambda test: touched(test) or None)
    )
    return Inventory(skipped, missing, moved, renamed, added)


def function_of(test: TestCase) -> tuple[str, str]:
    """What the cases of one parametrized test share: its file, and its name without the parameters."""
    return test.file, re.split(r"[\[(/]", test.name)[0]


def _take(tests: list[TestCase], key: Callable[[TestCase], object], counts: Counter[object]) -> list[TestCase]:
    taken, kept = list[TestCase](), list[TestCase]()
    for test in tests:
        (taken if counts[key(test)] > 0 else kept).append(test)
        counts[key(test)] -= 1
    tests[:] = kept
    return taken
