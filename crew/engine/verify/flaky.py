"""Whether a check that failed and then passed is flaky because of the change."""

from dataclasses import dataclass, replace

from crew.config.settings import Check
from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.engine.run_log import Memo

STEADY_RUNS = 3
"""How often a check must pass on a tree to be called steady there."""
BLAME = "It failed, and then passed on the same files. Without the change it is steady, so look for a race."
_BLAMED: Memo[bool] = Memo("flaky")


@dataclass(frozen=True)
class Flake:
    run: Run
    check: Check
    result: CheckResult
    commit: str
    stage: str

    async def judge(self, base: str, on_base: CheckResult | None) -> CheckResult:
        """A failure, unless the base is no steadier. `on_base` is None if the check fails there every time."""
        run, result = self.run, self.result
        key = f"{await run.repo.tree_of(self.commit)}/{self.check.run}"
        if _BLAMED.get(run, key):  # Its author has looked, and changed nothing.
            cleared = await self._steady(self.commit, self.stage, STEADY_RUNS)
            why = f"it failed once, then passed {STEADY_RUNS + 1} times on the same tree"
        else:
            why = "it fails now and then without the change too"
            cleared = bool(
                on_base and (self._shows(on_base) or not await self._steady(base, "baseline", STEADY_RUNS - 1))
            )
        if not cleared:
            _BLAMED.set(run, True, key)
            return replace(result, passed=False, output=f"{result.output}\n{BLAME}")
        run.warn(f"`{self.check.run}` is flaky: {why}.")
        tests = result.tests and [replace(t, status="passed") if t.status == "failed" else t for t in result.tests]
        return replace(result, flaky=False, tests=tests)

    def _shows(self, other: CheckResult) -> bool:
        if flaky := {test.id for test in self.result.failed}:
            return flaky <= {test.id for test in other.failed}
        return other.flaky or not other.passed

    async def _steady(self, commit: str, stage: str, times: int) -> bool:
        for _ in range(times):
            (again,) = await self.run.executor.check(commit, [self.check], stage, [self.check.run])
            if self._shows(again) or (commit == self.commit and not again.passed):
                return False
        return True
