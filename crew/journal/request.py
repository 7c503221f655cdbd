"""What a run was asked to do. It is stored with the run, so that another process can resume it."""

from dataclasses import dataclass, field
from typing import Any

from crew.journal.workflows import WORKFLOWS


@dataclass(frozen=True)
class Request:
    workflow: str
    """A name in `WORKFLOWS`."""
    prompt: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    """What only that workflow understands."""
    folder: str = ""
    """Where the user stood, relative to the project's root."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The flags' layer of the config."""
    checks: list[str] = field(default_factory=list)
    agent: str | None = None
    category: str | None = None
    session: str | None = None
    attachments: list[str] = field(default_factory=list)
    apply: bool = True
    commit: bool = False
    baseline: str | None = None
    require_verified: bool = False
    no_input: bool = False
    approve_plan: bool = False
    wait_for_quota: bool = False
    trust: bool = False

    @property
    def standalone(self) -> bool:
        return self.workflow in WORKFLOWS and WORKFLOWS[self.workflow].standalone
