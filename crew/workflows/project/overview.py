"""A project as it stands, for `status`, for JSON and for the screens."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from crew.journal.display import count
from crew.journal.events import RunStatus
from crew.journal.state import RunState, TaskState, Usage
from crew.journal.teams import Execution
from crew.workflows.project import app, docs
from crew.workflows.project.next_actions import due_work, gate
from crew.workflows.project.state import ANSWERED, Line, Phase, Project
from crew.workflows.project.store import Store


@dataclass(frozen=True)
class Item:
    """Something in the inbox."""

    id: str
    kind: str
    """card, question, escalation or order."""
    text: str
    options: list[str]
    detail: str = ""


@dataclass(frozen=True)
class Overview:
    project: Project
    run: RunState
    app: app.App

    @property
    def ending(self) -> tuple[RunStatus, str | None, str | None]:
        """The status, its reason, and the action that goes on from it."""
        run, project = self.run, self.project
        if run.status == "running":
            return "running", None, None
        if due_work(project) or run.status == "refused":
            if run.status == "waiting" and (asked := next(iter(run.questions), None)):
                return "waiting", "An agent has a question.", f"""answer '{{"id": "{asked}", "text": "…"}}'"""
            gave_up = run.status in ("failed", "refused", "stopped")
            return (run.status, run.reason, "resume") if gave_up else ("stopped", "Work is due.", "resume")
        if waiting := gate(project):
            return "stopped" if project.paused else "waiting", *waiting
        return ("failed", run.reason, None) if run.status == "failed" else ("done", None, None)

    @property
    def in_talks(self) -> bool:
        """Whether the latest of the chat is still news. During the build, it is until something else happens."""
        project = self.project
        return project.stage in ("interview", "spec", "plan") or project.timeline[-1][1].startswith(ANSWERED)

    @property
    def to_read(self) -> str:
        """The document that waits for approval."""
        name = {"spec": docs.SPEC, "plan": self.project.phases and docs.PLAN}.get(self.project.stage)
        return f"{docs.FOLDER}/{name}" if name else ""

    @property
    def budget(self) -> str:
        limits = self.run.budget | self.project.config.get("budget", {})
        return f"${limits['usd']:g} or {count(limits['tokens'])} tokens" if {"usd", "tokens"} <= limits.keys() else ""

    @property
    def inbox(self) -> list[Item]:
        project = self.project
        cards = [card for card in project.cards if card.answer is None]
        orders = [order for order in project.orders if order.status == "proposed"]
        return [
            *(Item(c.id, "card", c.asks.question, c.asks.options) for c in cards),
            *(Item(q.id, "question", q.text, q.options, q.body) for q in self.run.questions.values()),
            *(
                Item(e.id, "escalation", f"{project.name(project.phase(e.phase))}: {e.text}", e.options)
                for e in project.inbox
            ),
            *(Item(o.id, "order", o.change.summary, ["apply", "reject"], o.diff) for o in orders),
        ]

    def tasks(self, phase: Phase) -> dict[str, TaskState]:
        """Those of the phase's present attempt, by their key within it."""
        return Execution(phase.id, self.run, phase.key).tasks

    def usage(self, phase: Phase) -> Usage:
        """Of all its attempts."""
        own = re.compile(rf"phase-{re.escape(phase.id)}-\d+/")
        used = [self.run.tasks[task].usage for key, task in self.run.task_ids.items() if own.match(key)]
        sums = (sum(getattr(u, name) for u in used) for name in ("input_tokens", "cached_tokens", "output_tokens"))
        billed, priced = sum(u.billed_usd for u in used), any(u.priced for u in used)
        return Usage(next(sums), next(sums), next(sums), billed, any(u.unpriced for u in used), priced)

    def steps(self, phase: Phase) -> list[tuple[str, str, str]]:
        """The id, agent and status of each planned step, then of the fixes and QA rounds."""
        tasks, rows = self.tasks(phase), []
        for step in phase.plan.steps:
            task = tasks.get(f"steps/{phase.step_name('steps', step.id)}")
            unstarted = "done" if phase.progress.qa_only or phase.status == "done" else "pending"
            skipped = f"steps/{step.id}" in phase.progress.skipped
            rows.append((step.id, step.agent, "skipped" if skipped else task.status if task else unstarted))
        failed = tuple(f"qa/{number}." for number, each in enumerate(phase.progress.rounds) if each.verdict.failures)
        others = ((key, task) for key, task in tasks.items() if not key.startswith("steps/"))
        return rows + [
            (task.id, task.agent, "failed" if key.startswith(failed) else task.status) for key, task in others
        ]

    def report(self) -> dict[str, Any]:
        project, (status, reason, then) = self.project, self.ending
        return self.run.report() | {
            "status": status,
            "reason": reason,
            "next": then and f"crew project action {then}",
            "branch": project.branch or None,
            "title": project.title,
            "stage": project.stage,
            "paused": project.paused,
            "covered": project.covered,
            "chat": [line.model_dump(exclude={"due"}) for line in self.latest],
            "team": list(project.team),
            "skills": project.skills,
            "suggested_skills": [suggestion.model_dump() for suggestion in project.suggestions],
            "phases": [self._phase(number, phase) for number, phase in enumerate(project.phases, 1)],
            "inbox": [asdict(item) for item in self.inbox],
            "messages": [message.model_dump(exclude={"key"}) for message in project.board],
            "lessons": project.lessons,
            "settings": project.config | {"project": project.rules.model_dump()},
            "app": asdict(self.app),
        }

    @property
    def latest(self) -> list[Line]:
        """What the CEO or the CTO has said since the user last did."""
        chat = self.project.chats["ceo" if self.project.stage in ("interview", "spec") else "cto"]
        spoke = max((number for number, line in enumerate(chat) if line.sender not in ("ceo", "cto")), default=-1)
        return chat[spoke + 1 :]

    def _phase(self, number: int, phase: Phase) -> dict[str, Any]:
        project = self.project
        return {
            "number": number,
            "id": phase.id,
            "title": phase.plan.title,
            "status": phase.status,
            "autorun": project.autoruns(phase),
            "reviewed": phase.reviewed,
            "tag": project.tag(phase.id) if project.landed(phase) else None,
            "qa": [each.verdict.model_dump() for each in phase.progress.rounds],
            "steps": [dict(zip(("id", "agent", "status"), row, strict=True)) for row in self.steps(phase)],
        }


def overview(store: Store) -> Overview:
    return Overview(store.read(), store.journal.state(store.run), app.status(store))
