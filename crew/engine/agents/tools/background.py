"""Starting work without waiting for it, reading it and cancelling it."""

from crew.engine.agents.delegation import child_job, report
from crew.engine.agents.tools.caller import CallerContext, may_delegate
from crew.errors import suggest
from crew.journal import display, sessions
from crew.journal import events as ev
from crew.text import clip
from crew.tools.core.base import Result, ToolError, tool


@tool("none", works=may_delegate)
async def background(context: CallerContext, prompt: str, agent: str | None = None, notify: bool = True) -> str:
    """Like `delegate`, but returns an id at once. With `notify` the result comes to you as a message, so never poll:
    do other work, or end your turn and you are woken when it is ready."""
    run, parent, jobs = context.caller
    job = child_job(run, parent, context.call, prompt, agent, None, None)
    jobs.start(job, notify=notify)
    then = "Its result will come to you." if notify else "You are told only if it fails. `background_read` gets it."
    return f"Started in the background, id: {job.task}\n{then}"


@tool("none", rare=True, group="background", works=may_delegate)
async def background_read(context: CallerContext, id: str, wait: bool = False) -> str | Result:
    """The result of your background job, or how far it has got. `wait` waits for it to end."""
    run, parent, jobs = context.caller
    task = run.state.tasks[_own(context, id)]
    if wait and task.status in ("pending", "running"):
        run.emit(ev.BackgroundRead(task.id))
        async with run.limiter.lend(parent.task):
            await jobs.finished(task.id)
    if task.status not in ("pending", "running"):
        return report(run, task.id)
    said = [row.text for row in sessions.transcript(run.journal, task.session) if row.role == "assistant"]
    latest = f"\nIts latest step: {clip(said[-1], 1500)}" if said else ""
    return f"{task.id} is {task.status} {display.task_time(task)}".strip() + latest


@tool("none", rare=True, group="background", works=may_delegate)
async def background_cancel(context: CallerContext, id: str) -> str | Result:
    """Cancel your background job, once nobody needs its result. A writer's change is not merged."""
    run, parent, jobs = context.caller
    task = run.state.tasks[_own(context, id)]
    run.emit(ev.BackgroundRead(task.id))
    await jobs.cancel(task.id, f"Cancelled by {parent.task}.")
    if task.status == "done":
        return f"{task.id} had already finished.\n\n{report(run, task.id).text}"
    return f"{task.id}: {task.error}"


def _own(context: CallerContext, name: str) -> str:
    jobs = {job.lower(): job for job in context.caller.background.names}
    if not (found := jobs.get(name.strip().lower())):
        raise ToolError(f"You have no background job '{name}'. {suggest(name, jobs)}")
    return found
