"""A run as a worker sees it: one task and its delegates, with the coordinator in place of the user and the budget."""

import asyncio
import secrets
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crew.config.load import Config
from crew.engine.executor import LocalExecutor
from crew.engine.remote.protocol import JOIN, RemoteEvent, Steering, is_forwarded, redacted
from crew.engine.run import Run
from crew.errors import Stop
from crew.journal import events as ev
from crew.journal.database import migrate
from crew.journal.migrations import MIGRATIONS
from crew.journal.state import RunState, TaskState, Usage
from crew.journal.store import Journal
from crew.tools.core.base import Tool
from crew.workspace.checkout import Checkout
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees.pool import Pool


class ShareSpent(Stop):
    """The coordinator has to look at the budget before the task goes on."""


class MemoryJournal(Journal):
    """A journal in memory. What must last goes to the checkpoints."""

    def __init__(self, folder: Path, run: str) -> None:
        self.folder = folder
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        migrate(self.db, MIGRATIONS)
        self.db.execute("INSERT INTO runs (id, started) VALUES (?, 0)", (run,))

    def run_folder(self, run: str) -> Path:
        return self.folder


class Claims(Pool):
    """The worker's pool, as one attempt uses it. Its claims are apart from any other's, even for the same task."""

    def __init__(self, repo: Repo, attempt_id: str) -> None:
        super().__init__(repo)
        self._attempt_id = attempt_id
        self.owners: set[str] = set()
        self.ready: dict[str, Checkout] = {}

    async def claim(self, owner: str, commit: str) -> Checkout:
        self.owners.add(owner)
        self.ready[owner] = await super().claim(f"attempt/{self._attempt_id}/{owner}", commit)
        return self.ready[owner]

    async def park(self, owner: str, commit: str) -> None:
        """Checkpoints read the worktree until the attempt ends, which frees it."""

    async def release(self, owner: str, *, save: bool = False) -> str | None:
        self.ready.pop(owner, None)
        return await super().release(f"attempt/{self._attempt_id}/{owner}")


class WorkerRun(Run):
    pool: Claims

    def __init__(
        self,
        folder: Path,
        order: dict[str, Any],
        state: RunState,
        config: Config,
        repo: Repo,
        tools: Sequence[Tool],
        exclusive: asyncio.Lock,
    ) -> None:
        super().__init__(
            MemoryJournal(folder, state.id), state, config, repo, tools, partial(LocalExecutor, exclusive=exclusive)
        )
        task: str = order["attempt"]["job"]["task"] if "attempt" in order else ""
        self.steering = Steering(**order["steering"])
        self.task, self.attempt_id = task, secrets.token_hex(6)
        self.pool = Claims(repo, self.attempt_id)
        self.connected = True
        self.outbox: list[RemoteEvent] = []
        """That of the order's earlier attempts too, which the coordinator may have missed."""
        self.delivered = 0
        """How much of `outbox` the coordinator has."""
        self.own: list[ev.Event] = []
        """What the next worker needs to know."""
        self.received: Counter[str] = Counter()
        """By task, how many of the steering's notes are in this state."""
        self.progress = 0
        """Counts the events around which files, conversations or state may have changed."""
        self.urgent = asyncio.Event()
        self.listeners.append(self._note)

    def steer(self, steering: Steering) -> None:
        self.steering, self.paused = steering, steering.paused
        limits = self.settings.limits.model_copy(update={"agents": steering.delegates})
        if limits != self.settings.limits:
            self.reconfigure(replace(self.config, settings=self.settings.model_copy(update={"limits": limits})))
        for question in steering.answers.keys() - self.state.answers.keys():
            self.state.apply(ev.Answered(question, steering.answers[question]))
        for task in steering.notes.keys() & self.state.tasks.keys():
            for note in steering.notes[task][self.received[task] :]:
                self.received[task] += 1
                self.emit(ev.NoteSent(task, note))
        for task in steering.cancelled:
            if (working := self.working.get(task)) and not getattr(working, "cancelling", int)():
                working.cancel()

    def queue_event(self, event: ev.Event) -> None:
        self.outbox.append((self.attempt_id, len(self.outbox) + 1, event.kind, redacted(vars(event))))
        if not event.detail:
            self.urgent.set()

    def add_task(self, key: str, name: str, *args: Any, **options: Any) -> TaskState:
        return super().add_task(key, f"{self.task}{JOIN}{name}", *args, **options)

    def guard(self) -> None:
        unreported, share = Usage(), self.steering
        for *_, kind, fields in self.outbox[self.delivered :]:
            if kind == ev.Spent.kind:
                unreported.add(ev.Spent(**fields))
        if (
            share.halt
            or unreported.tokens >= share.tokens
            or (unreported.priced and unreported.billed_usd >= share.usd)
        ):
            raise ShareSpent(share.halt or "Its share of the budget is used up.")

    @property
    def read(self) -> dict[str, int]:
        return {task: count - len(self.state.tasks[task].notes) for task, count in self.received.items()}

    @property
    def attended(self) -> bool:
        return self.connected and self.steering.attended

    def _note(self, event: ev.Event) -> None:
        self.progress += not isinstance(event, ev.Said)
        if not event.detail:
            self.own.append(event)
        if is_forwarded(event):
            self.queue_event(event)
