"""Starting work without waiting for it, reading it and cancelling it."""

from crew.engine.agents.background import Background
from crew.engine.agents.delegation import child_job, report
from crew.engine.agents.tools import caller
from crew.errors import suggest
from crew.journal import display, sessions
from crew.text import clip
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context


@tool("none")
async def background(context: Context, prompt: str, agent: str | None = None, notify: bool = True) -> str:
    """Like `delegate`, but returns an id at once. With `notify` the result comes to you as a message, so never poll:
    do other work, or end your turn and you are woken when it is ready."""
    run, parent = caller(context)
    job = child_job(run, parent, context.call, prompt, agent, None, None)
    run.one(Background).start(parent.task, job, context.checkout, notify=notify)
    then = "Its result will come to you." if notify else "You are told only if it fails. `background_read` gets it."
    return f"Started in the background, id: {job.task}\n{then}"


@tool("none", rare=True, group="background")
async def background_read(context: Context, id: str, wait: bool = False) -> str | Result:
    """The result of your background job, or how far it has got. `wait` waits for it to end."""
    run, parent = caller(context)
    jobs, task = run.one(Background), run.state.tasks[_own(context, id)]
    if wait and task.status in ("pending", "running"):
        jobs.mark_read(task.id)
        async with run.slots.lend(parent.task):
            await jobs.finished(parent.task, task.id)
    if task.status not in ("pending", "running"):
        return report(run, task.id)
    said = [row.text for row in sessions.transcript(run.journal, task.session) if row.role == "assistant"]
    latest = f"\nIts latest step: {clip(said[-1], 1500)}" if said else ""
    return f"{task.id} is {task.status} {display.task_time(task)}".strip() + latest


@tool("none", rare=True, group="background")
async def background_cancel(context: Context, id: str) -> str | Result:
    """Cancel your background job, once nobody needs its result. A writer's change is not merged."""
    run, parent = caller(context)
    jobs, task = run.one(Background), run.state.tasks[_own(context, id)]
    jobs.mark_read(task.id)
    await jobs.cancel(parent.task, task.id, f"Cancelled by {parent.task}.")
    if task.status == "done":
        return f"{task.id} had already finished.\n\n{report(run, task.id).text}"
    return f"{task.id}: {task.error}"


def _own(context: Context, name: str) -> str:
    run, parent = caller(context)
    jobs = {job.lower(): job for job in run.one(Background).of(parent.task)}
    if not (found := jobs.get(name.strip().lower())):
        raise ToolError(f"You have no background job '{name}'. {suggest(name, jobs)}")
    return found
