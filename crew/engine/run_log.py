"""A run's events as the process that drives it writes them, and what a resumed run need not do again."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.state import RunState, TaskState
from crew.journal.store import Journal
from crew.text import mask

T = TypeVar("T")


class RunLog:
    def __init__(self, journal: Journal, state: RunState) -> None:
        self.id, self.journal, self.state = state.id, journal, state
        self.folder = journal.run_folder(state.id)
        self.listeners: list[Callable[[ev.Event], None]] = []

    @property
    def request(self) -> Request:
        return self.state.request

    def emit(self, event: ev.Event) -> None:
        self.journal.append(self.id, event)
        self.state.apply(event)
        for listener in self.listeners:
            listener(event)

    def warn(self, text: str) -> None:
        if text not in self.state.warnings:
            self.emit(ev.Notice(text, warning=True))

    def phase(self, name: str) -> None:
        self.emit(ev.PhaseStarted(name))

    async def step(self, key: str, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work once in the run's life: after a resume its result, which must be JSON, comes from the journal."""
        if key not in self.state.memos:
            self.emit(ev.Saved(key, await work()))
        return cast(T, self.state.memos[key])

    def add_task(
        self,
        key: str,
        name: str,
        agent: str,
        prompt: str,
        *,
        writes: bool = False,
        depends_on: Sequence[str] = (),
        parent: str | None = None,
        session: str | None = None,
    ) -> TaskState:
        """The task with this key, added if it is new. Its id is `name`, numbered if that is taken."""
        if key not in self.state.task_ids:
            task, number = name, 1
            while task in self.state.tasks:
                number += 1
                task = f"{name}-{number}"
            session = session or f"s-{secrets.token_hex(4)}"
            self.emit(ev.TaskAdded(task, key, agent, mask(prompt), session, writes, list(depends_on), parent))
        return self.state.tasks[self.state.task_ids[key]]

    def take_notes(self, task: str) -> list[str]:
        notes = list(self.state.tasks[task].notes)
        if notes:
            self.emit(ev.NotesRead(task, len(notes)))
        return notes


@dataclass(frozen=True)
class Memo(Generic[T]):
    """JSON values that one module keeps in the journal for itself, by key. `name` is part of the stored format."""

    name: str

    def get(self, log: RunLog, key: str = "") -> T | None:
        return log.state.memos.get(f"{self.name}/{key}" if key else self.name)

    def set(self, log: RunLog, value: T | None, key: str = "") -> None:
        log.emit(ev.Saved(f"{self.name}/{key}" if key else self.name, value))

    def keys(self, log: RunLog) -> list[str]:
        return [key.removeprefix(f"{self.name}/") for key in log.state.memos if key.startswith(f"{self.name}/")]
