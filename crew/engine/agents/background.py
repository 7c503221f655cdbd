"""Delegated work that goes on while the agent that started it does something else."""

import asyncio
import time
from collections import defaultdict
from dataclasses import asdict

from crew.engine.concurrency import cancel, gravest
from crew.engine.jobs import Job
from crew.engine.run import POLL_SECONDS, Run
from crew.errors import CrewError, Stop
from crew.journal import events as ev
from crew.journal.display import duration
from crew.journal.sessions import BACKGROUND
from crew.text import clip
from crew.workspace.worktrees.checkout import Checkout

NOTE_LIMIT = 20_000
STALE_AFTER = 3
"""Times `limits.stall_seconds` of silence, so that a stalled provider is retried first."""


class Background:
    """Each job is in the journal, under `background/TASK`, so that a resumed run takes it up again."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._jobs: dict[str, dict[str, asyncio.Future[None]]] = defaultdict(dict)
        """By parent, then by task."""
        self._heard: dict[str, float] = {}
        self._reasons: dict[str, str] = {}
        self._saved: dict[str, list[str]] = defaultdict(list)
        for task in run.state.tasks.values():
            if task.parent and f"background/{task.id}" in run.state.saved:
                self._saved[task.parent].append(task.id)

    def of(self, parent: str) -> list[str]:
        return list(self._saved.get(parent, ()))

    def start(self, parent: str, job: Job, checkout: Checkout, *, notify: bool) -> None:
        if job.task not in self._saved[parent]:
            self._run.emit(ev.Saved(f"background/{job.task}", {"job": asdict(job), "notify": notify}))
            self._saved[parent].append(job.task)
        self.take_up(parent, checkout)

    def take_up(self, parent: str, checkout: Checkout) -> None:
        run = self._run
        for task in self.of(parent):
            if task not in self._jobs[parent] and f"told/{task}" not in run.state.saved:
                if self._hear not in run.listeners:
                    run.listeners.append(self._hear)
                self._jobs[parent][task] = asyncio.ensure_future(self._work(parent, task, checkout))

    def mark_read(self, task: str) -> None:
        """The parent has, or is about to get, the outcome by another way than a note."""
        self._run.emit(ev.Saved(f"read/{task}", True))

    async def finished(self, parent: str, task: str) -> None:
        if job := self._jobs[parent].get(task):
            await asyncio.shield(job)

    async def cancel(self, parent: str, task: str, reason: str) -> None:
        """A job whose change is being merged finishes."""
        run, job = self._run, self._jobs[parent].get(task)
        self._reasons[task] = reason
        while job and not job.done():
            self._interrupt(task)
            await asyncio.wait([job], timeout=POLL_SECONDS)
        if run.state.tasks[task].status in ("pending", "running"):  # it had stopped at a limit or a question
            self._jobs[parent].pop(task, None)
            run.emit(ev.TaskEnded(task, "failed", error=reason))
            run.emit(ev.Saved(f"told/{task}", True))

    async def wait(self, parent: str) -> None:
        """Until there is a note for the parent, or none of its jobs is at work."""
        run, notes = self._run, self._run.state.tasks[parent].notes
        if self._working(parent) and not notes:
            run.emit(ev.TaskMoved(parent, "waiting"))
            async with run.slots.lend(parent):
                while (working := self._working(parent)) and not notes:
                    await asyncio.wait(working, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            run.emit(ev.TaskMoved(parent, "working"))
        errors = [error for job in self._jobs[parent].values() if job.done() and (error := job.exception())]
        if errors and not notes:
            stops = [error for error in errors if isinstance(error, Stop)]
            raise gravest(stops) if stops else errors[0]

    async def drain(self, parent: str) -> None:
        if working := self._working(parent):
            async with self._run.slots.lend(parent):
                await asyncio.wait(working)

    async def abandon(self, parent: str) -> None:
        for task in list(self._jobs[parent]):
            await self.cancel(parent, task, f"Cancelled, since {parent} has ended.")

    async def suspend(self, parent: str) -> None:
        """End the jobs in this process only."""
        await cancel(self._jobs.pop(parent, {}).values())

    def _working(self, parent: str) -> list[asyncio.Future[None]]:
        return [job for job in self._jobs[parent].values() if not job.done()]

    def _interrupt(self, task: str) -> None:
        working, stage = self._run.working.get(task), self._run.state.tasks[task].stage
        if isinstance(working, asyncio.Task) and not working.cancelling() and stage != "merging":
            working.cancel()

    async def _work(self, parent: str, name: str, checkout: Checkout) -> None:
        from crew.engine.agents.delegation import (
            report,  # which imports this module, by way of turns
            run_child,  # which imports this module, by way of turns
        )

        run = self._run
        spec, task = run.state.saved[f"background/{name}"], run.state.tasks[name]
        watching = asyncio.ensure_future(self._cancel_when_stale(name))
        try:
            await run_child(run, Job(**spec["job"]), checkout)
        except CrewError as error:
            run.emit(ev.TaskEnded(name, "failed", error=str(error)))
        finally:
            watching.cancel()
        if task.status == "failed" and name in self._reasons:
            run.emit(ev.TaskEnded(name, "failed", error=self._reasons[name]))
        if (spec["notify"] or task.status == "failed") and f"read/{name}" not in run.state.saved:
            text = clip(report(run, name).text, NOTE_LIMIT)
            run.emit(ev.NoteSent(parent, f'{BACKGROUND}id="{name}" status="{task.status}">\n{text}\n</background>'))
        run.emit(ev.Saved(f"told/{name}", True))

    def _hear(self, event: ev.Event) -> None:
        """A delegate's activity is also its parent's."""
        name = getattr(event, "task", None)
        while name and (task := self._run.state.tasks.get(name)):
            self._heard[name], name = time.monotonic(), task.parent

    async def _cancel_when_stale(self, name: str) -> None:
        state, limit = self._run.state, self._run.settings.limits.stall_seconds * STALE_AFTER
        while True:
            await asyncio.sleep(limit / 10)
            queued = any(t.status == "pending" and name in (t.id, t.parent) for t in state.tasks.values())
            if queued or state.questions or name not in self._heard:
                self._heard[name] = time.monotonic()
            elif time.monotonic() - self._heard[name] > limit:
                self._reasons[name] = f"Cancelled as stale: it showed no sign of life for {duration(limit)}."
                self._interrupt(name)
