"""A run's state, folded from its events. Every view of a run, and the run itself, uses this one fold."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from crew.errors import Refused, suggest
from crew.journal import events as ev
from crew.journal.request import Request


@dataclass
class Usage:
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    billed_usd: float = 0.0
    """What is known to have been billed."""
    unpriced: bool = False
    priced: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost_usd(self) -> float | None:
        return round(self.billed_usd, 6) if self.priced and not self.unpriced else None

    def report(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("input_tokens", "cached_tokens", "output_tokens", "cost_usd")}

    def add(self, spent: ev.Spent) -> None:
        self.input_tokens += spent.input_tokens
        self.cached_tokens += spent.cached_tokens
        self.output_tokens += spent.output_tokens
        if spent.billed and spent.cost_usd is None:
            self.unpriced = True
        elif spent.billed and spent.cost_usd is not None:
            self.priced = True
            self.billed_usd += spent.cost_usd


@dataclass
class TaskState:
    id: str
    agent: str
    prompt: str
    session: str
    writes: bool
    depends_on: list[str]
    parent: str | None
    status: ev.TaskStatus = "pending"
    stage: str | None = None
    model: str | None = None
    billing: str | None = None
    attempts: int = 0
    failures: int = 0
    """How often it has ended as failed. A resume or a retry gives it new attempts."""
    result: str | None = None
    error: str | None = None
    files: list[str] = field(default_factory=list)
    started: float | None = None
    ended: float | None = None
    usage: Usage = field(default_factory=Usage)
    context_used: float | None = None
    todos: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sent to it and not yet read."""
    last_error: str | None = None
    """Unlike `error`, it outlasts a new attempt."""
    turns: dict[str, ev.TurnEnded | None] = field(default_factory=dict)
    """Those that have started, with the result of each that has ended."""
    rejections: dict[str, ev.MergeRejected] = field(default_factory=dict)
    """By turn."""
    background: ev.BackgroundStarted | None = None
    dropped: bool = False
    background_read: bool = False
    background_ended: bool = False
    held_notes: dict[str, list[str]] = field(default_factory=dict)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Spent():
                self.usage.add(event)
                self.context_used = event.context_used or self.context_used
            case ev.TaskMoved():
                self.status, self.stage, self.ended, self.error = "running", event.stage, None, None
                self.started = self.started or event.at
                self.attempts = event.attempt or self.attempts
            case ev.TaskEnded():
                self.status, self.stage, self.ended = event.status, None, event.at
                self.result, self.error, self.files = event.result, event.error, event.files
                if event.status == "failed":
                    self.failures, self.last_error = self.failures + 1, event.error
            case ev.TaskDropped():
                self.dropped = True
            case ev.TurnStarted():
                self.turns.setdefault(event.turn)
            case ev.TurnEnded():
                self.turns[event.turn] = event
            case ev.MergeRejected():
                self.rejections[event.turn] = event
            case ev.ModelChosen():
                self.model, self.billing = event.model, event.billing
            case ev.TodosSet():
                self.todos = event.items
            case ev.NoteSent():
                self.notes.append(event.text)
            case ev.NotesRead():
                del self.notes[: event.count]
            case ev.NotesHeld():
                self.held_notes = event.notes
            case ev.BackgroundStarted():
                self.background = event
            case ev.BackgroundRead():
                self.background_read = True
            case ev.BackgroundEnded():
                self.background_ended = True


