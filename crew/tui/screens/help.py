"""Every key and command."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from crew.tui.actions import ACTIONS
from crew.tui.screens.page import Page
from crew.tui.theme import one_line

KEYS = {
    "In the prompt": {
        "enter": "Send. While agents work, the message is queued",
        "ctrl+j": "New line; so are shift+enter, and \\ then enter",
        "↑ ↓": "Earlier messages; ↑ also takes back a queued one",
        "@  /": "Complete a file or a command; @image.png attaches it",
        "pgup pgdn": "Scroll the conversation; esc returns to its end",
        "tab": "Move to the conversation, the tasks and the panes",
        "ctrl+c": "Clear the prompt, else stop or pause the run, else quit",
        "ctrl+p": "The command palette",
    },
    "In a conversation": {
        "↑ ↓ home end": "Move",
        "enter, click": "Open or close a tool call, a check or a thought",
        "c": "Copy the block; or drag to select, then ctrl+c",
    },
    "On a task or a pane": {
        "enter": "Zoom to the whole screen; there ← → change task",
        "n": "Send the agent a note",
        "x  r": "Cancel the task; retry it",
    },
    "In the inbox and the review": {
        "1 … 9": "Give that answer; tab reaches the text box",
        "a  u": "Apply the result; undo it",
    },
}


class Help(Page):
    DEFAULT_CSS = "Help VerticalScroll { padding: 0 2; } Help Static { max-width: 110; margin-top: 1; }"
    heading = "Help"

    def _section(self, title: str, rows: Iterable[tuple[str, str]]) -> Static:
        palette = self.crew.palette
        table = Table.grid(padding=(0, 1))
        table.add_column(width=18, style=palette.code)
        table.add_column()
        for keys, does in rows:
            table.add_row(Text(keys), Text(does))
        heading = Table.grid()
        heading.add_row(Text(title, palette.accent + palette.strong))
        heading.add_row(table)
        return Static(heading)

    def body(self) -> ComposeResult:
        own = self.crew.setup.commands if self.crew.setup else {}
        actions = [(f"{'/' + name:<10}{action.key}", action.help) for name, action in ACTIONS.items()]
        with VerticalScroll():
            yield from (self._section(title, rows.items()) for title, rows in KEYS.items())
            yield self._section("The app's commands", actions)
            if own:
                yield self._section(
                    "Saved requests", [(f"/{name}", one_line(command.about)) for name, command in own.items()]
                )
