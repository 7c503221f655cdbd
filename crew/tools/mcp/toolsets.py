"""MCP servers as toolsets behind the gateway. A prompt holds only their names, and each starts on first use."""

import asyncio
import base64
import importlib
import json
import re
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from crew.config.mcp_servers import Server
from crew.errors import Refused
from crew.text import clip
from crew.tools.agent.skills import can_load, disabled_reason
from crew.tools.core.approval import approve_server
from crew.tools.core.base import Effect, LazyToolset, Result, Tool, ToolError, ToolsetSource
from crew.tools.core.calls import parse_json
from crew.tools.core.context import Context
from crew.tools.files.media import save_received
from crew.tools.mcp.launch import prepare

if TYPE_CHECKING:
    import mcp_types as types

    from crew.tools.mcp.connection import Connection

MAX_TOKENS = 20_000
MAX_WEB_TOKENS = 10_000


def _toolsets(context: Context) -> list[LazyToolset]:
    config, agent = context.config, context.agent
    if not agent.skills and not any(name.partition(":")[0] in ("mcp", "skill") for name in agent.tools):
        return []
    skills = config.skills
    own = {skill.name for skill in skills.given(agent.skills)}
    available = own | (set(skills.active) if can_load(config, agent) else set())
    toolsets = []
    for server in config.servers.by_name.values():
        users = server.tier in ("project", "user")
        if not disabled_reason(config, agent, server) and (users or not server.spec.command or context.shell.usable):
            toolsets.append(
                LazyToolset(
                    server.name,
                    partial(_tools, LazyConnection(server)),
                    server.hint,
                    given="always" if available & set(server.skills) else "with source" if users else "by name",
                    listed=server.tier != "skill" or f"mcp:{server.name}" in agent.tools,
                    read_only=server.spec.read_only and not server.spec.command,
                )
            )
    return sorted(toolsets, key=lambda toolset: toolset.name)


source = ToolsetSource("mcp", _toolsets)


class LazyConnection:
    """An agent's connection to one server, opened on first use and again after it is lost."""

    def __init__(self, server: Server) -> None:
        self.server, self._lock = server, asyncio.Lock()
        self._open: Connection | None = None

    async def get(self, context: Context) -> "Connection":
        server = self.server
        async with self._lock:
            if self._open:
                if self._open.alive:
                    return self._open
                await self._open.close()
            folder = re.sub(r"[^\w-]+", "-", f"{context.task}-{server.name}")
            try:
                launch = prepare(server, context.shell, context.scratch.resolve() / "mcp" / folder)
            except Refused as error:
                raise ToolError(f"The MCP server {server.name} cannot start. Tell the user: {error}") from None
            if launch.argv:
                await approve_server(context, [str(server.spec.command), *server.spec.args], "MCP server")
            module = await asyncio.to_thread(importlib.import_module, "crew.tools.mcp.connection")
            connection: Connection = module.Connection(launch)
            context.cleanup.push_async_callback(connection.close)
            self._open = connection
            return self._open


async def _tools(lazy: LazyConnection, context: Context) -> list[Tool]:
    server, connection = lazy.server, await lazy.get(context)
    offered = await connection.tools()
    tools = [_as_tool(context, server, connection, tool) for tool in offered]
    if connection.has_resources and all(tool.name != "resources" for tool in offered):
        text = "List the server's resources, or read the one at `uri`."
        schema = {"type": "object", "properties": {"uri": {"type": "string"}}}
        tools.append(Tool("resources", text, partial(_resources, connection), raw_schema=schema, max_tokens=MAX_TOKENS))
    return tools


def _as_tool(context: Context, server: Server, connection: "Connection", tool: "types.Tool") -> Tool:
    async def call(context: Context, /, **args: Any) -> Result:
        outside = effect == "writes" and context.shell.confined and not server.spec.sandbox
        async with context.shell.calling(outside=outside) if server.spec.command else nullcontext():
            reply = await connection.use(lambda client: client.call_tool(tool.name, args))
        parts = [_part(context, server.name, block) for block in reply.content]
        text = "\n".join(part.text for part in parts)
        if (data := reply.structured_content) is not None and not _repeats(data, [part.text for part in parts]):
            text = f"{text}\n{json.dumps(data, ensure_ascii=False)}".lstrip("\n")
        return Result(text, error=bool(reply.is_error), media=[file for part in parts for file in part.media])

    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    # A writer's call to a local server may change files, so it runs alone.
    changes = bool(server.spec.command) if context.writes else not server.spec.read_only
    effect: Effect = "writes" if changes and not read_only else "reads"
    schema = {"type": "object"} | {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    description = clip(tool.description or tool.title or "", 4000)
    limit = MAX_WEB_TOKENS if server.tier == "built-in" else MAX_TOKENS
    return Tool(tool.name, description, call, effect, repeatable=read_only, max_tokens=limit, raw_schema=schema)


def _repeats(data: Any, texts: list[str]) -> bool:
    """Whether structured content is only the text again, as it is or under a single key."""
    parsed = [parse_json(text) for text in texts]
    forms = [data, *(data.values() if isinstance(data, dict) and len(data) == 1 else ())]
    return bool(texts) and any(form in (texts, parsed, *texts, *parsed) for form in forms)


async def _resources(connection: "Connection", context: Context, /, uri: str = "", **_: object) -> Result:
    if not uri:
        rows = (f"{item.uri}: {item.description or item.name}" for item in await connection.resources())
        return Result("\n".join(rows) or "It has none.")
    reply = await connection.use(lambda client: client.read_resource(uri))
    parts = [_part(context, connection.launch.name, contents) for contents in reply.contents]
    return Result("\n".join(part.text for part in parts), media=[file for part in parts for file in part.media])


def _part(context: Context, name: str, block: Any) -> Result:
    block = getattr(block, "resource", block)
    if (text := getattr(block, "text", None)) is not None:
        return Result(text)
    if data := getattr(block, "data", None) or getattr(block, "blob", None):
        return save_received(context, name, base64.b64decode(data))
    return Result(f"[Resource: {getattr(block, 'uri', 'empty')}]")
