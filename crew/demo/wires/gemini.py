"""Gemini's generateContent."""

import json
import uuid
from collections.abc import Iterator

from crew.demo.script import Reply, ScriptedCall, ScriptedMessage, ScriptedRequest
from crew.demo.wires import Json, SseEvent, TokenCounts, text_of

STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def _images(parts: list[Json]) -> list[str]:
    blobs = [blob for part in parts if (blob := part.get("inlineData") or part.get("inline_data"))]
    return [blob.get("mimeType") or blob["mime_type"] for blob in blobs]


def _result(result: Json) -> ScriptedMessage:
    values = list(result["response"].values())
    text = values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(result["response"])
    return ScriptedMessage("tool", text, images=_images(result.get("parts", [])))


def parse(path: str, body: Json) -> ScriptedRequest:
    messages = []
    for content in body["contents"]:
        parts = content.get("parts", [])
        if content.get("role") == "model":
            calls = [part["functionCall"] for part in parts if "functionCall" in part]
            made = [ScriptedCall(call["name"], call.get("args", {}), call.get("id", "")) for call in calls]
            messages.append(ScriptedMessage("assistant", text_of(parts), made))
            continue
        results = [_result(part["functionResponse"]) for part in parts if "functionResponse" in part]
        messages += results
        if len(results) < len(parts):
            messages.append(ScriptedMessage("user", text_of(parts), images=_images(parts)))
    tools = [function["name"] for tool in body.get("tools", []) for function in tool.get("functionDeclarations", [])]
    model, _, method = path.rpartition("/")[2].rpartition(":")
    system = text_of(body.get("systemInstruction", {}).get("parts"))
    return ScriptedRequest("google", model, system, messages, tools, method == "streamGenerateContent")


def whole(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Json:
    parts: list[Json] = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    if reply.text or not reply.calls:
        parts.append({"text": reply.text})
    # Arguments are an object on this wire, so a call that was cut off never arrives.
    sound = [call for call in reply.calls if isinstance(call.args, dict)]
    parts += [{"functionCall": {"id": call.id, "name": call.name, "args": call.args}} for call in sound]
    reason = "MAX_TOKENS" if reply.truncated else "MALFORMED_FUNCTION_CALL" if len(sound) < len(reply.calls) else "STOP"
    return {
        "responseId": uuid.uuid4().hex,
        "modelVersion": request.model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output,
            "totalTokenCount": usage.input + usage.output,
        },
    }


def stream(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Iterator[SseEvent]:
    response = whole(request, reply, usage)
    content = response["candidates"][0]["content"]

    def chunk(part: Json) -> Json:
        head = {key: response[key] for key in ("responseId", "modelVersion")}
        return head | {"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}}]}

    if reply.thinking:
        yield SseEvent(chunk(content["parts"][0]))
    for piece in reply.pieces:
        yield SseEvent(chunk({"text": piece}), paced=True)
    content["parts"] = [part for part in content["parts"] if "functionCall" in part] or [{"text": ""}]
    yield SseEvent(response)


def error(reply: Reply) -> Json:
    status = reply.code or STATUSES.get(reply.status, "INTERNAL")
    return {"error": {"code": reply.status, "message": reply.text, "status": status}}
