"""Gives each call in a Chat Completions stream an index of its own, and its name and id once."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class _Call:
    index: Any
    """As the server gave it."""
    id: str | None
    name: str = ""
    arguments: str = ""

    def ends_at(self, id_: str | None, name: str, arguments: str) -> bool:
        """Whether a piece with this index begins another call."""
        other_id = bool(id_ and self.id and id_ != self.id)
        if not name or not self.arguments:
            return bool(name and self.name and other_id)
        if not (other_id or name != self.name or arguments.lstrip().startswith("{")):
            return False
        try:
            json.loads(self.arguments, strict=False)
        except ValueError:
            return other_id and (name != self.name or arguments.lstrip()[:1] in ("", "{"))
        return True


async def separated(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    calls: list[_Call] = []
    pending = b""
    async for data in stream:
        *lines, pending = (pending + data).split(b"\n")
        yield b"".join(_line(line, calls) + b"\n" for line in lines)
    yield _line(pending, calls)


def _line(line: bytes, calls: list[_Call]) -> bytes:
    if line.startswith(b"data:") and b'"tool_calls"' in line:
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # the SDK reports what is malformed
            chunk = json.loads(line[5:])
            for piece in chunk["choices"][0]["delta"]["tool_calls"]:
                _assign(piece, calls)
            return b"data: " + json.dumps(chunk).encode()
    return line


def _assign(piece: dict[str, Any], calls: list[_Call]) -> None:
    function = piece.get("function") or {}
    id_, name, arguments = piece.get("id"), function.get("name") or "", function.get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = function["arguments"] = json.dumps(arguments)
    shared = [call for call in reversed(calls) if call.index == piece.get("index")]
    call = next((call for call in shared if id_ and call.id == id_), shared[0] if shared else None)
    if call is None or call.ends_at(id_, name, arguments):
        calls.append(call := _Call(piece.get("index"), id_))
    elif call.id:
        piece.pop("id", None)
    if name == call.name:
        function.pop("name", None)
    else:
        call.name += name
    call.arguments += arguments
    piece["index"] = calls.index(call)
