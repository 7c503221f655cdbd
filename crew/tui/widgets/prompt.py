"""Where the user types."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import OptionList, TextArea

from crew.tui import completion
from crew.tui.history import PromptHistory
from crew.tui.session import Draft
from crew.tui.setup import project_files
from crew.tui.theme import clean, one_line, palette_of

LONG_PASTE = 2000


class Editor(TextArea):
    """A few lines of text. Enter sends them."""

    DEFAULT_CSS = """
    Editor, Editor:focus { height: auto; max-height: 10; padding: 0 1; background: $background; }
    Editor { border: round $line; scrollbar-size-vertical: 1; }
    Editor:focus { border: round $primary; }
    Editor .text-area--placeholder { color: $muted; }
    """
    BINDINGS = [
        Binding("shift+enter,alt+enter,ctrl+j", "new_line", "New line", show=False),
    ]

    @dataclass
    class Sent(Message):
        text: str

    def __init__(self, placeholder: str = "", *, id: str | None = None) -> None:
        super().__init__(placeholder=placeholder, highlight_cursor_line=False, id=id)
        self.cursor_blink = False
        self._pastes: dict[str, str] = {}

    def action_new_line(self) -> None:
        self._type("\n")

    def _type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def _shortened(self, text: str) -> str:
        """A long text stands in the editor as a label, so that typing stays quick."""
        text = clean(text.replace("\r\n", "\n").replace("\r", "\n"))
        if len(text) <= LONG_PASTE:
            return text
        label = f"[pasted text {len(self._pastes) + 1}: {len(text):,} characters]"
        self._pastes[label] = text
        return label

    def put(self, text: str) -> None:
        self.text = self._shortened(text)
        self.move_cursor(self.document.end)

    @property
    def whole(self) -> str:
        text = self.text
        for label, pasted in self._pastes.items():
            text = text.replace(label, pasted)
        return text.strip()

    def send(self) -> None:
        row, column = self.cursor_location
        if self.document[row][:column].endswith("\\"):
            self.replace("\n", (row, column - 1), (row, column), maintain_selection_offset=False)
        elif text := self.whole:
            self.put("")
            self._pastes.clear()
            self.post_message(self.Sent(text))

    def on_key(self, event: events.Key) -> None:
        if self.handle_own(event.key):
            event.stop()
            event.prevent_default()

    def handle_own(self, key: str) -> bool:
        if key == "enter":
            self.send()
        return key == "enter"

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.paste(event.text)

    def paste(self, text: str) -> None:
        self._type(self._shortened(text))


class Suggestions(OptionList, can_focus=False):
    DEFAULT_CSS = """
    Suggestions {
        display: none; height: auto; max-height: 8; border: none; margin: 0 1; padding: 0 1; background: $surface;
        text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1;
        & > .option-list--option-highlighted { background: $block-cursor-background; }
    }
    """


class PromptEditor(Editor):
    """Adds history, completion and attachments."""

    class RecallQueued(Message):
        """Up was pressed while messages wait."""

    def __init__(self, root: Path, history: PromptHistory, commands: Callable[[], Mapping[str, str]]) -> None:
        super().__init__()
        self.suggestions = Suggestions()
        self.attachments: list[str] = []
        self.has_waiting = False
        self._root, self._past, self._commands = root, history, commands
        self._files: list[str] = []
        self._listed = 0.0
        self._completions: list[str] = []
        self._settled = ""
        """A text for which nothing is offered: it was dismissed, or came from the history."""

    def _word(self) -> str:
        return completion.being_typed(self.get_text_range((0, 0), self.cursor_location))

    def on_text_area_selection_changed(self) -> None:
        self.offer()

    def on_text_area_changed(self) -> None:
        self.offer()

    def offer(self) -> None:
        word = "" if self.text == self._settled else self._word()
        if not word and not self._completions:
            return
        if word.startswith("@") and time.monotonic() - self._listed > 10:
            self._listed = time.monotonic()
            self.run_worker(self._list_files())
        found = completion.commands(word, self._commands()) if word.startswith("/") else []
        found = completion.files(word, self._files) if word.startswith("@") else found
        if (offers := [name for name, _ in found]) != self._completions:
            self._completions, muted = offers, palette_of(self).muted
            lines = [Text.assemble(f"{one_line(name):<14} ", (one_line(about), muted)) for name, about in found]
            self.suggestions.set_options(lines).highlighted = 0 if lines else None
            self.suggestions.display = bool(lines)

    async def _list_files(self) -> None:
        self._files = await asyncio.to_thread(project_files, self._root)
        self.offer()

    def accept(self, number: int) -> None:
        row, column = self.cursor_location
        start = row, column - len(self._word())
        self.replace(f"{clean(self._completions[number])} ", start, (row, column), maintain_selection_offset=False)
        self.offer()

    def handle_own(self, key: str) -> bool:
        if key in {"enter", "tab", "up", "down", "escape"}:
            self.offer()  # fast typing gets here before the events for its own changes
        chosen = self.suggestions.highlighted or 0
        match key:
            case "up" | "down" if self._completions:
                self.suggestions.highlighted = (chosen + (1 if key == "down" else -1)) % len(self._completions)
            case "tab" | "enter" if self._completions and (key == "tab" or self._completions[chosen] != self._word()):
                self.accept(chosen)
            case "escape" if self._completions:
                self._settled = self.text
                self.offer()
            case "up" if self.has_waiting and not self.text:
                self.post_message(self.RecallQueued())
            case "up" if self.navigator.is_first_wrapped_line(self.cursor_location):
                self._recall(1)
            case "down" if self.navigator.is_last_wrapped_line(self.cursor_location):
                self._recall(-1)
            case "backspace" if self.attachments and not self.text:
                self.attachments.pop()
            case _:
                return super().handle_own(key)
        return True

    def _recall(self, back: int) -> None:
        if (text := self._past.step(back, self.whole)) is not None:
            self.put(text)
            self._settled = self.text

    def paste(self, text: str) -> None:
        if not self.attach(text):
            super().paste(text)

    def attach(self, name: str) -> bool:
        if (file := completion.media_file(name, self._root)) and str(file) not in self.attachments:
            self.attachments.append(str(file))
        return file is not None

    def draft(self, text: str) -> Draft:
        """The message for a text that was just sent."""
        files = dict.fromkeys([*self.attachments, *completion.mentioned_media(text, self._root)])
        self.attachments = []
        return Draft(text, list(files))

    def restore(self, draft: Draft) -> None:
        self.put(f"{draft.text}\n\n{self.whole}".strip())
        self._settled = self.text
        self.attachments = list(dict.fromkeys([*draft.attachments, *self.attachments]))

    def on_editor_sent(self, event: Editor.Sent) -> None:
        self._past.add(event.text)


class Prompt(Vertical):
    DEFAULT_CSS = "Prompt { height: auto; }"

    def __init__(self, editor: PromptEditor) -> None:
        super().__init__()
        self._editor = editor

    def compose(self) -> ComposeResult:
        yield self._editor.suggestions
        yield self._editor

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._editor.accept(event.option_index)
