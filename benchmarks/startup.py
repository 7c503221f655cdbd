"""How long commands take to answer, also on a very long run."""

import itertools
import json
import threading
import time

from benchmarks.harness import Row, World, median_seconds, show, world
from crew.demo.server import Reply, ScriptedRequest, call, steps
from crew.journal import events
from crew.journal.store import Journal
from tests.support import scratch

EVENTS = 100_000


def commands(place: World) -> list[Row]:
    with place.model(lambda _: "Hello."):
        place.run("run", "Say hello.")
    place.run("memory", "add", "The tests need a database.")
    return [
        Row(f"crew {' '.join(words)}", median_seconds(lambda words=words: place.run(*words)), "s", 0.35)
        for words in (["--help"], ["status"], ["memory", "search", "database"])
    ]


def long_run(place: World) -> list[Row]:
    """A real run is stopped, and its journal filled with steps of five events, one of which counts usage."""
    asked, released = threading.Event(), threading.Event()

    def hold(request: ScriptedRequest) -> Reply:
        asked.set()
        released.wait(60)
        return Reply("Done.")

    with place.model(hold) as server:
        process = place.crew.start("run", "Say hello.", "--json")
        asked.wait(60)
        place.run("stop")
        report = place.crew.finish(process).json
        released.set()
        run, task, journal = report["run"], report["tasks"][0]["id"], Journal(place.repo)
        journal.db.execute("BEGIN")
        for n in range(EVENTS // 5):
            for event in (
                events.Said(task, "word " * 20),
                events.Said(task, "word " * 20),
                events.Spent(task, "local/m", 100, 0, 10, None),
                events.ToolCalled(task, f"call{n}", "read", {"path": "app.py"}),
                events.ToolReturned(task, f"call{n}", "a line of a file\n" * 40),
            ):
                journal.append(run, event)
        journal.db.execute("COMMIT")
        status = median_seconds(lambda: place.run("status", run))
        launch = time.monotonic()
        place.run("resume", run)
        resume = server.requests[-1].at - launch
        launch = time.monotonic()
        place.run("run", "Say hello.")
        new = server.requests[-1].at - launch
    return [
        Row(f"crew status on a run of {EVENTS:,} events", status, "s", 1),
        Row("crew resume on it, launch to first request", resume, "s", 1, f"a new run takes {new:.2f} s"),
    ]


def prompt_cache(place: World) -> list[Row]:
    """Counts the requests that differ from the one before in more than added messages and moved cache marks."""
    script = steps(
        call("read", path="app.py"),
        call("write", path="new.py", content="VALUE = 1\n"),
        Reply("Looking.", [call("grep", pattern="VALUE"), call("bash", command="date")], thinking="Hm."),
        call("remember", text="The value is in new.py."),
        "Done.",
    )

    def split(request: ScriptedRequest) -> tuple[str, str]:
        body = json.loads(request.raw, object_hook=lambda part: {k: v for k, v in part.items() if k != "cache_control"})
        history = next(body.pop(key) for key in ("messages", "input", "contents") if key in body)
        return json.dumps(body), json.dumps(history).removesuffix("]")

    rows = []
    for wire in scratch.WIRES:
        (place.repo / "new.py").unlink(missing_ok=True)
        with place.model(script, wire) as server:
            place.run("run", "Add a value.")
            place.run("run", "--continue", "Is that all?")
        parts = [split(request) for request in server.requests]
        breaks = sum(a[0] != b[0] or not b[1].startswith(a[1]) for a, b in itertools.pairwise(parts))
        rows.append(Row(f"Requests that break the prompt cache: {wire}", breaks, "", 0, f"of {len(parts) - 1}"))
    return rows


def measure() -> list[Row]:
    rows = []
    for part in (commands, long_run, prompt_cache):
        with world() as place:
            rows += part(place)
    return rows


if __name__ == "__main__":
    show(measure())
