"""An agent's own plans: defining one, running one, and seeing how they stand."""

import hashlib
from typing import Annotated, Any

from pydantic import WithJsonSchema

from crew.config.definitions import teams
from crew.config.definitions.plans import Plan, parse_plan
from crew.engine.agents.delegation import admit, has_shell, report
from crew.engine.agents.tools.caller import CallerContext, may_run_plans
from crew.engine.agents.tools.planning import Tasks
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.scheduling.plan_run import run_plan
from crew.errors import CrewError
from crew.journal import display
from crew.journal import events as ev
from crew.journal import teams as journalled
from crew.runners.routing.router import chain
from crew.text import headline
from crew.tools.core.base import Result, ToolError, tool

Commands = list[Annotated[Any, WithJsonSchema({"type": "string"})]]


@tool("none", alone=True, works=may_run_plans)
async def team_create(context: CallerContext, plan_id: str, tasks: Tasks, checks: Commands | None = None) -> str:
    """Save a graph of tasks for `team_run`. A task gets the results and changes of those it depends on; the rest run
    at once. `checks` are commands that must pass on the whole result."""
    plan = teams.define_team(context.config, plan_id, tasks, checks)
    return f"Saved {plan.plan_id}, with {display.plural(len(plan.tasks), 'task')}. Nothing runs until `team_run`."


@tool("none", works=may_run_plans)
async def team_run(context: CallerContext, plan_id: str) -> Result:
    """Run a saved plan and wait for its results. If all succeeds, its checked change is merged into your files."""
    run, parent, _ = context.caller
    key = f"team-{hashlib.sha256(context.call.encode()).hexdigest()[:8]}"

    async def pinned() -> dict[str, Any]:
        plan = teams.load_team(run.config, plan_id)
        _check_rights(run, parent, plan)
        for name, model, category in {(task.agent, tuple(task.model), task.category) for task in plan.tasks}:
            chain(run.config, run.config.agent(name), model=model, category=category)
        admit(run, parent, len(plan.tasks))
        return teams.as_data(plan)

    plan = parse_plan(await run.step(f"{key}/plan", pinned), run.config)
    name = str(plan.plan_id)
    run.emit(ev.TeamMoved(key, name))
    try:
        async with run.limiter.lend(parent.task):
            await run_plan(run, key, plan, context.checkout, parent)
    except CrewError as error:
        run.emit(ev.TeamMoved(key, name, "failed", str(error)))
    else:
        run.emit(ev.TeamMoved(key, name, "done"))
    execution = journalled.Execution(name, run.state, key)
    read_only = "" if parent.grants_writes else "\n\nIts tasks worked read-only, as you do, and changed nothing."
    return Result(execution.describe() + read_only, error=execution.status == "failed")


def _check_rights(run: Run, parent: Job, plan: Plan) -> None:
    commands = plan.checks or any(task.verify for task in plan.tasks)
    if not parent.grants_writes and (commands or any(task.writes for task in plan.tasks)):
        raise ToolError("You work read-only, and this plan changes files or runs commands. Tell your caller.")
    if commands and not has_shell(run, parent):
        raise ToolError("You may not run commands, and this plan has `checks` or `verify`. Tell your caller.")


@tool("none")
async def team_status(context: CallerContext, plan_id: str | None = None) -> str | Result:
    """How a plan's last run stands, task by task. Without `plan_id`: all saved plans and background work."""
    run = context.caller.run
    background = [task.id for task in run.state.tasks.values() if task.background]
    if not plan_id:
        tasks = [run.state.tasks[name] for name in background]
        jobs = [f"{t.id}: {t.status} {display.task_time(t)}, for {t.parent}: {headline(t.prompt)}" for t in tasks]
        return journalled.overview(run.journal, teams.saved_teams(run.config), jobs)
    for execution in journalled.executions(run.journal, plan_id.strip()).values():
        return execution.describe()
    if plan_id in background:
        status = run.state.tasks[plan_id].status
        return report(run, plan_id) if status in ("done", "failed") else f"{plan_id} is {status}."
    plan = teams.load_team(run.config, plan_id)
    return f"{plan.plan_id}: never run. Its tasks: {', '.join(task.id for task in plan.tasks)}"
