"""The widget that shows a tab: its rows, the chosen one's text, its buttons and its editor."""

from dataclasses import dataclass

from rich.text import Text
from textual.containers import Horizontal, ItemGrid, Vertical
from textual.message import Message
from textual.widgets import Button, OptionList

from crew.tui.screens.project.rows import Row, Trigger
from crew.tui.theme import one_line, palette_of, spread
from crew.tui.transcript.entries import Log
from crew.tui.transcript.view import Transcript
from crew.tui.widgets.prompt import Editor

FRAME = 4
"""The list's border and padding."""


class ActionButton(Button):
    def __init__(self, trigger: Trigger) -> None:
        super().__init__(Text(one_line(trigger.label)), compact=True)
        self.trigger = trigger


class TabView(Vertical):
    DEFAULT_CSS = """
    TabView > Horizontal { height: 1fr; }
    TabView OptionList.framed { height: 100%; max-height: 100%; }
    TabView Transcript { width: 1fr; }
    TabView #side { width: 30%; }
    TabView ItemGrid { height: auto; max-height: 6; overflow-y: auto; padding: 0 1 0 0; grid-rows: 1; }
    TabView ActionButton { width: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    @dataclass
    class Chosen(Message):
        trigger: Trigger
        text: str = ""

    def __init__(self) -> None:
        self._list, self._buttons, self.editor = OptionList(classes="framed"), ItemGrid(stretch_height=False), Editor()
        self._texts = {follow: Transcript(follow=follow).add_class("framed") for follow in (False, True)}
        self._side = Transcript(id="side").add_class("framed")
        self._side.border_title, self._side.display = "Timeline", False
        for widget in (self._side, self._list, self._buttons, *self._texts.values()):
            widget.can_focus = False
        super().__init__(Horizontal(self._list, *self._texts.values(), self._side), self._buttons, self.editor)
        self._tab, self._rows = "", list[Row]()
        self._at: dict[str, str] = {}
        self._wanted: dict[str, str | None] = {}
        self._drafts: dict[tuple[str, str], str] = {}
        self._shown: tuple[str, str] = ("", "")
        self._offered: list[Trigger] = []
        self._labels: list[Text] = []
        self._typing: Trigger | None = None
        self._read: object = None

    def point(self, key: str) -> None:
        self._at[self._tab] = key
        self._draw()

    def show(self, tab: str, rows: list[Row], side: Log | None = None) -> None:
        self._side.display = side is not None
        if side:
            self._side.shown = side
            self._side.refresh()
        self._tab, self._rows = tab, rows
        wanted = next((row.key for row in rows if row.wanted), None)
        if wanted != self._wanted.get(tab) and not (self.editor.text and self._shown[0] == tab):
            self._wanted[tab], self._at[tab] = wanted, wanted or rows[0].key
        self._draw()

    @property
    def _number(self) -> int:
        return next((number for number, row in enumerate(self._rows) if row.key == self._at.get(self._tab)), 0)

    def _label(self, row: Row, width: int) -> Text:
        palette = palette_of(self)
        mark = Text.assemble(palette.mark(row.status, moving=False), " ") if row.status else Text()
        left = Text.assemble("  " * row.nested, mark, one_line(row.label))
        fits = not row.nested or left.cell_len + len(row.aside) < width
        return spread(left, Text(one_line(row.aside) * fits, palette.muted), width)

    def _draw(self) -> None:
        row, room = self._rows[self._number], min(self.app.size.width // 3 - 1, 48)
        needed = max(2 * each.nested + 2 * bool(each.status) + len(f"{each.label} {each.aside}") for each in self._rows)
        width = min(needed + 1, room)
        self._list.styles.width = width + FRAME + 1  # and a scrollbar
        self._list.display = len(self._rows) > 1
        if (labels := [self._label(each, width) for each in self._rows]) != self._labels:
            self._labels = labels
            self._list.set_options(labels)
        self._list.highlighted = self._number
        moved = self._shown != (self._tab, row.key)
        if moved:
            self._drafts[self._shown], self._shown = self.editor.whole, (self._tab, row.key)
            self.editor.put(self._drafts.pop(self._shown, ""))
        self._draw_text(row, row.text(), moved)
        self.editor.display, self.editor.placeholder = bool(row.typing), row.typing.label if row.typing else ""
        self._typing = row.typing
        if moved or row.buttons != self._offered:
            self._offered = row.buttons
            self._buttons.remove_children()
            self._buttons.mount_all(map(ActionButton, row.buttons))
            self.rest()
        longest = max((len(trigger.label) for trigger in row.buttons), default=0)
        self._buttons.min_column_width = self._buttons.max_column_width = min(longest + 5, self.app.size.width - 2)

    def _draw_text(self, row: Row, log: Log, moved: bool) -> None:
        text = self._texts[row.follow]
        text.display, self._texts[not row.follow].display = True, False
        text.border_title = Text(one_line(row.label))
        read = [(each.kind, each.title, each.text, each.status, each.diff) for each in log.entries]
        if moved:
            text.show(log)
        elif read != self._read:
            text.shown = log  # keeps the reader's place
            text.refresh()
        self._read = read

    def rest(self) -> None:
        """The focus leaves the buttons whenever they change, so that no key presses one that it was not meant for."""
        self.screen.set_focus(self.editor if self._typing else None)

    def on_resize(self) -> None:
        if self._rows:
            self.call_after_refresh(self._draw)

    def move(self, rows: int) -> None:
        if len(self._rows) == 1:
            self._texts[self._rows[0].follow].move(rows)
        else:
            self.point(self._rows[max(min(self._number + rows, len(self._rows) - 1), 0)].key)

    def page(self, pages: int) -> None:
        self._texts[self._rows[self._number].follow].action_page(pages)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.move(event.option_index - self._number)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if isinstance(event.button, ActionButton) and event.button.trigger in self._offered:
            self.rest()
            self.post_message(self.Chosen(event.button.trigger))

    def on_editor_sent(self, event: Editor.Sent) -> None:
        if self._typing:
            self.post_message(self.Chosen(self._typing, event.text))
