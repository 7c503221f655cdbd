"""The workflows, by the names that requests store, and what the rest of crew needs to know of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workflow:
    module: str
    """In `crew.workflows`. It has `async def work(run) -> str`."""
    standalone: bool = False
    """It has a command and a screen under its own name, applies its results itself, and lasts until it is discarded."""
    undo: str = "undo"
    """The command that takes a result back."""


WORKFLOWS = {
    "lead": Workflow("lead"),
    "ultrawork": Workflow("ultrawork"),
    "plan": Workflow("plan"),
    "check": Workflow("check"),
    "team": Workflow("team"),
    "loop": Workflow("loop"),
    "project": Workflow("project.manager", standalone=True, undo="project action rollback-phase"),
}
