"""How an agent in a loop says that the goal is met."""

from crew.text import mask
from crew.tools.core.base import Result, tool
from crew.tools.core.context import Context


@tool("none", alone=True)
async def finish(context: Context, summary: str) -> Result:
    """Claim that the whole goal is met, which ends your turn. crew then runs the checks, and goes on if one fails.
    `summary` is the user's report."""
    return Result("crew will now check it.", submitted={"summary": mask(summary)})
