"""One agent, Captain by default, handles the request in the user's own tree."""

import asyncio
import itertools
from dataclasses import replace

from crew.config.definitions.plans import Task
from crew.engine.agents.attachments import for_the_lead
from crew.engine.agents.delegation import handed_in
from crew.engine.agents.followups import hold_to_todos, last_words, open_todos
from crew.engine.delivery.apply import revert, tell_left_out
from crew.engine.delivery.deliver import Outcome, announce, commit_if_asked
from crew.engine.executor import describe
from crew.engine.jobs import Job
from crew.engine.preflight import preflight
from crew.engine.run import NEEDS_GIT, Run
from crew.engine.scheduling.plan_run import building
from crew.engine.scheduling.tasks import PUT_RIGHT
from crew.engine.verify.audit import audit
from crew.engine.verify.checks import Checks, configured
from crew.engine.verify.review import approve_weakened, ask_agent
from crew.errors import CrewError, Refused, Stop
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.conversations import Conversation
from crew.text import clip
from crew.workflows.requests import heading
from crew.workspace.snapshots.snapshot import snapshot


def lead_role(run: Run) -> Task:
    request = run.request
    earlier = Conversation(run.journal, request.session).agent() if request.session else None
    agent = run.config.agent(request.agent or earlier or "captain")
    model = run.settings.model if "model" in request.settings else []
    return Task(id=agent.name, agent=agent.name, prompt=request.prompt, model=model, category=request.category)


def lead_job(run: Run, *, writes: bool, key: str = "lead") -> Job:
    role, request = lead_role(run), run.request
    if request.session and (other := sessions.at_work(run.journal, request.session, run.id)):
        raise Refused(f"Run {other} is still at work in that conversation. Wait for it, or use `crew send`.")
    unread = sessions.take_unread(run.journal, request.session) if request.session and not run.state.tasks else []
    task = run.add_task(key, role.id, role.agent, role.prompt, writes=writes, session=request.session)
    for note in unread:
        run.emit(ev.NoteSent(task.id, f"{note}\n\n(This was sent before the last request, and not read until now.)"))
    relays = role.agent == "relay" and run.found_repo is not None and request.apply and not _read_only(run)
    return Job(
        task.id,
        role.agent,
        task.session,
        role.prompt,
        writes=writes,
        grants_writes=writes or relays,
        lead=True,
        model=role.model,
        category=role.category,
        media=for_the_lead(run),
    )


def _read_only(run: Run) -> bool:
    return bool(run.request.params.get("read_only"))


async def work(run: Run) -> str:
    role = lead_role(run)
    writes = run.config.agent(role.agent).writes and not _read_only(run)
    if writes and run.found_repo is None:
        writes = False
        run.warn(f"Files can be read but not changed. {NEEDS_GIT}")
    await preflight(run, [role], writes=writes)
    job = lead_job(run, writes=writes)
    hold_to_todos(run, job.task)
    if run.state.saved.get(sessions.CLOSED):
        run.emit(ev.Saved(sessions.CLOSED, False))
    answer = await (_on_branch(run, role, job) if writes and not run.request.apply else _in_place(run, job))
    if todos := open_todos(run, job.task):
        run.warn(f"{job.task} left these todos open: {'; '.join(todos)}")
    return answer


def _must_check(run: Run) -> bool:
    """Whether the user asked for this run to be checked, even if it changes nothing."""
    return bool(run.request.checks or run.request.require_verified)


async def _on_branch(run: Run, role: Task, job: Job) -> str:
    job = replace(job, lead=False)
    async with building(run, "main", heading(run.request)) as build:
        for number in itertools.count(1):
            answer = await build.work_on([role], {role.id: job})
            if not (prompt := await last_words(run, job.task, f"lead/next/{number}")):
                break
            task = run.add_task(f"lead/turn/{number}", role.id, role.agent, prompt, writes=True, session=job.session)
            job = replace(job, task=task.id, prompt=prompt, media=[])
        if build.queue.head != build.outcome.base or _must_check(run):
            await build.finish()
    return answer


async def _in_place(run: Run, job: Job) -> str:
    if run.request.baseline == "stop" and job.writes and not run.state.changes:
        checks = Checks(run, "lead", await snapshot(run.repo, run.checkout))
        checks.add(configured(run))
        await checks.stop_if_red()
    try:
        for number in itertools.count(1):
            answer = await _until_checked(run, job)
            if not (prompt := await last_words(run, job.task, f"lead/next/{number}")):
                break
            job = replace(job, turn=str(number), prompt=prompt, media=[])
    except (CrewError, Stop, asyncio.CancelledError):
        await _report_unchecked(run)
        raise
    if result := run.state.delivered:
        run.emit(ev.TaskEnded(job.task, "done", answer, files=result.files))
        if result.files:
            await commit_if_asked(run, Outcome("lead", heading(run.request), run.checkout, result.base, result.tip))
    return answer or handed_in(run, job.task)


async def _until_checked(run: Run, job: Job) -> str:
    """One request of the user's, and the attempts to make its result pass."""
    limit, epoch = run.settings.max_attempts, run.state.failures
    answer = (await ask_agent(run, job, job.turn, job.prompt)).text
    for number in itertools.count(1):
        turn = f"{job.turn}.{epoch}.{number}"
        if not (problem := await run.step(f"lead/problem/{turn}", lambda: _judge(run))):
            break
        if number >= limit or not job.writes:
            run.emit(ev.TaskEnded(job.task, "failed", answer, problem, run.state.tasks[job.task].files))
            raise CrewError(f"The result fails its checks.\n{clip(problem, 3000)}")
        run.emit(ev.TaskMoved(job.task, "working", number + 1))
        again = replace(job, media=[], escalate=number + 1 == limit)
        answer = (await ask_agent(run, again, turn, PUT_RIGHT.format(problem))).text
    return answer


async def _outcome(run: Run) -> Outcome:
    """The user's tree as it is, against the same tree without the run's changes."""
    now = await snapshot(run.repo, run.checkout)
    base = await revert(run.repo, now, run.state.changes, lambda conflicts: None)
    await run.repo.keep(f"{run.id}/lead/base", base)
    await run.repo.keep(f"{run.id}/lead/tip", now)
    return Outcome("lead", heading(run.request), run.checkout, base, now, applied=True)


async def _report_unchecked(run: Run) -> None:
    delivered = run.state.delivered
    if run.state.changes and not (delivered and delivered.at > run.state.changes[-1].at):
        await announce(run, await _outcome(run))


async def _judge(run: Run) -> str:
    """Check what the lead has done. Returns what it must put right, if anything."""
    if run.found_repo is None or not (run.state.changes or _must_check(run)):
        return ""
    outcome = await _outcome(run)
    changed = await run.repo.changed(outcome.base, outcome.tip)
    checks = Checks(run, "lead", outcome.base)
    checks.add(configured(run) if changed or _must_check(run) else [], baseline=False)
    if checks.all:
        tell_left_out(run)
    outcome.verdicts = await checks.on(outcome.tip, "final")
    if failures := await checks.blocking(outcome.verdicts):
        await announce(run, outcome)
        return describe(failures)
    found = await audit(run.repo, outcome.base, outcome.tip, checks)
    outcome.evidence = found.evidence
    await announce(run, outcome)
    await approve_weakened(run, "lead", run.request.prompt, outcome.base, outcome.tip, found.weakened)
    return ""
