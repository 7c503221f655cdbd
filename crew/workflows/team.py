"""Runs a plan that the user wrote."""

from crew.config.definitions.plans import parse_plan
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.scheduling.graph import may_write
from crew.engine.scheduling.plan_run import run_plan
from crew.engine.verify.offer import offer_checks
from crew.journal import events as ev


async def work(run: Run) -> str:
    plan = parse_plan(run.request.params["plan"], run.config)
    commands = plan.checks or run.request.checks or any(task.verify for task in plan.tasks)
    writes = bool(commands) or any(may_write(run, task) for task in plan.tasks)
    await preflight(run, plan.tasks, writes=writes, only_tasks=True)
    if writes and not commands:
        await offer_checks(run)
    if plan.plan_id:
        run.emit(ev.TeamMoved("main", plan.plan_id))
    return await run_plan(run, "main", plan)
