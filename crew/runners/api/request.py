"""One streamed request: its slot, its events, its cost and its failure."""

import asyncio
import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as pai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from crew import activity
from crew.errors import Refused
from crew.journal.events import Notice
from crew.runners import catalog, rate_limits
from crew.runners.api import clients, clouds, context_window, endings, options
from crew.runners.api.transport import log_label
from crew.runners.base import Route, RunnerError
from crew.runners.history import tokens
from crew.runners.text_buffer import TextBuffer
from crew.runners.usage import UsageMeter
from crew.text import headline
from crew.tools.core.calls import sanitize
from crew.tools.core.context import Context

log = logging.getLogger(__name__)

BATCH_SECONDS = 0.08
_OVERFLOW = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|too many tokens|maximum (number of tokens|model length)",
    re.IGNORECASE,
)
_STATED_WINDOW = re.compile(
    r"(?:maximum context length is|n_ctx\W+|context size \(|tokens allowed \(|tokens >|model length of) ?(\d{3,})"
)


class ContextOverflow(RunnerError):
    """The provider says that the request does not fit."""


class OptionRefused(RunnerError):
    """The provider refused a setting that the next request will leave out."""


def _buffer(text: TextBuffer, event: pai.ModelResponseStreamEvent) -> None:
    match event:
        case pai.PartDeltaEvent(delta=pai.TextPartDelta() | pai.ThinkingPartDelta() as delta):
            text.add(delta.content_delta or "", thinking=isinstance(delta, pai.ThinkingPartDelta))
        case pai.PartStartEvent(part=pai.TextPart() | pai.ThinkingPart() as part):
            text.add(part.content, thinking=isinstance(part, pai.ThinkingPart))
        case pai.PartEndEvent():
            text.flush()


async def ask(
    route: Route,
    context: Context,
    compose: Callable[[], Sequence[pai.ModelMessage]],
    tools: list[ToolDefinition],
    *,
    size: int,
    window: int,
    summary_timeout: float | None = None,
) -> pai.ModelResponse:
    """Send what `compose` gives once there is a slot. `size` is its estimated tokens.

    With `summary_timeout`, it asks for a summary, which is not shown and is no part of the conversation.
    """
    async with rate_limits.Slot(route) as slot:
        context.guard()
        messages = compose()
        loop, stall_seconds = asyncio.get_running_loop(), context.config.settings.limits.stall_seconds
        stall, text, started = asyncio.timeout(stall_seconds), TextBuffer(context), loop.time()
        stream, next_flush, ending = None, 0.0, "cancelled"
        settings = options.for_request(route, context.config.settings, bool(summary_timeout))
        log_label.set(f"{context.task}: {route}")

        def heard() -> None:
            with suppress(RuntimeError):  # it has just expired
                stall.reschedule(loop.time() + stall_seconds)

        try:
            with activity.watched(heard):
                async with (
                    asyncio.timeout(summary_timeout),
                    stall,
                    model_request_stream(
                        clients.model(route, messages),
                        messages,
                        model_settings=settings,
                        model_request_parameters=ModelRequestParameters(function_tools=tools),
                    ) as stream,
                ):
                    async for event in stream:
                        if (now := loop.time()) >= next_flush:
                            next_flush = now + BATCH_SECONDS
                            loop.call_at(next_flush, lambda: text.flush(more=True))
                            if slot.needs_probe:
                                await slot.answered()
                        if not summary_timeout:
                            _buffer(text, event)
            response = stream.get()
            endings.require_whole(response)
            ending = response.finish_reason or "complete"
        except errors.ModelEmptyResponseError:
            ending = "empty"
            return pai.ModelResponse([])
        except Exception as error:
            failure = _failure(route, error, summary_timeout or stall_seconds)
            ending = f"failed ({failure})"
            if dropped := options.drop_refused(route, settings, str(failure)):
                context.emit(Notice(f"{route} goes on without {dropped}: {failure}", task=context.task))
                raise OptionRefused("request", str(failure)) from error
            rate_limits.report(route, failure.outcome)
            raise failure from error
        finally:
            text.flush()
            log.debug("%s: %s after %.3f s", log_label.get(), ending, loop.time() - started)
            if stream is not None:
                _record_usage(route, context, stream.get(), size, window, stall.expired())
        await slot.answered()
        return response


def _record_usage(
    route: Route, context: Context, response: pai.ModelResponse, size: int, window: int, stalled: bool
) -> None:
    """A reply that comes without its usage, or breaks off before it, is estimated: the budget must still bind."""
    usage = response.usage
    if not usage.total_tokens and not response.parts and not stalled:
        return
    sent = usage.input_tokens or size
    received = usage.output_tokens or sum(
        tokens(str(getattr(part, "content", None) or getattr(part, "args", ""))) for part in response.parts
    )
    cached, settings = usage.cache_read_tokens, context.config.settings
    cost = catalog.cost(settings, route, sent, received, cached, usage.cache_write_tokens)
    if usage.cost is not None and catalog.stated(settings, route).input_price is None:
        cost = float(usage.cost)  # a gateway's own bill
    UsageMeter(context, route).emit(sent, cached, received, cost, min(sent / window, 1.0) if window else None)


def _failure(route: Route, error: Exception, stall_seconds: float) -> RunnerError:
    if isinstance(error, TimeoutError):
        return RunnerError("outage", f"Nothing came for {stall_seconds:g} s (limits.stall_seconds).")
    status, after = getattr(error, "status_code", None), getattr(error, "retry_after", None)
    said = _message(getattr(error, "body", None)) or str(error) or type(error).__name__
    if upstream := _upstream(getattr(error, "body", None)) or _upstream(getattr(error.__cause__, "body", None)):
        said = f"{said}: {upstream}"
    message = headline(sanitize(said), 400)
    text = f"HTTP {status}, {message}" if status else message
    if "request too large" in message.lower():  # for the limit on tokens a minute, however long it waits
        return ContextOverflow("request", text)
    match error:
        case errors.ModelQuotaExceededError():
            return RunnerError("rate", text, rate_limits.UNKNOWN_RESET if after is None else after)
        case errors.ModelRateLimitError():
            return RunnerError("rate", text, after)
        case _ if isinstance(error, errors.ModelAuthenticationError) or clouds.lacks_credentials(error):
            return RunnerError("auth", f"{text.rstrip('.')}. {clouds.sign_in_remedy(route)}")
        case errors.ModelConnectionError():
            return RunnerError("outage", f"{text} ({route.provider.base_url})" if route.provider.base_url else text)
    if isinstance(error, errors.ModelContextWindowExceededError) or status == 413 or _OVERFLOW.search(message):
        if stated := _STATED_WINDOW.search(str(error)):
            context_window.served(route).tokens = int(stated[1])
        return ContextOverflow("request", text)
    refused = errors.ModelRequestRejectedError, errors.UserError, errors.ContentFilterError, Refused
    if isinstance(error, refused) or (status and 400 <= status < 500 and status not in (408, 409)):
        return RunnerError("request", text)
    return RunnerError("outage", text, after)


def _upstream(body: Any) -> str | None:
    """What the provider behind OpenRouter said."""
    match body:
        case {"error": dict(inner)}:
            return _upstream(inner)
        case {"metadata": {"raw": raw}} if raw:
            with suppress(ValueError, TypeError):
                raw = json.loads(raw)
            return " ".join((_message(raw) or str(raw)).split())
    return None


def _message(body: Any) -> str | None:
    if isinstance(body, dict):
        return _message(body.get("error")) or _message(body.get("message"))
    return body if isinstance(body, str) else None
