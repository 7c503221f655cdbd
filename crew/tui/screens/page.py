"""What the app's full screens share."""

from typing import cast

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, TextArea

from crew.tui.base_app import BaseApp
from crew.tui.theme import clean
from crew.tui.widgets import bars


class Page(Screen[None]):
    """A title bar, a body and the keys. Esc goes back."""

    DEFAULT_CSS = "Page > #title { background: $surface; }"
    BINDINGS = [
        Binding("escape", "back", "Back"),
        Binding("ctrl+o", "app.go('inbox')", show=False),
        Binding("f1", "app.go('help')", show=False),
    ]
    heading = ""

    def __init__(self) -> None:
        super().__init__()
        self._title_bar = bars.Lines(id="title")

    @property
    def crew(self) -> BaseApp:
        return cast(BaseApp, self.app)

    def compose(self) -> ComposeResult:
        yield self._title_bar
        yield from self.body()
        yield Footer(compact=True, show_command_palette=False)

    def body(self) -> ComposeResult:
        yield from ()

    def tick(self) -> None:
        """Called many times a second while the page is in view, after the journal has been read."""

    def redraw(self) -> None:
        self.tick()
        app, bar, feed = self.crew, self._title_bar, self.crew.session.feed
        bar.set(bars.title(app.root, self.heading, feed.state if feed else None, bar.room, app.palette))

    def on_mount(self) -> None:
        self.call_next(self.redraw)

    def action_back(self) -> None:
        if self.is_current:  # two quick keys must not close it twice
            self.dismiss()


class EditorPage(Page):
    BINDINGS = [
        Binding("ctrl+s", "save", "Save", priority=True),
        Binding("escape", "back", "Back", priority=True),
    ]

    def __init__(self, text: str) -> None:
        super().__init__()
        self.area, self.saved = TextArea(clean(text), show_line_numbers=True, classes="framed"), False

    def body(self) -> ComposeResult:
        yield self.area

    def action_save(self) -> None:
        self.saved = True
        self.dismiss()
