"""The `bash` tool."""

import uuid
from typing import Annotated

from pydantic import Field

from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.workspace.shell.shell import Completed, Denied

MAX_TIMEOUT = 3600
_BLOCKED = ("Read-only file system", "Operation not permitted", "EROFS")


def _report(context: Context, done: Completed, timeout: float, outside: bool) -> str:
    lines = [done.output.rstrip()]
    if done.timed_out:
        remedy = "Give a longer timeout, or use" if timeout < MAX_TIMEOUT else "No timeout can be longer. Use"
        lines.append(f"[Ended after {timeout:g} s. {remedy} background for a server or watcher.]")
    elif done.code:
        lines.append(f"[exit code {done.code}]")
    if done.code and context.shell.confined and not outside and any(sign in done.output for sign in _BLOCKED):
        if not context.writes:
            advice = "You are read-only: only $TMPDIR can be written."
        elif context.lead:
            advice = "If the user asked for this, run it again with outside=true."
        else:
            advice = "Leave your changes uncommitted: crew commits them."
        lines.append(f"[The sandbox keeps .git, crew's settings and all outside the workspace read-only. {advice}]")
    return "\n".join(filter(None, lines)) or "(no output)"


@tool("shell", repeatable=False, max_tokens=8_000, lead_only=["outside"])
async def bash(
    context: Context,
    command: str,
    timeout: Annotated[float, Field(gt=0, description="Seconds")] = 300,
    background: Annotated[bool, Field(description="For servers: returns at once with a log file to read")] = False,
    outside: Annotated[
        bool, Field(description="Run as the user, on their approval, for git commit, push, gh or docker")
    ] = False,
    stop: Annotated[bool, Field(description="First end all that earlier commands left running")] = False,
) -> Result:
    """Run a bash command at the top of the workspace, with the project's environment active. Each call is a new shell
    with no stdin, and cannot see or kill the processes of others. Use read, grep and edit for files."""
    if outside and not context.lead:
        raise ToolError("Only the lead may run a command outside the sandbox. Say in your result what should be run.")
    if stop:
        await context.shell.end_commands()
    timeout = min(timeout, MAX_TIMEOUT)
    try:
        if not background:
            done = await context.shell.run(command, timeout=timeout, outside=outside)
            return Result(_report(context, done, timeout, outside), error=done.code != 0)
        log = context.scratch / f"background-{uuid.uuid4().hex[:8]}.log"
        if failure := await context.shell.background(command, log, outside=outside):
            raise ToolError(failure)
    except Denied as denied:
        raise ToolError(f"{denied}\nDo not try to reach the same end another way; say what you needed.") from denied
    return Result(f"Started. It ends with your task, or with stop=true. Its output goes to {log}")
