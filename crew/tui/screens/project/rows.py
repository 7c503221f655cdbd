"""What a tab is made of: rows, each with a text to read, buttons, and perhaps something to type."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from crew.config.load import Config
from crew.journal.store import Journal
from crew.tui.theme import one_line
from crew.tui.transcript import diffs
from crew.tui.transcript.entries import Log, LogEntry, note
from crew.workflows.project.overview import Overview

WHOLE = 20_000_000


@dataclass(frozen=True)
class TabData:
    view: Overview
    journal: Journal
    config: Config
    """As it is in force for the project."""


@dataclass(frozen=True)
class Trigger:
    """A button, or what typed text does."""

    label: str
    action: str
    """One of the project's, or with a colon before it one of the page's own."""
    payload: dict[str, Any] = field(default_factory=dict)
    into: tuple[str, ...] = ("text",)
    """Where in the payload typed text goes."""
    asks: str = ""
    """A button asks this first, for its text."""
    then: str = ""
    """The tab to open afterwards."""

    def filled(self, text: str) -> dict[str, Any]:
        value: Any = text
        for key in reversed(self.into):
            value = {key: value}
        return self.payload | value if text else self.payload


@dataclass(frozen=True)
class Row:
    key: str
    label: str
    text: Callable[[], Log]
    buttons: list[Trigger] = field(default_factory=list)
    typing: Trigger | None = None
    status: str = ""
    aside: str = ""
    nested: bool = False
    wanted: bool = False
    """The cursor goes to the first such row, whenever that is another."""
    follow: bool = False
    """Its text is read from the end."""


def markdown(text: str) -> Log:
    return Log(WHOLE).say(text)


def only(text: str, *buttons: Trigger) -> list[Row]:
    """A tab that has nothing to show yet."""
    return [Row("nothing", "", lambda: Log().add(note(text)), list(buttons))]


def with_diff(log: Log, patch: str) -> Log:
    for file in diffs.by_file(patch):
        log.add(LogEntry("rule", title=one_line(file.path)), *file.entries())
    return log
