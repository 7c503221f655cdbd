"""What the readers of all runners share."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crew.engine.verify.reports.cases import Report

BUILD_DEPTH = 6


@dataclass(frozen=True)
class Place:
    folder: Path
    tree: Path
    started: int

    def is_new(self, file: Path) -> bool:
        """Whether this run wrote it."""
        try:
            stat = file.stat()
        except OSError:
            return False
        return min(stat.st_mtime_ns, stat.st_ctime_ns) > self.started

    @cached_property
    def build_folders(self) -> list[Path]:
        """Where Maven, Gradle and CMake write. They are not searched for more: a test's own projects lie there."""
        return sorted(_build_folders(self.tree, BUILD_DEPTH))


def _build_folders(folder: Path, depth: int) -> Iterator[Path]:
    try:
        with os.scandir(folder) as entries:
            names = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False)}
    except OSError:
        return
    if names & {"surefire-reports", "failsafe-reports", "test-results", "CMakeFiles"}:
        yield folder
        if depth < BUILD_DEPTH and (folder.name in ("target", "build") or "CMakeFiles" in names):
            return
    for name in names if depth else ():
        if not name.startswith(".") and name not in ("node_modules", "site-packages", "__pycache__"):
            yield from _build_folders(folder / name, depth - 1)


class Reader:
    """Switches one runner's report on, and reads it."""

    def __init__(self, place: Place) -> None:
        self.place = place

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return {}

    def line(self, line: str) -> None:
        """A line of the command's output."""

    def runs(self) -> list[Report]:
        raise NotImplementedError


class Excerpts:
    """Passages of the output by name, each from where it was begun, in bounded memory."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self._open: str | None = None

    def begin(self, name: str) -> None:
        self._open = name if len(self.texts) < 2000 else None
        if self._open is not None:
            self.texts.setdefault(name, "")

    def end(self) -> None:
        self._open = None

    def add(self, line: str) -> None:
        if self._open is not None:
            text = f"{self.texts[self._open]}{line}\n"
            self.texts[self._open] = text if len(text) <= 3000 else text[:1500] + text[-1500:]

    def get(self, name: str) -> str:
        return self.texts.get(name, "")


def read(file: Path) -> str:
    return "".join(lines(file))


def lines(file: Path) -> Iterator[str]:
    """Nothing if it is missing or not a plain file."""
    try:
        if file.is_file():
            with file.open(encoding="utf-8", errors="replace", newline="\n") as stream:
                yield from stream
    except OSError:
        return


def joined(*values: str | None, separator: str = " ") -> str:
    return separator.join(value for value in values if value)
