"""The live table of tasks that a terminal gets."""

import asyncio

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from crew.cli.output import lines
from crew.cli.output.summary import TASK_HEADER, task_row
from crew.engine.run import POLL_SECONDS, Run
from crew.journal import display
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.text import headline, printable

STYLES = {"pending": "dim", "running": "cyan", "done": "green", "failed": "red", "skipped": "dim"}
URGENCY = ["running", "failed", "pending", "done", "skipped"]


async def show_live(run: Run) -> None:
    console, doing = Console(stderr=True, highlight=False), dict[str, str]()

    def note(event: ev.Event) -> None:
        if isinstance(event, ev.ToolCalled):
            doing[event.task] = f"{event.tool} {display.subject(event)}"
        elif isinstance(event, ev.ToolReturned) and event.error:
            doing[event.task] = (lines.line(event) or "").partition("] ")[2]
        alone = isinstance(event, ev.ToolCalled) and len(run.state.tasks) == 1
        failed = isinstance(event, ev.CheckRan) and not event.passed and not event.experiment
        failed |= isinstance(event, ev.ToolReturned) and event.error and len(run.state.tasks) == 1
        if (alone or failed or isinstance(event, ev.Notice)) and not run.state.questions:
            style = "red" if failed else "dim" if alone else "yellow"
            console.print(Text(printable(lines.line(event) or ""), style))

    run.listeners.append(note)
    try:
        while True:
            with Live(console=console, auto_refresh=False, transient=True) as live:
                while not run.state.questions:
                    live.update(_view(run.state, doing, console), refresh=True)
                    await asyncio.sleep(POLL_SECONDS * 1.5)
            while run.state.questions:
                await asyncio.sleep(POLL_SECONDS)
    finally:
        if len(run.state.tasks) > 1:
            console.print(_tasks(run.state, {}, 40, console.width))
        console.print()


def _view(state: RunState, doing: dict[str, str], console: Console) -> Group:
    checking = [f"checking: {headline(state.checking[0], 40)}"] if state.checking else []
    footer = " · ".join([state.phase or "working", display.run_time(state), display.spend(state.usage), *checking])
    return Group(
        _tasks(state, doing, max(console.height - 5, 3), console.width),
        Text(footer, "dim", no_wrap=True, overflow="ellipsis"),
    )


def _tasks(state: RunState, doing: dict[str, str], room: int, width: int) -> Table:
    shown = {task.id for task in sorted(state.tasks.values(), key=lambda task: URGENCY.index(task.status))[:room]}
    hidden = len(state.tasks) - len(shown)
    columns = [index for index, name in enumerate(TASK_HEADER) if name != "model" or width >= 110]
    table = Table(box=None, header_style="bold", pad_edge=False, expand=bool(doing))
    table.add_column()
    for index in columns:
        table.add_column(TASK_HEADER[index], no_wrap=True, max_width=28, justify="right" if index > 3 else "left")
    table.add_column(no_wrap=True, ratio=1)
    for task in state.tasks.values():
        if task.id in shown:
            cells, style = task_row(task), STYLES[task.status]
            table.add_row(
                Text(display.MARKS[task.status], style),
                *(Text(headline(cells[index]), style if index == 3 else "") for index in columns),
                Text(doing.get(task.id, "") if task.stage == "working" else "", "dim"),
            )
    if hidden:
        table.add_row("", Text(f"{hidden} more", "dim"))
    return table
