"""One module for each wire format. Each turns a body into a `ScriptedRequest`, and a `Reply` into the vendor's JSON."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from crew.demo.script import Reply, ScriptedCall, ScriptedMessage, ScriptedRequest

Json = dict[str, Any]


class TokenCounts(NamedTuple):
    input: int
    cached: int
    output: int


class SseEvent(NamedTuple):
    """One server-sent event. The reply's delay is spread over the `paced` ones."""

    data: Json | str
    paced: bool = False


class Wire(Protocol):
    def parse(self, path: str, body: Json) -> ScriptedRequest: ...
    def whole(self, request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Json: ...
    def stream(self, request: ScriptedRequest, reply: Reply, usage: TokenCounts) -> Iterator[SseEvent]: ...
    def error(self, reply: Reply) -> Json: ...


def request_of(
    wire: str, body: Json, system: str, messages: list[ScriptedMessage], tools: list[str]
) -> ScriptedRequest:
    return ScriptedRequest(wire, body["model"], system, messages, tools, bool(body.get("stream")))


def parts_of(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content: str | list[Json] | None) -> str:
    return "\n".join(part["text"] for part in parts_of(content) if "text" in part and not part.get("thought"))


def parse_call(name: str, raw: str, id: str) -> ScriptedCall:
    try:
        return ScriptedCall(name, json.loads(raw), id)
    except ValueError:
        return ScriptedCall(name, raw, id)


def media_type(url: str) -> str:
    return url.removeprefix("data:").partition(";")[0]
