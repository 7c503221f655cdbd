"""From a request to a reviewed plan."""

import itertools
import os
import re
import shutil
from dataclasses import dataclass
from functools import partial

import yaml

from crew.config.definitions.plans import Plan, Task, dump_plan, parse_plan
from crew.engine.agents.ask import NothingSubmitted, adviser, ask_agent, opinion, submission
from crew.engine.concurrency import together
from crew.engine.jobs import Job, describe
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.verify.checks import Checks
from crew.engine.verify.review import review_findings
from crew.errors import Refused
from crew.text import bullets, sections
from crew.workflows.lead import lead_role
from crew.workspace.checkout import Checkout
from crew.workspace.worktrees.toolchains import venv_in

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
MISSING = """\
`{}` needs the program `{}`, which is not installed here. No task can change a check or a `verify`, so the run would \
fail. Use a command that works here, or keep this one if a task installs the program in the project."""
PROGRAM = re.compile(
    r"(?!(?:cd|if|for|while|until|case|set|export|source|command|type|exit|eval|exec)\b)[a-z][\w.-]*(?= |$)"
)


@dataclass(frozen=True)
class Planned:
    plan: Plan
    requirements: str


async def prepare(run: Run, *, writes: bool) -> None:
    roles = [Task(id=name, agent=name, prompt=name) for name in ("strategist", "critic")]
    await preflight(run, [lead_role(run), *roles], writes=writes)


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
        **{_red_label(run): describe(await checks.baseline()) if checks else None},
    )
    for number in itertools.count():
        plan = parse_plan(await submission(run, strategist, str(number), prompt, "submit_plan", checkout), run.config)
        if not number and (missing := await run.step(f"{key}/missing", partial(_missing_programs, run, plan))):
            prompt = f"{REVISE}\n\n{bullets(missing)}"
            plan = parse_plan(await submission(run, strategist, "mend", prompt, "submit_plan", checkout), run.config)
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


async def _missing_programs(run: Run, plan: Plan) -> list[str]:
    """A guessed `pytest` or `python` would otherwise show only once all the work is paid for."""
    if run.executor.remote or run.settings.workspace.setup:
        return []
    venv = venv_in(run.config.root)
    path = os.pathsep.join([*([str(venv / "bin")] if venv else []), *os.get_exec_path()])
    commands = dict.fromkeys([*(check.run for check in plan.checks), *(task.verify or "" for task in plan.tasks)])
    programs = [(command, found[0]) for command in commands if (found := PROGRAM.match(command))]
    return [MISSING.format(command, name) for command, name in programs if not shutil.which(name, path=path)]


def _red_label(run: Run) -> str:
    return "failing_now_and_accepted" if run.request.baseline == "accept" else "failing_now_and_must_be_fixed"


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
