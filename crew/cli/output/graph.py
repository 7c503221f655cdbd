"""A plan's graph as text: in lanes for the terminal, or as Mermaid."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from crew.config.definitions.plans import Task
from crew.text import headline

MAX_LANES = 24


def _in_order(tasks: Sequence[Task]) -> list[Task]:
    """As close to the plan's own order as puts every task after those that it needs."""
    position = {task.id: index for index, task in enumerate(tasks)}
    sorter, ready, order = TopologicalSorter({task.id: task.depends_on for task in tasks}), list[int](), []
    sorter.prepare()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, position[name])
        order.append(tasks[heapq.heappop(ready)])
        sorter.done(order[-1].id)
    return order


def _lanes(tasks: Sequence[Task]) -> list[str] | None:
    """A row for each task. A lane runs down from a task to the last one that needs it. None if there are too many."""
    waiting: dict[str, int] = defaultdict(int)
    for task in tasks:
        for need in task.depends_on:
            waiting[need] += 1
    lanes: list[str | None] = []
    rows = []
    for task in tasks:
        joined = [lanes.index(need) for need in task.depends_on]
        for need in task.depends_on:
            waiting[need] -= 1
            if not waiting[need]:
                lanes[lanes.index(need)] = None
        free = [lane for lane in sorted(joined) + list(range(len(lanes))) if lanes[lane] is None]
        own = free[0] if free else len(lanes)
        lanes += [None] * (own + 1 - len(lanes))
        if len(lanes) > MAX_LANES:
            return None
        left, right = min([own, *joined]), max([own, *joined])
        row = ""
        for lane, holder in enumerate(lanes):
            if lane == own:
                row += "●"
            elif lane in joined:
                row += ("├┼┤" if holder else "╰┴╯")[0 if lane == left else 2 if lane == right else 1]
            else:
                row += "│" if holder else "─" if left < lane < right else " "
            row += "─" if left <= lane < right else " "
        lanes[own] = task.id if waiting[task.id] else None
        rows.append(row.rstrip())
    return rows


def graph(tasks: Sequence[Task]) -> str:
    tasks = _in_order(tasks)
    rows = [
        [lane, task.id, task.agent, f"after {headline(', '.join(task.depends_on), 40)}" if task.depends_on else ""]
        for lane, task in zip(_lanes(tasks) or ["●"] * len(tasks), tasks, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*map(str.ljust, row, widths), headline(task.prompt, 50)])
        for row, task in zip(rows, tasks, strict=True)
    )


def mermaid(tasks: Sequence[Task]) -> str:
    """Nodes are numbered, since an id such as `end` is a word of Mermaid's. Ids and agents' names need no escaping."""
    node = {task.id: f"t{number}" for number, task in enumerate(tasks, 1)}
    nodes = [f'    {node[task.id]}["{task.id} ({task.agent})"]' for task in tasks]
    edges = [f"    {node[need]} --> {node[task.id]}" for task in tasks for need in task.depends_on]
    return "\n".join(["flowchart TD", *nodes, *edges])
