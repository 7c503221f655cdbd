"""A task's life: its attempts, what is sent back to its agent, and its end."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from crew.engine.agents.memory_hooks import with_memories
from crew.engine.concurrency import cancel
from crew.engine.jobs import Attempt, AttemptResult, Job, MergeRejection
from crew.engine.run import Run
from crew.engine.scheduling.limiter import URGENT
from crew.errors import Stop
from crew.journal import events as ev
from crew.text import bullets
from crew.workspace.checkout import Checkout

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


RunAttempt = Callable[[Attempt], Awaitable[AttemptResult]]


class Target(Protocol):
    """Where a task starts from, and where its change goes."""

    async def tip(self) -> str: ...

    async def land(self, task: str, work: AttemptResult) -> MergeRejection | None: ...


@dataclass(frozen=True)
class Goal:
    verify: str | None = None
    must_change: bool = False
    priority: int = 0
    attempt: RunAttempt | None = None
    """In place of the executor's own, for a workflow that adds to each attempt."""


async def consult(run: Run, job: Job, checkout: Checkout) -> AttemptResult:
    """One turn in a checkout that is there already. A task can be consulted again, under another `job.turn`."""
    task = run.state.tasks[job.task]
    if ended := task.turns.get(job.turn):
        if task.status == "pending":
            _end(run, job, AttemptResult.of(ended))
        return AttemptResult.of(ended)

    async def turn() -> AttemptResult:
        async with run.limiter.hold(job.task, URGENT if job.lead else 0):
            _begin(run, job, task.attempts or 1)
            return await run.executor.turn(with_memories(run, job), checkout)

    work = await _cancellable(run, job, turn)
    if not work.error:
        run.emit(work.as_event(job.task, job.turn))
    _end(run, job, work)
    return work


async def perform(run: Run, job: Job, target: Target, goal: Goal) -> bool:
    """Take a task through its attempts until its change has landed or it has failed."""
    if (task := run.state.tasks[job.task]).status == "done":
        return True
    work = AttemptResult() if task.dropped else await _cancellable(run, job, partial(_attempts, run, job, target, goal))
    if task.dropped:
        run.emit(ev.TaskEnded(job.task, "skipped", error="Dropped from the plan, at the user's word."))
        return True
    _end(run, job, work)
    if job.writes and not work.error:
        await run.executor.release(job.task)
    return not work.error


async def _attempts(run: Run, job: Job, target: Target, goal: Goal) -> AttemptResult:
    task, limit = run.state.tasks[job.task], run.settings.max_attempts
    failures, result, changed, rejection = 0, "", False, None
    if f"{task.failures - 1}.1" in task.turns:
        job = replace(job, prompt=CARRY_ON.format(task.last_error))
    for number in itertools.count(1):
        job = replace(job, turn=f"{task.failures}.{number}", escalate=0 < failures == limit - 1)
        ended = task.turns.get(job.turn)
        work = AttemptResult.of(ended) if ended else await _attempt(run, job, target, goal, rejection, number)
        result, changed = work.text or result, changed or bool(work.files)
        problem = work.problem or (UNCHANGED if goal.must_change and not changed else None)
        if work.error:
            return work
        if not problem and work.files and job.task not in run.state.landed and job.turn not in task.rejections:
            await _land(run, job, target, work)
        if (rejection := task.rejections.get(job.turn)) and rejection.conflicts:
            # It costs no attempt: each conflict means that other work has landed, so they come to an end.
            job = replace(job, prompt=CONFLICT.format(bullets(rejection.conflicts)))
            continue
        if not (problem := rejection.problem if rejection else problem):
            break
        if (failures := failures + 1) >= limit:
            return AttemptResult(result, error=problem)
        job = replace(job, prompt=PUT_RIGHT.format(problem))
    return replace(work, text=result)


async def _attempt(
    run: Run, job: Job, target: Target, goal: Goal, rejection: ev.MergeRejected | None, number: int
) -> AttemptResult:
    async with run.limiter.hold(job.task, goal.priority):
        _begin(run, job, number)
        latest = next(reversed(run.state.tasks[job.task].rejections.values()), None)
        base, tree = (rejection.base, rejection.tree) if rejection else (await target.tip(), None)
        attempt = Attempt(with_memories(run, job), base, tree, latest.conflicts if latest else [], goal.verify)
        work = await (goal.attempt or run.executor.attempt)(attempt)
    run.emit(work.as_event(job.task, job.turn))
    return work


async def _land(run: Run, job: Job, target: Target, work: AttemptResult) -> None:
    run.emit(ev.TaskMoved(job.task, "merging"))
    if rejection := await target.land(job.task, work):
        why = f"conflicts in {', '.join(rejection.conflicts)}" if rejection.conflicts else "fails a check once merged"
        run.emit(ev.Notice(f"{job.task} {why}, and goes back to its agent.", task=job.task))
        run.emit(ev.MergeRejected(job.task, job.turn, **vars(rejection)))


def _begin(run: Run, job: Job, attempt: int) -> None:
    if run.paused and run.state.tasks[job.task].status != "running":
        raise Stop("Paused.")
    run.guard()
    run.emit(ev.TaskMoved(job.task, "working", attempt))


def _end(run: Run, job: Job, work: AttemptResult) -> None:
    if work.error:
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
