"""One run while this process drives it: its journal, its limits and its line to the user."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from crew.config.load import Config
from crew.engine.scheduling.limiter import Limiter
from crew.errors import Refused, Stop
from crew.journal import events as ev
from crew.journal import locks
from crew.journal.request import Request
from crew.journal.state import RunState, TaskState
from crew.journal.store import Journal
from crew.text import mask
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees.checkout import Checkout, users_checkout
from crew.workspace.worktrees.pool import Pool

if TYPE_CHECKING:
    from crew.engine.jobs import Executor
    from crew.tools.core.base import Tool

T = TypeVar("T")

POLL_SECONDS = 0.1
ON_WORKERS = "on workers"
NEEDS_GIT = "This folder is not a git repository, which crew needs to change files safely. Run `git init` first."


class Run:
    executor: "Executor"
    stand_ins: Sequence["Tool"] = ()
    """On a worker, they take the place of the tools with their names."""

    def __init__(self, journal: Journal, state: RunState, config: Config) -> None:
        self.id = state.id
        self.journal = journal
        self.state = state
        self.config = config
        self.settings = config.settings
        self.folder = journal.run_folder(state.id)
        self.found_repo: Repo | None = None
        self.slots = Limiter(self.settings.max_parallel)
        self.listeners: list[Callable[[ev.Event], None]] = []
        self.paused = False
        self.working: dict[str, asyncio.Future[Any]] = {}
        """By task, to be cancelled by."""
        self.retries: dict[str, Callable[[], None]] = {}
        self.cleanup = AsyncExitStack()
        self._kept: dict[Any, Any] = {}

    @property
    def request(self) -> Request:
        return self.state.request

    @property
    def on_workers(self) -> bool:
        return ON_WORKERS in self.state.saved

    @property
    def repo(self) -> Repo:
        if self.found_repo is None:
            raise Refused(NEEDS_GIT)
        return self.found_repo

    @cached_property
    def checkout(self) -> Checkout:
        """The user's tree."""
        return users_checkout(self.config.root)

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.repo)

    def one(self, make: Callable[["Run"], T]) -> T:
        """The run's only instance of what `make` makes."""
        if make not in self._kept:
            self._kept[make] = make(self)
        return cast(T, self._kept[make])

    def emit(self, event: ev.Event) -> None:
        self.journal.append(self.id, event)
        self.state.apply(event)
        for listener in self.listeners:
            listener(event)

    def warn(self, text: str) -> None:
        if text not in self.state.warnings:
            self.emit(ev.Notice(text, warning=True))

    def phase(self, name: str) -> None:
        self.emit(ev.Phase(name))

    async def step(self, key: str, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work once in the run's life: after a resume its result, which must be JSON, comes from the journal."""
        if key not in self.state.saved:
            self.emit(ev.Saved(key, await work()))
        return cast(T, self.state.saved[key])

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

    def guard(self) -> None:
        """Stop the run if its budget is used up."""
        usage, budget = self.state.usage, self.settings.budget
        if usage.priced and usage.billed_usd >= budget.usd:
            raise Stop(
                f"The budget of ${budget.usd:g} is used up (${usage.billed_usd:.2f} spent). "
                "To go on, give `crew resume` a larger --budget."
            )
        if usage.tokens >= budget.tokens:
            raise Stop(
                f"The budget of {budget.tokens:,} tokens is used up ({usage.tokens:,} spent). "
                "To go on, give `crew resume` a larger --max-tokens."
            )

    def take_notes(self, task: str) -> list[str]:
        notes = list(self.state.tasks[task].notes)
        if notes:
            self.emit(ev.NotesRead(task, len(notes)))
        return notes

    @property
    def attended(self) -> bool:
        return locks.is_held(self.folder / locks.ATTENDANT)

    async def ask(
        self,
        key: str,
        task: str | None,
        text: str,
        options: Sequence[str] = (),
        topic: str = "question",
        body: str = "",
    ) -> str | None:
        """The user's answer, or None under --no-input. With nobody there, the run stops until there is one."""
        question = "q-" + hashlib.sha256(f"{self.id}/{key}".encode(errors="replace")).hexdigest()[:6]
        if question in self.state.answers:
            return self.state.answers[question]
        if self.request.no_input:
            if question in self.state.questions:
                self.emit(ev.Answered(question, ""))
            return None
        if question not in self.state.questions:
            self.emit(ev.Asked(question, task, mask(text), topic, list(options), body))
        while question not in self.state.answers:
            if not self.attended:
                raise Stop(f"Waiting for your answer: crew answer {question} TEXT", "waiting")
            await asyncio.sleep(POLL_SECONDS)
        return self.state.answers[question]
