"""The tools with which a planned run's research, requirements and later changes are handed in."""

from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema

from crew.config.definitions import teams
from crew.config.definitions.plans import parse_plan
from crew.engine.agents.delegation import child_job, run_child
from crew.engine.agents.tools.caller import CallerContext
from crew.engine.concurrency import together
from crew.errors import suggest
from crew.text import mask
from crew.tools.agent.reporting import submit_plan
from crew.tools.core.base import Result, ToolError, tool

Tasks = list[Annotated[Any, WithJsonSchema(submit_plan.schema["properties"]["tasks"]["items"])]]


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
) -> Result:
    """Change the plan while it is being built, which ends your turn. `add` new tasks, which may depend on existing
    ones. `change` sends an unfinished task new instructions. `drop` cancels unfinished tasks."""
    run = context.caller.run
    known = {task.id: task for task in run.state.tasks.values() if task.writes and not task.parent}
    for name in (*drop, *(note.task for note in change)):
        if name not in known:
            raise ToolError(f"There is no task '{name}'. {suggest(name, known)}")
        if known[name].status == "done" or known[name].stage == "merging":
            raise ToolError(f"{name} has finished. Add a task that changes or takes out its work.")
    existing = [{"id": name, "prompt": name} for name in known]
    added = teams.as_data(parse_plan({"tasks": [*existing, *add]}, run.config))["tasks"][len(known) :] if add else []
    notes = [[note.task, mask(note.text)] for note in change]
    return Result("The plan is amended.", submitted={"add": added, "change": notes, "drop": drop})
