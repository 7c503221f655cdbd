"""Kills crew at seeded random moments of a 12-task run, and resumes it. CREW_TEST_KILLS sets how often."""

import itertools
import json
import random
import time
from collections import Counter

import pytest

from crew.demo.script import call
from crew.journal.store import Journal
from tests.support import scratch
from tests.support.plans import plan_file, survivors, task_of, write

KILLS = int(scratch.OUTER.get("CREW_TEST_KILLS", "12"))
NEEDS = {4: [0], 5: [1, 2], 6: [3], 7: [4, 5], 8: [5], 9: [6, 7], 10: [8], 11: [9, 10]}
TASKS = [{"id": f"t{n}", "depends_on": [f"t{m}" for m in NEEDS.get(n, [])]} for n in range(12)]
TASKS[3]["verify"] = "test -e mended.txt"
COMMANDS = {
    "t0": "echo t0 > shared.txt",
    "t1": "echo t1 > shared.txt",
    "t2": "rm -f README.md; (sleep 600 &); echo t2 > t2.txt",
    "t6": "mkdir -p many; for n in $(seq 400); do echo $n > many/$n; done",
    "t9": "sed -i s/Hello/Goodbye/ app.py",
}
MOMENTS = [
    "task_moved",
    "tool_called",
    "tool_returned",
    "turn_ended",
    "merging",
    "check_started",
    "landed",
    "task_ended",
]
APPLYING = ["applying/", '"changed"', "delivered"]


def script(request):
    """Like a careful model, it makes an interrupted call again."""
    task = task_of(request)
    told = [message.text for message in request.messages if message.role == "user"][-1]
    if request.results and "interrupted" not in request.last:
        return f"Did {task}."
    if "These files conflict" in told:
        return call("bash", command="printf 't0\\nt1\\n' > shared.txt")
    if "not accepted yet" in told:
        return write("mended.txt")
    return call("bash", command=COMMANDS[task]) if task in COMMANDS else write(f"{task}.txt", task)


def new_project(folder):
    repo = scratch.make_repo(folder / "project")
    scratch.write_files(repo, {"mine.txt": "uncommitted\n", "app.py": scratch.FILES["app.py"] + "# mine\n"})
    return repo


def files(repo):
    found = (path for path in repo.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(repo)): path.read_bytes() for path in found}


def reach(process, log, marker, count):
    """Returns once the events hold the marker `count` more times, or the process has ended."""
    with log.open() as file:
        file.read()
        news = ""
        while process.poll() is None and (news := news + file.read()).count(marker) < count:
            time.sleep(0.002)


@pytest.mark.slow
@pytest.mark.needs("bwrap")
@pytest.mark.timeout(300 + KILLS * 30)
def test_a_run_that_is_killed_anywhere_ends_as_if_it_never_was(crew, model, home, tmp_path):
    server, chance, kills = model(script), random.Random(7), Counter()
    start = ("team", "run", plan_file(tmp_path / "project", *TASKS, checks=["grep -q greet app.py"]))
    plain = new_project(tmp_path / "plain")
    assert crew(*start, cwd=plain).code == 0
    expected = files(plain)
    assert len(expected) == 413

    for number in itertools.count():
        if kills.total() >= KILLS:
            break
        repo, log = new_project(tmp_path / str(number)), tmp_path / f"{number}.jsonl"
        log.touch()
        journal, finished = Journal(repo), set()
        moments = [(chance.choice(MOMENTS), chance.randint(1, 4), 0.1) for _ in range(5)]
        moments += [(marker, 1, 0.04) for marker in APPLYING]
        while True:
            asked = len(server.requests)
            process = crew.start(*(("resume",) if journal.runs() else start), "--json", "--events", log, cwd=repo)
            if len(finished) > 9:
                moments = [moment for moment in moments if moment[0] in APPLYING]
            if moments:
                marker, count, spread = moments.pop(0)
                reach(process, log, marker, count)
                time.sleep(chance.random() ** 2 * spread)
                process.kill()
            result = crew.finish(process)
            assert not finished & {task_of(request) for request in server.requests[asked:]}
            scratch.wait_for(lambda: not survivors(home))
            if result.code >= 0:
                break
            kills[marker] += 1
            state = journal.state(journal.find())
            assert state.status in {"stopped", "done"}
            finished = {task.id for task in state.tasks.values() if task.status == "done"} | state.landed
        assert (result.code, result.json["verified"], result.json["applied"]) == (0, True, True), result
        assert files(repo) == expected
        assert crew("undo", cwd=repo).code == 0
        assert files(repo) == files(new_project(tmp_path / f"{number}-untouched"))
    print(json.dumps(kills))
    assert kills.keys() & APPLYING
