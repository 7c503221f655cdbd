"""One streamed request: its slot, its events, its cost and its failure."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as pai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from crew.journal.events import Said, Spent
from crew.runners import catalog, rate_limits
from crew.runners.api import clients, context_window
from crew.runners.api.history import clean, tokens
from crew.runners.base import Failure, Route
from crew.text import headline
from crew.tools.core.context import Context

BATCH_SECONDS = 0.08
_WORD = "".join(map(chr, range(33, 127)))
_OVERFLOW = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|too many tokens|maximum (number of tokens|model length)",
    re.IGNORECASE,
)
_STATED_WINDOW = re.compile(
    r"(?:maximum context length is|n_ctx\W+|context size \(|tokens allowed \(|tokens >|model length of) ?(\d{3,})"
)


class Overflow(Failure):
    """The provider says that the request does not fit."""


class TextBuffer:
    """Gathers streamed text into Said events. Each batch also shows that the stream has not stalled."""

    def __init__(self, context: Context, stall: asyncio.Timeout, quiet: bool) -> None:
        self.context, self.stall, self.quiet = context, stall, quiet
        self.text, self.thinking = "", False
        self.timer: asyncio.TimerHandle | None = None

    def hear(self, event: pai.ModelResponseStreamEvent) -> None:
        if self.timer is None:
            loop = asyncio.get_running_loop()
            self.timer = loop.call_later(BATCH_SECONDS, self._tick)
            if not self.stall.expired():
                self.stall.reschedule(loop.time() + self.context.config.settings.limits.stall_seconds)
        match event:
            case pai.PartDeltaEvent(delta=pai.TextPartDelta() | pai.ThinkingPartDelta() as delta):
                self._add(delta.content_delta or "", isinstance(delta, pai.ThinkingPartDelta))
            case pai.PartStartEvent(part=pai.TextPart() | pai.ThinkingPart() as part):
                self._add(part.content, isinstance(part, pai.ThinkingPart))
            case pai.PartEndEvent():
                self._say(self.text)

    def end(self) -> None:
        if self.timer:
            self.timer.cancel()
        self._say(self.text)

    def _add(self, text: str, thinking: bool) -> None:
        if thinking != self.thinking:
            self._say(self.text)
        self.text, self.thinking = self.text + text, thinking

    def _tick(self) -> None:
        self.timer = None
        self._say(self.text.rstrip(_WORD))  # half a secret would not be masked

    def _say(self, text: str) -> None:
        self.text = self.text[len(text) :]
        if text and not self.quiet:
            self.context.emit(Said(self.context.task, clean(text), self.thinking))


async def ask(
    route: Route,
    context: Context,
    compose: Callable[[], Sequence[pai.ModelMessage]],
    tools: list[ToolDefinition],
    *,
    size: int,
    window: int,
    aside: float | None = None,
) -> pai.ModelResponse:
    """Send what `compose` gives once there is a slot. `size` is its estimated tokens.

    An aside is no part of the conversation. It is not shown, and has that many seconds.
    """
    async with rate_limits.Slot(route) as slot:
        context.guard()
        messages = compose()
        stream = None
        stall = asyncio.timeout(context.config.settings.limits.stall_seconds)
        speech = TextBuffer(context, stall, quiet=bool(aside))
        try:
            async with (
                asyncio.timeout(aside),
                stall,
                model_request_stream(
                    clients.model(route, messages),
                    messages,
                    model_settings=_settings(route, context, bool(aside)),
                    model_request_parameters=ModelRequestParameters(function_tools=tools),
                ) as stream,
            ):
                async for event in stream:
                    if slot.in_doubt and speech.timer is None:
                        await slot.answered()
                    speech.hear(event)
            response = stream.get()
            if response.state != "complete" or response.finish_reason == "error":
                raise errors.ModelConnectionError(str(route.model), "The reply broke off.")
        except errors.ModelEmptyResponseError:
            return pai.ModelResponse([])
        except Exception as error:
            failure = _failure(route, error, aside or context.config.settings.limits.stall_seconds)
            rate_limits.report(route, failure.outcome)
            raise failure from error
        finally:
            speech.end()
            if stream is not None:
                _account(route, context, stream.get(), size, window)
        await slot.answered()
        return response


def _settings(route: Route, context: Context, aside: bool) -> ModelSettings:
    settings = ModelSettings(max_retries=0, cache=not aside)
    if route.effort:
        settings["thinking"] = "low" if aside else route.effort
    if most := catalog.stated(context.config.settings, route).max_output_tokens:
        settings["max_tokens"] = most
    return settings


def _account(route: Route, context: Context, response: pai.ModelResponse, size: int, window: int) -> None:
    """A reply that comes without its usage, or breaks off before it, is estimated: the budget must still bind."""
    usage = response.usage
    if not usage.total_tokens and not response.parts:
        return
    sent = usage.input_tokens or size
    received = usage.output_tokens or sum(
        tokens(str(getattr(part, "content", None) or getattr(part, "args", ""))) for part in response.parts
    )
    cached = usage.cache_read_tokens
    cost = catalog.cost(context.config.settings, route, sent, received, cached, usage.cache_write_tokens)
    if usage.cost is not None and catalog.stated(context.config.settings, route).input_price is None:
        cost = float(usage.cost)  # a gateway's own bill
    used = min(sent / window, 1.0) if window else None
    context.emit(Spent(context.task, str(route), sent, cached, received, cost, route.billing == "api", used))


def _failure(route: Route, error: Exception, stall_seconds: float) -> Failure:
    if isinstance(error, TimeoutError):
        return Failure("outage", f"Nothing came for {stall_seconds:g} s (limits.stall_seconds).")
    status, after = getattr(error, "status_code", None), getattr(error, "retry_after", None)
    said = headline(clean(_message(getattr(error, "body", None)) or str(error) or type(error).__name__), 400)
    text = f"HTTP {status}, {said}" if status else said
    match error:
        case errors.ModelQuotaExceededError():
            return Failure("rate", text, rate_limits.UNKNOWN_RESET if after is None else after)
        case errors.ModelRateLimitError():
            return Failure("rate", text, after)
        case errors.ModelAuthenticationError():
            variable = route.provider.api_key_env
            remedy = (
                f"Check {variable}." if variable else f"Name its key's variable in providers.{route.name}.api_key_env."
            )
            return Failure("auth", f"{text.rstrip('.')}. {remedy}")
        case errors.ModelConnectionError():
            return Failure("outage", f"{text} ({route.provider.base_url})" if route.provider.base_url else text)
    if isinstance(error, errors.ModelContextWindowExceededError) or status == 413 or _OVERFLOW.search(said):
        if stated := _STATED_WINDOW.search(str(error)):
            context_window.served(route).tokens = int(stated[1])
        return Overflow("request", text)
    refused = errors.ModelRequestRejectedError, errors.UserError, errors.ContentFilterError
    if isinstance(error, refused) or (status and 400 <= status < 500 and status not in (408, 409)):
        return Failure("request", text)
    return Failure("outage", text, after)


def _message(body: Any) -> str | None:
    if isinstance(body, dict):
        return _message(body.get("error")) or _message(body.get("message"))
    return body if isinstance(body, str) else None
