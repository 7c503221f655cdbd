"""crew check"""

import sys
from dataclasses import replace
from typing import Annotated

import typer

from crew import debug_log
from crew.cli import common
from crew.cli.flags import Debug, Flags

app = typer.Typer()


@app.command("check")
def check_(
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A further check. Repeatable.")] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Trust the project's .crew/ files this once.")] = False,
    allow_shell: Annotated[bool, typer.Option("--allow-shell", help="Run them with no sandbox.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
    debug: Debug = None,
) -> None:
    """Run the checks in a worktree, as a run would, and ask no model."""
    from crew.cli import work
    from crew.cli.output import summary
    from crew.journal.store import Journal

    debug_log.enable(debug)
    flags = Flags(check=check, trust=trust, allow_shell=allow_shell, json=json)
    config, request = work.prepare(flags)
    state = work.execute(flags, config, replace(request, workflow="check", baseline="fix"))
    if state.id:  # There is nothing to resume or undo, and `latest` should stay the user's last piece of work.
        Journal(config.root).delete(state.id)
    state.id = ""
    if json:
        common.show_json(state.report())
    common.tell(summary.checked(state))
    sys.exit(state.exit_code or 0)
