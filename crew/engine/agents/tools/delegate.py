"""Handing a job to another agent and waiting for it."""

from crew.engine.agents.delegation import child_job, run_child
from crew.engine.agents.tools.caller import CallerContext, may_delegate
from crew.tools.core.base import Result, tool


@tool("none", works=may_delegate)
async def delegate(
    context: CallerContext,
    prompt: str,
    agent: str | None = None,
    category: str | None = None,
    session: str | None = None,
) -> Result:
    """Give another agent (default cadet) a job and wait for its result. It sees only `prompt`, so make that complete.
    Calls in one reply run at once. A writer's changes are merged into your files. `category` picks the kind of model.
    `session`, from an earlier result, continues that conversation."""
    run, parent, _ = context.caller
    job = child_job(run, parent, context.call, prompt, agent, category, session)
    async with run.limiter.lend(parent.task):
        return await run_child(run, job, context.checkout)
