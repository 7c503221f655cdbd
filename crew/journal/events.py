"""Everything that can happen in a run.

Each `kind` and the names of its fields are a stored format. A new event, or a new field with a default, needs nothing
more; any other change needs a step in `migrations`.
"""

import json
import time
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypedDict

RunStatus = Literal["running", "done", "failed", "refused", "stopped", "waiting"]
TaskStatus = Literal["pending", "running", "done", "failed", "skipped"]

EXPERIMENTS = {
    "old-tests": "with the earlier tests",
    "proof": "with the new tests alone",
    "broken-code": "with the changed code broken",
}
"""The stages at which a check runs on a tree that is no result, so that its failure is no fault."""


class Tried(TypedDict):
    """How a check did in `crew check`."""

    run: str
    passed: bool
    cause: str
    """What in crew's environment makes it fail."""
    differences: list[str] | None
    """From the user's shell. None if it was not run there."""


class TestCounts(TypedDict):
    passed: int
    failed: int
    skipped: int
    new_failures: list[str]
    old_failures: list[str]


class Requirement(TypedDict):
    text: str
    met: bool | None
    """None until a review has said."""
    proof: str | None


KINDS: dict[str, type["Event"]] = {}


@dataclass
class Event:
    kind: ClassVar[str]
    detail: ClassVar[bool] = False
    """Only transcripts need it, so readers of a run's state skip it."""
    at: float = field(default_factory=time.time, kw_only=True)

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, KINDS[kind] = kind, cls

    def line(self, run: str) -> str:
        """As `--events` and `crew logs --json` give it."""
        return json.dumps({"run": run, "type": self.kind, **vars(self)})


@dataclass
class RunStarted(Event, kind="run_started"):
    """Also the first event of each resume, with the request as it then stands."""

    request: dict[str, Any]
    budget: dict[str, Any] = field(default_factory=dict)
    branch: str | None = None
    """The one that the user had checked out. Empty for a detached HEAD."""
    on_workers: bool = False


@dataclass
class RunEnded(Event, kind="run_ended"):
    status: RunStatus
    exit_code: int
    reason: str | None = None
    answer: str | None = None


@dataclass
class PhaseStarted(Event, kind="phase"):
    name: str


@dataclass
class Notice(Event, kind="notice"):
    text: str
    warning: bool = False
    task: str | None = None


@dataclass
class Saved(Event, kind="saved"):
    """What one module keeps for itself, through `RunLog.step` or a `Memo`. A fact that others read is an event."""

    key: str
    value: Any


@dataclass
class TaskAdded(Event, kind="task_added"):
    task: str
    key: str
    """What the task is to the workflow that added it. A resumed run finds the task by it."""
    agent: str
    prompt: str
    session: str
    writes: bool = False
    depends_on: list[str] = field(default_factory=list)
    parent: str | None = None


@dataclass
class TaskMoved(Event, kind="task_moved"):
    task: str
    stage: Literal["working", "verifying", "merging", "waiting"]
    attempt: int | None = None


@dataclass
class TaskEnded(Event, kind="task_ended"):
    task: str
    status: TaskStatus
    result: str | None = None
    error: str | None = None
    files: list[str] = field(default_factory=list)


@dataclass
class TaskDropped(Event, kind="task_dropped"):
    """The user no longer wants it. Those that depend on it go on."""

    task: str


@dataclass
class Briefed(Event, kind="briefed"):
    """What a planned run knows before it has a plan."""

    plan: str
    context: str = ""
    """The conversation that led to the request."""
    research: list[str] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    out_of_scope: list[str] = field(default_factory=list)


@dataclass
class Amended(Event, kind="amended"):
    """A later word of the user's, which is part of the request for every agent."""

    text: str
    heard_by: str | None = None
    """The conversation that it was said to."""


@dataclass
class RequirementsJudged(Event, kind="requirements_judged"):
    requirements: list[Requirement]


@dataclass
class TurnStarted(Event, kind="turn_started"):
    task: str
    turn: str


@dataclass
class TurnEnded(Event, kind="turn_ended"):
    """The fields are those of `AttemptResult`."""

    task: str
    turn: str
    text: str
    submitted: Any
    error: str | None
    problem: str | None
    base: str | None
    commit: str | None
    files: list[str]


@dataclass
class MergeRejected(Event, kind="merge_rejected"):
    """Why a turn's work was not merged, and the tree in which its agent goes on."""

    task: str
    turn: str
    base: str
    tree: str
    conflicts: list[str]
    problem: str


@dataclass
class BackgroundStarted(Event, kind="background_started"):
    task: str
    notify: bool
    grants_writes: bool
    shell: bool
    depth: int


@dataclass
class BackgroundRead(Event, kind="background_read"):
    """The parent has, or is about to get, the outcome by another way than a note."""

    task: str


@dataclass
class BackgroundEnded(Event, kind="background_ended"):
    task: str


@dataclass
class Attached(Event, kind="attached"):
    """The copies of the request's attachments, and those of them that have to be seen."""

    files: list[str]
    media: list[str]


@dataclass
class AttachmentsDescribed(Event, kind="attachments_described"):
    text: str


@dataclass
class ModelChosen(Event, kind="model_chosen"):
    task: str
    model: str
    billing: Literal["api", "subscription", "local"] = "api"


