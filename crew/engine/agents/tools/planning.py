"""The tools with which a planned run's research, requirements and later changes are handed in."""

from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, WithJsonSchema

from crew.config.definitions import teams
from crew.config.definitions.plans import parse_plan
from crew.engine.agents.delegation import child_job, run_child
from crew.engine.agents.tools.caller import CallerContext
from crew.engine.concurrency import together
from crew.engine.run_log import Memo
from crew.errors import suggest
from crew.text import mask
from crew.tools.agent.reporting import submit_plan
from crew.tools.core.base import Result, ToolError, tool

Tasks = list[Annotated[Any, WithJsonSchema(submit_plan.schema["properties"]["tasks"]["items"])]]


class Changes(TypedDict):
    add: list[dict[str, Any]]
    change: list[list[str]]
    drop: list[str]
    checks: list[str]
    """Those that may be dropped."""
    drop_checks: list[str]


CHANGES: Memo[Changes] = Memo("changes to the plan")
"""By turn of the lead. Only a turn that has an entry can amend the plan."""


class Doubt(BaseModel):
    question: str
    options: list[str] = []
    assumed: str


class TaskNote(BaseModel):
    task: str
    text: str


@tool("none", alone=True)
async def research(context: CallerContext, repository: list[str] = [], outside: list[str] = []) -> Result:  # noqa: B006
    """Have questions answered at once, which ends your turn: by lookouts about this `repository`, and by archivists
    about libraries and all else `outside`. Each sees only its question. The answers go straight to the planner."""
    run, parent, _ = context.caller
    if not _turn(context).endswith("/research"):
        raise ToolError("The research is over. Read the files yourself, or `delegate` the question.")
    asked = [("lookout", text) for text in repository] + [("archivist", text) for text in outside]
    jobs = [
        child_job(run, parent, f"{context.call}/{number}", text, agent, None, None)
        for number, (agent, text) in enumerate(asked)
    ]
    async with run.limiter.lend(parent.task):
        await together(*(run_child(run, job, context.checkout) for job in jobs))
    return Result("The planner has the answers.", submitted={})


@tool("none", alone=True)
async def submit_requirements(
    context: CallerContext,
    requirements: list[str],
    assumptions: list[str] = [],  # noqa: B006
    doubts: list[Doubt] = [],  # noqa: B006
    out_of_scope: list[str] = [],  # noqa: B006
) -> Result:
    """Hand in your analysis, which ends your turn. `doubts` are the few ambiguities where a wrong guess is hard to
    undo: the user is asked, and if nobody is there, what you `assumed` holds."""
    lists = {"requirements": requirements, "assumptions": assumptions, "out_of_scope": out_of_scope}
    submitted = {name: [mask(text) for text in texts] for name, texts in lists.items()}
    return Result("Handed in.", submitted=submitted | {"doubts": [doubt.model_dump() for doubt in doubts]})


@tool("none", alone=True)
async def amend_plan(
    context: CallerContext,
    add: Tasks = [],  # noqa: B006
    change: list[TaskNote] = [],  # noqa: B006
    drop: list[str] = [],  # noqa: B006
    drop_checks: list[str] = [],  # noqa: B006
) -> Result:
    """Change the plan while it is being built, which ends your turn. `add` new tasks, which may depend on existing
    ones. `change` sends an unfinished task new instructions. `drop` cancels unfinished tasks. `drop_checks` takes
    commands off the checks of the plan."""
    run, turn = context.caller.run, _turn(context)
    if not (so_far := CHANGES.get(run, turn)):
        raise ToolError("No plan is being built now.")
    known = {task.id: task for task in run.state.tasks.values() if task.writes and not task.parent}
    for name in (*drop, *(note.task for note in change)):
        if any(task["id"] == name for task in so_far["add"]):
            if name not in drop:
                raise ToolError(f"{name} has not begun. `add` it again, as it should be.")
        elif name not in known:
            raise ToolError(f"There is no task '{name}'. {suggest(name, known)}")
        elif known[name].status == "done" or known[name].stage == "merging":
            raise ToolError(f"{name} has finished. Add a task that changes or takes out its work.")
    if others := [command for command in drop_checks if command not in so_far["checks"]]:
        raise ToolError(f"`{others[0]}` is not among the checks of the plan. Those of the user cannot be dropped.")
    # A further note can come before the turn has ended, so each call adds to those before it.
    replaced = {*drop, *(str(task.get("id")) for task in add if isinstance(task, dict))}
    added = [*(task for task in so_far["add"] if task["id"] not in replaced), *add]
    if added:
        existing = [{"id": name, "prompt": name} for name in known]
        added = teams.as_data(parse_plan({"tasks": [*existing, *added]}, run.config))["tasks"][len(known) :]
    changes = Changes(
        add=added,
        change=[*so_far["change"], *([note.task, mask(note.text)] for note in change)],
        drop=[*so_far["drop"], *(name for name in drop if name in known)],
        checks=so_far["checks"],
        drop_checks=[*so_far["drop_checks"], *drop_checks],
    )
    CHANGES.set(run, changes, turn)
    return Result("The plan is amended.", submitted={})


def _turn(context: CallerContext) -> str:
    """Without the number of a follow-up."""
    return context.caller.job.turn.partition("+")[0]
