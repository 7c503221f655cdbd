"""Works on a goal in rounds, each a fresh conversation that ends in a checkpoint, until checks say that it is met."""

from contextlib import aclosing
from dataclasses import replace
from functools import partial

from crew.config.definitions.plans import Task
from crew.config.settings import Check
from crew.engine.agents import brief
from crew.engine.agents.ask import adviser
from crew.engine.agents.followups import close_to_notes
from crew.engine.delivery.deliver import deliver, keep_on_branch
from crew.engine.delivery.merge_queue import MergeQueue
from crew.engine.jobs import Job, describe
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.engine.scheduling.plan_run import PlanRun, kept_on_failure, start_plan
from crew.engine.scheduling.tasks import Goal, perform
from crew.engine.verify.accept import Candidate, accept, check
from crew.engine.verify.baseline import baseline_policy
from crew.engine.verify.checks import Checks, configured
from crew.engine.verify.offer import offer_checks
from crew.engine.verify.review import review_findings
from crew.errors import CrewError, Refused, Stop
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.display import plural
from crew.text import bullets, clip, sections
from crew.workflows.lead import job_for, lead_role
from crew.workflows.planning import prepare
from crew.workflows.requests import ULTRAWORK, heading, title
from crew.workflows.ultrawork import plan_and_build
from crew.workspace.checkout import Checkout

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
_COUNTED_FROM: Memo[int] = Memo("loop/since")


async def work(run: Run) -> str:
    until = run.request.params.get("until")
    if not until:
        await offer_checks(run)
    await _prepare(run, reviewed=not (until or configured(run)))
    async with kept_on_failure(await start_plan(run, "main", heading(run.request), title(run.request.prompt))) as plan:
        plan.checks.add([Check(run=until)] if until else [], goals=True)
        await plan.checks.stop_if_red()
        red, base = await plan.checks.baseline(), plan.candidate.base
        last = ev.RoundEnded(0, base, await run.repo.tree_of(base), "", describe(red), [each.command for each in red])
        trees, fewest, moved = {last.tree}, len(red), 0
        while not (last.done and (await _accept(plan, last.number)).accepted):
            if last.number + 1 not in run.state.rounds:
                _enforce_limits(run, moved, last)
                await _round(plan, last)
            last = run.state.rounds[last.number + 1]
            if last.tree not in trees or len(last.failing) < fewest:
                moved = last.number
            trees.add(last.tree)
            fewest = min(fewest, len(last.failing))
        await deliver(run, plan.latest())
    return last.note or f"The goal is met, after {plural(last.number, 'round')}."


async def _prepare(run: Run, *, reviewed: bool) -> None:
    role = lead_role(run)
    if ULTRAWORK.search(run.request.prompt):
        return await prepare(run, writes=True)
    if not run.config.agent(role.agent).writes:
        raise Refused(f"A loop needs an agent that writes, and {role.agent} is read-only. Choose another.")
    critic = [Task(id="critic", agent="critic", prompt="review")] if reviewed else []
    return await preflight(run, [role, *critic], writes=True)


def _enforce_limits(run: Run, moved: int, last: ev.RoundEnded) -> None:
    """A limit that ends the run counts from zero again, for the resume."""
    since, rounds = _COUNTED_FROM.get(run) or 0, last.number
    if rounds - max(moved, since) >= STALL:
        _COUNTED_FROM.set(run, rounds)
        why = f"The loop stalled: {STALL} rounds brought no change and no better check result."
        raise CrewError(f"{why}\n{clip(last.problem or last.note, 3000)}".strip())
    if rounds - since >= (limit := run.request.params["rounds"]):
        _COUNTED_FROM.set(run, rounds)
        raise Stop(f"The goal is not met after {plural(rounds, 'round')}. `crew resume` gives it up to {limit} more.")


