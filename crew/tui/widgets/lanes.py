"""A task graph as a list: the order of its rows, and the lines in the margin that join them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from crew.journal.state import TaskState


def ordered(tasks: Mapping[str, TaskState]) -> list[tuple[TaskState, int]]:
    """Each task with its depth, a delegate right under the agent that asked for it."""
    children = defaultdict(list)
    for task in tasks.values():
        children[task.parent if task.parent in tasks else None].append(task)
    rows, stack = [], [(task, 0) for task in reversed(children[None])]
    while stack:
        rows.append(row := stack.pop())
        stack += [(child, row[1] + 1) for child in reversed(children[row[0].id])]
    return rows


def margins(needs: Mapping[str, Sequence[str]], most: int = 5) -> list[str]:
    """A line runs from all that a task needs to an arrow at that task. Lines that find no free lane are left out."""
    row_of = {task: row for row, task in enumerate(needs)}
    lanes: list[dict[int, str]] = []
    arrows = set()
    joins = [{row_of[need] for need in needs[task] if need in row_of} | {row} for task, row in row_of.items()]
    for row, joined in sorted(enumerate(joins), key=lambda join: max(join[1]) - min(join[1])):
        if len(joined) == 1:
            continue
        span = range(min(joined), max(joined) + 1)
        lane = next((lane for lane in lanes if lane.keys().isdisjoint(span)), None)
        if lane is None and len(lanes) == most:
            continue
        if lane is None:
            lanes.append(lane := {})
        lane |= {at: "├" if at in joined else "│" for at in span} | {span[0]: "╭", span[-1]: "╰"}
        arrows.add(row)
    drawn = []
    for row in range(len(needs)):
        line, across = "", False
        for lane in reversed(lanes):
            char = lane.get(row, " ")
            line += {" ": "─", "╭": "┬", "╰": "┴", "├": "┼"}.get(char, char) if across else char
            across = across or char in "╭╰├"
        drawn.append(line + ("▸" if row in arrows else "─" if across else " ") if lanes else "")
    return drawn
