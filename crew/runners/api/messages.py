"""Between the history and pydantic-ai's messages."""

import base64
import json
import re
import secrets
from dataclasses import replace
from typing import Any, cast

from pydantic import ConfigDict, TypeAdapter
from pydantic_ai import messages as pai

from crew.runners.history import History, HistoryStep, ToolCall
from crew.tools.core.calls import parse_json, sanitize

_RESPONSES = TypeAdapter(list[pai.ModelResponse], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
"""Quicker to build than pydantic-ai's adapter for all messages."""


def outgoing(history: History, system: str, route: str, vision: bool, flags_errors: bool) -> list[pai.ModelMessage]:
    """The conversation for the model `route`. Every call has its result, and no message is empty.

    `flags_errors` says that the API can mark a result as an error.
    """
    messages: list[pai.ModelMessage] = []
    parts: list[pai.ModelRequestPart] = [pai.SystemPromptPart(system)] if system.strip() else []
    if history.digest:
        parts.append(pai.UserPromptPart(history.digest))
    for step in (step for step in history.visible if step.text.strip() or step.calls):
        if step.kind != "reply":
            parts.append(pai.UserPromptPart(_content(step.text, step.media, vision)))
            continue
        if parts:
            messages.append(pai.ModelRequest(parts))
        messages.append(_response(step, route))
        parts = [_result(call, vision, flags_errors) for call in step.calls]
    return [*messages, pai.ModelRequest(parts)] if parts else messages


def store(history: History, response: pai.ModelResponse, route: str, density: float) -> list[Any] | None:
    """Add a reply to the history. Returns its calls' arguments, unmasked, or None if the reply is empty."""
    truncated, taken = response.finish_reason == "length", {call.id for call in history.calls.values()}
    calls: list[tuple[str, str, str, Any]] = []
    parts: list[pai.ModelResponsePart] = []
    cut = response.tool_calls[-1] if truncated and response.tool_calls else None
    for part in response.parts:
        if isinstance(part, pai.ToolCallPart):
            id_, key = _unique(part.tool_call_id, taken), f"{history.conversation.id}-{len(history.rows)}-{len(calls)}"
            name = re.sub(r"[^\w.-]", "_", part.tool_name, flags=re.ASCII)[:64] or "unnamed"
            calls.append((id_, key, name, _arguments(part.args, part is cut)))
            # The history keeps the arguments, masked.
            parts.append(replace(cast(Any, part), tool_name=name, tool_call_id=id_, args=None))
        elif isinstance(part, pai.TextPart) and part.content.strip():
            parts.append(replace(part, content=sanitize(part.content)))
        elif isinstance(part, pai.ThinkingPart):
            parts.append(part)
    text = "".join(part.content for part in parts if isinstance(part, pai.TextPart))
    if not text and not calls:
        return None
    native = None
    # Masked thinking would no longer match its signature.
    if all(sanitize(part.content) == part.content for part in parts if isinstance(part, pai.ThinkingPart)):
        kept = replace(response, parts=parts, provider_url=sanitize(response.provider_url))
        (dumped,) = _RESPONSES.dump_python([kept], mode="json", exclude_none=True, fallback=str)
        native = {"route": route, "response": dumped}
    history.add_reply(text, calls, native=native, truncated=truncated, density=density)
    return [args for *_, args in calls]


def _unique(given: str, taken: set[str]) -> str:
    """Some servers repeat ids, and the next vendor may allow fewer characters."""
    usable = re.fullmatch(r"[A-Za-z0-9_-]{1,40}", given) and given not in taken
    taken.add(made := given if usable else f"call_{secrets.token_hex(8)}")
    return made


def _arguments(args: Any, truncated: bool) -> dict[str, Any] | str:
    parsed = parse_json(args)
    if not isinstance(parsed, dict):
        return str(args)
    # Some servers close the JSON of a call that was cut. It is opened again, so that the call is never made.
    return json.dumps(parsed, ensure_ascii=False)[:-1] if truncated else parsed


def _result(call: ToolCall, vision: bool, flags_errors: bool) -> pai.ToolReturnPart:
    """For an API with no such mark, pydantic-ai would wrap a failure in JSON, with every line break escaped."""
    flagged = call.error and flags_errors
    text = f"[failed]\n{call.shown}" if call.error and not flagged else call.shown
    content = _content(text, call.media, vision)
    return pai.ToolReturnPart(call.name, content, call.id, outcome="failed" if flagged else "success")


def _content(text: str, media: list[dict[str, Any]], vision: bool) -> str | list[Any]:
    shown = [item for item in media if vision and "data" in item]
    text += "".join(f"\n[{item['name']} cannot be shown to this model.]" for item in media if item not in shown)
    files = [pai.BinaryContent(base64.b64decode(item["data"]), media_type=item["type"]) for item in shown]
    return [text, *files] if files else text


def _response(step: HistoryStep, route: str) -> pai.ModelMessage:
    args = {call.id: call.args if isinstance(call.args, dict) else {} for call in step.calls}
    if not step.native or step.native["route"] != route:
        calls = [pai.ToolCallPart(call.name, args[call.id], call.id) for call in step.calls]
        return pai.ModelResponse([pai.TextPart(step.text), *calls] if step.text else calls)
    (response,) = _RESPONSES.validate_python([step.native["response"]])
    for part in response.parts:
        if isinstance(part, pai.ToolCallPart):
            part.args = args[part.tool_call_id]
    return response
