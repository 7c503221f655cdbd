"""One agent on the whole screen, from its first word."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from crew.journal import display
from crew.journal import events as ev
from crew.tui.feed import Reader
from crew.tui.screens.page import Page
from crew.tui.theme import one_line, spread
from crew.tui.transcript.entries import Log
from crew.tui.transcript.event_entries import TranscriptBuilder
from crew.tui.transcript.view import Transcript
from crew.tui.widgets import bars, lanes, steering
from crew.tui.widgets.board import cost_of, state_of


class Zoom(Page):
    DEFAULT_CSS = "Zoom Transcript { border-top: solid $line; border-bottom: solid $line; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *steering.KEYS,
        Binding("left", "turn(-1)", "Previous", show=False),
        Binding("right", "turn(1)", "Other tasks", key_display="←→"),
    ]

    def __init__(self, task: str) -> None:
        super().__init__()
        assert self.crew.desk.feed
        self._state = self.crew.desk.feed.state
        self._facts, self._todos, self._status, self._transcript = (
            bars.Lines(),
            bars.Lines(),
            bars.Lines(),
            Transcript(),
        )
        self._turn_to(task)

    def _turn_to(self, name: str) -> None:
        self.heading, self._watched, teller = name, self._state.tasks[name], TranscriptBuilder(Log())

        def take(event: ev.Event) -> None:
            if getattr(event, "task", None) == name or isinstance(event, ev.RunEnded):
                teller.tell(event)

        self._reader, self._told = Reader(self.crew.journal, self._state.id, take), teller.log
        self._transcript.show(Log())

    def body(self) -> ComposeResult:
        yield from (self._facts, self._transcript, self._todos, self._status)

    def _read(self) -> None:
        self._reader.read()
        if self._reader.behind:
            self.call_later(self._read)
        elif self._transcript.shown is not self._told:
            self._transcript.show(self._told)

    def tick(self) -> None:
        task, ink = self._watched, self.crew.ink
        self._read()
        self._transcript.sync()
        state = Text.assemble(ink.mark(task.status), " ", (state_of(task, self._state), ink.status(task.status)))
        needs = f"needs {', '.join(task.depends_on)} · " if task.depends_on else ""
        figures = Text(f"{bars.whole_seconds(display.task_time(task))}  {cost_of(task)}", ink.muted)
        about = Text.assemble(state, "  ", (needs, ink.muted), one_line(task.prompt))
        self._facts.set(spread(about, figures, self._facts.room))
        self._todos.set(*bars.todos(task, 5, ink), *bars.waiting(self._state, task.notes, [], self._todos.room, ink))
        self._status.set(bars.status(task.agent, task.model or "", self._state, task, self._status.room, ink))

    def action_turn(self, by: int) -> None:
        names = [task.id for task, _ in lanes.ordered(self._state.tasks)]
        self._turn_to(names[(names.index(self._watched.id) + by) % len(names)])
        self.redraw()

    def action_steer(self, how: str) -> None:
        steering.steer(self.crew, how, self._watched)
