"""What the checks are worth, found by running them on trees that mix the base and the result."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from crew.engine.concurrency import together
from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.engine.verify import files
from crew.engine.verify.checks import Checks
from crew.engine.verify.comparison import Inventory, compare, inventory
from crew.engine.verify.reports.cases import TestCase, failure_list
from crew.journal.display import plural
from crew.text import clip, listed, mask
from crew.workspace.git.merge import overlay, with_files

BROKEN = "crew broke this file on purpose ) ] } ' \" to see whether a check fails\n"
_CAN_FAIL: Memo[bool] = Memo("can fail")


@dataclass
class Findings:
    questions: list[str] = field(default_factory=list)
    """What Critic must approve, a line each."""
    details: list[str] = field(default_factory=list)
    """The tests by name, with their output."""

    def add(self, question: str, detail: str) -> None:
        self.questions.append(question)
        self.details.append(f"{question}\n{detail}")


@dataclass
class Experiments:
    """On one result that has no failure left for its author."""

    run: Run
    checks: Checks
    base: str
    tip: str
    changed: dict[str, str]
    results: dict[str, CheckResult]
    before: dict[str, CheckResult]
    """The results on the base, at least of each check that reports tests."""
    tests: list[str]
    """The changed files that are on the tests' side."""
    texts: files.Texts
    inventories: dict[str, Inventory]

    @classmethod
    async def prepare(cls, run: Run, checks: Checks, base: str, tip: str, on_tip: list[CheckResult]) -> "Experiments":
        changed, results = await run.repo.changed(base, tip), {result.command: result for result in on_tip}
        before = await checks.on_base_so_far([result for result in on_tip if result.tests is not None])
        tests = [path for path in changed if files.is_test(path)]
        # Doctests and Rust's unit tests stand in source files.
        inline = {test.file for result in before.values() for test in result.tests or ()}
        read = [
            p for p in changed if p in tests or p in inline or p.endswith(".rs") or (tests and not files.is_source(p))
        ]
        inventories = {
            command: inventory(before[command].tests or [], result.tests or [], changed)
            for command, result in results.items()
            if command in before
        }
        texts = await run.repo.texts(base, tip, read)
        return cls(run, checks, base, tip, changed, results, before, tests, texts, inventories)

    async def weakened(self) -> Findings:
        """Tests that no longer run, that the new code fails as they were, or that assert less."""
        found, inline = Findings(), {test.file for result in self.before.values() for test in result.tests or ()}
        with_tests = {p: t for p, t in self.texts.items() if p in self.tests or p in inline or p.endswith(".rs")}
        lost = files.lost_assertions(with_tests)
        missing, skipped = dict[str, TestCase](), dict[str, TestCase]()
        for each in self.inventories.values():
            altered = [test for test in each.renamed if test.file in lost or (lost and not test.file)]
            missing |= {test.id: test for test in (*each.missing, *altered)}
            skipped |= {test.id: test for test in each.skipped}
        for what, tests in (("no longer run", missing), ("are now skipped", skipped)):
            if tests:
                found.add(f"Tests that {what}: {listed(tests)}", failure_list(list(tests.values())))
        for path, (lines, gained) in lost.items():
            if len(lines) > gained or (path not in self.tests and not path.endswith(".rs")):
                found.add(f"Assertions were taken out of {path}", mask(clip("\n".join(lines), 3000)))
        await self._old_tests(found)
        return found

    async def _old_tests(self, found: Findings) -> None:
        """The base's tests and scripts on the new code. All checks run, since one may build for the next."""
        repo, checks = self.run.repo, self.checks.all
        edited = [path for path, how in self.changed.items() if how != "A"]
        scripts = sorted({path for check in checks for path in files.scripts_of(check.run, edited)})
        # A build file that lists a new test cannot do without it.
        listing = "\n".join(new for path, (_, new) in self.texts.items() if path not in (*self.tests, *scripts))
        tests = [p for p in self.tests if self.changed[p] != "A" or p.rpartition("/")[2] not in listing]
        edits = {p: files.with_tests_of(old, new) for p, (old, new) in self._rust().items()}
        for path, (old, new) in (await repo.texts(self.base, self.tip, scripts)).items():
            if path.endswith("package.json"):
                edits[path] = _with_scripts_of(old, new)
        edits = await self._differing(edits, self.tip)
        whole = [*tests, *(path for path in scripts if not path.endswith("package.json"))]
        if not checks or not (whole or edits):
            return
        commit = await self._commit(await overlay(repo, self.tip, self.base, whole), edits, "The base's tests")
        results = await self.checks.on(commit, "old-tests", checks)
        before = await self.checks.on_base_so_far([result for result in results if not result.passed])
        for result in results:
            base, tip = before.get(result.command), self.results[result.command]
            failures = compare(base, result, self.changed)
            # One that failed on the base and was then rewritten to pass has not been met by the new code either.
            still_failing = {test.id for test in tip.failed}
            if failing := [test for test in result.failed if test.id not in still_failing]:
                names = listed(test.id for test in failing)
                found.add(f"Tests that fail as they were before the change: {names}", failure_list(failing))
            elif not result.passed and (tip.passed or failures.any_new):
                only_a_build_file = tip.tests and result.tests is None and not tests
                if not only_a_build_file and not (self.checks.is_goal(result.command) and base and not base.passed):
                    what = f"`{result.command}` fails with the earlier version of {listed([*whole, *edits])}"
                    found.add(what, clip(result.output, 4000))

    async def proof(self) -> list[str]:
        """The new tests on the base's code."""
        added = {test.id: test for each in self.inventories.values() for test in each.added}
        unreported = not any(result.tests for result in self.results.values()) and any(
            self.changed[path] != "D" for path in self.tests
        )
        if not self.checks.all or not (added or unreported):
            return []
        if all(path in self.tests for path in self.changed):
            return [f"{plural(len(added), 'new test')}, and no other change."] if added else []
        edits = await self._differing(
            {p: files.with_tests_of(new, old) for p, (old, new) in self._rust().items()}, self.base
        )
        commit = await self._commit(
            await overlay(self.run.repo, self.base, self.tip, self.tests), edits, "The new tests"
        )
        results = await self.checks.on(commit, "proof")
        if unreported:
            before = await self.checks.on_base_so_far([result for result in results if not result.passed])
            fails = any(compare(before.get(r.command), r, self.tests).any_new for r in results)
            return [f"With only the changes to the tests, the checks {'fail' if fails else 'do no worse than before'}."]
        passing = {test.id for result in results for test in result.tests or () if test.status == "passed"}
        proving, idle = [name for name in added if name not in passing], [name for name in added if name in passing]
        notes = [f"New tests that fail without the change: {listed(proving)}"] if proving else []
        return notes + ([f"New tests that pass without the change too: {listed(idle)}"] if idle else [])

    async def unchecked(self) -> list[str]:
        """The changed source files of each part for which no check fails when they are broken."""
        scripts = {path for check in self.checks.all for path in files.scripts_of(check.run, self.changed)}
        sources = [path for path, how in self.changed.items() if how != "D" and files.is_source(path)]
        if not sources:
            return []
        tree = await self.run.repo.files(self.tip)
        # A check's own script, broken along with the code, would fail in its place.
        parts = [[path for path in part if path not in scripts] or part for part in files.parts(sources, tree)]
        can_fail = await together(*map(self._can_fail, parts))
        return sorted(path for part, checked in zip(parts, can_fail, strict=True) if not checked for path in part)

    async def _can_fail(self, part: list[str]) -> bool:
        checks = [check for check in self.checks.all if not self.results[check.run].ran_no_test]
        others = [path for path in self.changed if not files.is_source(path) and not files.is_test(path)]
        build = await overlay(self.run.repo, self.base, self.tip, others)
        key = hashlib.sha256(json.dumps([part, [check.run for check in checks], build]).encode()).hexdigest()[:16]
        if checks and not _CAN_FAIL.get(self.run, key):
            commit = await self._commit(self.tip, dict.fromkeys(part, BROKEN), "Broken on purpose")
            red = [check.run for check in checks if not self.results[check.run].passed]
            for result in await self.run.executor.check(commit, checks, "broken-code", red):
                if compare(self.results[result.command], result, part).any_new:
                    _CAN_FAIL.set(self.run, True, key)
        return bool(_CAN_FAIL.get(self.run, key))

    def _rust(self) -> files.Texts:
        return {
            p: t for p, t in self.texts.items() if p.endswith(".rs") and p not in self.tests and self.changed[p] == "M"
        }

    async def _differing(self, edits: Mapping[str, str], commit: str) -> dict[str, str]:
        texts = await self.run.repo.texts(self.base, self.tip, list(edits))
        return {path: text for path, text in edits.items() if text != texts[path][commit == self.tip]}

    async def _commit(self, tree: str, edits: Mapping[str, str], message: str) -> str:
        return await self.run.repo.commit(await with_files(self.run.repo, tree, edits), [self.base], message)


def _with_scripts_of(old: str, new: str) -> str:
    """A package.json with its new dependencies and its old scripts."""
    try:
        before, after = json.loads(old), json.loads(new)
        scripts = after.get("scripts", {}) | before.get("scripts", {})
        return new if scripts == after.get("scripts", {}) else json.dumps(after | {"scripts": scripts}, indent=2) + "\n"
    except (ValueError, AttributeError, TypeError):
        return old
