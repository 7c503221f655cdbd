"""Chat Completions as small servers speak it, put into the form that the SDK reads."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

END = b"data: [DONE]"
STOP = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


async def normalized(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    pending, gives_reasons, whole = b"", False, None
    async for data in stream:
        pending += data
        whole = pending.lstrip().startswith(b"{") if whole is None and pending.strip() else whole
        if whole:
            continue
        lines, newline, pending = pending.rpartition(b"\n")
        gives_reasons = gives_reasons or b'"finish_reason"' in lines
        yield _ended(lines + newline, gives_reasons)
    yield _streamed(pending) if whole else _ended(pending + b"\n\n", gives_reasons) if pending == END else pending


def _event(chunk: Any) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()


def _ended(lines: bytes, gives_reasons: bool) -> bytes:
    """From a server that lacks the very field for a finish reason, a stream that reaches its end mark is whole."""
    return lines if gives_reasons else (b"\n" + lines).replace(b"\n" + END, b"\n" + _event(STOP) + END)[1:]


def _streamed(body: bytes) -> bytes:
    """The answer of a server that ignores `stream`, as one chunk."""
    with suppress(ValueError, AttributeError, TypeError):
        chunk = json.loads(body)
        for choice in chunk.get("choices") or []:
            delta = choice["delta"] = choice.pop("message", None) or {}
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
            for index, call in enumerate(delta.get("tool_calls") or []):
                call["index"] = index
        return _event(chunk | {"object": "chat.completion.chunk"})
    return _event({"error": {"message": "The reply is not whole JSON."}})
