"""Making a model's tool calls, recovering those that were interrupted, and noticing when they repeat."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any

from crew.errors import Stop
from crew.runners.base import RunnerError, Turn
from crew.runners.history import INTERRUPTED, History, ToolCall
from crew.text import headline
from crew.tools.core.base import Result
from crew.tools.core.calls import batches, call_tool, is_parallel, repeatable

REPEATING = (
    "You are repeating the same calls and getting the same results. Use what they told you and try something "
    "different, or stop and report what blocks you. If this goes on, the task fails."
)


async def make_calls(turn: Turn, history: History, calls: Sequence[tuple[ToolCall, Any]], room: int | None) -> None:
    """Each call comes with its unmasked arguments. `room` is the tokens that the window has for the conversation."""
    cap = None if room is None else max(room // max(4, 2 * len(calls)), 250)

    async def make(call: ToolCall, args: Any) -> None:
        reply = next(step for step in reversed(history.steps) if any(other is call for other in step.calls))
        failed = any(other.error and not is_parallel(turn.tools, other.name, other.args) for other in reply.calls)
        result = await call_tool(
            turn.context, turn.tools, call.key, call.name, args, max_tokens=cap, after_failure=failed
        )
        history.add_result(call, result)

    for batch in batches(turn.tools, [(call.name, args) for call, args in calls]):
        results = await asyncio.gather(*(make(*calls[index]) for index in batch), return_exceptions=True)
        if raised := [error for error in results if error is not None]:
            if all(isinstance(error, Stop) for error in raised):
                history.add("started", "", **{call.key: False for call, _ in calls if call.output is None})
            raise raised[0]


async def recover_calls(turn: Turn, history: History, room: int | None = None) -> None:
    """Of the turn's calls that have no result, make again those that are safe, and report the rest as interrupted."""
    again = []
    for call in (call for reply in history.replies for call in reply.calls if call.output is None):
        if call.safe and (not call.started or repeatable(turn.tools, call.name, call.args)):
            again.append((call, call.args))
        else:
            history.add_result(call, Result(INTERRUPTED, error=True))
    if starting := {call.key: True for call, _ in again if not call.started}:
        history.add("started", "", **starting)
    await make_calls(turn, history, again, room)


def turn_limit(turn: Turn) -> Stop:
    task, limit = turn.context.task, turn.context.config.settings.limits.turns
    return Stop(f"Task {task} has reached limits.turns ({limit}). `crew resume` gives it more.")


class RepeatDetector:
    """Counts the steps in a row that only repeat a recent one. It warns at half of `limit`, and fails at `limit`."""

    def __init__(self, limit: int) -> None:
        self._limit, self._repeats = limit, 0
        self._recent: deque[int] = deque(maxlen=8)

    def check(self, calls: Sequence[ToolCall]) -> str | None:
        step = hash(tuple((str(call), call.output) for call in calls))
        self._repeats = self._repeats + 1 if step in self._recent else 0
        self._recent.append(step)
        if self._repeats >= self._limit:
            raise RunnerError("agent", f"The model kept repeating a call after a warning: {headline(str(calls[0]))}")
        return REPEATING if self._repeats == self._limit // 2 else None
