"""From a request to a reviewed plan."""

import itertools
import os
import re
from difflib import ndiff
from functools import partial
from pathlib import Path

import yaml

from crew.config.definitions.plans import Plan, Task, dump_plan, parse_plan
from crew.config.settings import Check
from crew.engine.agents import brief as views
from crew.engine.agents.ask import NothingSubmitted, adviser, submission
from crew.engine.agents.followups import close_to_notes
from crew.engine.jobs import Job, describe
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.verify.baseline import baseline_policy
from crew.engine.verify.checks import Checks
from crew.engine.verify.offer import offer_checks
from crew.engine.verify.review import review_findings
from crew.errors import CrewError, Refused
from crew.journal import events as ev
from crew.text import bullets, clip, sections
from crew.workflows.briefing import make_brief
from crew.workflows.lead import lead_role
from crew.workspace.checkout import Checkout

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


async def prepare(run: Run, *, writes: bool) -> None:
    roles = [Task(id=name, agent=name, prompt=name) for name in ("strategist", "critic")]
    await preflight(run, [lead_role(run), *roles], writes=writes)
    if writes:
        await offer_checks(run)


async def make_plan(
    run: Run,
    key: str,
    lead: Job,
    goal: str,
    checks: Checks | None,
    checkout: Checkout | None = None,
    *,
    builds: bool = True,
) -> Plan:
    """`checkout` is what the planners read: by default the user's tree."""
    run.phase("research")
    brief = await make_brief(run, key, lead, goal, checkout)
    run.phase("plan")
    strategist = adviser(run, f"{key}/strategist", "strategist", "strategist", "Plan the request")
    configured = bullets(check.run for check in checks.all) if checks else ""
    facts = sections(research=views.research(brief), checks=configured, **await _red_baseline(run, checks))
    prompt, seen = f"{PLAN}\n\n{views.shared(run, brief, goal)}\n\n{facts}", set[str]()

    async def count_amendments() -> int:
        return len(run.state.amendments)

    for number in itertools.count():
        if run.state.notes_closed:
            run.emit(ev.NotesClosed(False))
        given = await run.step(f"{key}/amendments/{number}", count_amendments)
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
        known = f"{views.shared(run, brief, goal)}\n\n{sections(checks_that_run_besides=configured)}"
        findings = await _review(run, key, number, plan, known, checkout)
        # No build follows in which the lead could act on a note.
        if not builds and (late := await run.step(f"{key}/late/{number}", partial(_added_since, run, lead, given))):
            prompt = f"{REVISE}\n\n{bullets([*findings, *late])}"
            continue
        disputed = bool(findings) and number >= run.settings.limits.review_rounds
        if disputed and not builds:
            run.warn(f"Critic's last findings on the plan are still open:\n{bullets(findings)}")
            break
        if disputed or (not findings and run.request.approve_plan):
            plan, findings = await _ask_user(run, f"{key}/approval/{number}", plan, findings)
        if not findings:
            break
        prompt = f"{REVISE}\n\n{bullets(findings)}"
    return plan


async def _added_since(run: Run, lead: Job, given: int) -> list[str]:
    """Strategist has had `given` of the amendments."""
    await close_to_notes(run)
    run.take_notes(lead.task)
    return [views.ADDED + each.text for each in run.state.amendments[given:]]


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


async def _review(run: Run, key: str, number: int, plan: Plan, known: str, checkout: Checkout | None) -> list[str]:
    """A single task has no graph to get wrong, and its result is reviewed in any case."""
    begun = run.state.tasks.get(run.state.task_ids.get(f"{key}/review-plan", ""))
    first = not (begun and any(str(earlier) in begun.turns for earlier in range(number)))
    if len(plan.tasks) == 1 and first and not (begun and str(number) in begun.turns):
        return []
    critic = adviser(run, f"{key}/review-plan", "review-plan", "critic", "Review the plan")
    prompt = f"{REVIEW}\n\n{known if first else ''}\n\n{sections(plan=dump_plan(plan))}"
    new = str(number) not in run.state.tasks[critic.task].turns
    try:
        findings = await review_findings(run, critic, str(number), prompt, checkout)
    except NothingSubmitted as error:
        run.warn(f"The plan has no review: {error}")
        return []
    if findings and new:
        run.emit(ev.Notice(f"Critic's findings on the plan:\n{bullets(findings)}", task=critic.task))
    return findings


async def _ask_user(run: Run, key: str, plan: Plan, findings: list[str]) -> tuple[Plan, list[str]]:
    """The user approves, sends the plan back edited, or says in words what to change."""
    objects = f"Critic still objects to the plan:\n{bullets(findings)}\n" if findings else ""
    question, body = objects + ("Build it all the same?" if findings else "Build this plan?"), dump_plan(plan)

    async def amend(text: str) -> None:
        run.emit(ev.Amended(text))

    for number in itertools.count():
        answer = await run.ask(f"{key}/{number}", None, question, ["approve"], "plan", body)
        if findings and not answer:
            raise CrewError(f"{objects}Nothing was built. Reword the request, or run it without --no-input to decide.")
        if (answer or "y").strip().lower() in {"approve", "yes", "y", "ok"}:
            break
        assert answer
        if not any(line.startswith("tasks:") for line in answer.splitlines()):
            await run.step(f"{key}/amended", partial(amend, answer))
            return plan, [views.ADDED + answer]
        try:
            edited = parse_plan(yaml.safe_load(answer), run.config)
        except (Refused, yaml.YAMLError) as error:
            question, body = f"The edited plan cannot run. {error}", answer
            continue
        before, after = (dump_plan(each).splitlines() for each in (plan, edited))
        if diff := [line for line in ndiff(before, after) if line[0] in "+-"]:
            await run.step(f"{key}/amended", partial(amend, clip("\n".join(["They edited the plan:", *diff]), 6000)))
        return edited, []
    if findings:
        await run.step(
            f"{key}/amended", partial(amend, f"They overruled these findings on the plan:\n{bullets(findings)}")
        )
    return plan, []
