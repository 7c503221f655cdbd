"""The tool loop: ask the model, make its calls, and go on until it has an answer."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as pai
from pydantic_ai.tools import ToolDefinition

from crew.errors import Stop
from crew.journal.events import Notice
from crew.runners import catalog
from crew.runners.api import messages
from crew.runners.api.compaction import Compactor
from crew.runners.api.corrections import LoopDetector
from crew.runners.api.history import INTERRUPTED, Call, History, Step, clean, tokens
from crew.runners.api.request import Overflow, ask
from crew.runners.base import Failure, Outcome, Route, Turn
from crew.tools.core.base import Result
from crew.tools.core.calls import batches, call_tool, repeatable

CARRY_ON = "You were interrupted. Carry on from where the work stands."


async def run(route: Route, turn: Turn) -> Outcome:
    loop = Loop(route, turn)
    try:
        return await loop.run()
    except Failure as failure:
        return replace(failure.outcome, progressed=loop.progressed)


class Loop:
    def __init__(self, route: Route, turn: Turn) -> None:
        self.route, self.turn, self.context = route, turn, turn.context
        self.history = History(turn.context.conversation, turn.key)
        self.system: str = clean(turn.system)
        self.tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.schema, strict=False)
            for t in turn.tools
        ]
        fixed = tokens(self.system + json.dumps([[t.name, t.description, t.schema] for t in turn.tools]))
        self.compactor = Compactor(route, self.context, self.history, fixed + 15 * len(self.tools))
        self.vision = catalog.stated(self.context.config.settings, route).vision
        self.progressed = False

    async def run(self) -> Outcome:
        history, watch = self.history, LoopDetector(self.turn.tools)
        reply = await self._take_up() or await self._step()
        while True:
            submitted = reply and any(call.submitted is not None for call in reply.calls)
            if advice := None if submitted else watch.advise(reply):
                history.tell("nudge", advice)
            elif reply and (submitted or not reply.calls) and not self._deliver_notes():
                return self._outcome()
            reply = await self._step()

    async def _take_up(self) -> Step | None:
        """Begin the turn or carry it on. Returns the reply that it had got to, if it was in the middle of one."""
        history, turn = self.history, self.turn
        last = history.steps[-1] if history.steps else None
        if last is None or last.turn != turn.key:
            history.tell("request", turn.prompt if turn.prompt.strip() else "Go on.", messages.attach(turn.media))
        elif last.foreign and (last.kind != "request" or turn.media):
            history.tell("nudge", CARRY_ON, messages.attach(turn.media))
        elif last.kind == "reply":
            await self._finish_calls(last)
            return last
        return None

    async def _step(self) -> Step | None:
        """One reply, with its calls made. None if it was empty."""
        history, limit = self.history, self.context.config.settings.limits.turns
        asked = self.context.state.replies
        if asked[self.turn.key] >= limit:
            raise Stop(f"Task {self.context.task} took {limit} turns (limits.turns). `crew resume` gives it more.")
        response = await self._ask()
        asked[self.turn.key] += 1
        self.progressed = True
        data, arguments = messages.incoming(response, str(self.route), history.ids)
        if response.finish_reason == "content_filter":
            raise Failure("request", f"The model declined to answer. {data['text']}".strip())
        if not data["text"] and not data["calls"]:
            return None
        # No tokenizer is denser than a token a byte, and a server that counts too few may have dropped some.
        density = min(max(response.usage.input_tokens / self.compactor.size, 1.0), 4.0)
        readable = [data["text"], *(f"[Called {Call(**call)}]" for call in data["calls"])]
        history.add("assistant", "\n".join(readable).strip(), density=density, **data)
        await self._make_calls(history.steps[-1], arguments)
        return history.steps[-1]

    async def _ask(self) -> pai.ModelResponse:
        compactor, overflows = self.compactor, 0
        while True:
            self._deliver_notes()
            await compactor.fit()
            try:
                return await ask(
                    self.route, self.context, self._compose, self.tools, size=compactor.size, window=compactor.window
                )
            except Overflow as overflow:
                await compactor.recover(overflow, overflows)
                overflows += 1
            except Failure as failure:
                media = any(step.media or any(call.media for call in step.calls) for step in self.history.visible)
                if failure.outcome.fault != "request" or self.vision is not None or not media:
                    raise
                # Otherwise one image that the model cannot take would spoil the conversation for good.
                self.vision = False
                text = f"{self.route} refused a request with images or PDFs, so they are left out: {failure}"
                self.context.emit(Notice(text, warning=True, task=self.context.task))

    def _compose(self) -> list[pai.ModelMessage]:
        self._deliver_notes()  # any that came during the wait for a slot
        return messages.outgoing(self.history, self.system, str(self.route), self.vision is not False)

    def _deliver_notes(self) -> bool:
        notes = [note for note in self.context.notes() if note.strip()]
        for note in notes:
            self.history.tell("note", note)
        return bool(notes)

    async def _make_calls(self, reply: Step, arguments: Sequence[Any]) -> None:
        context, tools = self.context, self.turn.tools
        open_ = [index for index, call in enumerate(reply.calls) if call.output is None]
        cap = max(self.compactor.room // max(4, 2 * len(open_)), 250)

        async def make(index: int) -> None:
            key = f"{context.conversation.id}-{reply.row}-{index}"
            name = reply.calls[index].name
            self._record(reply, index, await call_tool(context, tools, key, name, arguments[index], max_tokens=cap))

        for batch in batches(tools, [(reply.calls[index].name, arguments[index]) for index in open_]):
            endings = await asyncio.gather(*(make(open_[i]) for i in batch), return_exceptions=True)
            if raised := [ending for ending in endings if ending is not None]:
                if all(isinstance(ending, Stop) for ending in raised):
                    left = [index for index in open_ if reply.calls[index].output is None]
                    self.history.add("unbegun", "", reply=reply.row, calls=left)
                raise raised[0]

    async def _finish_calls(self, reply: Step) -> None:
        """Settle the calls that an earlier process left without a result."""
        for index, call in enumerate(reply.calls):
            again = call.safe and (not call.begun or repeatable(self.turn.tools, call.name, call.args))
            if call.output is None and not again:
                self._record(reply, index, Result(INTERRUPTED, error=True))
        if not all(call.begun for call in reply.calls):
            self.history.add("unbegun", "", reply=reply.row, calls=[])
        await self.compactor.measure()
        await self._make_calls(reply, [call.args for call in reply.calls])

    def _record(self, reply: Step, index: int, result: Result) -> None:
        facts = {"error": result.error, "media": messages.attach(result.media), "submitted": result.submitted}
        self.history.add("tool", result.text, reply=reply.row, call=index, **facts)

    def _outcome(self) -> Outcome:
        replies = [step for step in self.history.steps if step.turn == self.turn.key and step.kind == "reply"]
        submitted = [call.submitted for step in replies for call in step.calls if call.submitted is not None]
        text = replies.pop().text
        while replies and replies[-1].cut and not replies[-1].calls:
            text = replies.pop().text + text
        return Outcome(text.strip(), submitted[-1] if submitted else None)
