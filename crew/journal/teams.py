"""How saved plans have fared: each execution, whether a run of its own or started by an agent."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from crew.journal.state import RunState, TaskState
from crew.journal.store import Journal
from crew.text import clip


@dataclass(frozen=True)
class Execution:
    plan_id: str
    state: RunState
    key: str
    """Its name among the run's plans. The run's own is `main`."""

    @property
    def tasks(self) -> dict[str, TaskState]:
        """By the plan's own ids."""
        start = f"{self.key}/"
        return {
            key.removeprefix(start): self.state.tasks[task]
            for key, task in self.state.task_ids.items()
            if key.startswith(start)
        }

    @property
    def status(self) -> str:
        ended = self.state.teams[self.key].status
        if self.key == "main" or ended:
            return str(ended or self.state.status)
        return self.state.status if self.state.status in ("running", "waiting") else "stopped"

    @property
    def reason(self) -> str | None:
        return self.state.reason if self.key == "main" else self.state.teams[self.key].reason

    @property
    def progress(self) -> str:
        return f"{sum(task.status == 'done' for task in self.tasks.values())}/{len(self.tasks)}"

    def report(self) -> dict[str, Any]:
        whole, ids = self.state.report(), {task.id for task in self.tasks.values()}
        own = {"plan_id": self.plan_id, "run": self.state.id, "status": self.status, "reason": self.reason}
        return whole | own if self.key == "main" else own | {"tasks": [t for t in whole["tasks"] if t["id"] in ids]}

    def describe(self) -> str:
        """For an agent: how it stands, and what each task handed back."""
        head = f"{self.plan_id}: {self.status}, {self.progress} tasks done (run {self.state.id})"
        return "\n\n".join(filter(None, [head, self.reason, describe_tasks(self.tasks.values())]))


def describe_tasks(tasks: Iterable[TaskState]) -> str:
    """Those that others built on are shortened most."""
    tasks = list(tasks)
    needed = {need for task in tasks for need in task.depends_on}
    return "\n\n".join(
        f"## {task.id} ({task.agent}): {task.stage or task.status}\n"
        + clip(task.error or task.result or "", 1500 if task.id in needed else 20_000)
        + (f"\nChanged: {', '.join(task.files[:50])}" if task.files else "")
        for task in tasks
    )


def executions(journal: Journal, plan_id: str | None = None) -> dict[str, Execution]:
    """The latest of each plan, or only of the one named, by lower-case id."""
    rows = journal.db.execute(
        "SELECT json_extract(data, '$.plan_id'), run, json_extract(data, '$.plan') FROM events "
        "WHERE kind = 'team_moved' ORDER BY seq"
    )
    latest = {name.lower(): (run, key) for name, run, key in rows if not plan_id or name.lower() == plan_id.lower()}
    states = {run: journal.state(run) for run in {run for run, _ in latest.values()}}
    return {name: Execution(name, states[run], key) for name, (run, key) in latest.items()}


def overview(journal: Journal, saved: Iterable[str], jobs: list[str]) -> str:
    """For an agent: a line for each saved plan, then the lines given for its background work."""
    ran = executions(journal)
    plans = [
        f"{name}: {ran[name].status}, {ran[name].progress} tasks done" if name in ran else f"{name}: never run"
        for name in saved
    ]
    return "\n".join(["Saved plans:", *(plans or ["none"]), "", "Background work:", *(jobs or ["none"])])
