"""One agent, Captain by default, handles the request in the user's own tree."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import replace
from functools import partial

from crew.config.definitions.plans import Task
from crew.engine.agents.ask import ask_agent
from crew.engine.agents.attachments import for_the_lead
from crew.engine.agents.delegation import submitted_text
from crew.engine.agents.followups import late_notes, open_todos
from crew.engine.concurrency import cancel
from crew.engine.delivery.deliver import deliver, report
from crew.engine.delivery.revert import spans_of, unlisted, without
from crew.engine.delivery.rewind import undone_since
from crew.engine.jobs import Job
from crew.engine.preflight import preflight
from crew.engine.run import NEEDS_GIT, Run
from crew.engine.scheduling.plan_run import kept_on_failure, start_plan
from crew.engine.scheduling.tasks import PUT_RIGHT
from crew.engine.verify.accept import Candidate, accept, raise_unless_accepted
from crew.engine.verify.baseline import waits_for_baseline
from crew.engine.verify.checks import Checks, configured, warn_of_left_out
from crew.engine.verify.offer import offer_checks
from crew.errors import CrewError, Refused, Stop
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.conversations import Conversation
from crew.journal.state import TaskState
from crew.text import listed
from crew.workflows.briefing import earlier_work
from crew.workflows.requests import heading
from crew.workspace.disk import parents
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.mirror import without_noise
from crew.workspace.worktrees.toolchains import is_output


def lead_role(run: Run) -> Task:
    request = run.request
    earlier = Conversation(run.journal, request.session).agent() if request.session else None
    agent = run.config.agent(request.agent or earlier or "captain")
    model = run.settings.model if "model" in request.settings else []
    return Task(id=agent.name, agent=agent.name, prompt=request.prompt, model=model, category=request.category)


def lead_job(run: Run, *, writes: bool, key: str = "lead") -> Job:
    role, request = lead_role(run), run.request
    if request.session and (other := sessions.running_in(run.journal, request.session, run.id)):
        raise Refused(f"Run {other} is still running in that conversation. Wait for it, or use `crew send`.")
    unread = sessions.take_unread(run.journal, request.session) if request.session and not run.state.tasks else []
    task = run.add_task(key, role.id, role.agent, role.prompt, writes=writes, session=request.session)
    for note in unread:
        run.emit(ev.NoteSent(task.id, f"{note}\n\n(This was sent before the last request, and not read until now.)"))
    relays = run.config.agent(role.agent).passes_rights and run.has_repo and request.apply and not _read_only(run)
    return replace(job_for(run, task, role.prompt, writes=writes), grants_writes=writes or relays, lead=True)


def job_for(run: Run, task: TaskState, prompt: str, *, writes: bool) -> Job:
    """On the lead's model, with the attachments that it is to see."""
    role = lead_role(run)
    job = Job(task.id, role.agent, task.session, prompt, writes=writes, grants_writes=writes)
    return replace(job, model=role.model, category=role.category, media=for_the_lead(run))


def _read_only(run: Run) -> bool:
    return bool(run.request.params.get("read_only"))


async def work(run: Run) -> str:
    role = lead_role(run)
    writes = run.config.agent(role.agent).writes and not _read_only(run)
    if writes and not run.has_repo:
        writes = False
        run.warn(f"Files can be read but not changed. {NEEDS_GIT}")
    await preflight(run, [role], writes=writes)
    if writes:
        await offer_checks(run)
    job = replace(lead_job(run, writes=writes), finishes_todos=True)
    if session := run.request.session:
        job = replace(job, prompt=job.prompt + await run.step("lead/earlier", partial(_unreported, run, session)))
    if run.state.changes and run.state.changes[-1].undo:
        await run.step(f"lead/undone/{len(run.state.changes)}", partial(_tell_of_undo, run, job.task))
    if run.has_repo and run.request.session:
        await run.step("lead/undone/earlier", partial(_tell_of_earlier_undos, run, job))
    if run.state.notes_closed:
        run.emit(ev.NotesClosed(False))
    answer = await (_on_branch(run, role, job) if writes and not run.request.apply else _in_place(run, job))
    if writes and (replaced := await _replaced_unlisted(run)):
        run.warn(f"Also changed or deleted, though git does not track them: {listed(replaced)}. Undo restores them.")
    if todos := open_todos(run, job.task):
        run.warn(f"{job.task} left these todos open: {'; '.join(todos)}")
    return answer


async def _unreported(run: Run, session: str) -> str:
    """A planned run that ended early never told its lead what came of the plan."""
    earlier = [name for name in sessions.runs_of(run.journal, session) if name != run.id]
    last = run.journal.state(earlier[-1]) if earlier else None
    if not last or not last.briefs or last.status == "done":
        return ""
    return f"\n\nFrom crew: the run before this request did not finish. {last.reason}\n{earlier_work(last)}"


async def _replaced_unlisted(run: Run) -> list[str]:
    """Files of the user's that the result does not list, and that are no logs or build output."""
    spans, first = await spans_of(run.repo, run.state.changes), dict[str, str]()
    for span in reversed(spans):
        first |= await run.repo.changed(*span)
    paths = without_noise(path for path in await unlisted(run.repo, spans) if first[path] != "A")
    return [path for path in paths if not any(is_output(run.repo.root / each) for each in (*parents(path), path))]


async def _tell_of_undo(run: Run, task: str) -> None:
    undo = run.state.changes[-1]
    files = listed(await run.repo.changed(undo.before, undo.after))
    run.warn(
        f"This run's earlier changes were undone, and are not part of its result unless it makes them again: {files}"
    )
    run.emit(
        ev.NoteSent(task, f"The user undid your earlier changes to: {files}. Read the files before you rely on them.")
    )


