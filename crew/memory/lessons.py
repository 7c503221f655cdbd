"""Putting what fixed a failure into words, with no model."""

import re
from collections.abc import Sequence

from crew.memory.privacy import Scrubber, split_private
from crew.text import headline
from crew.workspace.secrets import is_secret

_ERROR_PATTERNS = (
    r"\w(Error|Exception)\b.*: \S|\berror(\[\w+]| \w+)?: |panic",
    r"(?i)error|assert|expected|missing|not found|undefined|cannot|must",
    r"(?i)fail",
    r"\w",
)


def symptom(output: str) -> str:
    """The line of a failed command's output that says most."""
    shown = split_private(output)[0].splitlines()
    lines = [line for line in shown if not line.startswith(("Exit code ", "Traceback", "[… "))]
    return next((line for sign in _ERROR_PATTERNS for line in lines if re.search(sign, line[:300])), "").removeprefix(
        "E "
    )


def edits(diffs: Sequence[str]) -> dict[str, tuple[str, str]]:
    """By file, the first line that its last change took out and the first that it put in."""
    found = {}
    for diff in diffs:
        _, *parts = re.split(r"^(?:--- .*\n)\+\+\+ (?:b/)?(.*)\n", diff, flags=re.MULTILINE)
        for path, body in zip(parts[::2], parts[1::2], strict=True):
            old, new = (re.search(rf"^[{sign}](.*\w.*)", body, re.MULTILINE) for sign in "-+")
            if not is_secret(path) and "<private" not in body.lower():
                found[path] = (old[1] if old else "", new[1] if new else "")
    return found


def lesson(trouble: str, changes: dict[str, tuple[str, str]], report: str, scrub: Scrubber) -> str:
    """Each piece is scrubbed before it is cut, since half a secret would not be recognised."""
    parts = [trouble]
    for path, lines in list(changes.items())[:2]:
        old, new = (headline(scrub(text), 70) for text in lines)
        change = f"`{old}` became `{new}`" if old and new else f"added `{new}`" if new else f"removed `{old}`"
        parts += [f"Fixed in {headline(path, 100)}: {change}."] if old or new else []
    if said := headline(scrub(report), 160):
        parts.append(f"The fixer said: {said}")
    return " ".join(parts)
