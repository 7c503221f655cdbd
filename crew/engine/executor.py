"""Runs attempts and checks on this machine."""

import asyncio
from dataclasses import replace
from pathlib import PurePosixPath

from crew.config.settings import Check
from crew.engine.agents.turn import take_turn
from crew.engine.jobs import Attempt, AttemptResult, CheckResult, Job, describe
from crew.engine.run import Run
from crew.engine.verify.checks import LEFT_OUT
from crew.engine.verify.run_check import run_check, run_checks
from crew.journal import events as ev
from crew.text import listed
from crew.workspace.checkout import Checkout
from crew.workspace.git.merge import overlay, unresolved
from crew.workspace.snapshots.snapshot import collect_work
from crew.workspace.worktrees.installs import relock_command
from crew.workspace.worktrees.toolchains import LOCK_FILES


class LocalExecutor:
    remote = False

    def __init__(self, run: Run, exclusive: asyncio.Lock | None = None) -> None:
        """Exclusive checks hold the lock, which a worker shares among its runs."""
        self._run, self._exclusive = run, exclusive or asyncio.Lock()

    async def turn(self, job: Job, checkout: Checkout) -> AttemptResult:
        return await take_turn(self._run, job, checkout)

    async def attempt(self, attempt: Attempt) -> AttemptResult:
        if attempt.job.writes:
            return await self._write(attempt)
        async with self._run.pool.reading(attempt.base) as checkout:
            work = await take_turn(self._run, attempt.job, checkout)
        if attempt.verify and not work.error:
            (result,) = await self.check(attempt.base, [Check(run=attempt.verify)], "verify", [])
            return work if result.passed else replace(work, error=describe([result]))
        return work

    async def check(self, commit: str, checks: list[Check], stage: str, known_red: list[str]) -> list[CheckResult]:
        return await run_checks(self._run, commit, checks, stage, known_red, self._exclusive)

    async def release(self, task: str, *, save: bool = False) -> None:
        await self._run.pool.release(f"{self._run.id}/{task}", save=save)

    async def _write(self, attempt: Attempt) -> AttemptResult:
        run, job = self._run, attempt.job
        checkout = await run.pool.claim(f"{run.id}/{job.task}", attempt.base)
        locks = [path for path in attempt.conflicts if PurePosixPath(path).name in LOCK_FILES]
        if attempt.tree:
            await run.step(f"rebased/{job.task}/{job.turn}", lambda: self._rebase(checkout, attempt, locks))
        only_locks = locks and locks == attempt.conflicts
        work = AttemptResult() if only_locks else await take_turn(run, job, checkout)
        if work.error:
            return work
        relocks = [await self._verify(checkout, relock_command(lock), job.task) for lock in locks]
        base, commit = run.pool.base(checkout), await self._commit_work(job.task, checkout)
        work = replace(work, base=base, commit=commit, files=list(await run.repo.changed(base, commit)))
        if attempt.conflicts and (marked := await unresolved(run.repo, commit, attempt.conflicts)):
            return replace(work, problem=f"Conflict markers are still in: {', '.join(marked)}")
        failures = [result for result in relocks if not result.passed]
        if attempt.verify and not failures:
            run.emit(ev.TaskMoved(job.task, "verifying"))
            result = await self._verify(checkout, attempt.verify, job.task)
            failures = [] if result.passed else [result]
        if not failures:
            await run.pool.park(f"{run.id}/{job.task}", commit)
        return replace(work, problem=describe(failures) or None)

    async def _commit_work(self, task: str, checkout: Checkout) -> str:
        """What no commit can take is kept beside it, and the user is told."""
        run = self._run
        aside = run.pool.aside(f"{run.id}/{task}")
        commit, paths = await collect_work(run.repo, checkout, aside)
        if paths:
            run.warn(f"Left out of {task}'s change, as ignored, {LEFT_OUT}: {listed(paths)}. Copies are in {aside}")
        return commit

    async def _verify(self, checkout: Checkout, command: str, task: str) -> CheckResult:
        """A `verify` that is also a configured check has that check's time limit and exclusiveness."""
        check = next((check for check in self._run.settings.checks if check.run == command), Check(run=command))
        return await run_check(self._run, checkout, check, "verify", self._exclusive, task=task)

    async def _rebase(self, checkout: Checkout, attempt: Attempt, locks: list[str]) -> None:
        repo, tree = self._run.repo, attempt.tree
        assert tree
        if locks:
            tree = await overlay(repo, await repo.commit(tree, [attempt.base], "Conflicted"), attempt.base, locks)
        await self._run.pool.rebase(checkout, attempt.base, tree)
