from typing import Annotated

import typer

from crew.cli import common
from crew.errors import Refused

app = typer.Typer()


def open_app(run: str | None = None) -> None:
    from crew.tui.app import CrewApp, show

    show(CrewApp(common.root(), run))


@app.command()
def watch(name: common.RunName = None) -> None:
    """Open a run in the app, live or finished."""

    run = common.journal().find(name)
    if not common.at_terminal():
        raise Refused("The app needs a terminal. `crew logs -f` follows a run as plain lines.")
    open_app(run)


@app.command()
def web(
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Default: 4477, or the next free one.")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Serve the app to a browser on this machine. Closing the page does not stop the work."""
    from crew.tui.web.server import serve

    serve(common.root(), port, open_browser=not no_open)
