"""Choosing a past run, the lead agent and the model."""

import time
from collections.abc import Mapping
from pathlib import Path

from rich.text import Text

from crew.journal import display
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.tui.dialogs import Picker
from crew.tui.theme import Palette, fitted, one_line
from crew.tui.transcript.event_entries import outcome

MOST_RUNS = 200
DEFAULT = "(default)"


def recent_runs(root: Path) -> list[RunState]:
    """It blocks, and so opens the journal anew for whichever thread it is in."""
    journal = Journal(root)
    return [journal.state(run) for run in journal.runs()[:MOST_RUNS]]


def _ago(then: float) -> str:
    seconds = time.time() - then
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size:.0f}{unit} ago" for unit, size in units if seconds >= size), "just now")


def runs(states: list[RunState], width: int, palette: Palette) -> Picker:
    """Each conversation by its latest run, with its earlier ones under it."""
    conversations: dict[str, list[RunState]] = {}
    for state in states:
        conversations.setdefault(state.session or state.id, []).append(state)
    room, items = min(width - 2, 110) - 7, {}
    for group in conversations.values():
        for state in group:
            facts = f" {state.status:<8}{_ago(state.started):>9}  {state.id}"
            name = Text.assemble(
                ("" if state is group[0] else "  └ ", palette.muted),
                palette.mark(outcome(state)[0], moving=False),
                f" {one_line(display.run_title(state, 200))}",
            )
            items[state.id] = Text.assemble(fitted(name, room - len(facts)), (facts, palette.muted))
    return Picker("Runs and conversations", items)


def named(title: str, about: Mapping[str, str], current: str, palette: Palette, hint: str = "") -> Picker:
    """With a `hint`, a name that is not listed can be typed."""
    width = max(map(len, about), default=0) + 2
    items = {
        name: Text.assemble(
            ("● " if name == current else "  ", palette.primary),
            one_line(name).ljust(width),
            (one_line(text), palette.muted),
        )
        for name, text in about.items()
    }
    return Picker(title, items, hint or "Type to filter", free=bool(hint), current=current)
