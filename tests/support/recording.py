"""Runs written straight into a journal, for what only shows one."""

import difflib
from dataclasses import asdict, replace

import yaml

from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal

NOW = 1_800_000_000.0


class Recording:
    """It counts as live until `end`."""

    def __init__(self, root, prompt, at=None, **request):
        self.journal, self.at = Journal(root), at
        self.run = self.journal.create()
        self.lock = self.journal.take_over(self.run)
        self.add(ev.RunStarted(asdict(Request("lead", prompt, **request)), {"usd": 20, "tokens": 50_000_000}))

    def add(self, *events):
        """With `at`, each event comes one second after the last."""
        for event in events:
            if self.at is not None:
                self.at += 1
                event = replace(event, at=self.at)
            self.journal.append(self.run, event)

    def task(self, name, agent="cadet", prompt="", start=True, **more):
        key = "lead" if agent == "captain" else name
        self.add(ev.TaskAdded(name, key, agent, prompt or f"Do {name}.", f"s-{name}", **more))
        if start:
            self.add(ev.TaskMoved(name, "working", 1), ev.ModelChosen(name, "work/large"))

    def tool(self, task, tool, output="", error=False, diff=None, **args):
        self.add(ev.ToolCalled(task, "c", tool, args), ev.ToolReturned(task, "c", output, error, diff))

    def end(self, status="done", **more):
        self.add(ev.RunEnded(status, 0, **more))
        self.lock.close()


def diff(before, after):
    return "".join(difflib.unified_diff(before.splitlines(True), after.splitlines(True), "a/app.py", "b/app.py"))


PLAN = {
    "checks": ["pytest -q"],
    "tasks": [
        {"id": "api", "agent": "craftsman", "prompt": "Add `POST /login`, which sets a cookie.", "files": ["api.py"]},
        {"id": "form", "prompt": "Add the sign-in form.", "verify": "pytest -q tests/test_form.py"},
        {"id": "docs", "prompt": "Describe both.", "depends_on": ["api", "form"]},
    ],
}


def midway(root):
    """A run with something of every kind on show."""
    run = Recording(root, "ultrawork: add a login page", at=NOW - 60)
    run.task("captain", "captain")
    run.add(
        ev.PhaseStarted("research"),
        ev.Said("captain", "Sessions live in **`app.py`**, so:\n\n1. an endpoint\n2. a form"),
    )
    run.tool("captain", "grep", "app.py:1:def greet(name):", pattern="def greet")
    run.tool("captain", "edit", diff=diff("def greet():\n    pass\n", "def greet():\n    return 1\n"), path="app.py")
    todos = {"Research": "done", "Build the login": "doing", "Report": "pending"}
    run.add(ev.TodosSet("captain", [{"text": text, "status": status} for text, status in todos.items()]))
    run.add(ev.Spent("captain", "work/large", 40_000, 30_000, 900, 1.25, context_used=0.2), ev.PhaseStarted("build"))
    for name in ("schema", "api", "form", "styles"):
        run.task(name)
        run.add(ev.Said(name, f"Starting on the {name}."), ev.Spent(name, "work/large", 9000, 6000, 400, 0.31))
        run.tool(name, "read", "def greet(name):", path="app.py")
    run.task("docs", start=False, depends_on=["api", "form"])
    run.add(ev.Landed("plan", ["schema"], "0" * 40), ev.TaskEnded("schema", "done", "Added the users table."))
    run.add(ev.CheckRan("pytest -q tests/test_form.py", "verify", False, "KeyError: 'user'\n1 failed", 2, task="form"))
    run.add(
        ev.TaskMoved("form", "working", 2), ev.TaskMoved("styles", "merging"), ev.CheckStarted("pytest -q", "merge")
    )
    run.add(ev.Asked("q-1", None, "Build this plan?", "plan", ["approve"], yaml.safe_dump(PLAN, sort_keys=False)))
    run.add(ev.Asked("q-2", "api", "Run this outside the sandbox?\ndocker compose up -d", "permission", ["yes", "no"]))
    return run
