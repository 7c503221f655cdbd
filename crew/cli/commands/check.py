"""crew check"""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crew import debug_log
from crew.cli import common
from crew.cli.flags import Debug, Flags

if TYPE_CHECKING:
    from crew.journal.state import RunState

app = typer.Typer()
Compare = Annotated[
    bool, typer.Option("--compare", help="Also run the checks as you in your own tree, and explain each difference.")
]


@app.command("check")
def check_(
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A further check. Repeatable.")] = None,
    compare: Compare = False,
    trust: Annotated[bool, typer.Option("--trust", help="Trust the project's .crew/ files this once.")] = False,
    allow_shell: Annotated[bool, typer.Option("--allow-shell", help="Run them with no sandbox.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
    debug: Debug = None,
) -> None:
    """Run the checks in a worktree, as a run would, and ask no model."""
    from crew.cli.output import summary

    debug_log.enable(debug)
    state = run_checks(Flags(check=check, trust=trust, allow_shell=allow_shell, json=json), "all" if compare else None)
    if json:
        report, tried = state.report(), {each["run"]: each for each in summary.tried(state)}
        common.show_json(report | {"checks": [each | dict(tried.get(each["run"], {})) for each in report["checks"]]})
    common.tell(summary.checked(state))
    sys.exit(state.exit_code or 0)


def run_checks(flags: Flags, compare: Literal["all", "ask"] | None) -> "RunState":
    from crew.cli import work
    from crew.journal.store import Journal

    config, request = work.prepare(flags)
    state = work.execute(flags, config, replace(request, workflow="check", baseline="fix", params={"compare": compare}))
    if state.id:  # There is nothing to resume or undo, and `latest` should stay the user's last piece of work.
        Journal(config.root).delete(state.id)
    state.id = ""
    return state
