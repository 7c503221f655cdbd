"""Each command that shows stored work, on a usual amount of it and on ten times as much."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import Row, World, median_seconds, show, world
from benchmarks.recall import invented
from benchmarks.tui import open_app
from crew.demo.script import call, steps
from crew.journal import events as ev
from crew.journal.conversations import Conversation, Message
from crew.memory.bank import MemoryBank
from tests.support.plans import plan_file
from tests.support.recording import Recording

RUNS, TASKS, TURNS, MEMORIES, FILES, CHANGED = 30, 50, 10, 500, 1000, 30
NEWEST = "Zymurgy"


def record(place: World, name: str, tasks: int, questions: int = 0) -> str:
    run = Recording(place.repo, f"Request {name}.")
    run.journal.db.execute("BEGIN")
    for number in range(tasks):
        task = f"{name}-{number}"
        run.task(task, "cadet" if number else "captain", depends_on=[f"{name}-{number // 2}"] * bool(number))
        conversation = Conversation(run.journal, f"s-{task}")
        conversation.claim(run.run, task, "cadet")
        for _ in range(TURNS):
            run.add(ev.Said(task, "word " * 40), ev.Spent(task, "work/large", 1000, 800, 100, 0.001))
            run.tool(task, "read", "a line of a file\n" * 40, path="app.py")
            conversation.append(Message("0", "assistant", "word " * 40))
        run.add(ev.TaskEnded(task, "done", "Finished."))
    run.add(*(ev.Asked(f"q-{n}", f"{name}-{n}", "Which one?", "question", ["Ocelot"]) for n in range(questions)))
    run.journal.db.execute("COMMIT")
    run.end("waiting" if questions else "done")
    return run.run


def watch(place: World, run: str, keys: str = "", shown: str = "") -> None:
    with open_app(place, "watch", run) as child:
        child.expect_exact("large-1")
        if keys:
            child.send(keys)
            child.expect_exact(shown)


def once(work: Callable[..., object], *args: object) -> float:
    began = time.monotonic()
    work(*args)
    return time.monotonic() - began


def timings(times: int) -> Iterator[tuple[str, float]]:
    with world({f"src/p{n // 100}/m{n}.py": f"VALUE = {n}\n" for n in range(FILES * times)}) as place:
        for number in range(RUNS * times):
            record(place, f"r{number}", 5)
        large = record(place, "large", TASKS * times, questions=3 * times)
        with MemoryBank(place.repo) as bank, bank.stores["project"].writing():
            for memory in invented(MEMORIES * times):
                bank.stores["project"].put(memory)
        place.run("memory", "add", f"{NEWEST} is the last word.")
        tasks = [{"id": f"t{n}", "depends_on": [f"t{n // 2}"] * bool(n)} for n in range(TASKS * times)]
        work: dict[str, Callable[[], object]] = {"watch RUN": partial(watch, place, large)}
        work["watch RUN, then the list of runs"] = partial(watch, place, large, "\x0c", "Request r")
        work["watch RUN, then /memory"] = partial(watch, place, large, "/memory\r", NEWEST)
        work["watch RUN, then the inbox"] = partial(watch, place, large, "\x0f", "Ocelot")
        work["watch RUN, then the help"] = partial(watch, place, large, "\x1bOP", "ctrl+q")
        lines = ["status", "status RUN", "logs RUN", "usage", "sessions", "sessions search absent", "team show PLAN"]
        for line in [*lines, "sessions show", "memory list", "memory search test", "memory export"]:
            words = [{"RUN": large, "PLAN": plan_file(place.repo, *tasks)}.get(word, word) for word in line.split()]
            work[line] = partial(place.run, *words)
        yield from ((name, median_seconds(each)) for name, each in work.items())

        change = call("bash", command=f"mkdir new; for n in $(seq {CHANGED * times}); do seq 50 > new/$n.txt; done")
        with place.model(steps(change, "Done.")):
            yield "team run PLAN", once(place.run, "team", "run", plan_file(place.repo, "large-1"), "--no-apply")
        yield "watch RUN, then the review", once(watch, place, "latest", "\x12", "new/1.txt")
        for line in ("diff", "apply --yes", "undo", "gc --yes"):
            yield line, once(place.run, *line.split())


def measure() -> list[Row]:
    usual, tenfold = dict(timings(1)), dict(timings(10))
    return [
        Row(
            f"crew {name}, on ten times the input",
            tenfold[name] / took,
            "x",
            10,
            f"{took:.2f} to {tenfold[name]:.2f} s",
        )
        for name, took in usual.items()
    ]


if __name__ == "__main__":
    show(measure())
