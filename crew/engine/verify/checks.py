"""The checks of one plan: their results by tree, and which of them were failing before it began."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from crew.config.settings import Check
from crew.engine.concurrency import cancel
from crew.engine.executor import describe
from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.errors import CrewError
from crew.journal import events as ev

SLOW_SECONDS = 60.0
"""Checks that take longer than this on the base do not hold up each merge, unless they say `when: merge`."""


def configured(run: Run) -> list[Check]:
    return [*run.settings.checks, *(Check(run=command) for command in run.request.checks)]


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
        return [verdict for running in self._baselines for verdict in await asyncio.shield(running)]

    async def stop_if_red(self) -> None:
        if self._run.request.baseline != "stop":
            return
        if failures := [verdict for verdict in await self.baseline() if verdict.command not in self._goals]:
            raise CrewError(f"A check fails before any work, and --baseline is stop.\n{describe(failures)}")

    async def on(self, commit: str, stage: str, checks: Sequence[Check] | None = None) -> list[CheckResult]:
        run, checks = self._run, self.all if checks is None else checks
        if not checks:
            return []
        # A resume after a failure runs them again: the user may have mended what was missing.
        prefix = (
            f"check/{self._key}/{0 if stage == 'baseline' else run.state.failures}/{await run.repo.tree_of(commit)}"
        )
        if missing := [check for check in checks if f"{prefix}/{check.run}" not in run.state.saved]:
            red = [check.run for check in missing if stage == "proof" or self._is_red(check.run)]
            for verdict in await run.executor.check(commit, missing, stage, red):
                run.emit(ev.Saved(f"{prefix}/{verdict.command}", asdict(verdict)))
        return [CheckResult(**run.state.saved[f"{prefix}/{check.run}"]) for check in checks]

    async def gating(self) -> list[Check]:
        """The checks that a merge must pass, once it is known how they do on the base."""
        saved = self._run.state.saved
        for group, running, deadline in self._gates:
            if optional := [check.run for check in group if check.when == "auto" and f"slow/{check.run}" not in saved]:
                await asyncio.wait([running], timeout=max(deadline - time.monotonic(), 0))
                for command in () if running.done() else optional:
                    self._run.emit(ev.Saved(f"slow/{command}", True))
                    self._run.emit(ev.Notice(f"Checks are slow, so `{command}` gates the result but not each merge."))
            if running.done() or any(check.when == "merge" for check in group):
                await asyncio.shield(running)
        return [c for c in self.all if c.when == "merge" or (c.when == "auto" and f"slow/{c.run}" not in saved)]

    async def gate(self, commit: str) -> list[CheckResult]:
        """The failures that keep a commit from landing. A check that was red gates merges once it has passed."""
        verdicts = await self.on(commit, "merge", await self.gating())
        failures = [verdict for verdict in verdicts if not verdict.passed and not self._is_red(verdict.command)]
        for verdict in verdicts if not failures else ():
            if verdict.passed and self._is_red(verdict.command):
                self._run.emit(ev.Saved(f"green/{self._key}/{verdict.command}", True))
        return failures

    async def blocking(self, verdicts: Iterable[CheckResult]) -> list[CheckResult]:
        """The failures that keep the run from being done."""
        failures = [verdict for verdict in verdicts if not verdict.passed]
        if not failures or self._run.request.baseline != "accept":
            return failures
        failing = [self._checks[v.command] for v in failures if v.command in self._checks.keys() - self._goals]
        accepted = {verdict.command for verdict in await self._run_baseline(failing)}
        return [verdict for verdict in failures if verdict.command not in accepted]

    def _is_red(self, command: str) -> bool:
        return command in self._red and f"green/{self._key}/{command}" not in self._run.state.saved

    async def _run_baseline(self, checks: list[Check]) -> list[CheckResult]:
        failures = [verdict for verdict in await self.on(self._base, "baseline", checks) if not verdict.passed]
        self._red.update(failure.command for failure in failures)
        then = {"fix": " Making it pass is part of the job.", "accept": " That is accepted."}.get(
            self._run.request.baseline, ""
        )
        for failure in failures:
            if failure.command not in self._goals:
                self._run.warn(f"`{failure.command}` failed before any change.{then}")
        return failures
