"""Plans and scripted writers for tests of whole runs."""

import json
import os
import threading

import psutil

from crew.demo.script import call
from crew.journal.store import Journal
from tests.support.scratch import wait_for


def plan_file(repo, *tasks, **fields):
    """A task is an id or a map. Its prompt is `Do <id>.` unless it has another."""
    maps = [{"id": task} if isinstance(task, str) else task for task in tasks]
    path = repo.parent / "plan.json"
    path.write_text(json.dumps({"tasks": [{"prompt": f"Do {task['id']}."} | task for task in maps], **fields}))
    return path


def write(path, content="written\n"):
    return call("write", path=path, content=content)


def task_of(request):
    """The id in the prompt that `plan_file` gave."""
    return request.prompt.rpartition("<your_task>\n")[2].split(".", 1)[0].removeprefix("Do ")


def writer(request):
    """Each task writes `<id>.txt`, then reports."""
    return f"Wrote {task_of(request)}." if request.step else write(f"{task_of(request)}.txt")


def statuses(report):
    return {task["id"]: task["status"] for task in report["tasks"]}


def events(repo, kind):
    journal = Journal(repo)
    return [event for event in journal.stream(journal.find()) if event.kind == kind]


class Hold:
    """A step of a script that keeps the model's reply back until it is let go."""

    def __init__(self, answer):
        self.answer, self.reached, self.released = answer, threading.Event(), threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.released.wait(100)
        return self.answer

    def wait(self):
        wait_for(self.reached.is_set, 100)

    def release(self):
        self.released.set()


def together(count, answer):
    """A step that answers once `count` agents have reached one that shares its barrier."""
    barrier = threading.Barrier(count, timeout=100) if isinstance(count, int) else count

    def step(request):
        barrier.wait()
        return answer(request) if callable(answer) else answer

    return step


def survivors(home):
    """The command lines of other processes that were started for this scratch user."""
    found = psutil.process_iter(["pid", "environ", "cmdline", "cwd"])
    return [
        " ".join(info["cmdline"])
        for info in (process.info for process in found)
        if info["pid"] != os.getpid() and info["cmdline"] and f"{home}/" in f"{info['environ']} {info['cwd']}"
    ]
