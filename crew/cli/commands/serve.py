import typer

from crew.cli.commands.mcp import group
from crew.cli.flags import Flags, with_flags
from crew.errors import Refused

app = typer.Typer()


@group.command()
@with_flags
def serve(flags: Flags) -> None:
    """Give other agents crew's teams, over stdio. The flags apply to each run that they start."""
    from dataclasses import replace

    if unfit := [f"--{name}" for name in ("json", "events", "summary", "tui") if getattr(flags, name)]:
        raise Refused(f"A server cannot use {' or '.join(unfit)}. `crew status` and `crew logs` show its runs.")

    from crew.cli.mcp_server import serve

    serve(replace(flags, background=True, no_input=True))
