"""Small dialogs. Only the user's own keys open one, and Esc closes each with None."""

from collections.abc import Mapping

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static
from textual.widgets.option_list import Option

from crew.tui.theme import clean, one_line
from crew.tui.widgets.prompt import Editor


def scroll_keys(action: str, page: int) -> list[BindingType]:
    """Up, down and the page keys, each calling the action with its number of rows."""
    rows = {"up": -1, "down": 1, "pageup": -page, "pagedown": page}
    return [Binding(key, f"{action}({count})", show=False) for key, count in rows.items()]


class Dialog(ModalScreen[str | None]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 70%; }
    Dialog > Vertical {
        width: 72; max-width: 100%; height: auto; max-height: 100%; padding: 1 2; background: $background;
        border: round $primary; border-title-style: bold; border-subtitle-color: $muted;
    }
    """
    BINDINGS = [Binding("escape", "close", "Close")]
    keys = "esc closes"

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title, box.border_subtitle = Text(one_line(self._heading)), self.keys
            yield from self.body()

    def body(self) -> ComposeResult:
        yield from ()

    def close(self, result: str | None) -> None:
        if self.is_current:  # two quick keys must not close it twice
            self.dismiss(result)

    def action_close(self) -> None:
        self.close(None)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.close(None)


class Choice(Dialog):
    """Buttons, by the name that each gives back. The first has the focus, so it should be the harmless one."""

    DEFAULT_CSS = """
    Choice VerticalScroll { height: auto; max-height: 60vh; }
    Choice Horizontal { height: 1; margin-top: 1; align-horizontal: right; }
    """
    BINDINGS = [
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
        *scroll_keys("read", 12),
    ]
    keys = "←→ choose · enter confirms · esc closes"

    def __init__(self, title: str, text: str, choices: Mapping[str, str]) -> None:
        super().__init__(title)
        self._text, self._choices = text, choices

    def body(self) -> ComposeResult:
        yield VerticalScroll(Static(clean(self._text), markup=False), can_focus=False)
        with Horizontal():
            for name, label in self._choices.items():
                yield Button(Text(one_line(label)), name=name, compact=True)

    def on_mount(self) -> None:
        def hint(overflows: bool) -> None:
            self.query_one(Vertical).border_subtitle = "↑↓ read on · " * overflows + self.keys

        self.watch(self.query_one(VerticalScroll), "show_vertical_scrollbar", hint)

    def action_read(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.close(event.button.name)


class Ask(Dialog):
    keys = "enter sends · ctrl+j new line · esc closes"

    def __init__(self, title: str, placeholder: str = "") -> None:
        super().__init__(title)
        self._placeholder = placeholder

    def body(self) -> ComposeResult:
        yield Editor(self._placeholder)

    def on_editor_sent(self, event: Editor.Sent) -> None:
        self.close(event.text)


class Picker(Dialog):
    """A list to filter by typing. With `free`, what is typed can itself be the answer."""

    DEFAULT_CSS = """
    Picker { align-vertical: top; }
    Picker > Vertical { width: 110; margin: 2 1 0 1; padding: 0 1; }
    Picker Input, Picker Input:focus { height: 2; border: none; border-bottom: solid $line; padding: 0 1; }
    Picker OptionList { height: auto; max-height: 65vh; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS = scroll_keys("move", 10)
    keys = "↑↓ choose · enter picks · esc closes"

    def __init__(
        self, title: str, items: Mapping[str, Text], hint: str = "Type to filter", free: bool = False, current: str = ""
    ) -> None:
        super().__init__(title)
        self._items, self._hint, self._free, self._current = items, hint, free, current
        self._list = OptionList(compact=True)
        self._list.can_focus = False
        self._typed: str | None = None

    def body(self) -> ComposeResult:
        yield Input(placeholder=self._hint)
        yield self._list

    def on_mount(self) -> None:
        self._filter("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter(event.value.strip())

    def _filter(self, typed: str) -> None:
        if typed == self._typed:
            return
        self._typed, words = typed, typed.lower().split()
        found = {key: line for key, line in self._items.items() if all(word in line.plain.lower() for word in words)}
        if self._free and typed and typed not in found:
            found[typed] = Text(f"Use “{one_line(typed)}”")
        found = dict(sorted(found.items(), key=lambda item: item[0] != typed or item[0] not in self._items))
        options = [Option(line, key) for key, line in found.items()]
        self._list.set_options(options or [Option("Nothing matches.", disabled=True)])
        self._list.highlighted = (
            list(found).index(self._current) if self._current in found and not typed else 0 if found else None
        )

    def action_move(self, rows: int) -> None:
        if self._list.highlighted is not None:
            self._list.highlighted += rows

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._filter(event.value.strip())
        self._list.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.close(event.option_id)
