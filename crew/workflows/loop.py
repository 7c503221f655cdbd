"""Works on a goal in rounds, each a fresh conversation that ends in a checkpoint, until checks say that it is met."""

import itertools
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from crew.config.definitions.plans import Task
from crew.config.settings import Check
from crew.engine.agents.followups import close_to_notes
from crew.engine.delivery.deliver import Outcome, keep_on_branch
from crew.engine.delivery.merge_queue import MergeQueue
from crew.engine.executor import describe
from crew.engine.jobs import CheckResult, Job
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.scheduling.plan_run import PlanRun, building
from crew.engine.scheduling.tasks import Goal, perform
from crew.engine.verify.audit import audit
from crew.engine.verify.checks import Checks, configured
from crew.engine.verify.review import adviser, approve_weakened, bullets, review_findings, sections, shown_diff
from crew.errors import CrewError, Refused, Stop
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.display import plural
from crew.text import clip
from crew.workflows.lead import lead_role
from crew.workflows.planning import prepare
from crew.workflows.requests import ULTRAWORK, heading, title
from crew.workflows.ultrawork import plan_and_build

STALL = 3
NOTE_LIMIT = 12_000
ROUND = """\
This is round {} of a loop that works on the goal below until it is met. Each round is a fresh conversation, in a copy \
of the project that holds all that earlier rounds did. crew commits your work and runs the checks when you end.

Get as far as you can. Trust the files and the check output over the note. If an approach failed before, try another. \
Never delete, skip or weaken a test to get a pass.

Once the whole goal is met, call `finish`. Until then, end with a progress note, which replaces the one below and is \
all that the next round will know: what is done, what failed and why, and what to do next."""
REVIEW = """\
An agent claims that this goal is met, and the project has no checks, so your review is the only test of that. Your \
folder holds the result. Approve only what you have seen to be true. Each finding goes to an agent that sees nothing \
else of your review: name the place, the fault and what would be right."""


@dataclass(frozen=True)
class Round:
    """How things stand after one."""

    tip: str
    tree: str
    note: str = ""
    problem: str = ""
    """What keeps the goal from being met, as far as crew knows."""
    verdicts: tuple[CheckResult, ...] = ()
    evidence: tuple[str, ...] = ()
    done: bool = False

    @property
    def failing(self) -> list[str]:
        return [verdict.command for verdict in self.verdicts if not verdict.passed]

    @property
    def standing(self) -> str:
        if self.done:
            return "the goal is met"
        if self.failing:
            return f"{plural(len(self.failing), 'check')} failing"
        return "the result is not accepted" if self.problem else "more to do"


async def work(run: Run) -> str:
    until = run.request.params.get("until")
    await _prepare(run, reviewed=not (until or configured(run)))
    async with building(run, "main", heading(run.request), goal=title(run.request.prompt)) as build:
        build.checks.add([Check(run=until)] if until else [], goals=True)
        await build.checks.stop_if_red()
        red, base = await build.checks.baseline(), build.outcome.base
        last = Round(base, await run.repo.tree_of(base), problem=describe(red), verdicts=tuple(red))
        trees, fewest, moved = {last.tree}, len(red), 0
        for number in itertools.count(1):
            if f"loop/{number}" not in run.state.saved:
                _hold_limits(run, number - 1, moved, last)
            saved = await run.step(f"loop/{number}", partial(_round, build, number, last))
            last = replace(Round(**saved), verdicts=tuple(CheckResult(**verdict) for verdict in saved["verdicts"]))
            if last.tree not in trees or len(last.failing) < fewest:
                moved = number
            trees.add(last.tree)
            fewest = min(fewest, len(last.failing))
            _take(build, last)
            if last.done:
                break
        await build.deliver()
    return last.note or f"The goal is met, after {plural(number, 'round')}."


async def _prepare(run: Run, *, reviewed: bool) -> None:
    role = lead_role(run)
    if ULTRAWORK.search(run.request.prompt):
        return await prepare(run, writes=True)
    if not run.config.agent(role.agent).writes:
        raise Refused(f"A loop needs an agent that writes, and {role.agent} is read-only. Choose another.")
    critic = [Task(id="critic", agent="critic", prompt="review")] if reviewed else []
    return await preflight(run, [role, *critic], writes=True)


def _hold_limits(run: Run, rounds: int, moved: int, last: Round) -> None:
    """A limit that ends the run counts from nought again, for the resume."""
    since = run.state.saved.get("loop/since", 0)
    if rounds - max(moved, since) >= STALL:
        run.emit(ev.Saved("loop/since", rounds))
        why = f"The loop stalled: {STALL} rounds brought no change and no better check result."
        raise CrewError(f"{why}\n{clip(last.problem or last.note, 3000)}".strip())
    if rounds - since >= (limit := run.request.params["rounds"]):
        run.emit(ev.Saved("loop/since", rounds))
        raise Stop(f"The goal is not met after {plural(rounds, 'round')}. `crew resume` gives it up to {limit} more.")


def _take(build: PlanRun, last: Round) -> None:
    outcome = build.outcome
    outcome.tip, outcome.verdicts, outcome.evidence = last.tip, list(last.verdicts), list(last.evidence)


