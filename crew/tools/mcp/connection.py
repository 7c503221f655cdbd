"""One open connection to a server. Whatever goes wrong with it is a ToolError, and the next use connects again."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import MCPError

import crew
from crew.text import headline, mask
from crew.tools.core.base import ToolError
from crew.tools.mcp.launch import Launch
from crew.tools.mcp.transports import GRACE_SECONDS, TransportStatus, transport

T = TypeVar("T")

MAX_PAGES = 100

# Without a handler, the SDK's tracebacks would land in the user's terminal.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class SignInNeeded(ToolError):
    def __init__(self, name: str, cause: AuthorizationRequiredError) -> None:
        super().__init__(f"The MCP server {name} needs a sign-in. The user can run `crew mcp login {name}`.")
        self.challenge = cause.challenge


class Connection:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._status = TransportStatus()
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._tools: list[types.Tool] | None = None
        self._lost = False
        self.has_resources = False
        # The SDK cancels the task that opened a connection when it breaks, so that task is not the agent's.
        self._task = asyncio.create_task(self._keep_open())

    @property
    def alive(self) -> bool:
        return not (self._lost or self._status.ended or self._task.done())

    async def _keep_open(self) -> Exception | None:
        error = await self._connect("auto")
        if error and self._status.ended and not self._client.done():
            # Some servers exit unless `initialize` is the first thing that they read.
            self._status = TransportStatus()
            return await self._connect("legacy")
        return error

    async def _connect(self, mode: str) -> Exception | None:
        me = types.Implementation(name="crew", version=crew.__version__)
        streams = transport(self.launch, self._status)
        try:
            async with Client(
                streams, mode=mode, client_info=me, message_handler=self._on_message, validate_tool_results=False
            ) as client:
                self.has_resources = bool(client.server_capabilities.resources)
                self._client.set_result(client)
                await self._closing.wait()
        except Exception as error:
            return error
        return None

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools = None

    async def close(self) -> None:
        self._closing.set()
        if self._client.done():
            await asyncio.wait([self._task], timeout=GRACE_SECONDS + 1)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=GRACE_SECONDS + 1)

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        async def connected() -> T:
            return await work(await asyncio.shield(self._client))

        seconds, asking = self.launch.spec.timeout, asyncio.create_task(connected())
        try:
            await asyncio.wait([asking, self._task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and not asking.exception():
                return asking.result()
            error = asking.exception() if asking.done() else None
            if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
                self._lost = True
                if not self.launch.argv:  # The cause comes out as the connection unwinds.
                    await asyncio.wait([self._task], timeout=1)
            raise self._tool_error((self._task.result() if self._task.done() else None) or error)
        finally:
            asking.cancel()

    def _tool_error(self, error: BaseException | None) -> ToolError:
        name, spec, detail = self.launch.name, self.launch.spec, mask(self._status.detail).strip()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            return SignInNeeded(name, error)
        if error is None:
            self._lost = not self._client.done()
            return ToolError(
                f"The MCP server {name} gave no answer within {spec.timeout:g} s; what was asked may still happen. "
                f"The user can raise mcp.{name}.timeout in config."
            )
        if self.launch.argv and not self.alive:
            confined = spec.sandbox and self.launch.shell.confined
            remedy = f" If it needs more than the sandbox allows, the user can set mcp.{name}.sandbox to false."
            why = " ".join(detail.split()) or str(error)
            return ToolError(f"The MCP server {name} ended: {why.rstrip('.')}.{remedy * confined}")
        # After an HTTP error the session may be gone, as when the server has restarted.
        self._lost |= bool(detail and not self.launch.argv)
        status = f" ({detail})" if detail and not self.launch.argv else ""
        return ToolError(f"The MCP server {name} failed: {headline(str(error), 1000) or type(error).__name__}{status}")

    async def _listed(self, kind: str) -> list[Any]:
        async def every_page(client: Client) -> list[Any]:
            items, cursor = [], None
            for _ in range(MAX_PAGES if getattr(client.server_capabilities, kind) else 0):
                page = await getattr(client, f"list_{kind}")(cursor=cursor)
                items += getattr(page, kind)
                if not (cursor := page.next_cursor):
                    break
            return items

        return await self.use(every_page)

    async def tools(self) -> list[types.Tool]:
        if self._tools is None:
            self._tools = await self._listed("tools")
        return self._tools

    async def resources(self) -> list[types.Resource]:
        return await self._listed("resources")
