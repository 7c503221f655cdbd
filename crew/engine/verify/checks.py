"""The checks of one plan: their results by tree, and which of them were failing before it began."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from crew.config.settings import Check
from crew.engine.concurrency import cancel
from crew.engine.jobs import CheckResult, describe
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import listed
from crew.workspace.snapshots.index import left_out
from crew.workspace.worktrees.missing import not_copied

SLOW_SECONDS = 60.0
"""Checks that take longer than this on the base do not hold up each merge, unless they say `when: merge`."""
LEFT_OUT = "named like a secret, over 100 MB or in another repository"
_RESULTS: Memo[tuple[bool, str]] = Memo("check result")
_SLOW: Memo[bool] = Memo("slow")
_GREEN: Memo[bool] = Memo("green")


def configured(run: Run) -> list[Check]:
    return [*run.settings.checks, *(Check(run=command) for command in run.request.checks)]


def warn_of_left_out(run: Run) -> None:
    """Call this after a snapshot of the user's tree that worktrees will be made from."""
    if paths := not_copied(run.config.root, left_out(run.repo), run.settings.workspace.copy_):
        run.warn(
            f"Tasks and checks do not get these untracked files, as {LEFT_OUT}: {listed(paths)}. "
            "Name any that they need in workspace.copy."
        )


class Checks:
    def __init__(self, run: Run, key: str, base: str) -> None:
        self._run, self._key, self._base = run, key, base
        self._checks: dict[str, Check] = {}
        self._goals: set[str] = set()
        self._baselines: list[asyncio.Future[list[CheckResult]]] = []
        self._gates: list[tuple[list[Check], asyncio.Future[list[CheckResult]], float]] = []
        """Checks that may gate merges, their run on the base, and the moment from which they count as slow."""
        self._red: set[str] = set()

    @property
    def all(self) -> list[Check]:
        return list(self._checks.values())

    def add(self, checks: Iterable[Check], *, goals: bool = False, baseline: bool = True) -> None:
        """Add checks, and start running them on the base. `goals` describe the work to come, so they may fail there."""
        new = {check.run: check for check in checks if check.run not in self._checks}
        self._checks |= new
        self._goals.update(new if goals else ())
        for final in (False, True) if baseline else ():
            if group := [check for check in new.values() if (check.when == "final") == final]:
                self._baselines.append(asyncio.ensure_future(self._run_baseline(group)))
                if not final:
                    self._gates.append((group, self._baselines[-1], time.monotonic() + SLOW_SECONDS))

    async def close(self) -> None:
        await cancel(self._baselines)

    async def baseline(self) -> list[CheckResult]:
        """The checks that fail on the base."""
        return [result for running in self._baselines for result in await asyncio.shield(running)]

    async def stop_if_red(self) -> None:
        if self._run.request.baseline != "stop":
            return
        if failures := [result for result in await self.baseline() if result.command not in self._goals]:
            raise CrewError(f"A check fails before any work, and --baseline is stop.\n{describe(failures)}")

    async def on(
        self, commit: str, stage: str, checks: Sequence[Check] | None = None, *, fresh: bool = False
    ) -> list[CheckResult]:
        """Each check runs once for a tree, unless it is wanted `fresh`."""
        run, checks = self._run, self.all if checks is None else checks
        if not checks:
            return []
        # A resume after a failure runs them again: the user may have mended what was missing.
        key = f"{self._key}/{0 if stage == 'baseline' else run.state.failures}/{await run.repo.tree_of(commit)}"
        known = {c.run: CheckResult(c.run, *kept) for c in checks if (kept := _RESULTS.get(run, f"{key}/{c.run}"))}
        if missing := [check for check in checks if fresh or check.run not in known]:
            red = [check.run for check in missing if stage == "proof" or self._is_red(check.run)]
            for result in await run.executor.check(commit, missing, stage, red):
                known[result.command] = result
                _RESULTS.set(run, (result.passed, result.output), f"{key}/{result.command}")
        return [known[check.run] for check in checks]

    async def gating(self) -> list[Check]:
        """The checks that a merge must pass, once it is known how they do on the base."""
        run = self._run
        for group, running, deadline in self._gates:
            if optional := [check.run for check in group if check.when == "auto" and not _SLOW.get(run, check.run)]:
                await asyncio.wait([running], timeout=max(deadline - time.monotonic(), 0))
                for command in () if running.done() else optional:
                    _SLOW.set(run, True, command)
                    run.emit(ev.Notice(f"Checks are slow, so `{command}` gates the result but not each merge."))
            if running.done() or any(check.when == "merge" for check in group):
                await asyncio.shield(running)
        return [c for c in self.all if c.when == "merge" or (c.when == "auto" and not _SLOW.get(run, c.run))]

    async def gate(self, commit: str) -> list[CheckResult]:
        """The failures that keep a commit from landing. A check that was red gates merges once it has passed."""
        results = await self.on(commit, "merge", await self.gating())
        failures = [result for result in results if not result.passed and not self._is_red(result.command)]
        for result in results if not failures else ():
            if result.passed and self._is_red(result.command):
                _GREEN.set(self._run, True, f"{self._key}/{result.command}")
        return failures

    async def blocking(self, results: Iterable[CheckResult]) -> list[CheckResult]:
        """The failures that keep the run from being done."""
        failures = [result for result in results if not result.passed]
        if not failures or self._run.request.baseline != "accept":
            return failures
        failing = [self._checks[v.command] for v in failures if v.command in self._checks.keys() - self._goals]
        accepted = {result.command for result in await self._run_baseline(failing)}
        return [result for result in failures if result.command not in accepted]

    def _is_red(self, command: str) -> bool:
        return command in self._red and not _GREEN.get(self._run, f"{self._key}/{command}")

    async def _run_baseline(self, checks: list[Check]) -> list[CheckResult]:
        failures = [result for result in await self.on(self._base, "baseline", checks) if not result.passed]
        self._red.update(failure.command for failure in failures)
        then = {"fix": " Making it pass is part of the job.", "accept": " That is accepted."}.get(
            self._run.request.baseline, ""
        )
        for failure in failures:
            if failure.command not in self._goals:
                self._run.warn(f"`{failure.command}` failed before any change.{then}")
        return failures