@dataclass
class RunState:
    id: str
    request: Request = field(default_factory=lambda: Request(""))
    budget: dict[str, Any] = field(default_factory=dict)
    status: ev.RunStatus = "running"
    exit_code: int | None = None
    reason: str | None = None
    answer: str | None = None
    phase: str | None = None
    failures: int = 0
    """How often it has ended as failed. A resume gives it new attempts."""
    started: float = 0.0
    updated: float = 0.0
    worked: float = 0.0
    """Seconds up to `updated`, less those in which it was stopped."""
    tasks: dict[str, TaskState] = field(default_factory=dict)
    task_ids: dict[str, str] = field(default_factory=dict)
    """By key."""
    usage: Usage = field(default_factory=Usage)
    warnings: list[str] = field(default_factory=list)
    memos: dict[str, Any] = field(default_factory=dict)
    """Only for `RunLog.step` and `Memo`."""
    branch: str | None = None
    """The user's, when the run began."""
    on_workers: bool = False
    notes_closed: bool = False
    attached: ev.Attached | None = None
    attachments_note: str | None = None
    questions: dict[str, ev.Asked] = field(default_factory=dict)
    """The open ones."""
    answers: dict[str, str] = field(default_factory=dict)
    checking: list[str] = field(default_factory=list)
    checks: list[ev.CheckRan] = field(default_factory=list)
    briefs: dict[str, ev.Briefed] = field(default_factory=dict)
    """By plan."""
    amendments: list[ev.Amended] = field(default_factory=list)
    requirements: list[ev.Requirement] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    old_failures: dict[str, list[str]] = field(default_factory=dict)
    """The checks that failed before any change, each with the tests that did."""
    bases: dict[str, str] = field(default_factory=dict)
    """By plan, as are `tips` and `teams`."""
    tips: dict[str, str] = field(default_factory=dict)
    teams: dict[str, ev.TeamMoved] = field(default_factory=dict)
    rounds: dict[int, ev.RoundEnded] = field(default_factory=dict)
    verdicts: dict[tuple[str, str], ev.Verdict] = field(default_factory=dict)
    """By plan and turn."""
    published: dict[str, ev.BranchPublished] = field(default_factory=dict)
    """By branch."""
    landed: set[str] = field(default_factory=set)
    changes: list[ev.Changed] = field(default_factory=list)
    delivered: ev.Delivered | None = None

    def apply(self, event: ev.Event) -> None:
        if self.started and self.status == "running" and not isinstance(event, ev.RunStarted):
            self.worked += event.at - self.updated
        self.updated = event.at
        if event.detail:
            return
        if task := self.tasks.get(getattr(event, "task", "")):
            task.apply(event)
        match event:
            case ev.Spent():
                self.usage.add(event)
            case ev.Saved():
                self.memos[event.key] = event.value
            case ev.TaskAdded():
                self.task_ids[event.key] = event.task
                self.tasks[event.task] = TaskState(
                    event.task, event.agent, event.prompt, event.session, event.writes, event.depends_on, event.parent
                )
            case ev.CheckStarted():
                self.checking.append(event.command)
            case ev.CheckRan():
                self.checks.append(event)
                if event.command in self.checking:
                    self.checking.remove(event.command)
            case ev.Briefed():
                self.briefs[event.plan], self.assumptions = event, event.assumptions
                self.requirements = [ev.Requirement(text=text, met=None, proof=None) for text in event.requirements]
            case ev.Amended():
                self.amendments.append(event)
            case ev.RequirementsJudged():
                self.requirements = event.requirements
            case ev.BaselineFailed():
                self.old_failures[event.command] = event.tests
            case ev.NotesClosed():
                self.notes_closed = event.closed
            case ev.Attached():
                self.attached = event
            case ev.AttachmentsDescribed():
                self.attachments_note = event.text
            case ev.PlanStarted():
                self.bases[event.plan] = event.base
            case ev.TeamMoved():
                self.teams[event.plan] = event
            case ev.RoundEnded():
                self.rounds[event.number] = event
            case ev.Verdict():
                self.verdicts[event.plan, event.turn] = event
            case ev.BranchPublished():
                self.published[event.branch] = event
            case ev.Landed():
                self.tips[event.plan] = event.tip
                self.landed.update(event.tasks)
            case ev.Changed():
                self.changes.append(event)
            case ev.Delivered():
                self.delivered = event
            case ev.Asked():
                self.questions[event.id] = event
            case ev.Answered():
                self.questions.pop(event.id, None)
                self.answers[event.id] = event.text
            case ev.Notice() if event.warning and event.text not in self.warnings:
                self.warnings.append(event.text)
            case ev.PhaseStarted():
                self.phase = event.name
            case ev.RunStarted():
                self._end("running", None, None)
                self.request, self.budget = Request(**event.request), event.budget
                self.started = self.started or event.at
                self.branch = event.branch if self.branch is None else self.branch
                self.on_workers |= event.on_workers
            case ev.RunEnded():
                self._end(event.status, event.exit_code, event.reason)
                self.answer = event.answer
                self.failures += event.status == "failed"

    @property
    def session(self) -> str | None:
        """The lead's conversation, if the run has a lead."""
        return self.tasks[self.task_ids["lead"]].session if "lead" in self.task_ids else None

    def task(self, name: str) -> TaskState:
        """The task that a user names."""
        if found := self.tasks.get(name) or self.tasks.get(name.lower()):
            return found
        raise Refused(f"Run {self.id} has no task '{name}'. {suggest(name, self.tasks)}")

    def mark_dead(self) -> None:
        """The process that drove the run ended before the run did."""
        self._end("stopped", 3, "The crew process ended before the run did.")

    def _end(self, status: ev.RunStatus, exit_code: int | None, reason: str | None) -> None:
        self.status, self.exit_code, self.reason = status, exit_code, reason
        self.checking.clear()
        for task in self.tasks.values():
            if task.status == "running":
                task.status, task.stage, task.ended = "pending", None, self.updated

    def report(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        result = self.delivered
        task_fields = ("id", "agent", "model", "status", "attempts", "result", "error", "files", "session")
        return {
            "run": self.id or None,
            "status": self.status,
            "reason": self.reason,
            "answer": self.answer,
            "verified": bool(result and result.verified),
            "applied": bool(result and result.applied),
            "branch": result.branch if result else None,
            "session": self.session,
            "files": result.files if result else [],
            "checks": [{"run": run, "passed": ok, "tests": result.tests.get(run)} for run, ok in result.checks.items()]
            if result
            else [],
            "unchecked": result.unchecked if result else [],
            "requirements": self.requirements,
            "assumptions": self.assumptions,
            "evidence": result.evidence if result else [],
            "warnings": self.warnings,
            "questions": [{"id": q.id, "text": q.text, "options": q.options} for q in self.questions.values()],
            "tasks": [{name: getattr(task, name) for name in task_fields} for task in self.tasks.values()],
            "usage": self.usage.report(),
        }


def fold(run: str, events: Iterable[ev.Event]) -> RunState:
    state = RunState(run)
    for event in events:
        state.apply(event)
    return state
