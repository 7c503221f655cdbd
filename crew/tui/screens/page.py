"""What the app's full screens share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.screen import Screen
from textual.widgets import Footer

from crew.tui.widgets import bars

if TYPE_CHECKING:
    from crew.tui.app import CrewApp

    Crew: TypeAlias = CrewApp
else:
    Crew = Any


@dataclass(frozen=True)
class Action:
    name: str
    """What follows the slash. Without `screen`, it calls the function of that name in `crew.tui.deeds`."""
    title: str
    help: str
    key: str = ""
    screen: str = ""
    """`module:Class`, imported on first use and made with no arguments."""
    shown: bool = False
    """Whether the footer shows its key."""


def crew_of(node: DOMNode) -> Crew:
    return cast(Crew, node.app)


class Page(Screen[None]):
    """A title bar, a body and the keys. Esc goes back."""

    DEFAULT_CSS = "Page > #title { background: $surface; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("ctrl+o", "app.go('inbox')", show=False),
        Binding("f1", "app.go('help')", show=False),
    ]
    heading = ""

    def __init__(self) -> None:
        super().__init__()
        self._title_bar = bars.Lines(id="title")

    @property
    def crew(self) -> Crew:
        return crew_of(self)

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
        app, bar = self.crew, self._title_bar
        bar.set(bars.title(app.root, self.heading, app.desk.feed.state if app.desk.feed else None, bar.room, app.ink))

    def on_mount(self) -> None:
        self.call_next(self.redraw)

    def action_back(self) -> None:
        if self.is_current:  # two quick keys must not close it twice
            self.dismiss()
