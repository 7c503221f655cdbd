"""Research, plan, build in parallel, review, deliver, report."""

import itertools
from dataclasses import replace
from functools import partial

from crew.engine.agents import brief
from crew.engine.delivery.deliver import deliver
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.engine.scheduling.plan_run import PlanRun, kept_on_failure, start_plan
from crew.engine.scheduling.tasks import consult
from crew.engine.verify.accept import raise_unless_accepted, summary
from crew.journal.display import requirement_line
from crew.text import bullets, clip, sections
from crew.workflows.lead import lead_job
from crew.workflows.planning import make_plan, prepare
from crew.workflows.requests import title
from crew.workflows.reviews import Reviews
from crew.workflows.steering import Steering

REPORT = """\
The work is finished. Write the user's report without calling tools: what now works, what they should \
know or decide, and anything left open. The diff is what was delivered, so where a builder's report claims more, \
believe the diff. Be brief. crew itself lists the requirements, assumptions, files, checks and spend, so do not \
repeat them."""
DIFF_LIMIT = 16_000
_SUPERSEDED: Memo[bool] = Memo("superseded")
"""By plan and turn, that the user added something after this review. A resumed run must not end on it."""


async def work(run: Run) -> str:
    await prepare(run, writes=True)
    # It has the same tools in each of its turns, so that caches hold.
    goal, lead = title(run.request.prompt), replace(lead_job(run, writes=False), tools=["research", "amend_plan"])
    async with kept_on_failure(await start_plan(run, "main", goal, goal)) as plan:
        await plan_and_build(plan, lead)
        run.phase("deliver")
        await deliver(run, candidate := plan.latest())
    assert candidate.verdict
    reports = brief.reports(run.state.tasks[job.task] for job in plan.writers)
    facts = sections(
        requirements=bullets(map(requirement_line, run.state.requirements)),
        assumptions=bullets(run.state.assumptions),
        reports_of_the_builders=reports,
        checks=summary(candidate.verdict),
        open_findings_on_the_design=bullets(candidate.verdict.advice),
        warnings=bullets(run.state.warnings),
        diff=clip(await run.repo.diff(candidate.base, candidate.tip), DIFF_LIMIT),
    )
    report = await consult(run, replace(lead, turn="report", prompt=f"{REPORT}\n\n{facts}", media=[]), run.checkout)
    if late := Reviews(plan).unjudged():
        run.warn(f"This came too late to be part of the result. Ask for it again:\n{bullets(late)}")
    return report.text or reports


async def plan_and_build(plan: PlanRun, lead: Job) -> None:
    """Leaves an accepted result on the plan's tip."""
    run, candidate = plan.run, plan.candidate
    await plan.checks.stop_if_red()
    planned = await make_plan(run, candidate.key, lead, candidate.goal, plan.checks, candidate.checkout)
    plan.checks.add(planned.checks, goals=True)
    run.phase("build")
    steering, reviews, fixes = Steering(plan, lead), Reviews(plan), 0
    await steering.build(planned.tasks)
    for number in itertools.count():
        turn = f"{run.state.failures}.{number}"
        if _SUPERSEDED.get(run, f"{candidate.key}/{turn}"):
            continue
        verdict = await plan.fix_until_checked(turn, partial(reviews.review, number))
        if verdict.findings + verdict.advice and plan.writers and fixes < run.settings.limits.review_rounds:
            fixes += 1
            run.phase("fix")
            await reviews.send_back(f"review/{turn}", verdict.findings + verdict.advice)
        elif await steering.has_late_notes() or reviews.unjudged():
            _SUPERSEDED.set(run, True, f"{candidate.key}/{turn}")
        else:
            break
        await steering.build([])
    raise_unless_accepted(verdict)
    if verdict.advice:
        run.warn(f"Sage's last findings on the design are still open:\n{bullets(verdict.advice)}")