@dataclass
class Spent(Event, kind="spent"):
    task: str
    model: str
    input_tokens: int
    """Includes the cached ones."""
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    billed: bool = True
    context_used: float | None = None
    """The share of the model's window that the request filled."""


@dataclass
class Prompted(Event, kind="prompted"):
    detail = True
    task: str
    text: str


@dataclass
class Said(Event, kind="said"):
    """A batch of streamed text."""

    detail = True
    task: str
    text: str
    thinking: bool = False


@dataclass
class ToolCalled(Event, kind="tool_called"):
    detail = True
    task: str
    call: str
    tool: str
    args: dict[str, Any]


@dataclass
class ToolReturned(Event, kind="tool_returned"):
    detail = True
    task: str
    call: str
    output: str
    error: bool = False
    diff: str | None = None
    tool: str = ""


@dataclass
class TodosSet(Event, kind="todos_set"):
    task: str
    items: list[dict[str, str]]
    """Each has `text` and a `status` of pending, doing or done."""


@dataclass
class NoteSent(Event, kind="note_sent"):
    task: str
    text: str


@dataclass
class NotesRead(Event, kind="notes_read"):
    task: str
    count: int


@dataclass
class NotesClosed(Event, kind="notes_closed"):
    """While `closed`, the lead takes no more notes."""

    closed: bool


@dataclass
class NotesHeld(Event, kind="notes_held"):
    """By agent, the notes that a remote task and its delegates have read since their last checkpoint was collected."""

    task: str
    notes: dict[str, list[str]]


@dataclass
class MessagePosted(Event, kind="message_posted"):
    """For a project's message board."""

    key: str
    sender: str
    to: str
    text: str


@dataclass
class Asked(Event, kind="asked"):
    id: str
    task: str | None
    text: str
    topic: str = "question"
    """question, permission, plan, or a workflow's own."""
    options: list[str] = field(default_factory=list)
    body: str = ""
    """What the question is about, such as the plan as YAML."""


@dataclass
class Answered(Event, kind="answered"):
    id: str
    text: str


@dataclass
class CheckStarted(Event, kind="check_started"):
    command: str
    stage: str


@dataclass
class CheckRan(Event, kind="check_ran"):
    command: str
    stage: str
    """baseline, verify, merge, final, or one of `EXPERIMENTS`."""
    passed: bool
    output: str
    seconds: float
    flaky: bool = False
    task: str | None = None

    @property
    def experiment(self) -> str | None:
        return EXPERIMENTS.get(self.stage)


@dataclass
class BaselineFailed(Event, kind="baseline_failed"):
    """A check fails before any change."""

    command: str
    tests: list[str]


@dataclass
class PlanStarted(Event, kind="plan_started"):
    plan: str
    base: str


@dataclass
class TeamMoved(Event, kind="team_moved"):
    """A saved plan has begun, or one that an agent started has ended."""

    plan: str
    plan_id: str
    status: str | None = None
    reason: str | None = None


@dataclass
class RoundEnded(Event, kind="round_ended"):
    """How a loop stands after one."""

    number: int
    tip: str
    tree: str
    note: str = ""
    problem: str = ""
    """What keeps the goal from being met, as far as crew knows."""
    failing: list[str] = field(default_factory=list)
    done: bool = False


@dataclass
class Landed(Event, kind="landed"):
    plan: str
    tasks: list[str]
    tip: str


@dataclass
class Rewound(Event, kind="rewound"):
    """The user took the run out of its conversation."""


@dataclass
class Changed(Event, kind="changed"):
    """The files in which two commits differ went, or are about to go, from one to the other in the user's tree."""

    before: str
    after: str
    undo: bool = False
    exact: bool = False
    """The commits have ignored files too, so one that `before` lacks was really not there."""


@dataclass
class Verdict(Event, kind="verdict"):
    """What `accept` found of a result."""

    plan: str
    turn: str
    tree: str
    checks: dict[str, bool] = field(default_factory=dict)
    problem: str = ""
    """The failures that its author must put right."""
    findings: list[str] = field(default_factory=list)
    """Why Critic does not approve it."""
    advice: list[str] = field(default_factory=list)
    """What a reviewer would improve. It holds nothing up."""
    evidence: list[str] = field(default_factory=list)
    tests: dict[str, TestCounts] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)

    @property
    def accepted(self) -> bool:
        return not self.problem and not self.findings


@dataclass
class BranchPublished(Event, kind="published"):
    branch: str
    commit: str
    title: str


@dataclass
class Delivered(Event, kind="delivered"):
    """The run's result so far: the change from commit `base` to commit `tip`."""

    base: str
    tip: str
    files: list[str]
    applied: bool
    verified: bool
    branch: str | None = None
    checks: dict[str, bool] = field(default_factory=dict)
    """Each check's result on the final tree."""
    evidence: list[str] = field(default_factory=list)
    """What the checks are worth: tests deleted, skipped, changed or shown to fail without the change."""
    accepted: bool = False
    """It passed every check and review, whether or not it could be applied."""
    tests: dict[str, TestCounts] = field(default_factory=dict)
    """By check, if its runner is known."""
    unchecked: list[str] = field(default_factory=list)
    """Changed source files that no check can fail for."""
