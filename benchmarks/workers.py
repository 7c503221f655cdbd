"""What a task costs more on a worker, how work speeds up with more of them, and what one coordinator can carry."""

import itertools
import resource
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.harness import REPEATS, Row, World, show, world
from crew.demo.script import Answer, Reply, ScriptedRequest
from crew.demo.server import ScriptedServer
from tests.support import scratch
from tests.support.cluster import Fleet, temporal_server
from tests.support.plans import plan_file, task_of, write

CHAIN, TASKS, WAIT = 9, 24, 10
CROWD = 48


def script(request: ScriptedRequest) -> Answer:
    """A task's prompt ends in the seconds that its first reply takes."""
    if request.step:
        return "Written."
    name = f"{task_of(request)}.txt"
    return Reply(calls=[write(name, str(time.time()))], delay=int(request.prompt.split("Take ")[1].split()[0]))


def run(place: World, server: ScriptedServer, count: int, seconds: int, *, chain: bool = False) -> tuple[float, float]:
    """The time from launch to exit, and the median from one task's first request to the next one's."""
    tasks = [
        {"id": f"t{n}", "prompt": f"Do t{n}. Take {seconds} s.", "depends_on": [f"t{n - 1}"] * (chain and n > 0)}
        for n in range(count)
    ]
    launch = time.monotonic()
    report = place.run("team", "run", plan_file(place.repo, *tasks), "--json").json
    took = time.monotonic() - launch
    if len(report["files"]) != count:
        raise RuntimeError("The run did not apply every task's file.")
    starts = [request.at for request in server.requests if request.at > launch and not request.step]
    return took, statistics.median(later - earlier for earlier, later in itertools.pairwise(starts))


@contextmanager
def fleet_in(place: World) -> Iterator[Fleet]:
    with temporal_server(place.folder / "temporal") as address, Fleet(place.folder, address) as fleet:
        scratch.configure(place.home, workers=fleet.settings)
        yield fleet


def added_time() -> list[Row]:
    with world() as place, place.model(script) as server:

        def hand_over() -> float:
            return statistics.median(run(place, server, CHAIN, 0, chain=True)[1] for _ in range(REPEATS))

        local = hand_over()
        with fleet_in(place) as fleet:
            fleet.start(server, "w1")
            remote = hand_over()
    return [Row("A task on a worker, added time", remote - local, "s", 0.5, f"{remote:.2f} s against {local:.2f} s")]


def speed_up() -> list[Row]:
    with world() as place, place.model(script, max_parallel=TASKS) as server, fleet_in(place) as fleet:
        fleet.start(server, "w1")
        one, _ = run(place, server, TASKS, WAIT)
        fleet.start(server, "w2", "w3")
        three, _ = run(place, server, TASKS, WAIT)
    note = f"{one / three:.2f}x faster: {three:.1f} s against {one:.1f} s, launch to exit"
    return [Row(f"{TASKS} tasks of {WAIT} s, three workers of four slots against one", three / one, "x", 1 / 2.5, note)]


def coordinator_load() -> list[Row]:
    """Its CPU time, git's included, while a crowd of agents streams text, and over the whole run less that."""
    streaming = threading.Barrier(CROWD + 1, timeout=120)

    def talk(request: ScriptedRequest) -> Answer:
        if request.step:
            return "Written."
        streaming.wait()
        return Reply("word " * 300, [write(f"{task_of(request)}.txt")], delay=15, chunks=150)

    with world() as place, place.model(talk, max_parallel=CROWD) as server, fleet_in(place) as fleet:
        fleet.start(server, "w1", slots=CROWD)
        running = place.crew.start("team", "run", plan_file(place.repo, *(f"t{n}" for n in range(CROWD))), "--json")
        process = psutil.Process(running.pid)
        streaming.wait()
        time.sleep(2)
        before = sum(process.cpu_times()[:4])
        time.sleep(10)
        share = (sum(process.cpu_times()[:4]) - before) / 10
        others = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        if (result := place.crew.finish(running, timeout=600)).code:
            raise RuntimeError(repr(result))
        total = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - others
    return [
        Row("Coordinator, CPU for a streaming agent", 100 * share / CROWD, "%", note=f"of one core, with {CROWD}"),
        Row("Coordinator, CPU to hand out and merge a task", (total - 15 * share) / CROWD, "s", note="at most"),
    ]


def measure() -> list[Row]:
    if not shutil.which("temporal"):
        return [Row("Tasks on workers", None, note="needs the `temporal` program on PATH")]
    return [*added_time(), *speed_up(), *coordinator_load()]


if __name__ == "__main__":
    show(measure())
