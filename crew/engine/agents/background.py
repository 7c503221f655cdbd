"""Delegated work that goes on while the agent that started it does something else."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from crew import activity
from crew.engine.agents.delegation import report, run_child
from crew.engine.concurrency import cancel, most_serious
from crew.engine.jobs import Job
from crew.engine.run import POLL_SECONDS, Run
from crew.errors import CrewError, Stop
from crew.journal import events as ev
from crew.journal.display import duration
from crew.journal.sessions import BACKGROUND
from crew.text import clip
from crew.workspace.checkout import Checkout

NOTE_LIMIT = 20_000
STALE_AFTER = 3
"""Times `limits.stall_seconds` of silence, so that a stalled provider is retried first."""


class BackgroundJobs:
    """Those of one agent."""

    def __init__(self, run: Run, parent: str, checkout: Checkout) -> None:
        self._run, self._parent, self._checkout = run, parent, checkout
        self._jobs: dict[str, asyncio.Future[None]] = {}
        self._last_active: dict[str, float] = {}
        self._reasons: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return [task.id for task in self._run.state.tasks.values() if task.background and task.parent == self._parent]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Continues the jobs of a resumed run. None outlasts the block."""
        self._launch()
        try:
            yield
            for task in list(self._jobs):
                await self.cancel(task, f"Cancelled, since {self._parent} has ended.")
        except Stop:
            if working := self._working():  # replies that are paid for are kept
                async with self._run.limiter.lend(self._parent):
                    await asyncio.wait(working)
            raise
        finally:
            await cancel(self._jobs.values())
            if self._note_activity in self._run.listeners:
                self._run.listeners.remove(self._note_activity)

    def start(self, job: Job, *, notify: bool) -> None:
        if not self._run.state.tasks[job.task].background:
            self._run.emit(ev.BackgroundStarted(job.task, notify, job.grants_writes, job.shell, job.depth))
        self._launch()

    async def finished(self, task: str) -> None:
        if job := self._jobs.get(task):
            await asyncio.shield(job)

    async def cancel(self, task: str, reason: str) -> None:
        """A job whose change is being merged finishes."""
        run, job = self._run, self._jobs.get(task)
        self._reasons[task] = reason
        while job and not job.done():
            self._interrupt(task)
            await asyncio.wait([job], timeout=POLL_SECONDS)
        if run.state.tasks[task].status in ("pending", "running"):  # it had stopped at a limit or a question
            self._jobs.pop(task, None)
            run.emit(ev.TaskEnded(task, "failed", error=reason))
            run.emit(ev.BackgroundEnded(task))

    async def wait(self) -> None:
        """Until there is a note for the parent, or none of its jobs is running."""
        run, notes = self._run, self._run.state.tasks[self._parent].notes
        if self._working() and not notes:
            run.emit(ev.TaskMoved(self._parent, "waiting"))
            async with run.limiter.lend(self._parent):
                while (working := self._working()) and not notes:
                    await asyncio.wait(working, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            run.emit(ev.TaskMoved(self._parent, "working"))
        errors = [error for job in self._jobs.values() if job.done() and (error := job.exception())]
        if errors and not notes:
            stops = [error for error in errors if isinstance(error, Stop)]
            raise most_serious(stops) if stops else errors[0]

    def _launch(self) -> None:
        run = self._run
        for name in self.names:
            if name not in self._jobs and not run.state.tasks[name].background_ended:
                if self._note_activity not in run.listeners:
                    run.listeners.append(self._note_activity)
                self._jobs[name] = asyncio.ensure_future(self._work(name))

    def _working(self) -> list[asyncio.Future[None]]:
        return [job for job in self._jobs.values() if not job.done()]

    def _interrupt(self, task: str) -> None:
        working, stage = self._run.working.get(task), self._run.state.tasks[task].stage
        if isinstance(working, asyncio.Task) and not working.cancelling() and stage != "merging":
            working.cancel()

    async def _work(self, name: str) -> None:
        run, task = self._run, self._run.state.tasks[name]
        assert task.background
        rights = {field: getattr(task.background, field) for field in ("grants_writes", "shell", "depth")}
        job = Job(name, task.agent, task.session, task.prompt, writes=task.writes, **rights)
        watching = asyncio.ensure_future(self._cancel_when_stale(name))
        try:
            with activity.watched(lambda: self._last_active.update({name: time.monotonic()})):
                await run_child(run, job, self._checkout)
        except CrewError as error:
            run.emit(ev.TaskEnded(name, "failed", error=str(error)))
        finally:
            watching.cancel()
        if task.status == "failed" and name in self._reasons:
            run.emit(ev.TaskEnded(name, "failed", error=self._reasons[name]))
        if (task.background.notify or task.status == "failed") and not task.background_read:
            text = clip(report(run, name).text, NOTE_LIMIT)
            note = f'{BACKGROUND}id="{name}" status="{task.status}">\n{text}\n</background>'
            run.emit(ev.NoteSent(self._parent, note))
        run.emit(ev.BackgroundEnded(name))

    def _note_activity(self, event: ev.Event) -> None:
        """A delegate's activity is also its parent's."""
        name = getattr(event, "task", None)
        while name and (task := self._run.state.tasks.get(name)):
            self._last_active[name], name = time.monotonic(), task.parent

    async def _cancel_when_stale(self, name: str) -> None:
        state, limit = self._run.state, self._run.settings.limits.stall_seconds * STALE_AFTER
        while True:
            await asyncio.sleep(limit / 10)
            queued = any(t.status == "pending" and name in (t.id, t.parent) for t in state.tasks.values())
            if queued or state.questions or name not in self._last_active:
                self._last_active[name] = time.monotonic()
            elif time.monotonic() - self._last_active[name] > limit:
                self._reasons[name] = f"Cancelled as stale: it showed no sign of life for {duration(limit)}."
                self._interrupt(name)
