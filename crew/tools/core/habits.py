"""Calls as models learned them from other coding tools, put into crew's names."""

import re
import shlex
from collections.abc import Callable, Collection
from typing import Any

from crew.config.definitions.tool_names import own_name
from crew.config.fields import fold

Args = dict[str, Any]

_OTHER_NAMES = {
    "path": "filepath file filename targetfile absolutepath notebookpath dirpath directory dir",
    "old": "oldstring oldstr oldtext",
    "new": "newstring newstr newtext",
    "all": "replaceall allowmultiple",
    "content": "contents filetext text",
    "command": "cmd",
    "background": "runinbackground isbackground",
    "offset": "startline",
    "pattern": "query regex globpattern",
    "glob": "include includepattern",
    "around": "context contextlines",
    "items": "todos plan",
    "agent": "subagenttype agenttype",
    "name": "skill",
    "input": "patch patchtext",
    "cell": "cellid cellnumber",
    "source": "newsource",
    "kind": "celltype",
    "mode": "editmode",
}
_HARMLESS = "description explanation instruction justification reason title maxoutputtokens yieldtimems login"
"""They do not change what a call does. Any other unknown argument might, so it is refused."""
_PIPED_PATCH = re.compile(r"\s*apply_?patch\s*<<-?\s*(['\"]?)(\w+)\1\n(\*\*\* Begin Patch\n.*)\n\2\s*", re.DOTALL)


def meant(name: str, given: Any, known: Collection[str]) -> tuple[str, Any]:
    """The tool among `known` that a call is for. It is the one named, if there is no better."""
    if name not in known and own_name(name) in known:
        name = own_name(name)
    if name == "apply_patch" and isinstance(given, str) and given.lstrip().startswith("*** Begin Patch"):
        return name, {"input": given}
    if name == "bash" and "apply_patch" in known and isinstance(given, dict) and len(given) == 1:
        piped = _PIPED_PATCH.fullmatch(str(*given.values()))
        return ("apply_patch", {"input": piped[3]}) if piped else (name, given)
    return name, given


def translated(name: str, given: Args, schema: Args) -> Args:
    """The arguments under the names that the schema has."""
    args = _renamed(given, schema)
    return _CONVERSIONS[name](args) if name in _CONVERSIONS else args


def _renamed(value: Any, shape: Args) -> Any:
    if isinstance(value, list):
        return [_renamed(item, shape.get("items", {})) for item in value]
    if not isinstance(value, dict) or not (fields := shape.get("properties")):
        return value
    names = {other: field for field in fields for other in (fold(field), *_OTHER_NAMES.get(field, "").split())}
    args: Args = {}
    for key, item in value.items():
        field = names.get(fold(key))
        if field and (key == field or value.get(field) is None):
            args[field] = _renamed(item, fields[field]) if item is not None else args.get(field)
        elif fold(key) not in _HARMLESS.split():
            args[key] = item
    return args


def _take(args: Args, *names: str) -> Any:
    """Removes these arguments, and returns the first that has a value."""
    values = [args.pop(key) for key in list(args) if fold(key) in names]
    return next((value for value in values if value not in (None, "")), None)


def _bash(args: Args) -> Args:
    match args.get("command"):
        case ["bash" | "sh" | "zsh", "-lc" | "-c", str(script)]:  # A login shell would drop the project's PATH.
            args["command"] = script
        case list(words):
            args["command"] = shlex.join(map(str, words))
    if isinstance(args.get("command"), str) and (folder := _take(args, "workdir", "cwd", "dirpath", "directory")):
        args["command"] = f"cd -- {shlex.quote(str(folder))} || exit\n" * (folder != ".") + args["command"]
    if isinstance(milliseconds := _take(args, "timeoutms"), int | float):
        args["timeout"] = milliseconds / 1000
    elif isinstance(timeout := args.get("timeout"), int | float) and timeout >= 10_000 and not timeout % 1000:
        args["timeout"] = timeout / 1000
    return args


def _read(args: Args) -> Args:
    if isinstance(span := args.get("view_range"), list) and len(span) == 2:
        args["offset"], args["end_line"] = args.pop("view_range")
    if isinstance(first := args.get("offset") or 1, int) and isinstance(last := _take(args, "endline"), int):
        args["limit"] = max(last - first + 1, 0)
    return args


def _grep(args: Args) -> Args:
    _take(args, "n", "linenumbers", "outputmode", "headlimit")  # Every matching line comes, with its file and number.
    insensitive = _take(args, "i", "ignorecase", "caseinsensitive") is True or _take(args, "casesensitive") is False
    if insensitive and isinstance(args.get("pattern"), str):
        args["pattern"] = f"(?i){args['pattern']}"
    if sides := [lines for side in "abc" if isinstance(lines := _take(args, side), int)]:
        args["around"] = max(sides)
    if not args.get("glob") and (kind := _take(args, "type")):
        endings = {"python": "py", "rust": "rs", "ruby": "rb", "ts": "{ts,tsx}", "js": "{js,jsx,mjs,cjs}"}
        args["glob"] = f"*.{endings.get(str(kind), kind)}"
    return args


def _web_fetch(args: Args) -> Args:
    _take(args, "prompt", "format", "timeout")
    return args


_CONVERSIONS: dict[str, Callable[[Args], Args]] = {"bash": _bash, "read": _read, "grep": _grep, "web_fetch": _web_fetch}
