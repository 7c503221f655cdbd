"""Trying servers outside a run, and signing in to them, for `crew mcp`."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

from crew import paths
from crew.config.load import Config
from crew.config.mcp_servers import Server, expanded
from crew.errors import CrewError, Refused
from crew.tools.core.base import ToolError
from crew.tools.mcp.connection import Connection, SignInNeeded
from crew.tools.mcp.launch import prepare
from crew.tools.mcp.oauth import authorizer
from crew.workspace.checkout import users_checkout
from crew.workspace.shell.shell import Shell


@dataclass(frozen=True)
class State:
    state: str
    problem: str | None = None
    tools: dict[str, str] = field(default_factory=dict)


@asynccontextmanager
async def _connection(config: Config, server: Server) -> AsyncIterator[Connection]:
    async def approve(command: str, outside: bool) -> bool:
        return False

    paths.cache_home().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=paths.cache_home().resolve()) as data:
        async with Shell(users_checkout(config.root), config.settings, writes=True, approve=approve) as shell:
            connection = Connection(prepare(server, shell, Path(data)))
            try:
                yield connection
            finally:
                await connection.close()


async def try_out(config: Config, server: Server) -> State:
    try:
        async with _connection(config, server) as connection:
            return State("connected", tools={tool.name: tool.description or "" for tool in await connection.tools()})
    except SignInNeeded:
        return State("needs sign-in", f"Run `crew mcp login {server.name}`.")
    except (ToolError, CrewError) as error:
        return State("failed", str(error))


def _check_remote(server: Server) -> None:
    if server.untrusted:
        raise Refused(f"{server.name} comes from a file that is not trusted. Run `crew trust` first.")
    if not server.spec.url:
        raise Refused(f"{server.name} is a local server, which has no sign-in. Give it keys in its `env`.")


async def log_in(config: Config, server: Server) -> None:
    _check_remote(server)
    if "authorization" in map(str.lower, server.spec.headers):
        raise Refused(f"{server.name} has an Authorization header. Remove it to sign in with OAuth.")
    challenge = None
    try:
        async with _connection(config, server) as connection:
            await connection.tools()
    except SignInNeeded as needed:
        challenge = needed.challenge  # It may say where to sign in, and for which scopes.
    except ToolError as error:
        raise CrewError(str(error)) from None
    try:
        await authorize_in_browser(await authorizer(expanded(server.spec, {})), challenge)
    except PreRegistrationRequiredError as error:
        raise Refused(
            f"{error.issuer} does not let crew register itself. Register a client there that returns to "
            f"http://localhost:PORT/callback, and set client_id and callback_port under mcp.{server.name}.oauth."
        ) from None
    except OAuthError as error:
        raise CrewError(f"The sign-in to {server.name} failed: {error}") from None


async def log_out(server: Server) -> None:
    _check_remote(server)
    try:
        await (await authorizer(expanded(server.spec, {}))).delete_tokens()
    except OAuthError as error:
        raise CrewError(f"The sign-out from {server.name} failed: {error}") from None
