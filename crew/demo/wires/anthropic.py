"""Anthropic Messages."""

import uuid
from collections.abc import Iterator

from crew.demo.script import Reply, ScriptedCall, ScriptedMessage, ScriptedRequest
from crew.demo.wires import Json, SseEvent, TokenCounts, parts_of, request_of, text_of

ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _images(parts: list[Json]) -> list[str]:
    return [part["source"].get("media_type", "url") for part in parts if part["type"] in ("image", "document")]


def parse(path: str, body: Json) -> ScriptedRequest:
    messages = []
    for message in body["messages"]:
        parts = parts_of(message["content"])
        if message["role"] == "assistant":
            calls = [
                ScriptedCall(part["name"], part["input"], part["id"]) for part in parts if part["type"] == "tool_use"
            ]
            messages.append(ScriptedMessage("assistant", text_of(parts), calls))
            continue
        results = [parts_of(part.get("content")) for part in parts if part["type"] == "tool_result"]
        messages += [ScriptedMessage("tool", text_of(result), images=_images(result)) for result in results]
        if len(results) < len(parts):
            messages.append(ScriptedMessage("user", text_of(parts), images=_images(parts)))
    tools = [tool["name"] for tool in body.get("tools", [])]
    return request_of("anthropic", body, text_of(body.get("system")), messages, tools)


def whole(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": "scripted"})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        args = call.args if isinstance(call.args, dict) else {}
        content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": args})
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.output,
        },
    }


def stream(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Iterator[SseEvent]:
    message = whole(request, reply, usage)
    opening: Json = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield SseEvent({"type": "message_start", "message": opening})
    calls = iter(reply.calls)
    for index, block in enumerate(message["content"]):
        empty: Json
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": reply.thinking},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": next(calls).raw}]
        yield SseEvent({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield SseEvent({"type": "content_block_delta", "index": index, "delta": delta}, block["type"] == "text")
        yield SseEvent({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield SseEvent({"type": "message_delta", "delta": ending, "usage": message["usage"]})
    yield SseEvent({"type": "message_stop"})


def error(reply: Reply) -> Json:
    kind = reply.code or ERRORS.get(reply.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": reply.text}}
