"""What a project's CEO, CTO and QA hand in. The fields' descriptions are what their models read."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from typing import Literal, get_args

from crew.config.fields import Command, Commands, Filled, Name, Names, Paths, Section, Word

Topic = Literal["users", "scope", "flows", "data", "integrations", "platform", "non-functional", "done"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
DOCUMENTS = ("architecture", "conventions", "contracts", "decisions")


class Question(Section):
    topic: Topic
    question: Word
    options: list[Word] = []
    """Suggested answers, the recommended one first."""


class Step(Section):
    id: Name
    agent: Name
    """A member of the team."""
    prompt: Filled
    depends_on: Names = []
    """Steps of the same phase."""
    files: Paths = []
    verify: Command | None = None


class PhasePlan(Section):
    id: Name
    """Short, such as accounts. An id that is in the plan already replaces that phase."""
    title: Word
    acceptance: list[Word] = []
    """What QA must see working."""
    steps: list[Step]
    checks: Commands = []
    setup: Commands = []
    after: Name | None = None
    """The phase to put it behind. Unset: a new one goes last."""


class Hire(Section):
    name: Name
    template: Name | None = None
    """Unset: the template of the same name, if there is one."""
    description: str = ""
    prompt: str = ""
    """What to add to the template. For a new role, its whole method."""


class Suggestion(Section):
    name: Name
    reason: Word
    agents: Names = []
    """Unset: the whole team."""


class RunFile(Section):
    setup: Commands = []
    """What to run first in the customer's folder, such as an install."""
    command: Command
    url: Word | None = None
    """Where to open it. May hold $PORT."""


class Change(Section):
    """A whole plan, or a change to one. What is left out stays as it is."""

    summary: Word
    """For the customer: what this does, and why."""
    architecture: Filled | None = None
    """Markdown. Each document is replaced whole."""
    conventions: Filled | None = None
    contracts: Filled | None = None
    decisions: Filled | None = None
    note: Filled | None = None
    """A standing instruction for every later step."""
    run: RunFile | None = None
    hires: list[Hire] = []
    dismiss: Names = []
    """Members to take off the team."""
    skills: list[Suggestion] = []
    phases: list[PhasePlan] = []
    remove_phases: Names = []


class Failure(Section):
    owner: Name
    """The member of the team who must fix it."""
    text: Filled
    """The steps, what happened, and what should have."""


class QaVerdict(Section):
    summary: Filled
    """What you ran and saw, and what you could not try."""
    failures: list[Failure] = []
    """Empty if the phase passes."""
    manual_steps: list[Word] = []
    """For the customer to try, each with its expected result."""
