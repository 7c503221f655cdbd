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


def dependencies_first(tasks: Sequence[Task]) -> list[Task]:
    """As close to the plan's own order as puts every task after those that it needs."""
    position = {task.id: index for index, task in enumerate(tasks)}
    if all(position[need] < position[task.id] for task in tasks for need in task.depends_on):
        return list(tasks)  # without the cost of importing networkx
    import networkx as nx

    edges: nx.DiGraph[str] = nx.DiGraph([(need, task.id) for task in tasks for need in task.depends_on])
    edges.add_nodes_from(position)
    return [tasks[position[name]] for name in nx.lexicographical_topological_sort(edges, position.get)]
