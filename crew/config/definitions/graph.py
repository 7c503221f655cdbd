"""The graph that tasks form through `depends_on`."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from crew.config.definitions.plans import Task


def remaining_path(tasks: Sequence[Task]) -> dict[str, int]:
    """Each task's longest chain to the end, itself included."""
    needs = {task.id: task.depends_on for task in tasks}
    length = dict.fromkeys(needs, 1)
    for name in reversed(list(TopologicalSorter(needs).static_order())):
        for dependency in needs.get(name, ()):
            if dependency in length:
                length[dependency] = max(length[dependency], length[name] + 1)
    return length
