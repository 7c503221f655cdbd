"""One tool that leads to all the rare ones, so that they cost the prompt only their names.

What an agent learns through it arrives as a tool result, so the start of the request never changes.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from crew.errors import suggest
from crew.text import headline
from crew.tools.core.base import LazyToolset, Tool, ToolError
from crew.tools.core.context import Context

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "args": {"type": "object", "additionalProperties": True}},
    "required": ["name"],
}
MAX_FULL_LISTING = 6000
"""A toolset whose tools take more characters than this to describe is listed with a line for each."""


def gateway(context: Context, behind: Sequence[Tool | LazyToolset]) -> Tool:
    """The tool itself only describes: `calls` sends a call that has `args` to the tool that it names."""

    async def describe(context: Context, name: str = "", **_: object) -> str:
        name = str(name)
        toolset = next((item for item in behind if isinstance(item, LazyToolset) and item.name == name.lower()), None)
        if toolset is None:
            return usage_text(await find(context, behind, name))
        tools = await _load(context, toolset)
        if len(full := "\n\n".join(map(usage_text, tools))) <= MAX_FULL_LISTING:
            return full or f"{name} has no tools that you may use."
        lines = "\n".join(f"{tool.name}: {headline(tool.description, 100)}" for tool in tools)
        return f"{lines}\n\nGive one of these names for its arguments."

    text = "More tools. Give `name` alone to read how one works, then `name` and `args` to call it."
    if tools := [item.name for item in behind if isinstance(item, Tool) and item.works(context)]:
        text += f" Tools: {', '.join(tools)}."
    if toolsets := [
        f"{s.name} ({s.hint})" if s.hint else s.name for s in behind if isinstance(s, LazyToolset) and s.listed
    ]:
        text += f" Groups, whose name lists their tools: {', '.join(toolsets)}."
    useful = bool(tools) or any(isinstance(item, LazyToolset) for item in behind)
    return Tool("tools", text, describe, raw_schema=SCHEMA, behind=tuple(behind), works=lambda _: useful)


def usage_text(tool: Tool) -> str:
    return f"{tool.name}: {tool.description}\nargs: {json.dumps(tool.schema, separators=(',', ':'))}"


async def find(context: Context, items: Sequence[Tool | LazyToolset], name: str) -> Tool:
    """The tool of that name, which may mean loading its toolset."""
    tools = {item.name: item for item in items if isinstance(item, Tool)}
    toolsets = [item for item in items if isinstance(item, LazyToolset)]
    for toolset in toolsets:
        if name.startswith(f"{toolset.name}."):
            tools |= {tool.name: tool for tool in await _load(context, toolset)}
    if name in tools:
        return tools[name]
    if any(name == toolset.name for toolset in toolsets):
        raise ToolError(f"'{name}' is a group. Call `tools` with that name and no `args` to list its tools.")
    raise ToolError(f"You have no tool '{name}'. {suggest(name, [*tools, *(toolset.name for toolset in toolsets)])}")


async def _load(context: Context, toolset: LazyToolset) -> list[Tool]:
    disabled = {name.lower() for name in context.config.settings.disabled_tools}
    tools = [replace(tool, name=f"{toolset.name}.{tool.name}") for tool in await toolset.load(context)]
    allowed = [tool for tool in tools if tool.permitted(context) and tool.name.lower() not in disabled]
    return sorted(allowed, key=lambda tool: tool.name)
