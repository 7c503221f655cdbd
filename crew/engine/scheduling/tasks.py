"""A task's life: its attempts, what is sent back to its agent, and its end."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Protocol

from crew.engine.agents.memory_hooks import with_memories
from crew.engine.agents.turn import take_turn
from crew.engine.concurrency import cancel
from crew.engine.jobs import Attempt, AttemptResult, Job, MergeRejection
from crew.engine.run import Run
from crew.errors import Stop
from crew.journal import events as ev
from crew.workspace.worktrees.checkout import Checkout

REPORT_AGAIN = "Then give your whole report again, since it replaces the last one."
PUT_RIGHT = (
    "Your work is not accepted yet.\n\n{}\n\nFind the cause and fix it, without weakening any test. " + REPORT_AGAIN
)
CONFLICT = (
    "Other work landed while you worked, and your change is now merged onto it. These files conflict:\n{}\n\n"
    "Read each one. Resolve the conflict markers so that both changes keep their purpose, and remove the markers. "
    "Where one side deleted the file, decide whether it should exist. Leave lock files: crew regenerates them. "
    + REPORT_AGAIN
)
CARRY_ON = "Your last try ended like this: {}\n\nYour work so far is still in place. Finish the job."
UNCHANGED = "This task must change files, and you changed none."


class Target(Protocol):
    """Where a task starts from, and where its change goes."""

    async def tip(self) -> str: ...

    async def land(self, task: str, work: AttemptResult) -> MergeRejection | None: ...


@dataclass(frozen=True)
class Goal:
    verify: str | None = None
    must_change: bool = False
    priority: int = 0


async def consult(run: Run, job: Job, checkout: Checkout) -> AttemptResult:
    """One turn in a checkout that is there already. A task can be consulted again, under another `job.turn`."""
    task, key = run.state.tasks[job.task], f"turn/{job.task}/{job.turn}"
    if key in run.state.saved:
        work = AttemptResult(**run.state.saved[key])
        if task.status == "pending":
            _end(run, job, work)
        return work

    async def turn() -> AttemptResult:
        async with run.slots.hold(job.task):
            _begin(run, job, task.attempts or 1)
            return await take_turn(run, with_memories(run, job), checkout)

    work = await _cancellable(run, job, turn)
    if not work.error:
        run.emit(ev.Saved(key, asdict(work)))
    _end(run, job, work)
    return work


async def perform(run: Run, job: Job, target: Target, goal: Goal) -> bool:
    """Take a task through its attempts until its change has landed or it has failed."""
    if run.state.tasks[job.task].status == "done":
        return True
    work = await _cancellable(run, job, partial(_attempts, run, job, target, goal))
    _end(run, job, work)
    if job.writes and not work.error:
        await run.executor.release(job.task)
    return not work.error


async def _attempts(run: Run, job: Job, target: Target, goal: Goal) -> AttemptResult:
    task, limit = run.state.tasks[job.task], run.settings.max_attempts
    saved, failures, result, changed, bounce = run.state.saved, 0, "", False, None
    if task.failures and f"begun/{run.id}/{job.task}/{task.failures - 1}.1" in saved:
        job = replace(job, prompt=CARRY_ON.format(saved.get(f"failed/{job.task}")))
    for number in itertools.count(1):
        job = replace(job, turn=f"{task.failures}.{number}", escalate=0 < failures == limit - 1)
        key = f"{job.task}/{job.turn}"
        work = AttemptResult(**await run.step(f"work/{key}", partial(_attempt, run, job, target, goal, bounce, number)))
        result, changed, bounce = work.text or result, changed or bool(work.files), None
        problem = work.problem or (UNCHANGED if goal.must_change and not changed else None)
        if work.error:
            return work
        if not problem and work.files and job.task not in run.state.landed:
            bounced = await run.step(f"landing/{key}", partial(_land, run, job, target, work))
            bounce = MergeRejection(**bounced) if bounced else None
        if bounce and bounce.conflicts:
            # It costs no attempt: each conflict means that other work has landed, so they come to an end.
            job = replace(job, prompt=CONFLICT.format("\n".join(f"- {path}" for path in bounce.conflicts)))
            continue
        if not (problem := bounce.problem if bounce else problem):
            break
        if (failures := failures + 1) >= limit:
            return AttemptResult(result, error=problem)
        job = replace(job, prompt=PUT_RIGHT.format(problem))
    return replace(work, text=result)


async def _attempt(
    run: Run, job: Job, target: Target, goal: Goal, bounce: MergeRejection | None, number: int
) -> dict[str, Any]:
    async with run.slots.hold(job.task, goal.priority):
        _begin(run, job, number)
        if bounce:
            run.emit(ev.Saved(f"conflicts/{job.task}", bounce.conflicts))
        conflicts = run.state.saved.get(f"conflicts/{job.task}", [])
        base = bounce.base if bounce else await target.tip()
        job = with_memories(run, job)
        work = await run.executor.attempt(Attempt(job, base, bounce.tree if bounce else None, conflicts, goal.verify))
    return asdict(work)


async def _land(run: Run, job: Job, target: Target, work: AttemptResult) -> dict[str, Any] | None:
    run.emit(ev.TaskMoved(job.task, "merging"))
    bounce = await target.land(job.task, work)
    if bounce:
        why = f"conflicts in {', '.join(bounce.conflicts)}" if bounce.conflicts else "fails a check once merged"
        run.emit(ev.Notice(f"{job.task} {why}, and goes back to its agent.", task=job.task))
    return asdict(bounce) if bounce else None


def _begin(run: Run, job: Job, attempt: int) -> None:
    if run.paused and run.state.tasks[job.task].status != "running":
        raise Stop("Paused.")
    run.guard()
    run.emit(ev.TaskMoved(job.task, "working", attempt))


def _end(run: Run, job: Job, work: AttemptResult) -> None:
    if work.error:
        run.emit(ev.Saved(f"failed/{job.task}", work.error))
        run.emit(ev.TaskEnded(job.task, "failed", work.text or None, work.error))
    else:
        run.emit(ev.TaskEnded(job.task, "done", work.text, files=work.files))


async def _cancellable(run: Run, job: Job, work: Callable[[], Awaitable[AttemptResult]]) -> AttemptResult:
    """Cancelling the task's entry in `run.working` fails this task alone."""
    working = asyncio.ensure_future(work())
    run.working[job.task] = working
    try:
        await asyncio.wait([working])
    finally:
        del run.working[job.task]
        await cancel([working])
    with suppress(asyncio.CancelledError):
        return working.result()
    return AttemptResult(error="Cancelled.")
