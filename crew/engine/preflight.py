"""What must be in order before a run spends anything."""

import asyncio
from collections.abc import Iterable

from crew.config.definitions.plans import Task
from crew.engine.agents import attachments
from crew.engine.run import NEEDS_GIT, Run
from crew.errors import Refused, Stop
from crew.journal import sessions
from crew.journal.display import NO_PRICE
from crew.journal.events import Notice
from crew.runners.routing import router
from crew.tools.registry import check_names
from crew.workspace import sandbox
from crew.workspace.shell import trial


async def preflight(run: Run, roles: Iterable[Task], *, writes: bool, only_tasks: bool = False) -> None:
    """`roles` are the agents that the workflow is sure to need, with their models. With `only_tasks` they all work
    through the executor, so on workers this machine needs neither their providers nor a sandbox."""
    config = run.config
    check_names(config, [tool.name for tool in run.tools])
    if writes and not run.has_repo:
        raise Refused(NEEDS_GIT)
    away = only_tasks and run.executor.remote
    wanted = dict.fromkeys((role.agent, tuple(role.model), role.category) for role in roles if not away)
    chains = [router.chain(config, config.agent(name), model=model, category=kind) for name, model, kind in wanted]
    explicit_budget = "usd" in run.request.settings.get("budget", {})
    warnings = [*config.warnings, *config.skills.broken.values(), *config.servers.warnings]
    for chain in chains:
        warnings += router.preflight(config, chain, explicit_budget=explicit_budget)
    # `Run.guard` knows of no billed route until one has been paid.
    if run.settings.budget.usd == 0 and any(all(route.billing == "api" for route in chain) for chain in chains):
        raise Stop("The budget is $0, and the model is billed. To go on, give `crew resume` a larger --budget.")
    asyncio.get_running_loop().run_in_executor(None, router.warm, [chain[0] for chain in chains])
    can_ask = run.attended and not run.request.no_input
    if writes and not away and run.settings.permissions.shell == "auto" and not can_ask and not sandbox.available():
        raise Refused(
            f"There is no sandbox for agents' commands, and no terminal to ask at. {sandbox.problem()} "
            "Or, on a machine where any command may run, pass --allow-shell."
        )
    for warning in [*warnings, *(await run.repo.warnings() if writes else [])]:
        if NO_PRICE not in warning or not _said_before(run, warning):
            run.warn(warning)
    confines = not away and run.settings.permissions.shell != "allow" and sandbox.available()
    if confines and (problem := await trial.problem(run.settings)):
        raise Refused(problem)
    await attachments.attach(run)


def _said_before(run: Run, warning: str) -> bool:
    earlier = sessions.runs_of(run.journal, run.request.session) if run.request.session else []
    return any(notice.text == warning for name in earlier for notice in run.journal.of_kind(name, Notice))
