"""What an agent tells or asks the people and agents that it works for."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, WithJsonSchema, model_validator

from crew.config.definitions import plans
from crew.config.fields import fold
from crew.journal.events import TodosSet
from crew.text import mask
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
Finding = Annotated[str, BeforeValidator(lambda item: json.dumps(item) if isinstance(item, dict) else item)]
_TASK = {
    "type": "object",
    "properties": {
        "id": _TEXT,
        "prompt": _TEXT
        | {"description": "Complete: the agent sees this, the request, its requirements and its dependencies' results"},
        "agent": _TEXT | {"description": "Default: cadet"},
        "depends_on": _TEXTS,
        "category": _TEXT,
        "files": _TEXTS | {"description": "Those it will change. Tasks that share one do not run together"},
        "writes": {"type": "boolean", "description": "true: changing nothing is a failure. false: read-only"},
        "verify": _TEXT | {"description": "A command that must pass when the task ends"},
    },
    "required": ["id", "prompt"],
}
_STATUSES = {"todo": "pending", "inprogress": "doing", "completed": "done", "complete": "done"}


class Proof(BaseModel):
    number: int
    met: bool
    proof: str = ""


class TodoItem(BaseModel):
    text: str
    status: Literal["pending", "doing", "done"] = "pending"

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, item: Any) -> Any:
        """Models write todos as the tools that they were trained on want them."""
        if not isinstance(item, dict):
            return {"text": item}
        status = fold(item.get("status", "pending"))
        return {
            "text": item.get("text", item.get("content", item.get("step"))),
            "status": _STATUSES.get(status, status),
        }


@tool("none")
async def todo(context: Context, items: list[TodoItem]) -> str:
    """Replace your todo list, which the user sees. Send it whole, along with your next call."""
    context.emit(TodosSet(context.task, [{"text": mask(item.text), "status": item.status} for item in items]))
    return f"{sum(item.status == 'done' for item in items)} of {len(items)} done."


@tool("none", alone=True, works=lambda context: context.can_ask)
async def ask(context: Context, question: str, options: list[str] | None = None) -> str:
    """Ask the user and wait. Only for a choice that changes the result and that the repository cannot settle."""
    answer = await context.ask(mask(question), [mask(option) for option in options or []])
    if answer is None:
        return "Nobody can be asked in this run. Make the most reasonable assumption, and state it in your result."
    return answer or "The user left it to you."


@tool("none", alone=True)
async def submit_plan(
    context: Context,
    tasks: list[Annotated[Any, WithJsonSchema(_TASK)]],
    checks: list[Annotated[Any, WithJsonSchema(_TEXT)]] | None = None,
) -> Result:
    """Hand in the plan, which ends your turn. `checks` are commands that must pass on the whole result. An invalid
    plan comes back with the reasons."""
    plan = plans.parse_plan({"tasks": tasks, "checks": checks or []}, context.config)
    return Result("The plan is valid.", submitted=plan.model_dump(mode="json", exclude_defaults=True))


@tool("none", alone=True)
async def submit_review(
    context: Context, approved: bool, findings: list[Finding] | None = None, requirements: list[Proof] | None = None
) -> Result:
    """Hand in your verdict, which ends your turn. Each finding says what is wrong, where, and what would fix it.
    `requirements` is for a finished result that has numbered ones."""
    findings = [mask(finding.strip()) for finding in findings or [] if finding.strip()]
    if not approved and not findings:
        raise ToolError("A rejection needs at least one finding, so that somebody can act on it.")
    if approved and not all(each.met for each in requirements or []):
        raise ToolError("You cannot approve with a requirement that is not met. Reject, with a finding for each.")
    review = {"approved": approved, "findings": findings}
    proofs = [[each.number, each.met, mask(each.proof)] for each in requirements or []]
    return Result("The review is in.", submitted=review | ({"requirements": proofs} if proofs else {}))
