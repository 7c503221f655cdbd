"""The calls that a CLI makes to crew's tools, and how they can end its turn."""

import asyncio
import os
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from crew.errors import Stop
from crew.runners.base import Outcome, Turn
from crew.runners.cli.history import History
from crew.runners.cli.process import Job
from crew.runners.cli.server import shares
from crew.tools.core.base import Result
from crew.tools.core.calls import batches, call_tool, repeatable

PUT_OFF = Result("This call is put off. End your turn: you will be told its result.")
UNKNOWN = Result("The call was interrupted, and may or may not have taken effect. Check before you repeat it.", True)
NO_PDF = "\nThis provider cannot be shown a PDF. Get its text with a command, such as `pdftotext`, or say so."
SAME_CALLS = 10


async def finish_interrupted(turn: Turn, history: History) -> None:
    """Makes again, under the same ids, the calls that an earlier start left without a result."""
    calls = history.interrupted()

    async def finish(call: str, name: str, args: dict[str, Any] | None) -> None:
        again = args is not None and repeatable(turn.tools, name, args)
        result = await call_tool(turn.context, turn.tools, call, name, args) if again else UNKNOWN
        history.returned(call, name, result, unseen=True)

    for batch in batches(turn.tools, [(name, args) for _, name, args in calls]):
        async with turn.idle():
            for ending in await asyncio.gather(*(finish(*calls[n]) for n in batch), return_exceptions=True):
                if ending:
                    raise ending


class Calls:
    def __init__(self, job: Job, history: History) -> None:
        self._job, self._history, self._turn = job, history, job.turn
        self._order = asyncio.Lock()
        self._idle: AsyncExitStack | None = None
        self._recent: deque[int] = deque(maxlen=2 * SAME_CALLS)
        self._held_back = False
        self.running = 0
        self.made = 0
        self.ending: Outcome | Stop | None = None
        """Why the turn is over, whatever the CLI goes on to do."""
        self.deadline = 0.0
        """When the CLI is then ended. It gets a moment to save its session and to report the last reply's usage."""

    def end(self, ending: Outcome | Stop, *, at_once: bool = False) -> None:
        if self.ending is None:
            job = self._job
            self.ending = ending
            self.deadline = time.monotonic() + (0 if at_once else 5 if self._gets_last_result else 0.3)
            if job.program.reports_late:
                job.meter.on_reply = self._cut_off_if_told

    def _cut_off_if_told(self) -> None:
        if self._job.calls_seen >= self.made:
            self._job.cut_off()

    @property
    def _gets_last_result(self) -> bool:
        """Any other would answer it with a further request."""
        return self._job.program.ends_itself or self._job.program.reports_late

    @property
    def pending(self) -> bool:
        """Whether the CLI waits for a result."""
        return self.running > 0 or self._held_back

    async def make(self, name: str, args: dict[str, Any]) -> tuple[Result, bool]:
        result = PUT_OFF
        if self.ending is None:
            try:
                result = await self._make(name, args)
            except Stop as stop:
                self.end(stop)
        if self.ending and not self._gets_last_result:
            self._held_back = True
            await asyncio.Future()
        return result, self.ending is not None

    async def _make(self, name: str, args: dict[str, Any]) -> Result:
        job, history, turn, call = self._job, self._history, self._turn, os.urandom(8).hex()
        if said := job.speech.take():
            history.said(said)
        history.called(call, name, args)
        self.made += 1
        async with self._waiting():
            async with self._order:  # A read waits for the writes before it, and a write holds up all after it.
                alone = not shares(turn.tools, name, args)
                result = await call_tool(turn.context, turn.tools, call, name, args) if alone else None
            result = result or await call_tool(turn.context, turn.tools, call, name, args)
            if not job.program.pdf_results and any(path.suffix.lower() == ".pdf" for path in result.media):
                images = [path for path in result.media if path.suffix.lower() != ".pdf"]
                result = replace(result, text=result.text + NO_PDF, media=images)
            self._look_at(name, args, result, said)
            history.returned(call, name, result, unseen=bool(self.ending) and not self._gets_last_result)
        if self.ending:
            return result
        notes = [history.heard(note) for note in turn.context.notes() if note.strip()]
        return replace(result, text=result.text + "".join(f"\n\n<note>\n{note}\n</note>" for note in notes))

    def _look_at(self, name: str, args: dict[str, Any], result: Result, said: str) -> None:
        """Whether the turn goes on after this result."""
        job, context = self._job, self._turn.context
        job.catch_up()
        job.speech.take()
        job.strays.clear()
        self._recent.append(mark := hash(repr((name, args, result.text))))
        if result.submitted is not None:
            self.end(Outcome(said, result.submitted))
        elif self._recent.count(mark) >= SAME_CALLS:
            self.end(Outcome(error=f"The model kept repeating a call to {name}, with the same result.", fault="agent"))
        elif (job.meter.replies or self.made) >= (limit := context.config.settings.limits.turns):
            self.end(Stop(f"Task {context.task} has reached limits.turns ({limit}). `crew resume` gives it more."))
        try:
            context.guard()
        except Stop as stop:
            self.end(stop)

    @asynccontextmanager
    async def _waiting(self) -> AsyncIterator[None]:
        """While any call runs the CLI asks nothing of its provider, so others may."""
        self.running += 1
        try:
            if self._idle is None:
                self._idle = AsyncExitStack()
                await self._idle.enter_async_context(self._turn.idle())
            yield
            if self.running == 1:
                idle, self._idle = self._idle, None
                await idle.aclose()
        finally:
            self.running -= 1
            self._job.active_at = time.monotonic()
