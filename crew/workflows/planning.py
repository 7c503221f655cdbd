"""From a request to a reviewed plan."""

import itertools
import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import yaml

from crew.config.definitions.plans import Plan, Task, dump_plan, parse_plan
from crew.config.settings import Check
from crew.engine.agents.ask import NothingSubmitted, adviser, ask_agent, opinion, submission
from crew.engine.concurrency import together
from crew.engine.jobs import Job, describe
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.verify.baseline import baseline_policy
from crew.engine.verify.checks import Checks
from crew.engine.verify.offer import offer_checks
from crew.engine.verify.review import review_findings
from crew.errors import Refused
from crew.text import bullets, clip, sections
from crew.workflows.lead import lead_role
from crew.workspace.checkout import Checkout

RESEARCH = """\
This request will be planned by Strategist and built by others. Your part now is research; change nothing.
List the questions that a planner must have answered: how the code concerned works, its conventions, how it is tested, \
how an outside library behaves. Delegate all in one reply, one job each: lookout for this repository, archivist \
for anything outside it. A small request may need one, or none. Then reply with a digest for Strategist: facts, with \
paths and names, and anything from our earlier conversation that bears on the request. No plan."""
ASSESS = "List the requirements of this request, stated and hidden, for the planner and for the final review."
PLAN = """\
Plan this request, and hand the plan in with `submit_plan`. Cover every requirement. Tasks run at once unless \
`depends_on` says otherwise, so name only true dependencies. crew runs the checks below in any case; add what else \
would prove the work."""
REVIEW = """\
Review this plan before anything is built. Would it meet every requirement? Can each task be done from its own prompt? \
Are the dependencies right, and would the checks catch a wrong result? Withhold approval only for what would make the \
result wrong or unproven."""
REVISE = "The plan is not accepted yet. Deal with each point, then hand in the whole plan again with `submit_plan`."
RED = """\
crew ran `{}` on the project as it is, and it fails as shown below. No task can change a check or a `verify`, so if \
this failure would outlast the work, the run is lost. Keep the command only if the plan's own tasks cure exactly this. \
Else replace it with one that works here, or drop it.
{}"""


@dataclass(frozen=True)
class Planned:
    plan: Plan
    requirements: str


async def prepare(run: Run, *, writes: bool) -> None:
    roles = [Task(id=name, agent=name, prompt=name) for name in ("strategist", "critic")]
    await preflight(run, [lead_role(run), *roles], writes=writes)
    if writes:
        await offer_checks(run)


async def make_plan(
    run: Run, key: str, lead: Job, goal: str, checks: Checks | None, checkout: Checkout | None = None
) -> Planned:
    """`checkout` is what the planners read: by default the user's tree."""
    run.phase("research")
    research, requirements = await together(
        _research(run, key, lead, goal, checkout), _assess(run, key, goal, checkout)
    )
    run.phase("plan")
    strategist = adviser(run, f"{key}/strategist", "strategist", "strategist", "Plan the request")
    prompt = f"{PLAN}\n\n" + sections(
        request=goal,
        requirements=requirements,
        research=research,
        checks=bullets([check.run for check in checks.all]) if checks else None,
        **await _red_baseline(run, checks),
    )
    seen: set[str] = set()
    for number in itertools.count():
        plan = parse_plan(await submission(run, strategist, str(number), prompt, "submit_plan", checkout), run.config)
        # A command that Strategist keeps, having seen it fail, is one that the plan means to cure.
        for again in range(run.settings.max_attempts if checks else 0):
            assert checks
            turn = f"mend.{number}.{again}"
            if not (red := await run.step(f"{key}/{turn}", partial(_try_commands, run, plan, checks, seen))):
                break
            seen |= red.keys()
            prompt = "\n\n".join([REVISE, *red.values()])
            plan = parse_plan(await submission(run, strategist, turn, prompt, "submit_plan", checkout), run.config)
        findings = await _review(run, key, number, plan, goal, requirements, checks, checkout)
        if findings and number >= run.settings.limits.review_rounds:
            run.warn(f"Critic's last findings on the plan are still open:\n{bullets(findings)}")
            requirements, findings = f"{requirements}\n\nOpen findings on the plan:\n{bullets(findings)}", []
        if not findings and run.request.approve_plan:
            plan, findings = await _ask_user(run, f"{key}/approval/{number}", plan)
        if not findings:
            break
        prompt = f"{REVISE}\n\n{bullets(findings)}"
    return Planned(plan, requirements)


