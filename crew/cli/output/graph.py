"""A plan's graph as text: in lanes for the terminal, or as Mermaid."""

from collections.abc import Sequence

from crew.config.definitions.graph import dependencies_first
from crew.config.definitions.plans import Task
from crew.text import headline
from crew.tui.widgets.lanes import margins

MAX_LANES = 24


def graph(tasks: Sequence[Task]) -> str:
    tasks = dependencies_first(tasks)
    lanes = margins({task.id: task.depends_on for task in tasks}, MAX_LANES)
    rows = [
        [
            f"{lane}●",
            task.id,
            task.agent,
            f"after {headline(', '.join(task.depends_on), 40)}" if task.depends_on else "",
        ]
        for lane, task in zip(lanes, tasks, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*map(str.ljust, row, widths), headline(task.prompt, 50)])
        for row, task in zip(rows, tasks, strict=True)
    )


def mermaid(tasks: Sequence[Task]) -> str:
    """Nodes are numbered, since an id such as `end` is a Mermaid keyword. Ids and agents' names need no escaping."""
    node = {task.id: f"t{number}" for number, task in enumerate(tasks, 1)}
    nodes = [f'    {node[task.id]}["{task.id} ({task.agent})"]' for task in tasks]
    edges = [f"    {node[need]} --> {node[task.id]}" for task in tasks for need in task.depends_on]
    return "\n".join(["flowchart TD", *nodes, *edges])
