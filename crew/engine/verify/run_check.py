"""Running checks in a worktree of this machine."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from crew.config.settings import Check
from crew.engine.agents.permissions import check_shell
from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.engine.verify.causes import find_cause
from crew.engine.verify.reports.cases import failure_list
from crew.journal import events as ev
from crew.text import clip, listed
from crew.workspace.checkout import Checkout
from crew.workspace.git.merge import overlay
from crew.workspace.shell.shell import Completed, Observer
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.mirror import missed_by

OUTPUT_LIMIT = 12_000


async def run_checks(
    run: Run, commit: str, checks: list[Check], stage: str, known_red: list[str], exclusive: asyncio.Lock
) -> list[CheckResult]:
    """What one check builds stays for the next. What it changes in tracked files does not."""
    repo, results, files = run.repo, list[CheckResult](), await run.repo.tree_of(commit)
    async with run.pool.borrow(commit) as checkout:

        async def restore() -> None:
            await run.pool.rebase(checkout, commit, files)

        for check in checks:
            retries = check.run not in known_red and stage != "broken-code"
            result = await run_check(run, checkout, check, stage, exclusive, retries=retries, restore=restore)
            after = await snapshot(repo, checkout)
            edited = [path for path, how in (await repo.changed(commit, after)).items() if how != "A"]
            files = await overlay(repo, after, commit, edited)
            if edited:
                edits = await repo.commit(await overlay(repo, commit, after, edited), [commit], "Changed by a check")
                result = replace(result, edits=edits)
                await restore()
            results.append(result)
            if stage == "broken-code" and not result.passed and check.run not in known_red:
                break
    return results


async def run_check(
    run: Run,
    checkout: Checkout,
    check: Check,
    stage: str,
    exclusive: asyncio.Lock,
    *,
    task: str | None = None,
    retries: bool = True,
    restore: Callable[[], Awaitable[None]] | None = None,
) -> CheckResult:
    """A failure is tried once more, after `restore` has taken back what the first try left in the files."""
    run.emit(ev.CheckStarted(check.run, stage))
    async with exclusive if check.exclusive else nullcontext():
        done, result = await _once(run, checkout, check)
        seconds = done.seconds
        if not result.passed and retries and not done.timed_out:
            if restore:
                await restore()
            done, again = await _once(run, checkout, check)
            seconds += done.seconds
            result = replace(result, passed=True, flaky=True) if again.passed else again
        if stage == "baseline" and not result.passed and not done.timed_out:

            async def instead(command: str) -> CheckResult:
                return (await _once(run, checkout, check.model_copy(update={"run": command})))[1]

            if cause := await find_cause(run, checkout, result, done.output, instead):
                result = replace(result, cause=cause)
    run.emit(ev.CheckRan(check.run, stage, result.passed, result.output, seconds, result.flaky, task))
    if stage in ev.EXPERIMENTS:
        return result
    for hint in done.hints:
        run.warn(hint)
    if done.offline:
        run.warn(f"`{check.run}` found its port in use, so it ran with a loopback of its own and no other network.")
    if not result.passed and (paths := await asyncio.to_thread(missed_by, checkout, done.output)):
        run.warn(
            f"A check failed in a worktree, which lacks your ignored files: {listed(paths)}. "
            "If it needs them, name them in workspace.copy or make them with workspace.setup."
        )
    return result


async def _once(run: Run, checkout: Checkout, check: Check) -> tuple[Completed, CheckResult]:
    from crew.engine.verify.reports.python import keeping_the_hook
    from crew.engine.verify.reports.recording import Recording

    recordings: list[Recording] = []
    with tempfile.TemporaryDirectory(prefix="reports-", dir=checkout.home, ignore_cleanup_errors=True) as folder:

        def record() -> Recording:
            """The shell may start the command more than once, and the last start counts."""
            recordings.append(Recording(Path(tempfile.mkdtemp(dir=folder)), checkout.path, check.junit))
            return recordings[-1]

        async with check_shell(run, checkout) as shell:
            done = await shell.run(
                check.run, timeout=check.timeout, check=True, observer=Observer(Path(folder), record, keeping_the_hook)
            )
        tests = await asyncio.to_thread(recordings[-1].tests) if recordings else None
    result = CheckResult(check.run, done.code == 0 and not done.timed_out, clip(done.output, 1000), tests)
    if result.passed and not result.failed:
        return done, result
    ending = f"Stopped after {check.timeout:g} s." if done.timed_out else f"Exit code {done.code}."
    said = "" if done.timed_out else failure_list(result.failed)
    return done, replace(result, output=f"{said or clip(done.output, OUTPUT_LIMIT).rstrip()}\n{ending}")
