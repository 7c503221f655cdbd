from typing import Annotated

import typer

from crew.cli import common
from crew.text import clock

app = typer.Typer()


@app.command()
def status(
    name: Annotated[str | None, common.run_argument("A run's id, part of it, or `latest`.")] = None,
    json: common.Json = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many runs to list.")] = 20,
) -> None:
    """List the project's runs, or show one."""
    from crew.cli.output import summary
    from crew.journal import display

    journal = common.journal()
    if name:
        state = journal.state(journal.find(name))
        if json:
            return common.show_json(state.report())
        common.show(f"{display.run_title(state, 100)}\n")
        common.show_table(summary.TASK_HEADER, map(summary.task_row, state.tasks.values()))
        return common.show(summary.closing(state))
    states = [journal.state(run) for run in journal.runs()[:limit]]
    rows = [
        [
            state.id,
            clock(state.started),
            state.status,
            f"{sum(task.status == 'done' for task in state.tasks.values())}/{len(state.tasks)}",
            display.cost(state.usage),
            display.run_title(state, 40),
        ]
        for state in states
    ]
    data = [state.report() | {"prompt": state.request.prompt} for state in states]
    empty = 'This project has no runs yet. Start one with: crew run "your request"'
    return common.show_list(json, data, ("run", "started", "status", "tasks", "cost", "request"), rows, empty)


@app.command()
def logs(
    name: common.RunName = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only this task.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the events as JSON Lines.")] = False,
) -> None:
    """Print what a run's agents were told, said and did."""
    from crew.cli.output.lines import transcript

    journal = common.journal()
    run = journal.find(name)
    if task:
        journal.state(run).task(task)
    events = (event for event in journal.stream(run, follow=follow) if not task or getattr(event, "task", None) == task)
    for line in (event.line(run) for event in events) if json else transcript(events):
        common.show(line)
