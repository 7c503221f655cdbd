"""One agent on the whole screen, from the start."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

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
    BINDINGS = [
        *steering.KEYS,
        Binding("left", "turn(-1)", "Previous", show=False),
        Binding("right", "turn(1)", "Other tasks", key_display="←→"),
    ]

    def __init__(self, task: str) -> None:
        super().__init__()
        assert self.crew.session.feed
        self._state = self.crew.session.feed.state
        self._facts, self._todos, self._status = bars.Lines(), bars.Lines(), bars.Lines()
        self._transcript = Transcript()
        self._switch_to(task)

    def _switch_to(self, name: str) -> None:
        self.heading, self._watched, builder = name, self._state.tasks[name], TranscriptBuilder(Log())

        def take(event: ev.Event) -> None:
            if getattr(event, "task", None) == name or isinstance(event, ev.RunEnded):
                builder.apply(event)

        self._reader, self._full_log = Reader(self.crew.journal, self._state.id, take), builder.log
        self._transcript.show(Log())

    def body(self) -> ComposeResult:
        yield from (self._facts, self._transcript, self._todos, self._status)

    def _read(self) -> None:
        self._reader.read()
        if self._reader.behind:
            self.call_later(self._read)
        elif self._transcript.shown is not self._full_log:
            self._transcript.show(self._full_log)

    def tick(self) -> None:
        task, palette = self._watched, self.crew.palette
        self._read()
        self._transcript.sync()
        state = palette.marked(task.status, state_of(task, self._state))
        needs = f"needs {', '.join(task.depends_on)} · " if task.depends_on else ""
        figures = Text(f"{bars.whole_seconds(display.task_time(task))}  {cost_of(task)}", palette.muted)
        about = Text.assemble(state, "  ", (needs, palette.muted), one_line(task.prompt))
        self._facts.set(spread(about, figures, self._facts.room))
        waiting = bars.waiting(self._state, task.notes, [], self._todos.room, palette)
        self._todos.set(*bars.todos(task, 5, palette), *waiting)
        self._status.set(bars.status(task.agent, task.model or "", self._state, task, self._status.room, palette))

    def action_turn(self, by: int) -> None:
        names = [task.id for task, _ in lanes.ordered(self._state.tasks)]
        self._switch_to(names[(names.index(self._watched.id) + by) % len(names)])
        self.redraw()

    def action_steer(self, how: str) -> None:
        self.post_message(steering.Steer(how, self._watched))
