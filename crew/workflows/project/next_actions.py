"""What a project's driver has to do now, and what it waits for when there is nothing."""

import json
from typing import Literal

from crew.workflows.project.state import RUNNING, Project

Work = Literal["ceo", "cto", "approve-spec", "approve-plan", "phase", "rollback", "retrospective"]
Lane = Literal["talk", "main"]


def due_work(project: Project) -> dict[Lane, Work]:
    """The two lanes work side by side, so that the CTO answers during a build."""
    found: dict[Lane, Work] = {}
    for head in ("cto", "ceo"):
        if project.unanswered(head) is not None:
            found["talk"] = head
    if main := _main(project, talking=bool(found)):
        found["main"] = main
    return found


def _main(project: Project, talking: bool) -> Work | None:
    if project.rollback:
        return "rollback"
    if project.paused or project.inbox:
        return None
    if project.stage == "build" and (phase := project.current):
        return "phase" if phase.status in RUNNING or phase.progress.ordered or project.autoruns(phase) else None
    if talking:
        return None
    if project.stage == "spec" and not project.rules.approve_spec:
        return "approve-spec"
    if project.stage == "plan" and not project.rules.approve_plan:
        return "approve-plan"
    return "retrospective" if project.stage == "build" and not _proposed(project) else None


def _proposed(project: Project) -> list[str]:
    return [order.id for order in project.orders if order.status == "proposed"]


def gate(project: Project) -> tuple[str, str] | None:
    """What the user must do for the work to go on, and the action that does it. None once the project is finished."""
    if project.paused and project.stage != "done":
        return "The project is paused.", "resume"
    if project.inbox:
        item = project.inbox[0]
        return f"{project.name(project.phase(item.phase))} needs your decision.", _call(
            "resolve", id=item.id, option="retry"
        )
    if card := next((card for card in project.cards if card.answer is None), None):
        return "The CEO has questions for you.", _call("answer", id=card.id, text="…")
    if project.stage == "interview":
        said = "The CEO waits for your reply." if project.chats["ceo"] else "Tell the CEO what you want built."
        return said, _call("chat", text="…")
    if project.stage == "spec":
        return "The specification waits for your approval.", "approve-spec"
    if project.stage == "plan":
        return "The plan waits for your approval.", "approve-plan"
    if orders := _proposed(project):
        return f"Change order {orders[0]} waits for your decision.", _call("apply-change-order", id=orders[0])
    if phase := project.current:
        return f"{project.name(phase)} waits for you to start it.", _call("start-phase", phase=phase.id)
    return None


def _call(action: str, **payload: str) -> str:
    return f"{action} '{json.dumps(payload, ensure_ascii=False)}'"
