"""The tool loop: ask the model, make its calls, and go on until it has an answer."""

import json

from pydantic_ai import messages as pai
from pydantic_ai.tools import ToolDefinition

from crew.journal.events import Notice
from crew.runners import catalog
from crew.runners.api import endings, messages
from crew.runners.api.compaction import Compactor
from crew.runners.api.corrections import Corrector
from crew.runners.api.request import ContextOverflow, OptionRefused, ask
from crew.runners.base import Outcome, Route, RunnerError, Turn
from crew.runners.history import History, HistoryStep, tokens
from crew.runners.tool_calls import make_calls, recover_calls, turn_limit
from crew.tools.core.base import offers
from crew.tools.core.calls import sanitize


async def run(route: Route, turn: Turn, history: History) -> Outcome:
    return await ToolLoop(route, turn, history).run()


class ToolLoop:
    def __init__(self, route: Route, turn: Turn, history: History) -> None:
        self.route, self.turn, self.context, self.history = route, turn, turn.context, history
        self.system: str = sanitize(turn.system)
        offered = offers(turn.tools, turn.context, catalog.vendor(route.provider.type, route.model))
        self.tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.schema, strict=False)
            for t in offered
        ]
        fixed = tokens(self.system + json.dumps(offered))
        self.compactor = Compactor(route, self.context, self.history, fixed + 15 * len(self.tools))
        self.vision = catalog.stated(self.context.config.settings, route).vision
        self.unparsed = False
        """Whether the provider kept back the last reply's call."""

    async def run(self) -> Outcome:
        history, corrector = self.history, Corrector(self.turn.tools)
        if history.replies:
            await self.compactor.measure()
            await recover_calls(self.turn, history, self.compactor.room)
        reply = history.steps[-1] if history.steps[-1].kind == "reply" else await self._step()
        while True:
            submitted = reply and any(call.submitted is not None for call in reply.calls)
            if advice := None if submitted else corrector.advise(reply, self.unparsed):
                history.add("user", advice, kind="correction")
            elif reply and (submitted or not reply.calls) and not history.add_notes(self.context.notes()):
                return Outcome(history.answer, history.submitted)
            reply = await self._step()

    async def _step(self) -> HistoryStep | None:
        """One reply, with its calls made. None if it was empty."""
        history, replies = self.history, self.context.state.replies
        if replies[self.turn.key] >= self.context.config.settings.limits.turns:
            raise turn_limit(self.turn)
        response = await self._ask()
        replies[self.turn.key] += 1
        history.progressed = True
        if response.finish_reason == "content_filter":
            raise endings.refusal(response)
        self.unparsed = endings.has_bad_call(response)
        if self.unparsed:
            return None
        # No tokenizer is denser than a token a byte, and a server that counts too few may have dropped some.
        density = min(max(response.usage.input_tokens / self.compactor.size, 1.0), 4.0)
        if (arguments := messages.store(history, response, str(self.route), density)) is None:
            return None
        reply = history.steps[-1]
        await make_calls(self.turn, history, list(zip(reply.calls, arguments, strict=True)), self.compactor.room)
        return reply

    async def _ask(self) -> pai.ModelResponse:
        compactor, overflows = self.compactor, 0
        while True:
            self.history.add_notes(self.context.notes())
            await compactor.fit()
            try:
                return await ask(
                    self.route, self.context, self._compose, self.tools, size=compactor.size, window=compactor.window
                )
            except OptionRefused:
                continue
            except ContextOverflow as overflow:
                await compactor.recover(overflow, overflows)
                overflows += 1
            except RunnerError as failure:
                media = any(step.media or any(call.media for call in step.calls) for step in self.history.visible)
                if failure.outcome.error_kind != "request" or self.vision is not None or not media:
                    raise
                # Otherwise one image that the model cannot take would spoil the conversation for good.
                self.vision = False
                text = f"{self.route} refused a request with images or PDFs, so they are left out: {failure}"
                self.context.emit(Notice(text, warning=True, task=self.context.task))

    def _compose(self) -> list[pai.ModelMessage]:
        self.history.add_notes(self.context.notes())  # any that came during the wait for a slot
        flags_errors = catalog.wire(self.route) in ("anthropic", "google")
        return messages.outgoing(self.history, self.system, str(self.route), self.vision is not False, flags_errors)
