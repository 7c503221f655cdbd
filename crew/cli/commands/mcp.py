"""crew mcp"""

from dataclasses import replace
from typing import Annotated, Any

import typer

from crew.cli import common
from crew.cli.flags import Flags, with_flags
from crew.errors import Refused
from crew.text import headline, mask

app = typer.Typer(
    name="mcp", no_args_is_help=True, help="MCP servers that agents use, and crew as a server for other agents."
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The server.")]


@app.command("list")
def list_servers(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Connect to this one, and list its tools.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Show each server's state. It connects to your own servers, and to a built-in or a skill's only by name."""
    import asyncio
    from dataclasses import asdict

    from crew.config.mcp_servers import Server
    from crew.tools.mcp.status import State, try_out

    config = common.config()
    servers = config.servers
    chosen = [servers.get(name)] if name else sorted(servers.by_name.values(), key=lambda server: server.name)

    async def state_of(server: Server) -> State:
        if server.untrusted:
            return State("not trusted", "Run `crew trust`.")
        if not server.on or {"mcp", f"mcp:{server.name}"} & set(config.settings.disabled_tools):
            return State("disabled")
        return await try_out(config, server) if name or server.tier in ("user", "project") else State("on demand")

    async def every() -> list[State]:
        return await asyncio.gather(*map(state_of, chosen))

    for warning in (*config.warnings, *servers.warnings):
        common.tell(warning)
    rows: list[dict[str, Any]] = [
        {"name": server.name, "from": server.tier, "address": mask(server.spec.url or server.spec.command or "")}
        | asdict(state)
        | {"problem": state.problem and mask(state.problem)}
        for server, state in zip(chosen, asyncio.run(every()), strict=True)
    ]
    cells = (
        (r["name"], r["from"], r["state"], str(len(r["tools"]) or "-"), r["problem"] or r["address"]) for r in rows
    )
    common.show_list(as_json, rows, ("name", "from", "state", "tools", "details"), cells)
    if name and not as_json and (tools := rows[0]["tools"]):
        common.show("")
        common.show_table(("tool", "description"), ((tool, headline(text, 100)) for tool, text in tools.items()))


@app.command()
def login(name: Name) -> None:
    """Sign in to a remote server with OAuth, in your browser."""
    import asyncio

    from crew.tools.mcp.status import log_in

    config = common.config()
    asyncio.run(log_in(config, config.servers.get(name)))
    common.show(f"Signed in to {name}.")


@app.command()
def logout(name: Name) -> None:
    """Revoke and forget a server's tokens."""
    import asyncio

    from crew.tools.mcp.status import log_out

    asyncio.run(log_out(common.config().servers.get(name)))
    common.show(f"Signed out of {name}.")


@app.command()
@with_flags
def serve(flags: Flags) -> None:
    """Give other agents crew's teams, over stdio. The flags apply to each run that they start."""

    if unfit := [f"--{name}" for name in ("json", "events", "summary", "tui") if getattr(flags, name)]:
        raise Refused(f"A server cannot use {' or '.join(unfit)}. `crew status` and `crew logs` show its runs.")

    from crew.cli.mcp_server import serve

    serve(replace(flags, background=True, no_input=True))
