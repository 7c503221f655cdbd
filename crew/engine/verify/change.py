"""A change as the experiments see it, and the trees that they make from its two sides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.engine.verify import files, sections
from crew.engine.verify.checks import Checks
from crew.engine.verify.comparison import Inventory, inventory
from crew.workspace.git.merge import overlay, with_files


@dataclass(frozen=True)
class Change:
    """One that has no failure left for its author."""

    run: Run
    checks: Checks
    base: str
    tip: str
    changed: dict[str, str]
    results: dict[str, CheckResult]
    before: dict[str, CheckResult]
    """The results on the base, at least of each check that reports tests."""
    inventories: dict[str, Inventory]
    tests: list[str]
    """The changed files that are on the tests' side."""
    scripts: set[str]
    """The changed files that say what a check runs."""

    @classmethod
    async def of(cls, run: Run, checks: Checks, base: str, tip: str, on_tip: list[CheckResult]) -> "Change":
        changed, results = await run.repo.changed(base, tip), {result.command: result for result in on_tip}
        before = await checks.on_base_so_far([result for result in on_tip if result.tests is not None])
        inventories = {
            command: inventory(before[command].tests or [], result.tests or [], changed)
            for command, result in results.items()
            if command in before
        }
        tests = [path for path in changed if files.is_test(path)]
        scripts = {path for check in checks.all for path in files.scripts_of(check.run, changed)}
        return cls(run, checks, base, tip, changed, results, before, inventories, tests, scripts)

    @property
    def reported_files(self) -> set[str]:
        """Those in which a runner found tests."""
        return {
            test.file for side in (self.before, self.results) for each in side.values() for test in each.tests or ()
        }

    async def texts(self, paths: Iterable[str]) -> dict[str, tuple[str, str]]:
        """Each of these changed files, before and after."""
        wanted = list(paths)
        return await self.run.repo.texts(self.base, self.tip, wanted) if wanted else {}

    async def other_sections(self, side: str) -> dict[str, str]:
        """The files of the base or the tip that hold tests or their settings among other things, each with those of
        the other side."""
        shared = (p for p, how in self.changed.items() if how == "M" and sections.has_sections(p))
        edits = {}
        for path, (old, new) in (await self.texts(p for p in shared if not files.is_test(p))).items():
            tests, code = (old, new) if side == self.tip else (new, old)
            text = sections.with_tests_of(path, tests, code)
            if side == self.tip and path.endswith(".rs"):
                text = sections.with_examples_of(old, text)
            if text != code:
                edits[path] = text
        return edits

    async def mixed(self, side: str, paths: Iterable[str], edits: Mapping[str, str]) -> str:
        """A commit of the base or the tip, with `paths` as the other side has them, and then with `edits`."""
        repo = self.run.repo
        tree = await overlay(repo, side, self.base if side == self.tip else self.tip, paths)
        return await repo.commit(await with_files(repo, tree, edits), [self.base], "An experiment")
