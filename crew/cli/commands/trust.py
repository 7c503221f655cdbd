"""crew trust"""

from typing import Annotated

import typer

from crew.cli import common

app = typer.Typer()


@app.command()
def trust(
    yes: common.Yes = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw all trust from this project.")] = False,
) -> None:
    """Show the project's settings, agents, commands, plans and MCP servers, and trust them as they are now."""
    from crew.config import trust as trusting

    root = common.root()
    if revoke:
        trusting.revoke(root)
        common.show(f"Nothing in {root} is trusted now.")
    elif count := common.ask_trust(yes, common.show):
        common.show(f"Trusted {count} file{'s' * (count > 1)}. A change to a file withdraws its trust.")
    elif trusting.covered(root):
        common.show("This project is already trusted.")
    else:
        common.show("This project has nothing that needs trust.")