async def _round(build: PlanRun, number: int, last: Round) -> dict[str, Any]:
    run = build.run
    run.phase(f"round {number}")
    facts = sections(
        goal=build.goal,
        the_user_added=bullets(_users_notes(run)),
        checks_that_must_pass=bullets([check.run for check in build.checks.all]),
        progress_note=last.note,
        why_the_goal_is_not_met_yet=last.problem,
    )
    play = _planned if ULTRAWORK.search(run.request.prompt) else _alone
    note, claimed = await run.step(f"loop/{number}/played", partial(play, build, number, last, facts))
    tip = build.queue.head
    await run.repo.keep(f"{run.id}/rounds/{number}", tip)
    result = await _judge(build, number, last, claimed)
    if result.done and await _has_unread(run):
        result = replace(result, done=False, problem="The user added something that is still to be dealt with.")
    # A claim that proves false says less than the note before it, so that one stays.
    kept = f"{last.note}\n\nRound {number} claimed: {note}" if claimed and not result.done else note or last.note
    result = replace(result, note=clip(kept.strip(), NOTE_LIMIT))
    _take(build, result)
    await keep_on_branch(run, build.outcome)
    changed = plural(len(await run.repo.changed(last.tip, tip)), "file")
    run.emit(ev.Notice(f"Round {number}: {changed} changed, {result.standing}. Checkpoint {tip[:10]}."))
    return asdict(result)


def _lead(run: Run, number: int, prompt: str, *, writes: bool) -> Job:
    role = lead_role(run)
    key = "lead" if number == 1 else f"lead/turn/{number}"
    task = run.add_task(key, f"round-{number}", role.agent, role.prompt, writes=writes)
    run.emit(ev.Saved(sessions.CLOSED, False))
    return Job(
        task.id,
        role.agent,
        task.session,
        prompt,
        writes=writes,
        grants_writes=writes,
        model=role.model,
        category=role.category,
        media=run.request.attachments,
    )


async def _alone(build: PlanRun, number: int, last: Round, facts: str) -> tuple[str, bool]:
    """The round's note, and whether it claims that the goal is met."""
    run = build.run
    job = replace(_lead(run, number, f"{ROUND.format(number)}\n\n{facts}", writes=True), tools=["finish"])
    # No check gates a checkpoint: work that is half done is what the next round builds on.
    ungated = MergeQueue(run, "main", build.outcome.base, Checks(run, "none", last.tip))
    try:
        succeeded = await perform(run, job, ungated, Goal())
    finally:
        await ungated.close()
    task = run.state.tasks[job.task]
    if not succeeded:
        raise CrewError(f"Round {number} failed: {task.error}")
    claim = run.state.saved[f"work/{task.id}/{task.failures}.1"]["submitted"]
    return (claim["summary"], True) if claim else (task.result or "", False)


async def _planned(build: PlanRun, number: int, last: Round, facts: str) -> tuple[str, bool]:
    """A plan of its own on the last checkpoint. Critic's approval of its result stands for `finish`."""
    run, key = build.run, f"round-{number}"
    checks = Checks(run, key, last.tip)
    # Red checks are what the round is for, whatever --baseline says, unless that accepts them.
    accepted = configured(run) if run.request.baseline == "accept" else []
    checks.add(accepted)
    checks.add(build.checks.all, goals=True)
    queue = MergeQueue(run, key, last.tip, checks)
    try:
        async with run.pool.reading(last.tip) as checkout:
            outcome = Outcome(key, build.outcome.title, checkout, last.tip, last.tip, nested=True)
            inner = PlanRun(run, outcome, checks, queue, facts, None)
            played = await plan_and_build(inner, _lead(run, number, facts, writes=False)), True
    except CrewError as error:
        if isinstance(error, Refused) or not any(name.startswith(f"{key}/plan/") for name in run.state.task_ids):
            raise
        played = f"Round {number} did not get its plan through. What it merged is in the files.\n{error}", False
    finally:
        await queue.close()
        await checks.close()
    run.emit(ev.Landed("main", [], queue.head))
    return played


async def _judge(build: PlanRun, number: int, last: Round, claimed: bool) -> Round:
    run, base, tip = build.run, build.outcome.base, build.queue.head
    # Not from the cache: a command such as a deployment's probe may come to pass on the same tree.
    verdicts = await run.executor.check(tip, build.checks.all, "final", last.failing) if build.checks.all else []
    result = Round(tip, await run.repo.tree_of(tip), verdicts=tuple(verdicts))
    failures = await build.checks.blocking(verdicts)
    if failures or not (claimed or run.request.params.get("until")):
        return replace(result, problem=describe(failures))
    found = await audit(run.repo, base, tip, build.checks)
    result = replace(result, evidence=tuple(found.evidence))
    try:
        await approve_weakened(run, "main", build.goal, base, tip, found.weakened)
    except CrewError as error:
        return replace(result, problem=str(error))
    if not build.checks.all and not ULTRAWORK.search(run.request.prompt):
        critic = adviser(run, f"loop/review/{number}", "review", "critic", "Review the result")
        prompt = f"{REVIEW}\n\n{sections(goal=build.goal, diff=await shown_diff(run, base, tip))}"
        async with run.pool.reading(tip) as checkout:
            if findings := await review_findings(run, critic, "0", prompt, checkout):
                return replace(result, problem=f"Critic does not agree that it is.\n{bullets(findings)}")
    return replace(result, done=True)


def _users_notes(run: Run) -> list[str]:
    """All that the user has sent to any round. It holds for every later one."""
    rounds = [task.id for task in sessions.leads(run.state)]
    for task in rounds:
        run.take_notes(task)
    events = run.journal.read(run.id, detail=False)[0]
    sent = [event.text for event in events if isinstance(event, ev.NoteSent) and event.task in rounds]
    return [text for text in sent if not text.startswith(sessions.BACKGROUND)]


async def _has_unread(run: Run) -> bool:
    await close_to_notes(run)
    return any(task.notes for task in sessions.leads(run.state))
