"""Research, plan, build in parallel, review, deliver, report."""

import itertools
from dataclasses import replace
from functools import partial

from crew.engine.agents.memory_hooks import FIX_FINDING
from crew.engine.concurrency import together
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.scheduling.plan_run import PlanRun, building
from crew.engine.scheduling.tasks import consult
from crew.engine.verify.audit import Audit
from crew.engine.verify.review import adviser, bullets, opinion, review_findings, sections, shown_diff
from crew.engine.verify.verdicts import verdict
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import clip
from crew.workflows.lead import lead_job
from crew.workflows.planning import make_plan, prepare
from crew.workflows.requests import title
from crew.workspace.worktrees.checkout import Checkout

REVIEW = """\
Review the finished work against the request and each requirement. Your folder holds the result. Approve if all are \
met and the checks prove it. Approving also approves any deleted or skipped tests listed here, so do that only \
where the request calls for them. Each finding becomes a task for an agent that sees nothing else: name the place, \
the fault and what would be right."""
DESIGN = """\
Review the design of this finished change; Critic covers its completeness. Your folder holds the result. End with \
`submit_review`. Withhold approval only for what a maintainer would not merge: logic in the wrong place or written \
twice, a broken contract, a race, a leak. Each finding becomes a task, so name the place and the remedy."""
REPORT = """\
The work is finished. Write the user's report from the facts below, without calling tools: what now works, what they \
should know or decide, and anything left open. Be brief. crew itself lists the files, checks and spend."""


async def work(run: Run) -> str:
    await prepare(run, writes=True)
    goal, lead = title(run.request.prompt), lead_job(run, writes=False)
    async with building(run, "main", goal, goal=goal) as build:
        results = await plan_and_build(build, lead)
        run.phase("deliver")
        await build.deliver()
    facts = sections(results=results, checks=_checks(build), warnings=bullets(run.state.warnings))
    report = await consult(run, replace(lead, turn="report", prompt=f"{REPORT}\n\n{facts}", media=[]), run.checkout)
    return report.text or results


async def plan_and_build(build: PlanRun, lead: Job) -> str:
    """Leaves a checked and reviewed result on the build's tip, and returns the tasks' reports."""
    run, key = build.run, build.outcome.key
    await build.checks.stop_if_red()
    planned = await make_plan(run, key, lead, build.goal, build.checks, build.outcome.checkout)
    build.checks.add(planned.plan.checks, goals=True)
    run.phase("build")
    results = await build.work("plan", planned.plan.tasks)
    epoch = run.state.failures
    for number in itertools.count():
        turn = f"{epoch}.{number}"
        found = await build.settle(turn)
        run.phase("review")
        findings, advice = await run.step(
            f"{key}/review/{turn}", partial(_review, build, turn, planned.requirements, found, design=turn == "0.0")
        )
        if number >= run.settings.limits.review_rounds or not build.writers:
            if findings:
                raise CrewError(f"Critic did not approve the result.\n{bullets(findings)}")
            break
        if not findings + advice:
            break
        run.phase("fix")
        await build.fix(f"review/{turn}", "fix", [FIX_FINDING + finding for finding in findings + advice])
    return results


def _checks(build: PlanRun) -> str:
    outcome = build.outcome
    ran = [f"`{check.command}` {'passed' if check.passed else 'failed'}" for check in outcome.verdicts]
    return bullets([*(ran or ["No check ran."]), *outcome.evidence])


async def _review(build: PlanRun, turn: str, requirements: str, found: Audit, *, design: bool) -> list[list[str]]:
    """Critic's findings, which must be fixed, and Sage's."""
    run, key, tip = build.run, build.outcome.key, build.queue.head
    diff = await shown_diff(run, build.outcome.base, tip)
    critic = adviser(run, f"{key}/review", "review", "critic", "Review the result")
    facts = sections(
        request=build.goal,
        requirements=requirements,
        checks=_checks(build),
        deleted_or_skipped_tests=bullets(found.weakened),
        diff=diff,
    )
    async with run.pool.reading(tip) as checkout:
        return await together(
            review_findings(run, critic, turn, f"{REVIEW}\n\n{facts}", checkout),
            _design(run, key, sections(request=build.goal, diff=diff) if design else "", checkout),
        )


async def _design(run: Run, key: str, facts: str, checkout: Checkout) -> list[str]:
    if not facts or "sage" not in run.config.agents:
        return []
    sage = adviser(run, f"{key}/design", "review-design", "sage", "Review the design")
    work = await opinion(run, replace(sage, tools=["submit_review"]), f"{DESIGN}\n\n{facts}", checkout)
    if (review := verdict(work)) is None and work.text:
        run.emit(ev.Notice(f"Sage gave no verdict on the design. It said: {clip(work.text, 600)}", task=sage.task))
    return list(review["findings"]) if review and not review["approved"] else []
