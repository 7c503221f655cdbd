"""Telling the ignored files that an agent wrote from those that builds and tests leave behind."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crew.workspace.checkout import Checkout
from crew.workspace.disk import is_plain

FILE = "authored.jsonl"
_BUILD_OUTPUT = re.compile(
    r"""
    (^|/)(\.[^/]+|_?build|dist|out|target|bin|obj|vendor|coverage|htmlcov|site|site-packages|te?mp|logs?|caches?
         |[^/]+\.egg-info|test-results|playwright-report)/
    | (^|/)(\.coverage[^/]*|coverage\.\w+|\.\w*cache|\.DS_Store|_version\.py|[^/.]+)$
    | \.(py[cod]|[oad]|so|dylib|class|jar|log|tmp|bak|out|map|lock|pid|db|sqlite3?|tsbuildinfo)$
    """,
    re.VERBOSE,
)
_MOVES = re.compile(r"(^|[\s;&|(])(mv|cp)\s")


def note(checkout: Checkout, *, path: Path | None = None, command: str = "") -> None:
    """An agent wrote the file at `path`, or runs the command."""
    if not checkout.is_users:
        with (checkout.home / FILE).open("a") as file:
            print(json.dumps([os.path.relpath(path, checkout.path.resolve()) if path else "", command]), file=file)


def among(checkout: Checkout, ignored: Iterable[str]) -> list[str]:
    """Those of the ignored files that are somebody's work: by their names, or by what the agent did."""
    written, commands = set(), defaultdict(list)
    with suppress(FileNotFoundError), (checkout.home / FILE).open() as file:
        for line in file:
            with suppress(ValueError):  # A kill cut it short.
                path, command = json.loads(line)
                written.add(path)
                for word in set(re.findall(r"[\w.@+-]+", command)):
                    commands[word].append(command)
    return [
        path
        for path in ignored
        if path in written
        or not _BUILD_OUTPUT.search(path)
        or _typed(checkout, path, commands.get(path.rpartition("/")[2], []))
    ]


def _typed(checkout: Checkout, path: str, commands: list[str]) -> bool:
    """Whether one of the commands, which all name the file, holds its text or moves it."""
    if not commands or not is_plain(checkout.path, path) or not (checkout.path / path).is_file():
        return False
    with suppress(OSError), (checkout.path / path).open(errors="replace") as file:
        start = file.read(4096)
        line = max(map(str.strip, start.splitlines()), key=len, default="")
        return "\0" not in start and any(_MOVES.search(each) or (len(line) > 7 and line in each) for each in commands)
    return False
