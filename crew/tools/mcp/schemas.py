"""Mends a server's list of tools before the SDK reads it, since the SDK rejects the whole list for one loose schema."""

from typing import Any

import mcp_types as types
from anyio.abc import ObjectReceiveStream
from pydantic import ValidationError


class MendedStream(ObjectReceiveStream[Any]):
    def __init__(self, incoming: Any) -> None:
        self._incoming = incoming

    async def receive(self) -> Any:
        item = await self._incoming.receive()
        result = getattr(getattr(item, "message", None), "result", None)
        if isinstance(result, dict) and isinstance(result.get("tools"), list):
            result["tools"] = [mended for tool in result["tools"] if (mended := _mended(tool))]
        return item

    async def aclose(self) -> None:
        await self._incoming.aclose()


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _mended(given: Any) -> dict[str, Any] | None:
    tool = {key: value for key, value in _mapping(given).items() if key != "outputSchema"}  # crew has no use for it
    schema = tool["inputSchema"] = _mapping(tool.get("inputSchema")) | {"type": "object"}
    if "properties" in schema:
        schema["properties"] = {name: _mapping(shape) for name, shape in _mapping(schema["properties"]).items()}
    if not isinstance(schema.get("required"), list):
        schema.pop("required", None)
    try:
        types.Tool.model_validate(tool)
    except ValidationError:
        return None
    return tool
