"""OpenAI Responses. A tool in a namespace is named `namespace.tool`."""

import itertools
import time
import uuid
from collections.abc import Iterator
from typing import Any

from crew.demo.script import Reply, ScriptedCall, ScriptedMessage, ScriptedRequest
from crew.demo.wires import Json, SseEvent, TokenCounts, media_type, parse_call, parts_of, request_of, text_of
from crew.demo.wires.chat import error as error


def _tools(body: Json) -> dict[str, Json]:
    items = body["input"] if isinstance(body["input"], list) else []
    found: dict[str, Json] = {}
    for tool in itertools.chain(body.get("tools") or [], *(item.get("tools", []) for item in items)):
        if tool["type"] == "namespace":
            found |= {f"{tool['name']}.{inner['name']}": inner | {"namespace": tool["name"]} for inner in tool["tools"]}
        else:
            found[tool.get("name", tool["type"])] = tool
    return found


def _images(content: str | list[Json]) -> list[str]:
    return [media_type(url) for part in parts_of(content) if (url := part.get("image_url") or part.get("file_data"))]


def parse(path: str, body: Json) -> ScriptedRequest:
    system = [body["instructions"]] if body.get("instructions") else []
    messages: list[ScriptedMessage] = []
    for item in [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]:
        kind, role = item.get("type", "message"), item.get("role")
        if role in ("system", "developer"):
            system.append(text_of(item.get("content")))
        elif role == "user":
            messages.append(ScriptedMessage("user", text_of(item["content"]), images=_images(item["content"])))
        elif kind.endswith("_call_output"):
            messages.append(ScriptedMessage("tool", text_of(item["output"]), images=_images(item["output"])))
        elif role == "assistant" or kind in ("function_call", "custom_tool_call"):
            if not messages or messages[-1].role != "assistant":
                messages.append(ScriptedMessage("assistant"))
            if role:
                messages[-1].text += text_of(item["content"])
            else:
                raw = item["arguments" if kind == "function_call" else "input"]
                messages[-1].calls.append(parse_call(item["name"], raw, item["call_id"]))
    return request_of("openai", body, "\n".join(system), messages, list(_tools(body)))


def _call(call: ScriptedCall, tools: dict[str, Json]) -> Json:
    tool = tools.get(call.name) or next((tool for tool in tools.values() if tool.get("name") == call.name), {})
    item = {"call_id": call.id, "name": call.name, "status": "completed"}
    item |= {key: tool[key] for key in ("name", "namespace") if key in tool}
    if tool.get("type") == "custom":
        return item | {"type": "custom_tool_call", "id": f"ctc_{call.id}", "input": call.raw}
    return item | {"type": "function_call", "id": f"fc_{call.id}", "arguments": call.raw}


def whole(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Json:
    id = uuid.uuid4().hex
    output: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.append({"type": "reasoning", "id": f"rs_{id}", "summary": summary, "encrypted_content": "scripted"})
    if reply.text:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append(
            {"type": "message", "id": f"msg_{id}", "role": "assistant", "status": "completed", "content": [text]}
        )
    tools = _tools(request.body)
    return {
        "id": f"resp_{id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "incomplete" if reply.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
        "output": output + [_call(call, tools) for call in reply.calls],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        },
    }


def stream(request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Iterator[SseEvent]:
    numbers = itertools.count()

    def event(kind: str, **fields: Any) -> SseEvent:
        data = {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}
        return SseEvent(data, paced=kind == "output_text.delta")

    response = whole(request, reply, usage)
    opening: Json = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield event("created", response=response | opening)
    for index, item in enumerate(response["output"]):
        at = {"item_id": item["id"], "output_index": index}
        empty = {key: type(item[key])() for key in ("content", "summary", "arguments", "input") if key in item}
        yield event("output_item.added", output_index=index, item=item | empty)
        if item["type"] == "message":
            at["content_index"] = 0
            yield event("content_part.added", **at, part=item["content"][0] | {"text": ""})
            for piece in reply.pieces:
                yield event("output_text.delta", **at, delta=piece, logprobs=[])
            yield event("output_text.done", **at, text=reply.text, logprobs=[])
            yield event("content_part.done", **at, part=item["content"][0])
        elif item["type"] == "reasoning":
            yield event("reasoning_summary_part.added", **at, summary_index=0, part=item["summary"][0] | {"text": ""})
            yield event("reasoning_summary_text.delta", **at, summary_index=0, delta=reply.thinking)
        elif item["type"] == "function_call":
            yield event("function_call_arguments.delta", **at, delta=item["arguments"])
            yield event("function_call_arguments.done", **at, name=item["name"], arguments=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event(response["status"], response=response)
