"""OpenAI Chat Completions."""

import time
import uuid
from collections.abc import Iterator

from crew.demo.script import Reply, ScriptedMessage, ScriptedRequest
from crew.demo.wires import Json, SseEvent, TokenCounts, media_type, parse_call, parts_of, request_of, text_of

CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def parse(path: str, body: Json) -> ScriptedRequest:
    system, messages = [], []
    for message in body["messages"]:
        parts = parts_of(message.get("content"))
        if message["role"] in ("system", "developer"):
            system.append(text_of(parts))
            continue
        calls = [
            parse_call(call["function"]["name"], call["function"]["arguments"], call["id"])
            for call in message.get("tool_calls") or []
        ]
        urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        urls += [part["file"].get("file_data", "") for part in parts if part["type"] == "file"]
        messages.append(ScriptedMessage(message["role"], text_of(parts), calls, [media_type(url) for url in urls]))
    tools = [tool["function"]["name"] for tool in body.get("tools", [])]
    return request_of("openai-compatible", body, "\n".join(system), messages, tools)


def whole(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw}}
            for call in reply.calls
        ]
    reason = "length" if reply.truncated else "tool_calls" if reply.calls else "stop"
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        },
    }


def stream(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Iterator[SseEvent]:
    head: Json = whole(request, reply, usage) | {"object": "chat.completion.chunk"}
    (choice,), counts = head.pop("choices"), head.pop("usage")

    def chunk(delta: Json, reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield SseEvent(chunk({"role": "assistant", "content": ""}))
    if reply.thinking:
        yield SseEvent(chunk({"reasoning_content": reply.thinking}))
    for piece in reply.pieces:
        yield SseEvent(chunk({"content": piece}), paced=True)
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield SseEvent(chunk({"tool_calls": [call | {"index": index}]}))
    yield SseEvent(chunk({}, choice["finish_reason"]))
    if request.body.get("stream_options", {}).get("include_usage"):
        yield SseEvent(head | {"choices": [], "usage": counts})
    yield SseEvent("[DONE]")


def error(reply: Reply) -> Json:
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    code = reply.code or CODES.get(reply.status)
    return {
        "error": {"message": reply.text, "type": code if reply.status == 429 else kind, "param": None, "code": code}
    }
