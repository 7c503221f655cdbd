"""Consulting an agent on a workflow's behalf, and getting a review from one."""

from dataclasses import replace
from typing import Any

from crew.engine.delivery.deliver import HOLLOW
from crew.engine.jobs import AttemptResult, Job
from crew.engine.run import Run
from crew.engine.scheduling.tasks import consult
from crew.engine.verify.verdicts import verdict
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import clip
from crew.workspace.worktrees.checkout import Checkout

DIFF_LIMIT = 60_000
IN_WORDS = " If you cannot, reply with the one word APPROVED, or with REJECTED and then your findings."


class NothingHandedIn(CrewError):
    pass


def adviser(run: Run, key: str, name: str, agent: str, title: str) -> Job:
    """A read-only task, to `hear` from as often as the workflow needs."""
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


async def submission(run: Run, job: Job, turn: str, prompt: str, tool: str, checkout: Checkout | None = None) -> Any:
    """What the agent hands in through `tool`. One that only talks is reminded."""
    reviews = tool == "submit_review"
    for number in range(max(run.settings.max_attempts, 2)):
        again = f".{run.state.failures}.{number}" if number else ""
        work = await ask_agent(run, replace(job, tools=[*job.tools, tool]), turn + again, prompt, checkout)
        if (handed := verdict(work) if reviews else work.submitted) is not None:
            return handed
        prompt = f"Nothing was handed in. Call `{tool}` now.{IN_WORDS if reviews else ''}"
    raise NothingHandedIn(
        f"{job.task} never called {tool}. Its model may be too weak for tools: set `agents.{job.agent}.model` in the "
        f"config, then `crew resume`. It said: {clip(work.text, 600)}"
    )


async def review_findings(run: Run, job: Job, turn: str, prompt: str, checkout: Checkout | None = None) -> list[str]:
    """Why the reviewer does not approve. Empty if it does."""
    writers = sorted({task.model for task in run.state.tasks.values() if task.writes and task.model})
    review = await submission(run, replace(job, avoid=writers), turn, prompt, "submit_review", checkout)
    return [] if review["approved"] else review["findings"] or ["It was not approved, and no reason was given."]


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def sections(**parts: str | None) -> str:
    """A prompt of the parts that are not empty, each in a tag of its name."""
    return "\n\n".join(f"<{name}>\n{text.strip()}\n</{name}>" for name, text in parts.items() if text and text.strip())


async def shown_diff(run: Run, base: str, tip: str) -> str:
    diff = await run.repo.diff(base, tip)
    if len(diff) <= DIFF_LIMIT:
        return diff or "Nothing was changed."
    files = bullets(list(await run.repo.changed(base, tip)))
    return f"The diff is cut for length: read the files for the rest.\n{clip(files, 8000)}\n\n{clip(diff, DIFF_LIMIT)}"


async def approve_weakened(run: Run, key: str, goal: str, base: str, tip: str, weakened: list[str]) -> None:
    """A deleted or skipped test fails the run unless Critic approves it."""
    if not weakened:
        return
    findings = ["Critic is disabled."]
    if "critic" in run.config.agents:
        critic = adviser(run, f"{key}/tests", "review-tests", "critic", "Review the deleted or skipped tests")
        prompt = (
            "This change deletes or skips tests. Approve only if the request calls for each one: the behaviour was "
            "removed on purpose, or an equal test took its place. Silencing a failure is never a reason.\n\n"
        ) + sections(request=goal, tests=bullets(weakened), diff=await shown_diff(run, base, tip))
        async with run.pool.reading(tip) as checkout:
            findings = await review_findings(run, critic, await run.repo.tree_of(tip), prompt, checkout)
    run.emit(ev.Saved(HOLLOW, await run.repo.tree_of(tip) if findings else None))
    if findings:
        if (result := run.state.delivered) and result.tip == tip:
            run.emit(replace(result, verified=False))
        raise CrewError(f"Tests were deleted or skipped without Critic's approval.\n{bullets(weakened + findings)}")
