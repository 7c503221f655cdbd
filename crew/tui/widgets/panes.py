"""A live pane for each running agent, side by side."""

import math

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.containers import Grid

from crew.journal import display
from crew.journal.state import TaskState
from crew.tui.feed import Feed
from crew.tui.theme import palette_of
from crew.tui.transcript.view import Transcript
from crew.tui.widgets import steering
from crew.tui.widgets.bars import whole_seconds
from crew.tui.widgets.board import state_of

SMALLEST = (28, 6)
MOST = 24
DRAWN_AT_ONCE = 3
"""Panes take turns, so that no frame holds up a key for long."""


class Pane(Transcript, inherit_bindings=False):
    DEFAULT_CSS = """
    Pane { height: 100%; padding: 0 1; border: round $line; border-title-color: $foreground; }
    Pane { border-subtitle-color: $muted; }
    Pane:focus { border: round $primary; }
    """
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("left,up,k", "app.focus_previous", show=False),
        Binding("right,down,j", "app.focus_next", show=False),
        steering.ZOOM,
        *steering.KEYS,
    ]

    def __init__(self) -> None:
        super().__init__(brief=True)
        self.watched: TaskState | None = None
        self._titles: object = None

    def follow(self, feed: Feed) -> bool:
        """Returns whether it has to be drawn again."""
        if (task := self.watched) is None or task.id not in feed.tails:
            return False
        if self.shown is not (log := feed.tails[task.id].log):
            self.show(log)
        palette, took = palette_of(self), whole_seconds(display.task_time(task))
        titles = task.id, state_of(task, feed.state), took, palette.dark
        if retitled := titles != self._titles:
            self._titles = titles
            agent = "" if task.id.startswith(task.agent) else f" {task.agent}"
            mark = palette.mark(task.status, moving=False)
            self.border_title = Text.assemble(mark, (f" {task.id}", palette.strong), (agent, palette.muted))
            self.border_subtitle = Text(f"{titles[1]} {took}")
        return self.sync() or retitled

    def action_steer(self, how: str) -> None:
        self.post_message(steering.Steer(how, self.watched))

    def on_click(self, event: events.Click) -> None:
        self.action_steer("zoom")


class Panes(Grid):
    DEFAULT_CSS = "Panes { height: 1fr; grid-rows: 1fr; grid-columns: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self._panes: list[Pane] = []
        self._turn = 0
        self._arranged: object = None

    def follow(self, feed: Feed) -> None:
        if (arranged := (feed, feed.version, self.size)) != self._arranged:
            self._arranged = arranged
            self._arrange(feed)
        drawn = 0
        for _ in self._panes:
            self._turn = (self._turn + 1) % len(self._panes)
            drawn += self._panes[self._turn].follow(feed)
            if drawn == DRAWN_AT_ONCE:
                break

    def _arrange(self, feed: Feed) -> None:
        """An agent keeps its pane while it works, and while the user is on it. Spare panes show who finished last."""
        width, height = self.size
        across, down = max(width // SMALLEST[0], 1), max(height // SMALLEST[1], 1)
        tasks = [task for name in feed.tails if (task := feed.state.tasks[name]) is not feed.lead]
        held = {id(pane.watched): pane for pane in self._panes}
        tasks.sort(
            key=lambda task: (
                not (id(task) in held and held[id(task)].has_focus),
                task.status != "running",
                -(task.ended or 0),
                id(task) not in held,
            )
        )
        working = sum(task.status == "running" for task in tasks)
        count = min(max(working, 4 if down > 2 else 2), len(tasks), across * down, MOST)
        shapes = [(n, math.ceil(count / n) or 1) for n in range(1, across + 1) if math.ceil(count / n) <= down]
        columns, rows = max(shapes, key=lambda shape: min(width / shape[0] / 4, height / shape[1]))
        wanted = tasks[: min(columns * rows, MOST)]
        while len(self._panes) < len(wanted):
            self._panes.append(Pane())
            self.mount(self._panes[-1])
        ids = set(map(id, wanted))
        for pane in sorted(self._panes, key=lambda pane: id(pane.watched) in ids)[: len(self._panes) - len(wanted)]:
            self._panes.remove(pane)
            pane.remove()
        unplaced = (task for task in wanted if id(task) not in held)
        for pane in self._panes:
            if id(pane.watched) not in ids:
                pane.watched = next(unplaced)
                pane.follow(feed)
        if (self.styles.grid_size_columns, self.styles.grid_size_rows) != (columns, rows):
            self.styles.grid_size_columns, self.styles.grid_size_rows = columns, rows
            self.refresh(layout=True)
