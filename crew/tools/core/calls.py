"""The one way in which any runner calls a tool."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from crew.errors import CrewError, Stop
from crew.journal.events import ToolCalled, ToolReturned
from crew.text import clip, fitting, headline, mask
from crew.tools.core import habits
from crew.tools.core.base import BYTES_PER_TOKEN, LazyToolset, Result, Tool, ToolError
from crew.tools.core.context import Context
from crew.tools.core.gateway import find, usage_text
from crew.tools.files.guidance import new_instructions
from crew.workspace.worktrees import authored

log = logging.getLogger(__name__)

Arguments = str | dict[str, Any] | None
MAX_JOURNAL_CHARS = 20_000
"""The most characters of an output or a diff that go into the journal, for people to read."""


async def call_tool(
    context: Context,
    tools: Sequence[Tool],
    call: str,
    name: str,
    args: Arguments,
    *,
    max_tokens: int | None = None,
    after_failure: bool = False,
) -> Result:
    """Make one call. Whatever goes wrong is an error Result: only Stop and cancellation are raised.

    `max_tokens` lowers the tool's own cap on output, for a small window. `after_failure` says that an earlier command
    or edit of the same reply failed.
    """
    context = replace(context, call=call)
    name, given = _unwrap(tools, name, args)
    context.emit(ToolCalled(context.task, call, name, sanitize(given) if isinstance(given, dict) else {}))
    tool, arguments, started = None, {}, time.monotonic()
    try:
        tool = await find(context, _reachable(tools), name)
        arguments = _checked(tool, given)
        if after_failure and tool.effect == "shell" and _needs_approval(context, arguments):
            raise ToolError("Not run, because an earlier call of this reply failed. Send it again if it still applies.")
        if tool.pages:
            arguments["room"] = min(tool.pages, max_tokens or tool.pages) * BYTES_PER_TOKEN
        if tool.effect == "shell":
            authored.note(context.checkout, command=str(arguments.get("command", "")))
        output = await tool.function(context, **arguments)
        result = Result(output) if isinstance(output, str) else output
    except Stop:
        raise
    except (ToolError, CrewError, OSError) as error:
        result = Result(str(error) or type(error).__name__, error=True)
    except Exception as error:
        result = Result(f"{name} failed: {type(error).__name__}: {error}", error=True)

    text = sanitize(result.text) or "(no output)"
    if tool and tool.max_tokens:
        text = _capped(context, text, min(tool.max_tokens, max_tokens or tool.max_tokens) * BYTES_PER_TOKEN)
    if tool and not tool.raw_schema and (paths := [*result.changed, *filter(None, [arguments.get("path")])]):
        text += sanitize(new_instructions(context, paths))
    diff = clip(sanitize(result.diff), MAX_JOURNAL_CHARS) if result.diff else None
    seconds = time.monotonic() - started
    log.debug("%s: tool %s (%s) %s in %.3f s", context.task, name, call, "failed" if result.error else "ok", seconds)
    context.emit(ToolReturned(context.task, call, clip(text, MAX_JOURNAL_CHARS), result.error, diff, name))
    return replace(result, text=text, diff=diff)


def _needs_approval(context: Context, arguments: dict[str, Any]) -> bool:
    mode = context.config.settings.permissions.shell
    return bool(arguments.get("outside")) or mode == "ask" or (mode == "auto" and not context.shell.confined)


def batches(tools: Sequence[Tool], calls: Sequence[tuple[str, Arguments]]) -> list[list[int]]:
    """Group the calls of one reply, in order, so that those of a group can run at once."""
    groups: list[list[int]] = []
    open_ = False
    for index, (name, args) in enumerate(calls):
        shares = is_parallel(tools, name, args)
        if shares and open_:
            groups[-1].append(index)
        else:
            groups.append([index])
        open_ = shares
    return groups


def is_parallel(tools: Sequence[Tool], name: str, args: Arguments) -> bool:
    """Whether a call may run beside others."""
    tool = _known(tools, name, args)
    return tool is not None and tool.effect in ("none", "reads") and not tool.alone


def repeatable(tools: Sequence[Tool], name: str, args: Arguments) -> bool:
    """Whether a call that a crash interrupted may be made again. It looks through the gateway."""
    tool = _known(tools, name, args)
    return tool is not None and tool.repeatable


def _reachable(tools: Sequence[Tool]) -> list[Tool | LazyToolset]:
    return [item for tool in tools for item in (tool, *tool.behind)]


def _known(tools: Sequence[Tool], name: str, args: Arguments) -> Tool | None:
    """The tool that a call is for, if that is known. The gateway stands for those of a read-only toolset."""
    name, _ = _unwrap(tools, name, args)
    for tool in tools:
        if any(
            isinstance(item, LazyToolset) and item.read_only and name.startswith(f"{item.name}.")
            for item in tool.behind
        ):
            return tool
    return next((item for item in _reachable(tools) if isinstance(item, Tool) and item.name == name), None)


def _unwrap(tools: Sequence[Tool], name: str, args: Arguments) -> tuple[str, Any]:
    """The name and the arguments of the tool that is meant: the one behind the gateway, if it is being called."""
    given = parse_json(args)
    if any(tool.name == name and tool.behind for tool in tools) and isinstance(given, dict) and "name" in given:
        beside = {key: value for key, value in given.items() if key not in ("name", "args")}
        if given.get("args") is not None or beside:
            name, given = str(given["name"]), parse_json(given.get("args") or beside)
    known = {item.name: item for item in _reachable(tools) if isinstance(item, Tool)}
    name, given = habits.meant(name, given, known)
    if name in known and not known[name].raw_schema and isinstance(given, dict):
        given = habits.translated(name, given, known[name].schema)
    return name, given


def parse_json(value: Any) -> Any:
    """JSON text as data. Text that is not JSON stays as it is."""
    if isinstance(value, str) and value.strip():
        with suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
        return value
    return value or {}


def _checked(tool: Tool, given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ToolError(
            f"Nothing was done: the arguments are not a complete JSON object ({headline(str(given)[-60:])}). "
            "Send the call again. If it was cut off for length, do the work in smaller calls."
        )
    if tool.raw_schema:
        return dict(given)
    given = _coerce(given, tool.schema)
    try:
        return dict(tool.arguments.model_validate(given))
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()[:10]
        )
        raise ToolError(f"Nothing was done. Wrong arguments: {problems}.\n{usage_text(tool)}") from None


def _coerce(value: Any, shape: dict[str, Any]) -> Any:
    """What the model meant. They send null or "" for what they leave out, JSON as text, and one value for a list."""
    kind = shape.get("type")
    if kind in ("array", "object") and isinstance(value, str) and isinstance(data := parse_json(value), list | dict):
        value = data if value.strip() or kind == "object" else []
    if kind == "array":
        return [_coerce(item, shape.get("items", {})) for item in (value if isinstance(value, list) else [value])]
    if kind == "object" and isinstance(value, dict) and (fields := shape.get("properties")):
        optional = fields.keys() - {*shape.get("required", ()), "old", "new"}  # An edit may be from or to nothing.
        given = {key: item for key, item in value.items() if item is not None and not (item == "" and key in optional)}
        return {key: _coerce(item, fields.get(key, {})) for key, item in given.items()}
    return str(value) if kind == "string" and type(value) is int else value


def sanitize(value: Any) -> Any:
    """JSON data with its secrets masked, and without the lone surrogates that no request can carry."""
    if isinstance(value, dict):
        return {sanitize(key): sanitize(item) for key, item in value.items()}
    if isinstance(value, list):
        return [sanitize(item) for item in value]
    return mask(value.encode(errors="replace").decode()) if isinstance(value, str) else value


def _capped(context: Context, text: str, limit: int) -> str:
    if len(data := text.encode()) <= limit:
        return text
    limit = min(fitting(text, limit), fitting(text[-limit:][::-1], limit))
    file = context.scratch / f"output-{hashlib.sha256(data).hexdigest()[:12]}.txt"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        note = f"[The whole output is in {file}: read or grep it.]"
    except OSError as error:
        note = f"[The whole output could not be saved: {error.strerror}.]"
    return f"{clip(text, max(limit - len(note) - 50, 100))}\n{note}"
