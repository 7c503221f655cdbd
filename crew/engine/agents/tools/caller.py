"""What the engine's tools know of the agent that calls them."""

from dataclasses import dataclass
from typing import NamedTuple

from crew.engine.agents.background import BackgroundJobs
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.tools.core.context import Context


class Caller(NamedTuple):
    run: Run
    job: Job
    background: BackgroundJobs


@dataclass(frozen=True, kw_only=True)
class CallerContext(Context):
    caller: Caller


def may_delegate(context: CallerContext) -> bool:
    return context.caller.job.depth < context.config.settings.limits.depth


def may_run_plans(context: CallerContext) -> bool:
    return may_delegate(context) and context.caller.run.has_repo
