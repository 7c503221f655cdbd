"""One run while this process drives it: its settings, its limits, its files and its questions to the user."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from typing import Any

from crew.config.load import Config
from crew.config.settings import Settings
from crew.engine.delivery.apply import Applier
from crew.engine.jobs import Executor
from crew.engine.run_log import RunLog
from crew.engine.scheduling.limiter import Limiter
from crew.errors import Refused, Stop
from crew.journal import events as ev
from crew.journal import locks
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.text import mask
from crew.tools.core.base import Tool
from crew.workspace.checkout import users_checkout
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees.pool import Pool

POLL_SECONDS = 0.1
NEEDS_GIT = "This folder is not a git repository, which crew needs to change files safely. Run `git init` first."


class Run(RunLog):
    def __init__(
        self,
        journal: Journal,
        state: RunState,
        config: Config,
        repo: Repo | None,
        tools: Sequence[Tool],
        make_executor: Callable[["Run"], Executor],
    ) -> None:
        super().__init__(journal, state)
        self.config, self._repo = config, repo
        self.tools = tools
        """Those of the engine and the workflows. Each takes the place of any built-in tool with its name."""
        self.checkout = users_checkout(config.root)
        self.limiter = Limiter(self.settings.max_parallel)
        self.paused = False
        self.blocked = ""
        """Why no further request may be sent."""
        self.working: dict[str, asyncio.Future[Any]] = {}
        """By task, to be cancelled by."""
        self.retries: dict[str, Callable[[], None]] = {}
        self.cleanup = AsyncExitStack()
        self.executor = make_executor(self)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def reconfigure(self, config: Config) -> None:
        """Work that starts from now on has these settings."""
        self.config = config
        self.limiter.resize(config.settings.max_parallel)

    @property
    def has_repo(self) -> bool:
        return self._repo is not None

    @property
    def repo(self) -> Repo:
        if self._repo is None:
            raise Refused(NEEDS_GIT)
        return self._repo

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.repo)

    @cached_property
    def applier(self) -> Applier:
        return Applier(self, self.repo)

    def guard(self) -> None:
        """Stop the run if it is blocked, or its budget is used up."""
        if self.blocked:
            raise Stop(self.blocked)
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

    @property
    def attended(self) -> bool:
        return locks.is_held(self.folder / locks.ATTENDANT)

    def has_answer(self, key: str) -> bool:
        return self._question_id(key) in self.state.answers

    def withdraw_question(self, key: str) -> None:
        if self._question_id(key) in self.state.questions:
            self.emit(ev.Answered(self._question_id(key), ""))

    def _question_id(self, key: str) -> str:
        return "q-" + hashlib.sha256(f"{self.id}/{key}".encode(errors="replace")).hexdigest()[:6]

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
        question = self._question_id(key)
        if question in self.state.answers:
            return self.state.answers[question]
        if self.request.no_input:
            self.withdraw_question(key)
            return None
        if question not in self.state.questions:
            self.emit(ev.Asked(question, task, mask(text), topic, list(options), body))
        while question not in self.state.answers:
            if not self.attended:
                raise Stop(f"Waiting for your answer: crew answer {question} TEXT", "waiting")
            await asyncio.sleep(POLL_SECONDS)
        return self.state.answers[question]
