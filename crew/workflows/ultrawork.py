"""Research, plan, build in parallel, review, deliver, report."""

import itertools
from dataclasses import replace
from functools import partial

from crew.engine.agents.ask import adviser, opinion
from crew.engine.agents.memory_hooks import FIX_FINDING
from crew.engine.concurrency import together
from crew.engine.delivery.deliver import deliver
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.scheduling.plan_run import PlanRun, kept_on_failure, start_plan
from crew.engine.scheduling.tasks import consult
from crew.engine.verify.accept import raise_unless_accepted, summary
from crew.engine.verify.review import read_review, review_findings, shown_diff
from crew.journal import events as ev
from crew.text import bullets, clip, sections
from crew.workflows.lead import lead_job
from crew.workflows.planning import make_plan, prepare
from crew.workflows.requests import title
from crew.workspace.checkout import Checkout

REVIEW = """\
Review the finished work against the request and each requirement. Your folder holds the result. Approve if all are \
met and the checks prove it. Approving also approves any weakened tests listed here, so do that only \
where the request asks for that change of behaviour. Each finding becomes a task for an agent that sees nothing \
else: name the place, the fault and what would be right."""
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
    async with kept_on_failure(await start_plan(run, "main", goal, goal)) as plan:
        results = await plan_and_build(plan, lead)
        run.phase("deliver")
        await deliver(run, plan.latest())
    assert plan.candidate.verdict
    facts = sections(results=results, checks=summary(plan.candidate.verdict), warnings=bullets(run.state.warnings))
    report = await consult(run, replace(lead, turn="report", prompt=f"{REPORT}\n\n{facts}", media=[]), run.checkout)
    return report.text or results


async def plan_and_build(plan: PlanRun, lead: Job) -> str:
    """Leaves an accepted result on the plan's tip, and returns the tasks' reports."""
    run, candidate = plan.run, plan.candidate
    await plan.checks.stop_if_red()
    planned = await make_plan(run, candidate.key, lead, candidate.goal, plan.checks, candidate.checkout)
    plan.checks.add(planned.plan.checks, goals=True)
    run.phase("build")
    results = await plan.work("plan", planned.plan.tasks)
    for number in itertools.count():
        turn = f"{run.state.failures}.{number}"
        verdict = await plan.fix_until_checked(turn, partial(_review, plan, number, planned.requirements))
        if number >= run.settings.limits.review_rounds or not plan.writers or not verdict.findings + verdict.advice:
            break
        run.phase("fix")
        await plan.fix(f"review/{turn}", "fix", [FIX_FINDING + each for each in verdict.findings + verdict.advice])
    raise_unless_accepted(verdict)
    return results


async def _review(
    plan: PlanRun, number: int, requirements: str, facts: str, checkout: Checkout
) -> tuple[list[str], list[str]]:
    """Critic's findings, which must be fixed, and in the first round Sage's."""
    run = plan.run
    run.phase("review")
    critic = adviser(run, f"{plan.candidate.key}/review", "review", "critic", "Review the result")
    prompt = f"{REVIEW}\n\n{sections(requirements=requirements)}\n\n{facts}"
    turn, tree = f"{run.state.failures}.{number}", partial(run.repo.tree_of, plan.candidate.tip)
    if await run.step(f"reviewed/{critic.task}/{turn}", tree) != await tree():  # a resume has changed the result
        turn += f".{await tree()}"
    critic_reviews = review_findings(run, critic, turn, prompt, checkout)
    if number or "sage" not in run.config.agents:
        return await critic_reviews, []
    findings, advice = await together(critic_reviews, _review_design(plan, checkout))
    return findings, advice


async def _review_design(plan: PlanRun, checkout: Checkout) -> list[str]:
    run, candidate = plan.run, plan.candidate
    facts = sections(request=candidate.goal, diff=await shown_diff(run.repo, candidate.base, candidate.tip))
    sage = adviser(run, f"{candidate.key}/design", "review-design", "sage", "Review the design")
    sage = replace(sage, turn=str(run.state.failures), tools=["submit_review"])
    work = await opinion(run, sage, f"{DESIGN}\n\n{facts}", checkout)
    if (review := read_review(work)) is None and work.text:
        run.emit(ev.Notice(f"Sage gave no verdict on the design. It said: {clip(work.text, 600)}", task=sage.task))
    return list(review["findings"]) if review and not review["approved"] else []
