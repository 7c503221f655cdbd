"""Turns what the runners reported into test cases whose ids are the same in every worktree."""

import os
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from crew.text import mask

Status = Literal["passed", "failed", "skipped"]
MESSAGE_LENGTH, MOST_MESSAGES, MOST_NAMES = 1500, 8, 60
RANK = {"skipped": 0, "passed": 1, "failed": 2}
ADDRESS = re.compile(r"(?:(?<= at )|(?<=\w:))0x[0-9a-f]{6,}|\b0xc0[0-9a-f]{8}\b|(?<=\w@)[0-9a-f]{6,8}\b")


@dataclass(frozen=True)
class TestCase:
    __test__ = False  # or pytest collects it wherever a test imports it

    id: str
    status: Status
    name: str
    file: str = ""
    message: str = ""
    whole_file: bool = False
    """It stands for a file or package that did not compile or load."""


def failure_list(tests: Sequence[TestCase], *, messages: bool = True) -> str:
    """Short enough for a prompt: the first few with their messages, and then more by name alone."""
    lines = []
    for number, test in enumerate(tests[:MOST_NAMES]):
        shown = messages and number < MOST_MESSAGES and test.message
        lines.append(f"- {test.id}" + (f"\n{textwrap.indent(test.message, '    ')}" if shown else ""))
    return mask("\n".join([*lines, *([f"- and {len(tests) - MOST_NAMES} more"] if len(tests) > MOST_NAMES else [])]))


@dataclass(frozen=True)
class Reported:
    """A test as its runner gave it. With no name, it is a file or package that failed as a whole."""

    name: str
    status: Status
    file: str = ""  # absolute as the command saw it, or relative to the tree
    message: str = ""
    group: str = ""  # what the id starts with, if not the file: a package, or a folder's absolute path


Report = list[Reported]  # from one start of one runner


def combine(runs: list[Report], tree: Path, roots: list[str]) -> list[TestCase]:
    """Tests that share a name in one run are numbered. A test in several runs has failed if it failed in any."""
    root = _seen_at({result.file for run in runs for result in run if os.path.isabs(result.file)}, tree, roots)
    inside = re.compile(rf"(?:file://)?(?<![\w.]){re.escape(root)}(/|(?![\w.-]))")

    def relative(text: str) -> str:
        return inside.sub(lambda match: "" if match[1] else ".", text).encode(errors="replace").decode()

    cases: dict[str, TestCase] = {}
    for run in runs:
        seen: Counter[str] = Counter()
        for result in run:
            file, name = relative(result.file), ADDRESS.sub("0x", relative(result.name))
            group = relative(result.group) or file
            key = "::".join(part for part in (group, name) if part)
            seen[key] += 1
            number = f" #{seen[key]}" if name and seen[key] > 1 else ""
            message = _shorten(relative(result.message)) if result.status == "failed" else ""
            case = TestCase(
                key + number,
                result.status,
                (name or group) + number,
                "" if os.path.isabs(file) else file,
                mask(message),
                not name,
            )
            if case.id not in cases or RANK[case.status] > RANK[cases[case.id].status]:
                cases[case.id] = case
    return sorted(cases.values(), key=lambda case: case.id)


def _seen_at(files: set[str], tree: Path, roots: list[str]) -> str:
    """The path at which the command saw the tree: the one under which most of the reported files exist."""
    votes: Counter[str] = Counter()
    for file in files:
        votes.update(str(above) for above in Path(file).parents if os.path.exists(tree / Path(file).relative_to(above)))
    return max(votes, key=lambda root: (votes[root], root in roots, -len(root)), default=roots[0])


def _shorten(message: str) -> str:
    message = re.sub(r"\x1b\[[0-9;]*m", "", message).strip()
    if len(message) <= MESSAGE_LENGTH:
        return message
    return f"{message[: MESSAGE_LENGTH - 505]}\n...\n{message[-500:]}"