async def _round(plan: PlanRun, last: ev.RoundEnded) -> None:
    run, number = plan.run, last.number + 1
    run.phase(f"round {number}")
    facts = sections(
        goal=plan.candidate.goal,
        the_user_added=bullets(_users_notes(run)),
        checks_that_must_pass=bullets(check.run for check in plan.checks.all),
        progress_note=last.note,
        why_the_goal_is_not_met_yet=last.problem,
    )
    play = _planned if ULTRAWORK.search(run.request.prompt) else _alone
    note, claimed = await run.step(f"loop/{number}/played", partial(play, plan, number, last.tip, facts))
    tip = plan.queue.head
    await run.repo.keep(f"{run.id}/rounds/{number}", tip)
    # A plan that did not get through may have been rejected, which a passing command does not undo.
    if claimed or (run.request.params.get("until") and play is _alone):
        verdict = await _accept(plan, number)
        rejected = f"Critic does not approve.\n{bullets(verdict.findings)}" if not verdict.accepted else ""
    else:
        verdict = plan.candidate.verdict = await check(run, plan.latest(), tip, fresh=True)
        rejected = ""
    tip = plan.queue.head  # with what the checks have changed
    done, problem = verdict.accepted, verdict.problem or rejected
    if done and await _has_unread(run):
        done, problem = False, "The user added something that is still to be dealt with."
    # A claim that proves false says less than the note before it, so that one stays.
    note = f"{last.note}\n\nRound {number} claimed: {note}" if claimed and not done else note or last.note
    failing = [command for command, passed in verdict.checks.items() if not passed]
    await keep_on_branch(run, plan.latest())
    changed = plural(len(await run.repo.changed(last.tip, tip)), "file")
    undone = "the result is not accepted" if problem else "more to do"
    status = "the goal is met" if done else f"{plural(len(failing), 'check')} failing" if failing else undone
    run.emit(ev.Notice(f"Round {number}: {changed} changed, {status}. Checkpoint {tip[:10]}."))
    run.emit(ev.RoundEnded(number, tip, verdict.tree, clip(note.strip(), NOTE_LIMIT), problem, failing, done))


async def _accept(plan: PlanRun, number: int) -> ev.Verdict:
    run = plan.run

    async def review(facts: dict[str, str], checkout: Checkout) -> tuple[list[str], list[str]]:
        critic = adviser(run, f"loop/review/{number}", "review", "critic", "Review the result")
        return await review_findings(run, critic, "0", f"{REVIEW}\n\n{sections(**facts)}", checkout), []

    unchecked = not plan.checks.all and not ULTRAWORK.search(run.request.prompt)
    # A command such as a deployment's probe may come to pass on the same tree.
    return await accept(run, plan.latest(), f"round/{number}", review if unchecked else None, fresh=True)


def _lead(run: Run, number: int, prompt: str, *, writes: bool) -> Job:
    role = lead_role(run)
    key = "lead" if number == 1 else f"lead/turn/{number}"
    task = run.add_task(key, f"round-{number}", role.agent, role.prompt, writes=writes)
    run.emit(ev.NotesClosed(False))
    return job_for(run, task, prompt, writes=writes)


async def _alone(plan: PlanRun, number: int, start: str, facts: str) -> tuple[str, bool]:
    """The round's note, and whether it claims that the goal is met."""
    run = plan.run
    job = replace(_lead(run, number, f"{ROUND.format(number)}\n\n{facts}", writes=True), tools=["finish"])
    # No check gates a checkpoint: work that is half done is what the next round builds on.
    async with aclosing(MergeQueue(run, "main", plan.candidate.base, Checks(run, "none", start))) as ungated:
        succeeded = await perform(run, job, ungated, Goal())
    task = run.state.tasks[job.task]
    if not succeeded:
        raise CrewError(f"Round {number} failed: {task.error}")
    ended = task.turns[f"{task.failures}.1"]
    return (ended.submitted["summary"], True) if ended and ended.submitted else (task.result or "", False)


async def _planned(plan: PlanRun, number: int, start: str, facts: str) -> tuple[str, bool]:
    """A plan of its own on the last checkpoint. Critic's approval of its result stands for `finish`."""
    run, key = plan.run, f"round-{number}"
    checks = Checks(run, key, start)
    # Red checks are what the round is for, whatever --baseline says, unless that accepts them.
    checks.add(configured(run) if await baseline_policy(run) == "accept" else [])
    checks.add(plan.checks.all, goals=True)
    queue = MergeQueue(run, key, start, checks)
    try:
        async with run.pool.reading(start) as checkout:
            candidate = Candidate(key, plan.candidate.title, facts, checkout, checks, start, start, nested=True)
            async with aclosing(PlanRun(run, candidate, queue)) as inner:
                await plan_and_build(inner, replace(_lead(run, number, facts, writes=False), tools=["research"]))
                played = brief.reports(run.state.tasks[job.task] for job in inner.writers), True
    except CrewError as error:
        if isinstance(error, Refused) or not any(name.startswith(f"{key}/plan/") for name in run.state.task_ids):
            raise
        played = f"Round {number} did not get its plan through. What it merged is in the files.\n{error}", False
    run.emit(ev.Landed("main", [], queue.head))
    return played


def _users_notes(run: Run) -> list[str]:
    """All that the user has sent to any round. It holds for every later one."""
    rounds = [task.id for task in sessions.leads(run.state)]
    for task in rounds:
        run.take_notes(task)
    sent = [note.text for note in run.journal.of_kind(run.id, ev.NoteSent) if note.task in rounds]
    return [text for text in sent if not text.startswith(sessions.BACKGROUND)]


async def _has_unread(run: Run) -> bool:
    await close_to_notes(run)
    return any(task.notes for task in sessions.leads(run.state))
