import sys
from typing import Annotated

import typer

from crew.cli import common
from crew.text import listed, printable

app = typer.Typer()


@app.command()
def diff(
    name: common.RunName = None,
    stat: Annotated[bool, typer.Option("--stat", help="Show only how much each file changed.")] = False,
) -> None:
    """Show what a run changed, as a patch."""
    import asyncio

    from crew.engine.delivery import results

    journal = common.journal()
    run = journal.find(name)
    root, state = common.root(), journal.state(run)
    if not sys.stdout.isatty():
        options = ["--stat"] if stat else ["-p", "--binary"]
        changed = asyncio.run(results.write_patch(root, state, sys.stdout.buffer, *options))
    elif changed := bool(patch := asyncio.run(results.diff(root, state, "--stat" if stat else "-p"))):
        from rich.console import Console
        from rich.syntax import Syntax

        text = printable(patch)
        Console().print(Syntax(text, "diff", theme="ansi_dark").highlight(text), soft_wrap=True, end="")
    if not changed:
        common.tell(f"Run {run} changed nothing.")


@app.command()
def apply(
    name: common.RunName = None,
    commit: Annotated[bool, typer.Option("--commit", help="Also commit it, without your other edits.")] = False,
    yes: common.Yes = False,
) -> None:
    """Merge a run's result into your files, as uncommitted edits."""
    import asyncio

    from crew.engine.delivery import results

    journal = common.journal()
    state = journal.state(journal.find(name))
    if state.status != "running" and not results.is_finished(state):
        common.confirm(
            f"Run {state.id} ended as {state.status}, so its work is unfinished. Apply it all the same?", yes
        )
    report = asyncio.run(results.apply(common.root(), state.id, commit=commit))
    files = listed(report.files, 30)
    common.show(f"Applied run {state.id} to: {files}" if files else "Your files already have that change.")
    for note in report.notes:
        common.tell(note)


@app.command()
def undo(name: common.RunName = None, yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False) -> None:
    """Take back what a run changed, and keep your own edits. A second undo restores it."""
    import asyncio

    from crew.engine.delivery import results

    run = common.journal().find(name)
    report = asyncio.run(results.undo(common.root(), run))
    verb = "Restored" if report.applied else "Took back"
    common.show(f"{verb} the changes of run {run} in: {listed(report.files, 30) or 'no file'}")
    common.tell("\n".join([*report.notes, f"To reverse this: crew undo {run}"]))


@app.command()
def rewind(name: common.RunName = None, yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False) -> None:
    """Take files and conversation back to before a run, and keep your own edits."""
    import asyncio

    from crew.engine.delivery.rewind import last_standing, rewind

    journal = common.journal()
    run = journal.find(name) if name else last_standing(journal)
    report = asyncio.run(rewind(common.root(), run))
    common.show(f"Went back to before run {run}, and took back changes in: {listed(report.files, 30) or 'no file'}")
    notes = list(report.notes)
    if report.session:
        notes.append(f'To go on from there: crew run --session {report.session} "your request"')
        notes.append(f"The conversation as it was is kept as {report.copy}.")
    if report.undone:
        notes.append(f"To restore the files: {' && '.join(f'crew undo {each}' for each in reversed(report.undone))}")
    common.tell("\n".join(notes))


@app.command()
def gc(
    days: Annotated[float, typer.Option(metavar="N", min=0, help="Keep runs that are newer than N days.")] = 30,
    discard: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="Also remove this run, with its unapplied work. Repeatable.")
    ] = None,
    yes: common.Yes = False,
) -> None:
    """Free worktrees, caches, applied branches and old runs. Work that is not applied is kept."""
    import asyncio

    from crew.engine.delivery.gc import collect

    unwanted = [common.journal().find(name) for name in discard or []]
    if unwanted:
        common.confirm(f"Remove {listed(unwanted)} for good, with any work that is not applied?", yes)
    common.show("\n".join(asyncio.run(collect(common.root(), days, unwanted))) or "There is nothing to free.")
