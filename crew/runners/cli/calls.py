"""The calls that a CLI makes to crew's tools, and how they can end its turn."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from crew.errors import Stop
from crew.runners.base import Outcome, RunnerError
from crew.runners.cli.process import CliProcess
from crew.runners.history import History, ToolCall
from crew.runners.rate_limits import Slot
from crew.runners.tool_calls import RepeatDetector, turn_limit
from crew.tools.core.base import Result
from crew.tools.core.calls import call_tool, is_parallel

DEFERRED = Result("This call is put off. End your turn: you will be told its result.")
NO_PDF = "\nThis provider cannot be shown a PDF. Get its text with a command, such as `pdftotext`, or say so."
NO_IMAGE = "\nOn this provider the image may not be shown to you. If you do not see it, say so, and do not guess."
MAX_REPEATS = 9
"""More than for an API, since each call counts, where there each reply does."""


class CallHandler:
    def __init__(self, cli: CliProcess, history: History, slot: Slot) -> None:
        self._cli, self._history, self._slot, self._turn = cli, history, slot, cli.turn
        self._order = asyncio.Lock()
        self._idle: AsyncExitStack | None = None
        self._repeats = RepeatDetector(MAX_REPEATS)
        self._held_back = False
        self.running = 0
        self.made = 0
        self.ending: Outcome | Stop | None = None
        """Why the turn is over, whatever the CLI goes on to do."""
        self.deadline = 0.0
        """When the CLI is then ended. It gets a moment to save its session and to report the last reply's usage."""

    def end(self, ending: Outcome | Stop, *, at_once: bool = False) -> None:
        if self.ending is None:
            cli = self._cli
            self.ending = ending
            self.deadline = time.monotonic() + (0 if at_once else 5 if self._gets_last_result else 0.3)
            if cli.program.reports_late:
                cli.meter.on_reply = self._kill_once_usage_is_in

    def _kill_once_usage_is_in(self) -> None:
        if self._cli.calls_seen >= self.made:
            self._cli.kill_children()

    @property
    def _gets_last_result(self) -> bool:
        """Any other would answer it with a further request."""
        return self._cli.program.ends_itself or self._cli.program.reports_late

    @property
    def pending(self) -> bool:
        """Whether the CLI waits for a result."""
        return self.running > 0 or self._held_back

    async def make(self, name: str, args: dict[str, Any]) -> tuple[Result, bool]:
        result = DEFERRED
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
        cli, history, turn, key = self._cli, self._history, self._turn, os.urandom(8).hex()
        session = {cli.route.name: cli.session}
        reply = history.add_reply(cli.text.take(), [(f"call_{key}", key, name, args)], session=session)
        self.made += 1
        async with self._waiting():
            async with self._order:  # A read waits for the writes before it, and a write holds up all after it.
                alone = not is_parallel(turn.tools, name, args)
                result = await call_tool(turn.context, turn.tools, key, name, args) if alone else None
            result = result or await call_tool(turn.context, turn.tools, key, name, args)
            if not cli.program.pdf_results and any(path.suffix.lower() == ".pdf" for path in result.media):
                images = [path for path in result.media if path.suffix.lower() != ".pdf"]
                result = replace(result, text=result.text + NO_PDF, media=images)
            if result.media and not cli.program.image_results:
                result = replace(result, text=result.text + NO_IMAGE)
            warning = self._check(replace(reply.calls[0], output=result.text, submitted=result.submitted), reply.text)
            delivered = self.ending is None or self._gets_last_result
            history.add_result(reply.calls[0], result, session={cli.route.name: cli.session} if delivered else None)
            history.progressed = True
        if self.ending:
            return result
        notes = filter(None, [warning, *history.add_notes(turn.context.notes())])
        return replace(result, text=result.text + "".join(f"\n\n<note>\n{note}\n</note>" for note in notes))

    def _check(self, call: ToolCall, text: str) -> str | None:
        """Ends the turn if it is over with this result. Otherwise it may return a warning for the model."""
        cli, context = self._cli, self._turn.context
        cli.read_session_files()
        cli.text.take()
        cli.refused_calls.clear()
        if call.submitted is not None:
            self.end(Outcome(text, call.submitted))
        elif (cli.meter.replies or self.made) >= context.config.settings.limits.turns:
            self.end(turn_limit(self._turn))
        try:
            context.guard()
            return self._repeats.check([call])
        except (Stop, RunnerError) as error:
            self.end(error if isinstance(error, Stop) else error.outcome)
            return None

    @asynccontextmanager
    async def _waiting(self) -> AsyncIterator[None]:
        """While any call runs the CLI asks nothing of its provider, so others may."""
        self.running += 1
        try:
            if self._idle is None:
                self._idle = AsyncExitStack()
                await self._idle.enter_async_context(self._slot.idle())
            yield
            if self.running == 1:
                idle, self._idle = self._idle, None
                await idle.aclose()
        finally:
            self.running -= 1
            self._cli.active_at = time.monotonic()
