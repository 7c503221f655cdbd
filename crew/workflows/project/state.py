"""All that is known of a project. This is a stored format: any change but a new field with a default needs a migration
in `store`."""

import time
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from crew.config.settings import ProjectSettings as Rules
from crew.errors import Refused, suggest
from crew.workflows.project.schemas import Change, Hire, PhasePlan, QaVerdict, Question, Suggestion

Stage = Literal["interview", "spec", "plan", "build", "done"]
Status = Literal["pending", "building", "qa", "landing", "stuck", "done", "skipped"]
Trouble = Literal["step", "checks", "qa", "landing", "rollback"]
Head = Literal["ceo", "cto"]
RUNNING = ("building", "qa", "landing")
CUSTOMER = "customer"
ANSWERED = "The CTO answered: "


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Line(Record):
    """One entry of a chat."""

    sender: str
    text: str
    due: Literal["reply", "spec", "plan", "orders"] | None = None
    """What the chat's agent still owes in answer to it."""
    diff: str = ""


class Card(Record):
    id: str
    asks: Question
    answer: str | None = None


class BoardMessage(Record):
    """One entry of the team's board."""

    key: str
    sender: str
    to: str
    text: str
    bug: bool = False
    at: float = Field(default_factory=time.time)


class QaRound(Record):
    verdict: QaVerdict
    retest: bool = False
    """The user wants QA to look again, with no fixes first."""


class Progress(Record):
    """One attempt at a phase."""

    number: int = 1
    ordered: bool = False
    """The user started it."""
    qa_only: bool = False
    rounds: list[QaRound] = []
    rounds_from: int = 0
    """How many QA rounds came before the user last allowed more."""
    resolved: int = 0
    retries: dict[str, int] = {}
    """By group and step, as are the skipped."""
    skipped: list[str] = []
    waived: list[Trouble] = []


class Phase(Record):
    plan: PhasePlan
    status: Status = "pending"
    autorun: bool | None = None
    reviewed: bool = False
    progress: Progress = Field(default_factory=Progress)

    @property
    def id(self) -> str:
        return self.plan.id

    @property
    def key(self) -> str:
        """Names the attempt's build."""
        return f"phase-{self.id}-{self.progress.number}"

    def step_name(self, group: str, step: str) -> str:
        """A step that is retried is a new task."""
        retries = self.progress.retries.get(f"{group}/{step}")
        return f"{step}-retry{retries}" if retries else step


class Landing(Record):
    """A phase's result, as it went into the user's folder."""

    phase: str
    base: str
    tip: str
    commit: str
    files: list[str]
    checks: dict[str, bool]
    evidence: list[str]


class Escalation(Record):
    id: str
    phase: str
    trouble: Trouble
    text: str
    failed: list[str] = []
    blocked: list[str] = []

    @property
    def options(self) -> list[str]:
        other = {"landing": ["retry", "pause"], "rollback": ["retry", "skip"]}
        return other.get(self.trouble, ["retry", "continue", "skip", "accept", "pause"])


class Order(Record):
    id: str
    change: Change
    diff: str
    replaces: dict[str, str]
    """The documents that it rewrites, as they were when it was proposed."""
    status: Literal["proposed", "applied", "rejected"] = "proposed"


class Project(Record):
    title: str = ""
    stage: Stage = "interview"
    branch: str = ""
    label: str = ""
    """What its tags start with."""
    rules: Rules = Field(default_factory=Rules)
    config: dict[str, Any] = {}
    """The user's changes to the settings, for this project."""
    flags: dict[str, Any] = {}
    """The flags' settings, as the driver last saw them."""

    chats: dict[Head, list[Line]] = {"ceo": [], "cto": []}
    cards: list[Card] = []
    covered: list[str] = []
    team: dict[str, Hire] = {}
    skills: dict[str, list[str]] = {}
    """The agents that have each. None named: the whole team."""
    suggestions: list[Suggestion] = []
    phases: list[Phase] = []
    landings: list[Landing] = []
    board: list[BoardMessage] = []
    inbox: list[Escalation] = []
    orders: list[Order] = []
    lessons: list[str] = []
    timeline: list[tuple[float, str]] = []

    paused: bool = False
    rollback: str | None = None
    """The phase that the user wants taken back."""
    counts: dict[str, int] = {}
    listening: bool = False
    """A driver, if it lives, will see the next change."""
    called: bool = False
    """The next driver comes for an action, and not for `crew resume`."""

    def log(self, text: str) -> None:
        self.timeline.append((time.time(), text))

    def count(self, what: str) -> int:
        self.counts[what] = self.counts.get(what, 0) + 1
        return self.counts[what]

    def unanswered(self, head: Head) -> int | None:
        return next((number for number, line in enumerate(self.chats[head]) if line.due), None)

    def post(self, message: BoardMessage) -> None:
        if all(message.key != other.key for other in self.board):
            self.board.append(message)
            self.log(f"{message.sender} {'reported a bug' if message.bug else 'wrote'} to {message.to}: {message.text}")

    def phase(self, name: str) -> Phase:
        """By its id, or its number from 1."""
        names = {str(number): phase for number, phase in enumerate(self.phases, 1)} | {p.id: p for p in self.phases}
        if found := names.get(name.strip().lower()):
            return found
        raise Refused(f"There is no phase '{name}'. {suggest(name, [phase.id for phase in self.phases])}")

    def name(self, phase: Phase) -> str:
        return f"Phase {[other.id for other in self.phases].index(phase.id) + 1} ({phase.id})"

    @property
    def current(self) -> Phase | None:
        """The phase that is begun, or else the next to build."""
        left = [phase for phase in self.phases if phase.status not in ("done", "skipped")]
        return min(left, key=lambda phase: (phase.status == "pending", not phase.progress.ordered), default=None)

    def autoruns(self, phase: Phase) -> bool:
        return self.rules.auto_run if phase.autorun is None else phase.autorun

    def tag(self, name: str) -> str:
        return f"{self.label}/{name}"

    def landed(self, phase: Phase) -> list[Landing]:
        return [landing for landing in self.landings if landing.phase == phase.id]

    def since(self, phase: Phase) -> list[Landing]:
        """The phase's first landing and all after it."""
        return self.landings[self.landings.index(self.landed(phase)[0]) :]

    def restart(self, phase: Phase, *, ordered: bool = False, qa_only: bool = False) -> None:
        """Make the phase's next build a new attempt."""
        phase.status, phase.reviewed = "pending", False
        phase.progress = Progress(number=self.count(f"attempt/{phase.id}"), ordered=ordered, qa_only=qa_only)
        self.inbox = [item for item in self.inbox if item.phase != phase.id]
        if self.stage == "done":
            self.stage = "build"

    def escalate(self, phase: Phase, trouble: Trouble, text: str, **steps: list[str]) -> None:
        self.inbox.append(
            Escalation(id=f"e{self.count('escalation')}", phase=phase.id, trouble=trouble, text=text, **steps)
        )
        self.log(f"{self.name(phase)} needs you: {text}")
