"""How long plans of writing tasks take beyond their critical path."""

import itertools
import json
import random
import re
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.harness import REPEATS, Row, World, show, world
from crew.demo.server import Reply, ScriptedRequest, call
from tests.support import scratch

Graph = dict[str, tuple[float, list[str]]]
"""Each task's seconds and dependencies. A task stands after those it depends on."""

INDEPENDENT: Graph = {f"t{n}": (2, []) for n in range(8)}
CHAIN: Graph = {f"t{n}": (1, [f"t{n - 1}"] if n else []) for n in range(5)}


@dataclass(frozen=True)
class Timing:
    launch: float
    starts: list[float]
    """Each task's first request."""
    end: float

    @property
    def hand_over(self) -> float:
        """For the chain: all that passes between two tasks' first requests, less the model's own second."""
        return statistics.mean(later - earlier - 1 for earlier, later in itertools.pairwise(self.starts))


def run(
    place: World, graph: Graph, *flags: str, before_end: Callable[[], object] = lambda: None, **settings: Any
) -> Timing:
    """Each task takes its time over one reply, which writes a file, and then reports at once."""
    stamp = str(time.time())

    def script(request: ScriptedRequest) -> Reply:
        if request.step:
            before_end()
            return Reply("Written.")
        (task,) = re.findall(r"Write the file (t\d+)\.txt", request.prompt)
        return Reply(calls=[call("write", path=f"out/{stamp}/{task}.txt", content=task)], delay=graph[task][0])

    tasks = [{"id": id, "prompt": f"Write the file {id}.txt", "depends_on": needs} for id, (_, needs) in graph.items()]
    plan = place.folder / "plan.json"
    plan.write_text(json.dumps({"tasks": tasks}))
    with place.model(script, **settings) as server:
        launch = time.monotonic()
        place.run("team", "run", plan, "--json", *flags)
        end = time.monotonic()
    if {path.stem for path in (place.repo / "out" / stamp).iterdir()} != set(graph):
        raise RuntimeError("The run did not apply every task's file.")
    return Timing(launch, [request.at for request in server.requests if not request.step], end)


def fresh(graph: Graph, **settings: Any) -> Timing:
    with world() as place:
        return run(place, graph, **settings)


def random_graph(seed: int, critical_path: float) -> Graph:
    """Six levels of eight tasks with log-normal durations. Each needs one or two tasks of the level before."""
    chance = random.Random(seed)
    graph: Graph = {}
    ends: dict[str, float] = {}
    for level, place in itertools.product(range(6), range(8)):
        above = [f"t{(level - 1) * 8 + n}" for n in chance.sample(range(8), chance.randint(1, 2))] if level else []
        task, seconds = f"t{level * 8 + place}", chance.lognormvariate(0, 0.8)
        graph[task] = seconds, above
        ends[task] = seconds + max((ends[other] for other in above), default=0)
    return {task: (seconds * critical_path / max(ends.values()), above) for task, (seconds, above) in graph.items()}


def level_by_level(graph: Graph) -> float:
    """How long a random graph takes if each level waits for the whole one before it."""
    seconds = [duration for duration, _ in graph.values()]
    return sum(max(seconds[start : start + 8]) for start in range(0, len(seconds), 8))


def small_plans() -> list[Row]:
    fresh({"t0": (0, [])})  # Warms the bytecode and file caches.
    wide = [timing.end - timing.launch for timing in (fresh(INDEPENDENT) for _ in range(REPEATS))]
    chains = [fresh(CHAIN).hand_over for _ in range(REPEATS)]
    return [
        Row("8 independent tasks of 2 s, launch to exit", statistics.median(wide), "s", 4.5),
        Row("Chain of 5, a hand-over", statistics.median(chains), "s", 0.10),
    ]


def graphs() -> list[Row]:
    timings = [fresh(random_graph(seed, 20), max_parallel=48) for seed in range(REPEATS)]
    ratio = statistics.median((timing.end - timing.starts[0]) / 20 for timing in timings)
    levels = statistics.median(level_by_level(random_graph(seed, 20)) / 20 for seed in range(REPEATS))
    note = f"first request to exit; level by level, with no overhead at all: {levels:.2f} x"
    return [Row("Random graphs of 48 tasks, over the critical path", ratio, "x", 1.05, note)]


def batching() -> list[Row]:
    together = threading.Barrier(16, timeout=120)
    with world() as place:
        events = place.folder / "events.jsonl"
        graph: Graph = {f"t{n}": (0, []) for n in range(16)}
        run(place, graph, "--check", "sleep 2", "--events", str(events), before_end=together.wait, max_parallel=16)
        checks = sum("check_started" in json.loads(line).values() for line in events.read_text().splitlines())
    if not checks:
        raise RuntimeError("The run's events show no check.")
    return [Row("16 tasks that end together, runs of a 2 s check", checks, "", 3, "the baseline included")]


def large_repository() -> list[Row]:
    files = {f"src/p{n // 100}/m{n}.py": f"VALUE = {n}\n" for n in range(50_000)}
    with world(files) as place:
        scratch.git(place.repo, "repack", "-adq")
        first, second = run(place, CHAIN), run(place, CHAIN)
    return [
        Row("Chain among 50,000 files, a hand-over", first.hand_over, "s", 0.5),
        Row("Chain among 50,000 files, launch to first request", first.starts[0] - first.launch, "s"),
        Row("The same on a second run", second.starts[0] - second.launch, "s", 2.5),
    ]


def many_tasks() -> list[Row]:
    def cost(count: int) -> float:
        timing = fresh({f"t{n}": (0, []) for n in range(count)}, limits={"agents": count})
        return (timing.end - timing.starts[0]) / count

    hundred, thousand = cost(100), cost(1000)
    return [
        Row("100 tasks, cost of each", hundred * 1000, "ms", note="first request to exit"),
        Row("1,000 tasks, cost of each against that", thousand / hundred, "x", 1.5),
    ]


def measure() -> list[Row]:
    return [*small_plans(), *graphs(), *batching(), *large_repository(), *many_tasks()]


if __name__ == "__main__":
    show(measure())
