"""Agents in Markdown, as Claude Code and opencode keep them: front matter, then the prompt."""

import re
from pathlib import Path
from typing import Any

from crew.config import documents
from crew.config.definitions.tool_names import own_name
from crew.config.documents import Document
from crew.config.fields import fold, keys_of, listed, name_problem, spelled
from crew.config.settings import AgentFile
from crew.errors import Refused

ALL_TOOLS = ("read", "grep", "glob", "code", "edit", "write", "bash", "todo", "skill", "look_at", "web_fetch", "mcp")
"""Both tools give an agent everything unless its file says otherwise."""
_WRITING = ("edit", "write")
_SAME_RIGHT = {"apply_patch": "edit", "edit_cell": "edit"}


def read_markdown(path: Path, *, foreign: bool) -> Document:
    """The fields of an agent file. Another tool's file gives no model, since that is chosen for its providers."""
    front, prompt = documents.read_front_matter(path)
    if not (front.data and isinstance(front.data, dict) and prompt):
        raise Refused(f"{path}: An agent in Markdown needs front matter with a `description`, and a prompt below it.")
    data = {fold(key): value for key, value in front.data.items() if value is not None}
    fields = {} if foreign else {key: data[folded] for folded, key in keys_of(AgentFile).items() if folded in data}
    if str(fields.get("model")).lower() in ("inherit", "haiku", "sonnet", "opus"):
        del fields["model"]
    # opencode goes by the file's name, and its users put titles under `name`.
    name = path.stem if ".opencode" in path.parts or "mode" in data else str(data.get("name", path.stem))
    fields["name"] = re.sub(r"[^\w.-]+", "-", path.stem).strip("-.") if name_problem(name) else name
    if description := str(spelled(data.get("description", ""))).strip():
        fields["description"] = description
    if _is(data.get("disable"), "true"):
        fields["disabled"] = True
    if _is(data.get("mode"), "primary") or _is(data.get("hidden"), "true"):
        fields["listed"] = False
    return Document(fields | {"prompt": prompt, "tools": _tools(data, foreign)}, front.source, front.lines)


def _is(value: Any, word: str) -> bool:
    return str(value).strip().lower() == word


def _names(value: Any) -> list[str]:
    return [name for item in listed(value) for name in re.findall(r"[^\s,(]+(?:\([^)]*\))?", str(item))]


def _counterpart(name: str) -> str:
    if server := re.fullmatch(r"mcp__(.+?)(?:__\*)?", name):
        return "" if "__" in server[1] else f"mcp:{server[1]}"
    own = own_name(name.partition("(")[0])
    return _SAME_RIGHT.get(own, own)


def _tools(data: dict[str, Any], foreign: bool) -> list[str]:
    """crew has no rules for single commands or files, so a right that the file limits is not given to write."""
    given = data.get("tools")
    switches = given if isinstance(given, dict) else {}
    denied = {_counterpart(name) for name in _names(data.get("disallowedtools"))}
    denied |= {_counterpart(name) for name, on in switches.items() if _is(on, "false")}
    named = [] if switches else _names(given)
    limited = {_counterpart(name) for name in named if "(" in name}
    if given is None or switches or named == ["*"]:
        closed = _is(switches.get("*"), "false")
        tools = [*(() if closed else ALL_TOOLS), *(_counterpart(n) for n, on in switches.items() if _is(on, "true"))]
    else:
        tools = [_counterpart(name) or ("" if foreign or not name.islower() else name) for name in named]
    rules = data.get("permission") or data.get("permissions")
    for name, rule in rules.items() if isinstance(rules, dict) else ():
        rest = [rule.get(glob) for glob in ("*", "**", "**/*")] if isinstance(rule, dict) else [rule]
        if any(_is(each, "deny") for each in rest):
            some = isinstance(rule, dict) and any(_is(each, "allow") for each in rule.values())
            (limited if some else denied).add(_counterpart(name))
    if "edit" in denied | limited or "write" in limited or _is(data.get("permissionmode"), "plan"):
        denied |= {*_WRITING}
    if "bash" in limited and any(tool in _WRITING and tool not in denied for tool in tools):
        denied.add("bash")
    return [tool for tool in tools if tool and tool not in denied]
