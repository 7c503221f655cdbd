"""crew's tools as an MCP server for one CLI, which alone knows the secret that opens it."""

import asyncio
import hmac
import importlib
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

from crew.runners.cli.files import encoded
from crew.tools.core.base import Offer, Result, Tool
from crew.tools.core.calls import is_parallel
from crew.workspace.shell.process import LONGEST_LINE

BRIDGE = [sys.executable, "-I", "-S", str(Path(__file__).with_name("bridge.py"))]
"""The command that is crew's MCP server. It needs the variable CREW_TOOLS."""
MakeCall = Callable[[str, dict[str, Any]], Awaitable[tuple[Result, bool]]]
"""Makes a call. The flag says that the CLI's turn ends with it."""


async def load_sdk() -> None:
    """It takes about a second, so it is done while the CLI starts."""
    await asyncio.to_thread(importlib.import_module, "mcp.server.stdio")


@asynccontextmanager
async def serving(
    tools: Sequence[Tool], offered: Sequence[Offer], call: MakeCall, connected: Callable[[], None] = lambda: None
) -> AsyncIterator[str]:
    """Yields what `bridge` needs in CREW_TOOLS. Calls that still run at the end are cancelled."""
    secret = secrets.token_hex(24)
    connections: set[asyncio.Task[None]] = set()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                if hmac.compare_digest(await reader.readexactly(len(secret) + 1), f"{secret}\n".encode()):
                    connected()
                    await load_sdk()
                    await _serve_mcp([_described(tools, offer) for offer in offered], call, reader, writer)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(asyncio.create_task(serve(reader, writer)))

    listener = await asyncio.start_server(accept, "127.0.0.1", 0, limit=LONGEST_LINE)
    try:
        yield f"{listener.sockets[0].getsockname()[1]}:{secret}"
    finally:
        listener.close()
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


class _Output:
    """A socket as the text file that the SDK writes to."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer, self.flush = writer, writer.drain

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())


async def _serve_mcp(
    listing: list[dict[str, Any]], call: MakeCall, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": listing})

    async def call_tool(_: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        result, last = await call(request.name, request.arguments or {})
        content = [{"type": "text", "text": result.text}, *map(_attached, result.media)]
        ending = {"_meta": {"claude/endTurn": True}} if last else {}
        return types.CallToolResult.model_validate({"content": content, "isError": result.error, **ending})

    server = Server("crew", on_list_tools=list_tools, on_call_tool=call_tool)
    lines = (line.decode(errors="replace") async for line in reader)
    async with stdio_server(cast(Any, lines), cast(Any, _Output(writer))) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _described(tools: Sequence[Tool], tool: Offer) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.schema,
        # The CLIs run only read-only calls at once, and would cut what crew has already capped.
        "annotations": {"readOnlyHint": is_parallel(tools, tool.name, {})},
        "_meta": {"anthropic/maxResultSizeChars": 500_000},
    }


def _attached(path: Path) -> dict[str, Any]:
    kind, data = encoded(path)
    if kind.startswith("image/"):
        return {"type": "image", "mimeType": kind, "data": data}
    return {"type": "resource", "resource": {"uri": path.absolute().as_uri(), "mimeType": kind, "blob": data}}
