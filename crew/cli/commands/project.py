from typing import Annotated

import typer

from crew.cli import common
from crew.cli.flags import Flags, with_flags

app = typer.Typer(
    name="project", help="Build a whole product: interview, plan, then phase by phase.", no_args_is_help=True
)


@app.command()
@with_flags
def start(
    flags: Flags,
    brief: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What to build, in place of the interview. - reads stdin.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="A sample project with a scripted model. It is free.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Put this folder's project aside, and begin another.")] = False,
    yes: common.Yes = False,
) -> None:
    """Begin a project in this folder, or go on with the one that is here."""
    from crew.cli import projects

    if demo:
        projects.demo(flags)
    projects.start(flags, brief, new=new, yes=yes)


@app.command()
def status(as_json: common.Json = False) -> None:
    """Show the stage, the phases, the spend and the inbox."""
    from crew.cli.output.project_text import status_text
    from crew.workflows.project.overview import overview
    from crew.workflows.project.store import required

    view = overview(required(common.root()))
    common.show_json(view.report()) if as_json else common.show(status_text(view))


@app.command()
@with_flags
def action(
    flags: Flags,
    name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Left out, the actions are listed.")] = None,
    payload: Annotated[str | None, typer.Argument(metavar="[JSON]", help="One object. - reads stdin.")] = None,
    yes: common.Yes = False,
) -> None:
    """Do what a button does, then work on to the next gate."""
    from crew.cli import projects

    projects.act(flags, name, payload, yes=yes) if name else projects.list_actions(flags.json)
