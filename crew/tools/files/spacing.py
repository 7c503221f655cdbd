"""Making a change whose old text differs from the file's only in spaces and tabs."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from fractions import Fraction


def loose_changes(text: str, old: str, new: str) -> list[tuple[int, int, str | None]]:
    """The start, end and new text of each place that matches. The text is None where its indentation is unclear."""
    while old.startswith("\n") and new.startswith("\n"):
        old, new = old[1:], new[1:]
    if not old.strip():
        return []
    olds = old.split("\n")
    pattern = r"[ \t]*+\n[ \t]*+".join(r"[ \t]++".join(map(re.escape, line.split())) for line in olds)
    if old.endswith("\n"):
        pattern = pattern.removesuffix(r"[ \t]*+")
    elif old[-1] in " \t":
        pattern += r"(?:[ \t]++|(?=\n)|\Z)" * bool(olds[-1].strip())
    changes = []
    for found in re.finditer(f"(?=({pattern}))", text):
        start, end = found.span(1)
        line = text.rfind("\n", 0, start) + 1
        at_margin = not text[line:start].strip()
        if _indent(olds[0]) and not at_margin:
            continue
        # Without indentation, the first line is a part of a line, unless the others have lost theirs as well.
        shifted = any(a != b for a, b in _indents(olds[1:], found[1].split("\n")[1:]))
        if at_margin and (_indent(olds[0]) or shifted):
            start = line
        lines = adapted(text[start:end].split("\n"), olds, new.split("\n"))
        changes.append((start, end, None if lines is None else "\n".join(lines)))
    return changes


def adapted(found: Sequence[str], old: Sequence[str], new: Sequence[str]) -> list[str] | None:
    """`new`, indented as the file is. A line that it only repeats from `old` stays as it is in the file."""
    if not (convert := _conversion(_indents(old, found))):
        return None
    lines: list[str] = []
    for kind, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            lines += found[i:j]
            continue
        for line in new[k:m]:
            if (indent := convert(_indent(line)) if line.strip() else "") is None:
                return None
            lines.append(indent + line.lstrip(" \t"))
    return lines


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indents(old: Sequence[str], found: Sequence[str]) -> list[tuple[str, str]]:
    return [(_indent(given), _indent(real)) for given, real in zip(old, found, strict=True) if given.strip()]


def _conversion(pairs: Sequence[tuple[str, str]]) -> Callable[[str], str | None] | None:
    """One rule that turns every given indentation into the real one: a shift, or another width."""
    given, real = max(pairs, key=lambda pair: len(pair[0]), default=("", ""))

    def deeper(indent: str) -> str | None:
        return real[: len(real) - len(given)] + indent

    def shallower(indent: str) -> str | None:
        extra = given[: len(given) - len(real)]
        return indent.removeprefix(extra) if indent.startswith(extra) else None

    def scaled(indent: str) -> str | None:
        width = len(indent) * Fraction(len(real), len(given) or 1)
        return real[:1] * int(width) if width.denominator == 1 else None

    return next((rule for rule in (deeper, shallower, scaled) if all(rule(a) == b for a, b in pairs)), None)