async def _try_commands(run: Run, plan: Plan, checks: Checks, seen: set[str]) -> dict[str, str]:
    """Those that fail on the base, and not plainly for want of the work. A wrong guess would otherwise show only once
    all the work is paid for."""
    commands = {check.run: check for check in plan.checks}
    commands |= {
        task.verify: Check(run=task.verify) for task in plan.tasks if task.verify and task.verify not in commands
    }
    new = [check for command, check in commands.items() if command not in (*seen, *(c.run for c in checks.all))]
    paths = {path for task in plan.tasks for path in (*task.files, *re.findall(r"[\w./-]+\.\w+", task.prompt))}
    planned = {Path(path).name.partition(".")[0] for path in paths if not os.path.exists(run.config.root / path)}
    old = {test for tests in run.state.old_failures.values() for test in tests}
    findings = {}
    for result in await checks.on(checks.base, "baseline", new):
        said = result.output.rpartition("\n")[0].strip()
        awaits_a_file = not planned.isdisjoint(_words(result.command) & _words(said))
        only_old = result.failed and all(test.id in old for test in result.failed)
        if not (result.passed or not said or awaits_a_file or only_old or result.ran_no_test):
            findings[result.command] = RED.format(result.command, clip(result.output, 3000))
    return findings


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", text))


async def _red_baseline(run: Run, checks: Checks | None) -> dict[str, str]:
    if not checks or not (red := await checks.baseline()):
        return {}
    return {
        f"failing_now_and_{'accepted' if await baseline_policy(run) == 'accept' else 'must_be_fixed'}": describe(red)
    }


async def _research(run: Run, key: str, lead: Job, goal: str, checkout: Checkout | None) -> str:
    return (await ask_agent(run, lead, f"{key}/research", f"{RESEARCH}\n\n{sections(request=goal)}", checkout)).text


async def _assess(run: Run, key: str, goal: str, checkout: Checkout | None) -> str:
    if "assessor" not in run.config.agents:
        return ""
    assessor = adviser(run, f"{key}/assessor", "assessor", "assessor", "List the hidden requirements")
    return (await opinion(run, assessor, f"{ASSESS}\n\n{sections(request=goal)}", checkout)).text


async def _review(
    run: Run,
    key: str,
    number: int,
    plan: Plan,
    goal: str,
    requirements: str,
    checks: Checks | None,
    checkout: Checkout | None,
) -> list[str]:
    critic = adviser(run, f"{key}/review-plan", "review-plan", "critic", "Review the plan")
    facts = {
        "request": goal,
        "requirements": requirements,
        "checks_that_run_besides": bullets([check.run for check in checks.all]) if checks else None,
    }
    prompt = f"{REVIEW}\n\n{sections(**({} if number else facts), plan=dump_plan(plan))}"
    try:
        return await review_findings(run, critic, str(number), prompt, checkout)
    except NothingSubmitted as error:  # not even a rejection ends the run here
        run.warn(f"The plan has no review: {error}")
        return []


async def _ask_user(run: Run, key: str, plan: Plan) -> tuple[Plan, list[str]]:
    """The user approves, sends the plan back edited, or says in words what to change."""
    question, body = "Build this plan?", dump_plan(plan)
    for number in itertools.count():
        answer = await run.ask(f"{key}/{number}", None, question, ["approve"], "plan", body) or "approve"
        if answer.strip().lower() in {"approve", "yes", "y", "ok"}:
            break
        if not any(line.startswith("tasks:") for line in answer.splitlines()):
            return plan, [f"The user asks: {answer}"]
        try:
            return parse_plan(yaml.safe_load(answer), run.config), []
        except (Refused, yaml.YAMLError) as error:
            question, body = f"The edited plan cannot run. {error}", answer
    return plan, []
