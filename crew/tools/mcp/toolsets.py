"""MCP servers as shelves behind the gateway. A server costs a prompt its name, and starts when an agent asks for it."""

import asyncio
import base64
import importlib
import json
import re
from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING, Any

from crew.config.definitions.skills import load_skills
from crew.config.mcp_servers import Server, load_servers
from crew.errors import Refused
from crew.text import clip
from crew.tools.agent.skills import can_load, why_off
from crew.tools.core.approval import permit
from crew.tools.core.base import Effect, LazyToolset, Result, Source, Tool, ToolError
from crew.tools.core.context import Context
from crew.tools.files.media import received
from crew.tools.mcp.launch import prepare

if TYPE_CHECKING:
    import mcp_types as types

    from crew.tools.mcp.connection import Connection

MOST_TOKENS = 20_000
MOST_WEB_TOKENS = 10_000


def _shelves(context: Context) -> list[LazyToolset]:
    config, agent = context.config, context.agent
    if not agent.skills and not any(name.partition(":")[0] in ("mcp", "skill") for name in agent.tools):
        return []
    skills = load_skills(config)
    own = {skill.name for skill in skills.given(agent.skills)}
    within_reach = own | (set(skills.active) if can_load(config, agent) else set())
    shelves = []
    for server in load_servers(config).by_name.values():
        users = server.tier in ("project", "user")
        if not why_off(config, agent, server) and (users or not server.spec.command or context.shell.usable):
            shelves.append(
                LazyToolset(
                    server.name,
                    partial(_tools, server),
                    server.hint,
                    given="always" if within_reach & set(server.skills) else "with source" if users else "by name",
                    listed=server.tier != "skill" or f"mcp:{server.name}" in agent.tools,
                    quiet=server.spec.read_only and not server.spec.command,
                )
            )
    return sorted(shelves, key=lambda shelf: shelf.name)


source = Source("mcp", _shelves)


async def _connected(context: Context, server: Server) -> "Connection":
    locks = context.kept.setdefault("mcp locks", defaultdict(asyncio.Lock))
    open_: dict[str, Connection] = context.kept.setdefault("mcp", {})
    async with locks[server.name]:
        if old := open_.get(server.name):
            if old.alive:
                return old
            await old.close()
        folder = re.sub(r"[^\w-]+", "-", f"{context.task}-{server.name}")
        try:
            launch = prepare(server, context.shell, context.scratch.resolve() / "mcp" / folder)
        except Refused as error:
            raise ToolError(f"The MCP server {server.name} cannot start. Tell the user: {error}") from None
        if launch.argv:
            await permit(context, [str(server.spec.command), *server.spec.args], "MCP server")
        module = await asyncio.to_thread(importlib.import_module, "crew.tools.mcp.connection")
        open_[server.name] = module.Connection(launch)
        context.cleanup.push_async_callback(open_[server.name].close)
        return open_[server.name]


async def _tools(server: Server, context: Context) -> list[Tool]:
    connection = await _connected(context, server)
    offered = await connection.tools()
    tools = [_as_tool(context, server, connection, tool) for tool in offered]
    if connection.has_resources and all(tool.name != "resources" for tool in offered):
        text = "List the server's resources, or read the one at `uri`."
        schema = {"type": "object", "properties": {"uri": {"type": "string"}}}
        tools.append(
            Tool("resources", text, partial(_resources, connection), raw_schema=schema, max_tokens=MOST_TOKENS)
        )
    return tools


def _as_tool(context: Context, server: Server, connection: "Connection", tool: "types.Tool") -> Tool:
    async def call(context: Context, /, **args: Any) -> Result:
        reply = await connection.use(lambda client: client.call_tool(tool.name, args))
        parts = [_part(context, server.name, block) for block in reply.content]
        text = "\n".join(part.text for part in parts)
        if not text and reply.structured_content is not None:
            text = json.dumps(reply.structured_content, ensure_ascii=False)
        return Result(text, error=bool(reply.is_error), media=[file for part in parts for file in part.media])

    harmless = bool(tool.annotations and tool.annotations.read_only_hint)
    # A writer's call to a local server may change files, which is recorded for undo.
    changes = bool(server.spec.command) if context.writes else not server.spec.read_only
    effect: Effect = "writes" if changes and not harmless else "reads"
    schema = {"type": "object"} | {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    description = clip(tool.description or tool.title or "", 4000)
    most = MOST_WEB_TOKENS if server.tier == "built-in" else MOST_TOKENS
    return Tool(tool.name, description, call, effect, repeatable=harmless, max_tokens=most, raw_schema=schema)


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
        return received(context, name, base64.b64decode(data))
    return Result(f"[Resource: {getattr(block, 'uri', 'empty')}]")
