"""What the engine asks of an executor, and what it gets back. All of it is plain data, so it can travel."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from crew.config.settings import Check
from crew.engine.verify.reports.cases import TestCase
from crew.journal.events import TurnEnded
from crew.workspace.checkout import Checkout


@dataclass(frozen=True)
class Job:
    """One turn of one agent."""

    task: str
    agent: str
    session: str
    prompt: str
    turn: str = "0"
    """Names the turn among the task's others."""
    writes: bool = False
    grants_writes: bool = False
    """Whether the work that it starts may write."""
    shell: bool = True
    lead: bool = False
    depth: int = 0
    model: list[str] = field(default_factory=list)
    category: str | None = None
    escalate: bool = False
    """Begin with the second model of the chain."""
    avoid: list[str] = field(default_factory=list)
    """Models whose vendors should not take it."""
    tools: list[str] = field(default_factory=list)
    """Given on top of the agent's own."""
    media: list[str] = field(default_factory=list)
    finishes_todos: bool = False
    """It is sent back to the todos that it leaves open, up to `max_attempts` times."""


@dataclass(frozen=True)
class Attempt:
    job: Job
    base: str
    """The commit to start from, unless the task has a worktree already."""
    tree: str | None = None
    """For work that was sent back: its files, merged onto `base`."""
    conflicts: list[str] = field(default_factory=list)
    verify: str | None = None


@dataclass(frozen=True)
class AttemptResult:
    text: str = ""
    submitted: Any = None
    error: str | None = None
    """The agent could not finish."""
    problem: str | None = None
    """It finished, and this is what it must put right."""
    base: str | None = None
    commit: str | None = None
    files: list[str] = field(default_factory=list)

    def as_event(self, task: str, turn: str) -> TurnEnded:
        return TurnEnded(task, turn, **vars(self))

    @classmethod
    def of(cls, ended: TurnEnded) -> "AttemptResult":
        return cls(ended.text, ended.submitted, ended.error, ended.problem, ended.base, ended.commit, ended.files)


@dataclass(frozen=True)
class CheckResult:
    command: str
    passed: bool
    """By its exit code."""
    output: str
    """Its end, or the tests that failed with their messages."""
    tests: list[TestCase] | None = None
    """None for an unknown runner."""
    flaky: bool = False
    """It failed, and then passed on the same tree. `output` and `tests` are those of the failure."""
    edits: str | None = None
    """If it changed tracked files, a commit that has those changes."""
    cause: str = ""
    """On the base, what in crew's environment made it fail, and the cure."""

    @property
    def failed(self) -> list[TestCase]:
        return [test for test in self.tests or () if test.status == "failed"]

    @property
    def ran_no_test(self) -> bool:
        return self.tests is not None and all(test.status == "skipped" for test in self.tests)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "CheckResult":
        tests = fields.get("tests")
        return replace(cls(**fields), tests=None if tests is None else [TestCase(**test) for test in tests])


@dataclass(frozen=True)
class MergeRejection:
    """Why work was not merged, and the tree in which its agent goes on."""

    base: str
    tree: str
    conflicts: list[str] = field(default_factory=list)
    problem: str = ""


def describe(failures: list[CheckResult]) -> str:
    return "\n\n".join(f"`{failure.command}` failed:\n{failure.output.strip()}" for failure in failures)


class Executor(Protocol):
    remote: bool

    async def turn(self, job: Job, checkout: Checkout) -> AttemptResult:
        """One turn on this machine, in a checkout that is there already."""

    async def attempt(self, attempt: Attempt) -> AttemptResult: ...

    async def check(self, commit: str, checks: list[Check], stage: str, known_red: list[str]) -> list[CheckResult]:
        """Run the checks in order, each on the commit's own files. A failure is tried once more, unless its command is
        in `known_red`. At the stage `broken-code` the first such failure ends the run instead."""

    async def release(self, task: str, *, save: bool = False) -> None:
        """The task no longer needs its worktree."""
