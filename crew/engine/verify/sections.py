"""Versions of a file for the experiments: with the tests or settings of another version, or broken on purpose."""

import ast
import difflib
import json
import re
from collections.abc import Collection
from pathlib import PurePosixPath

UNREADABLE = "crew broke this file on purpose ) ] } ' \" to see whether a check fails\n"
RAISED = "broken by crew"
"""In the error that `failing_when_run` causes, and not in its source, which a linter would quote."""
_ARGUMENT = '("broken by " + "crew")'

_RUST = re.compile(
    r"^(?:#\[.*\n|///.*\n){0,9}"
    r"(?:#\[cfg\(test\)\]\n(?:#.*\n)*(?:pub\S* )?mod|#\[(?:\w+::)?test\b.*\n(?:#.*\n)*(?:async )?fn) "
    # A brace in the first column ends it, unless what follows shows that it stands in a string.
    r"(?:\w+;|.*\}$|(?s:.*?)^\}(?=\s*\Z|\n+[#/\w]))",
    re.M,
)
_PYTEST = re.compile(r"^\[(?:tool[.:])?pytest\b.*(?:\n(?!\[.*\]\s*$).*)*", re.M)
_SHARED = {"pyproject.toml": _PYTEST, "setup.cfg": _PYTEST, "tox.ini": _PYTEST}
_NODE_SETTINGS = ("jest", "mocha", "ava")


def _pattern(path: str) -> re.Pattern[str] | None:
    return _RUST if path.endswith(".rs") else _SHARED.get(PurePosixPath(path).name)


def has_sections(path: str) -> bool:
    """Whether tests, or their runner's settings, may share this file with other things."""
    return bool(_pattern(path)) or PurePosixPath(path).name == "package.json"


def tests_in(path: str, text: str) -> list[str]:
    pattern = _pattern(path)
    return [section.strip() for section in pattern.findall(text)] if pattern else []


def with_tests_of(path: str, tests: str, code: str) -> str:
    """The file `code`, with the tests and runner's settings of another version of it in place of its own."""
    if not (pattern := _pattern(path)):
        return _package_with(tests, code)
    if tests_in(path, tests) == tests_in(path, code):
        return code
    return "\n\n".join([pattern.sub("", code).rstrip(), *tests_in(path, tests)]) + "\n"


def rust_examples(text: str) -> list[str]:
    """The fenced code in its documentation comments."""
    documentation = "\n".join(re.findall(r"(?m)^[ \t]*//[/!] ?(.*)", text))
    return re.findall(r"(?ms)^```.*?^```", documentation)


def with_examples_of(earlier: str, code: str) -> str:
    """The Rust file `code`, with the doc tests that it no longer has added at its end."""
    kept = set(rust_examples(code))
    gone = [f"/// {line}" for each in rust_examples(earlier) if each not in kept for line in each.split("\n")]
    return "\n".join([code, *gone, "#[cfg(doctest)]", "mod earlier_examples {}\n"]) if gone else code


def _package_with(tests: str, code: str) -> str:
    try:
        theirs, ours = json.loads(tests), json.loads(code)
        mixed = {key: value for key, value in ours.items() if key not in _NODE_SETTINGS}
        mixed |= {key: theirs[key] for key in _NODE_SETTINGS if key in theirs}
        if "scripts" in theirs:
            mixed["scripts"] = ours.get("scripts", {}) | theirs["scripts"]
    except (ValueError, AttributeError, TypeError):
        return code
    return code if mixed == ours else json.dumps(mixed, indent=2) + "\n"


def script_for(old: str, new: str, sources: Collection[str]) -> str:
    """The old script or Makefile, with just those edits of the new one that list or drop these source files."""
    stems = {PurePosixPath(path).stem for path in sources}

    def names_one(text: str) -> bool:
        return not stems.isdisjoint(re.findall(r"[\w-]+", text))

    def mixed(before: list[str], after: list[str], *, lines: bool) -> str:
        kept = []
        for how, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
            gone, come = before[a:b], after[c:d]
            if lines and how == "replace":
                gone = [mixed(*(re.findall(r"\s*\S+|\s+", "".join(side)) for side in (gone, come)), lines=False)]
            elif how != "equal" and all(names_one(piece) for piece in (*gone, *come) if piece.strip()):
                gone = come
            kept += gone
        return "".join(kept)

    return mixed(old.splitlines(True), new.splitlines(True), lines=True) if stems else old


def failing_when_run(path: str, text: str) -> str | None:
    """The file with a valid statement that raises as it loads, so that linters and builds pass. None if it has no
    such moment."""
    suffix = PurePosixPath(path).suffix
    if suffix == ".py":
        return _python_failing(text)
    only_types = suffix.endswith(("ts", "tsx")) and (
        path.endswith(".d.ts")
        or not re.search(r"(?m)^(export |async |abstract )*(function|const|let|var|class|default)\b", text)
    )
    if only_types or not re.fullmatch(r"\.(rb|[cm]?[jt]sx?)", suffix):
        return None
    statement = f"Integer{_ARGUMENT}" if suffix == ".rb" else f"BigInt{_ARGUMENT};"
    first = text.partition("\n")[0] + "\n" if text.startswith("#!") else ""
    return f"{first}{statement}\n{text[len(first) :]}"


def _python_failing(text: str) -> str | None:
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):  # perhaps of a newer Python
        return None
    lines, end = text.split("\n"), 0
    for node in body:
        docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (docstring or isinstance(node, ast.Import | ast.ImportFrom)):
            break
        end = node.end_lineno or end
    end = end or int(text.startswith("#!"))
    return "\n".join([*lines[:end], *[""] * bool(end), f"int{_ARGUMENT}", *lines[end:]])