async def _tell_of_earlier_undos(run: Run, job: Job) -> None:
    for note in await undone_since(run.journal, run.repo, job.session):
        run.emit(ev.NoteSent(job.task, note))


def _must_check(run: Run) -> bool:
    """Whether the user asked for this run to be checked, even if it changes nothing."""
    return bool(run.request.checks or run.request.require_verified)


async def _on_branch(run: Run, role: Task, job: Job) -> str:
    job = replace(job, lead=False)
    async with kept_on_failure(await start_plan(run, "main", heading(run.request))) as plan:
        for number in itertools.count(1):
            answer = await plan.work_on([role], {role.id: job})
            if not (prompt := await late_notes(run, job.task, str(number))):
                break
            task = run.add_task(f"lead/turn/{number}", role.id, role.agent, prompt, writes=True, session=job.session)
            job = replace(job, task=task.id, prompt=prompt, media=[])
        if plan.queue.head != plan.candidate.base or _must_check(run):
            await plan.finish()
    return answer


class _ChecksByBase:
    """The checks start on the base at the lead's first edit, so that they are done there by the time it is."""

    def __init__(self, run: Run) -> None:
        self._run, self._started, self._looking = run, list[Checks](), list[asyncio.Future[None]]()
        run.cleanup.push_async_callback(cancel, self._looking)
        run.listeners.append(self._on_event)

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.Changed) and not self._started and all(each.done() for each in self._looking):
            self._looking[:] = [asyncio.ensure_future(self._start_if_listed(event))]

    async def _start_if_listed(self, change: ev.Changed) -> None:
        run, repo = self._run, self._run.repo
        with suppress(CrewError):  # They then start at the end.
            paths = await repo.changed(change.before, change.after)
            if configured(run) and paths.keys() - set(await unlisted(repo, [(change.before, change.after)])):
                self._start((await without(repo, await snapshot(repo, run.checkout), run.state.changes)).base)

    def _start(self, base: str) -> Checks:
        self._started.append(checks := Checks(self._run, "lead", base))
        checks.add(configured(self._run))
        self._run.cleanup.push_async_callback(checks.aclose)
        return checks

    async def on(self, base: str) -> Checks:
        """The user's own edits move the base."""
        await asyncio.gather(*self._looking)
        if self._started and not await self._run.repo.changed(self._started[-1].base, base):
            return self._started[-1]
        return self._start(base)


async def _in_place(run: Run, job: Job) -> str:
    checks = _ChecksByBase(run)
    if job.writes and not run.state.changes and waits_for_baseline(run, [check.run for check in configured(run)]):
        await (await checks.on(await snapshot(run.repo, run.checkout))).stop_if_red()
    try:
        for number in itertools.count(1):
            answer, candidate = await _until_accepted(run, job, checks)
            if not (prompt := await late_notes(run, job.task, str(number))):
                break
            job = replace(job, turn=str(number), prompt=prompt, media=[])
    except (CrewError, Stop, asyncio.CancelledError):
        delivered = run.state.delivered
        if run.state.changes and not (delivered and delivered.at > run.state.changes[-1].at):
            await report(run, await _candidate(run, None))
        raise
    if candidate:
        files = list(await run.repo.changed(candidate.base, candidate.tip))
        run.emit(ev.TaskEnded(job.task, "done", answer, files=files))
        if candidate.gone:
            run.warn(
                f"Part of the run's change is no longer in your files, as after `git stash`: {listed(candidate.gone)}. "
                "What is left is not the whole result, and is not verified."
            )
        await deliver(run, candidate)
    return answer or submitted_text(run, job.task)


async def _until_accepted(run: Run, job: Job, checks: _ChecksByBase) -> tuple[str, Candidate | None]:
    """One request of the user's, and the attempts to make its result pass."""
    limit, epoch = run.settings.max_attempts, run.state.failures
    answer = (await ask_agent(run, job, job.turn, job.prompt)).text
    turns = run.state.tasks[job.task].turns
    # A resumed run may have gone on to a later request, which is judged in its turn.
    if not run.has_repo or not (run.state.changes or _must_check(run)) or str(int(job.turn) + 1) in turns:
        return answer, None
    for number in itertools.count(1):
        turn, candidate = f"{job.turn}.{epoch}.{number}", await _candidate(run, checks)
        try:
            verdict = await accept(run, candidate, turn, replay=turn in turns)
        finally:
            await report(run, candidate)
        if verdict.problem and (number >= limit or not job.writes):
            run.emit(ev.TaskEnded(job.task, "failed", answer, verdict.problem, run.state.tasks[job.task].files))
        if not verdict.problem or number >= limit or not job.writes:
            break
        run.emit(ev.TaskMoved(job.task, "working", number + 1))
        again = replace(job, media=[], escalate=number + 1 == limit)
        answer = (await ask_agent(run, again, turn, PUT_RIGHT.format(verdict.problem))).text
    raise_unless_accepted(verdict)
    return answer, candidate


async def _candidate(run: Run, by_base: _ChecksByBase | None) -> Candidate:
    """The user's tree as it is, against the same tree without the run's changes."""
    now = await snapshot(run.repo, run.checkout)
    reverted = await without(run.repo, now, run.state.changes)
    base = reverted.base
    await run.repo.keep(f"{run.id}/lead/base", base)
    await run.repo.keep(f"{run.id}/lead/tip", now)
    needed = by_base and (await run.repo.changed(base, now) or _must_check(run))
    checks = await by_base.on(base) if by_base and needed else Checks(run, "lead", base)
    if checks.all:
        warn_of_left_out(run)
    title, goal = heading(run.request), run.request.prompt
    return Candidate("lead", title, goal, run.checkout, checks, base, now, applied=True, gone=reverted.gone)
