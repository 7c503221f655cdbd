"""Tools whose store is on the coordinator's machine: memory and earlier conversations. Workers' calls go there."""

import functools
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from typing import Any

from crew.engine.agents.permissions import agent_shell
from crew.engine.agents.tools.history import session_list, session_read, session_search
from crew.engine.run import Run
from crew.errors import CrewError
from crew.journal.conversations import Conversation
from crew.text import mask
from crew.tools.agent.memory import mark_memory_wrong, recall, remember, scrubber
from crew.tools.core.base import Result, Tool, ToolError
from crew.tools.core.context import Context

PROXIED = {
    tool.name: tool for tool in (remember, recall, mark_memory_wrong, session_list, session_search, session_read)
}

Send = Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]]
"""Gives the coordinator a report or a call. Returns its answer, or None if it gave none."""


def proxies(send: Send) -> list[Tool]:
    def proxy(tool: Tool) -> Tool:
        @functools.wraps(tool.function)
        async def forward(context: Context, **arguments: Any) -> Result:
            if tool is remember:  # Only this machine has all of the conversation, with its private spans.
                arguments["text"] = scrubber(context)(arguments["text"])
            arguments = {name: mask(value) if isinstance(value, str) else value for name, value in arguments.items()}
            call = [tool.name, arguments, context.task, context.agent.name, context.conversation.id]
            if (answer := await send({"call": call})) is None:
                raise ToolError("The machine that keeps this does not answer. Go on without it.")
            return Result(answer["text"], answer["error"])

        return replace(tool, function=forward)

    return [proxy(tool) for tool in PROXIED.values()]


async def answer(run: Run, name: str, arguments: dict[str, Any], task: str, agent: str, session: str) -> dict[str, Any]:
    context = Context(
        config=run.config,
        run=run.id,
        task=task,
        agent=run.config.agent(agent),
        writes=False,
        lead=False,
        checkout=run.checkout,
        shell=agent_shell(run, task, run.checkout, False, []),
        conversation=Conversation(run.journal, session),
        scratch=run.folder / "files",
        emit=run.emit,
        guard=run.guard,
        notes=list,
        ask=functools.partial(run.ask, name, task),
        recording=nullcontext,
        cleanup=AsyncExitStack(),
    )
    try:
        return {"text": mask(str(await PROXIED[name].function(context, **arguments))), "error": False}
    except (CrewError, ToolError) as error:
        return {"text": mask(str(error)), "error": True}
