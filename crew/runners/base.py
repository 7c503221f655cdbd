"""What a runner is: something that takes one agent through one turn on one model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from crew.config.settings import Effort, Provider
from crew.runners.history import History
from crew.tools.core.base import Tool
from crew.tools.core.context import Context

ErrorKind = Literal["auth", "rate", "outage", "request", "agent"]


@dataclass(frozen=True)
class Route:
    """One model at one provider."""

    name: str
    """The provider's name in config."""
    provider: Provider
    """With its type and defaults filled in."""
    model: str | None
    """None leaves the choice to a CLI."""
    billing: Literal["api", "subscription", "local"] = "api"
    effort: Effort | None = None
    problem: str | None = None
    """Why it cannot be used at all, such as a missing key, and the remedy."""
    guessed: bool = False
    """crew chose this model for a CLI, and the user's plan may not include it."""

    def __str__(self) -> str:
        return f"{self.name}/{self.model}" if self.model else self.name


@dataclass(frozen=True)
class Turn:
    key: str
    """A turn whose key is already in the conversation was interrupted, or begun by another model: it is carried on,
    without adding the prompt again, and if it had ended its outcome is returned without a request."""
    system: str
    prompt: str
    tools: list[Tool]
    context: Context
    media: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    text: str = ""
    submitted: Any = None
    error: str | None = None
    error_kind: ErrorKind | None = None
    """Why it failed. `request` is one that the provider refuses; `agent` is the model's own doing, such as a loop."""
    retry_after: float | None = None
    progressed: bool = False
    """The provider did answer before it failed, so retries are counted afresh."""


def failed(kind: ErrorKind, error: str, retry_after: float | None = None) -> Outcome:
    return Outcome(error=error, error_kind=kind, retry_after=retry_after)


class RunnerError(Exception):
    """Ends a turn with a failed Outcome."""

    def __init__(self, error_kind: ErrorKind, error: str, retry_after: float | None = None) -> None:
        super().__init__(error)
        self.outcome = failed(error_kind, error, retry_after)


class Runner(Protocol):
    """`api.loop` for a model API, and `cli.driver` for a provider's CLI."""

    async def run(self, route: Route, turn: Turn, history: History) -> Outcome:
        """Continue the turn from `history`, and record there what happens. May raise RunnerError or Stop."""
