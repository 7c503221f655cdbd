"""The streams to a server. A local one is started by crew and not by the SDK, so that it runs in the sandbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from crew import proxies
from crew.tools.mcp.launch import Launch
from crew.tools.mcp.oauth import authorizer
from crew.tools.mcp.schemas import MendedStream

GRACE_SECONDS = 5


@dataclass
class TransportStatus:
    """What the SDK's errors leave out."""

    detail: str = ""
    """The end of a local server's stderr, or the status with which a remote one refused."""
    ended: bool = False


@asynccontextmanager
async def _local(launch: Launch, status: TransportStatus) -> AsyncIterator[Any]:
    child = await launch.spawn()
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def read_stderr() -> None:
        while data := await child.stderr.read(65_536):
            status.detail = (status.detail + data.decode(errors="replace"))[-1000:]

    async def read() -> None:
        with deliver, suppress(ValueError, anyio.BrokenResourceError):  # A ValueError is a line over the limit.
            async for line in child.stdout:
                with suppress(ValueError):  # Some servers log to stdout.
                    await deliver.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))
            status.ended = True
            await asyncio.wait([reading_stderr], timeout=1)

    async def write() -> None:
        async for item in to_send:
            with suppress(OSError):
                child.stdin.write(f"{item.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())
                await child.stdin.drain()

    reading_stderr = asyncio.create_task(read_stderr())
    pumps = [reading_stderr, asyncio.create_task(read()), asyncio.create_task(write())]
    try:
        with incoming, outgoing, to_send:
            yield MendedStream(incoming), outgoing
        # The protocol's way to say stop. A browser needs it to save its profile.
        child.stdin.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS if any(launch.data.iterdir()) else 0.2):
                await child.wait()
    finally:
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, child.close(), return_exceptions=True)


@asynccontextmanager
async def _remote(launch: Launch, status: TransportStatus) -> AsyncIterator[Any]:
    spec, url = launch.spec, str(launch.spec.url)
    proxies.prepare_variables()
    auth = None if "authorization" in map(str.lower, spec.headers) else await authorizer(spec)

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status.detail = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""

    if spec.type == "sse":
        async with sse_client(url, dict(spec.headers), spec.timeout, auth=auth) as streams:
            yield MendedStream(streams[0]), streams[1]
    else:
        http = httpx2.AsyncClient(headers=spec.headers, auth=auth, timeout=None, event_hooks={"response": [note]})
        async with http, streamable_http_client(url, http_client=http, max_sse_event_size=64 << 20) as streams:
            yield MendedStream(streams[0]), streams[1]


def transport(launch: Launch, status: TransportStatus) -> Transport:
    return (_local if launch.argv else _remote)(launch, status)
