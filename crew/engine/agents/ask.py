"""Asking an agent something on a workflow's behalf."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from crew.engine.jobs import AttemptResult, Job
from crew.engine.run import Run
from crew.engine.scheduling.tasks import consult
from crew.errors import CrewError
from crew.text import clip
from crew.workspace.checkout import Checkout


class NothingSubmitted(CrewError):
    pass


def adviser(run: Run, key: str, name: str, agent: str, title: str) -> Job:
    """A read-only task, to ask as often as the workflow needs."""
    task = run.add_task(key, name, run.config.agent(agent).name, title)
    return Job(task.id, task.agent, task.session, title)


async def ask_agent(run: Run, job: Job, turn: str, prompt: str, checkout: Checkout | None = None) -> AttemptResult:
    work = await consult(run, replace(job, turn=turn, prompt=prompt), checkout or run.checkout)
    if work.error:
        raise CrewError(f"{job.task} failed: {work.error}")
    return work


async def opinion(run: Run, job: Job, prompt: str, checkout: Checkout | None = None) -> AttemptResult:
    """Advice that the run can do without."""
    work = await consult(run, replace(job, prompt=prompt), checkout or run.checkout)
    if work.error:
        run.warn(f"Going on without {job.task}, which failed: {work.error}")
    return work


async def submission(
    run: Run,
    job: Job,
    turn: str,
    prompt: str,
    tool: str,
    checkout: Checkout | None = None,
    *,
    read: Callable[[AttemptResult], Any] = attrgetter("submitted"),
    otherwise: str = "",
) -> Any:
    """What the agent submits through `tool`. One that only talks is reminded, and told what to do `otherwise`."""
    for number in range(max(run.settings.max_attempts, 2)):
        again = f".{run.state.failures}.{number}" if number else ""
        work = await ask_agent(run, replace(job, tools=[*job.tools, tool]), turn + again, prompt, checkout)
        if (submitted := read(work)) is not None:
            return submitted
        prompt = f"Nothing was handed in. Call `{tool}` now. {otherwise}".strip()
    raise NothingSubmitted(
        f"{job.task} never called {tool}. Its model may be too weak for tools: set `agents.{job.agent}.model` in the "
        f"config, then `crew resume`. It said: {clip(work.text, 600)}"
    )
