"""The graph that tasks form through `depends_on`."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crew.config.definitions.plans import Task


def _order(tasks: Sequence["Task"]) -> list[str]:
    return list(TopologicalSorter({task.id: task.depends_on for task in tasks}).static_order())


def remaining_path(tasks: Sequence["Task"]) -> dict[str, int]:
    """Each task's longest chain to the end, itself included."""
    needs = {task.id: task.depends_on for task in tasks}
    length = dict.fromkeys(needs, 1)
    for name in reversed(_order(tasks)):
        for dependency in needs.get(name, ()):
            if dependency in length:
                length[dependency] = max(length[dependency], length[name] + 1)
    return length


def cycles(tasks: Sequence["Task"]) -> list[list[str]]:
    """One cycle from each knot of tasks that wait for one another, from its first task in the plan and back to it."""
    try:
        _order(tasks)
    except CycleError:
        import networkx as nx

        position = {task.id: index for index, task in enumerate(tasks)}
        graph: nx.DiGraph[str] = nx.DiGraph([(task.id, other) for task in tasks for other in task.depends_on])
        found = []
        for knot in nx.strongly_connected_components(graph):
            first = min(knot, key=lambda name: position.get(name, 0))
            if last := next((name for name in graph.predecessors(first) if name in knot), None):
                found.append([*nx.shortest_path(graph, first, last), first])
        return sorted(found)
    return []
