"""The task graph, with the merge queue and the checks under it."""

from itertools import zip_longest

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from crew.journal import display
from crew.journal.state import RunState, TaskState
from crew.tui.feed import Feed
from crew.tui.theme import Palette, fitted, one_line, palette_of
from crew.tui.transcript.render import segments
from crew.tui.widgets import lanes, steering
from crew.tui.widgets.bars import whole_seconds

FRAME = 6
"""The rows that are no task's: the border, the heading, and three at the foot."""


def state_of(task: TaskState, state: RunState) -> str:
    if any(asked.task == task.id for asked in state.questions.values()):
        return "asks you"
    return (task.stage or task.status) + (f" ×{task.attempts}" if task.attempts > 1 else "")


def cost_of(task: TaskState) -> str:
    usage = task.usage
    return display.cost(usage) if usage.billed_usd else f"{display.count(usage.tokens)} tok" if usage.tokens else ""


class Board(Widget, can_focus=True):
    DEFAULT_CSS = """
    Board { height: auto; border: round $line; border-title-color: $accent; padding: 0 1; }
    Board { border-title-style: bold; border-subtitle-color: $muted; }
    Board:focus { border: round $primary; }
    """
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("home,g", "move(-1000000)", show=False),
        Binding("end,G", "move(1000000)", show=False),
        steering.ZOOM,
        *steering.KEYS,
    ]

    def __init__(self) -> None:
        super().__init__()
        self._feed: Feed | None = None
        self._rows: list[tuple[TaskState, str, int]] = []
        self._cursor = self._first = self._longest = self._model_width = self._room = 0
        self._texts: list[Text] = []

    @property
    def chosen(self) -> TaskState | None:
        return self._rows[self._cursor][0] if self._rows else None

    def follow(self, feed: Feed, most: int | None = None) -> None:
        """Show the run as it now is, in at most `most` rows."""
        tasks = feed.state.tasks
        if feed is not self._feed or len(tasks) != len(self._rows):
            chosen, order = self.chosen, lanes.ordered(tasks)
            margins = lanes.margins({task.id: task.depends_on for task, _ in order})
            self._rows = [(task, margin, depth) for (task, depth), margin in zip(order, margins, strict=True)]
            self._cursor = next((n for n, row in enumerate(self._rows) if row[0] is chosen), self._first_running(feed))
            self._longest = max((len(row[1]) + 2 * row[2] + len(row[0].id) + 3 for row in self._rows), default=0)
        self._feed = feed
        self.styles.height = min(len(self._rows) + FRAME, most or self.app.size.height // 2)
        self._compose_texts()

    def _first_running(self, feed: Feed) -> int:
        rows = (n for n, (task, _, _) in enumerate(self._rows) if task.status == "running" and task is not feed.lead)
        return next(rows, min(self._cursor, max(len(self._rows) - 1, 0)))

    def _compose_texts(self) -> None:
        if not self._feed or not self.size:
            return
        state, palette, room = self._feed.state, palette_of(self), max(self.size.height + 2 - FRAME, 1)
        if not self.has_focus:
            self._cursor = self._first_running(self._feed)
        if not self.has_focus or room != self._room:
            self._first, self._room = self._cursor - 1, room
        self._first = max(min(self._first, self._cursor, len(self._rows) - room), self._cursor - room + 1, 0)
        self._model_width = min(max(5, *(len(task.model or "") for task, _, _ in self._rows), 0), 30)
        heading = ["task", "agent", "state", "model", "time", "cost", "doing"]
        texts = [self._columns([Text(name, palette.muted) for name in heading])]
        texts += [self._row(n, self._feed, palette) for n in range(len(self._rows))[self._first : self._first + room]]
        about = _about(self.chosen, palette) if self.has_focus else Text()
        texts += [about, _queue(state, palette), _checks(state, palette)]
        if changed := [y for y, pair in enumerate(zip_longest(texts, self._texts)) if pair[0] != pair[1]]:
            self._texts = texts
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))
        done, hidden = sum(task.status == "done" for task in state.tasks.values()), len(self._rows) - room
        titles = f"Tasks {done}/{len(self._rows)}", f"↕ {hidden} more" if hidden > 0 else ""
        if titles != (self.border_title, self.border_subtitle or ""):
            self.border_title, self.border_subtitle = titles

    def _columns(self, cells: list[Text]) -> Text:
        width = self.size.width
        name = max(min(self._longest, width // 3), 8)
        rest = width - name - 42
        model = rest if rest < self._model_width + 14 else self._model_width
        cells[4].align("right", 6)
        cells[5].align("right", 9)
        widths = [name, 10, 12, model, 6, 9, rest - model - 2]
        cells[6].pad_left(1)
        return Text(" ").join(fitted(cell, size) for cell, size in zip(cells, widths, strict=True) if size > 3)

    def _row(self, number: int, feed: Feed, palette: Palette) -> Text:
        task, margin, depth = self._rows[number]
        state = state_of(task, feed.state)
        doing = feed.doing.get(task.id, "") if task.stage == "working" else task.error or task.result or task.prompt
        indent = "  " * (depth - 1) + "└ " if depth else ""
        line = self._columns(
            [
                Text.assemble(
                    (margin + " " * bool(margin) + indent, palette.muted), palette.mark(task.status), f" {task.id}"
                ),
                Text(task.agent, palette.muted),
                Text(state, palette.warn + palette.strong if state == "asks you" else palette.status(task.status)),
                Text(one_line(task.model or ""), palette.muted),
                Text(whole_seconds(display.task_time(task))),
                Text(cost_of(task)),
                Text(one_line(doing), palette.muted),
            ]
        )
        if self.has_focus and number == self._cursor:
            line = fitted(line, self.size.width)
            line.stylize(palette.cursor)
        return line

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        text = self._texts[y] if y < len(self._texts) else Text()
        return Strip(segments(fitted(text, self.size.width))).apply_style(self._base)

    def on_resize(self) -> None:
        self._compose_texts()

    def action_move(self, rows: int) -> None:
        self._cursor = max(min(self._cursor + rows, len(self._rows) - 1), 0)
        self._compose_texts()

    def action_steer(self, how: str) -> None:
        self.post_message(steering.Steer(how, self.chosen))

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and 0 < at.y < len(self._texts) - 3:
            self.action_move(self._first + at.y - 1 - self._cursor)
            if event.chain > 1:
                self.action_steer("zoom")

    def on_mouse_scroll_up(self) -> None:
        self.focus().action_move(-1)

    def on_mouse_scroll_down(self) -> None:
        self.focus().action_move(1)


def _about(task: TaskState | None, palette: Palette) -> Text:
    if task is None:
        return Text()
    needs = f"needs {', '.join(task.depends_on)} · " if task.depends_on else ""
    said = (one_line(task.error), palette.bad) if task.error else one_line(task.prompt)
    return Text.assemble((f"{task.id}  ", palette.primary), (needs, palette.muted), said)


def _queue(state: RunState, palette: Palette) -> Text:
    merging = [task.id for task in state.tasks.values() if task.stage == "merging"]
    names = f" {', '.join(merging)}"
    queue = Text.assemble(palette.mark("running"), names) if merging else Text("empty", palette.muted)
    return Text.assemble(("merge queue  ", palette.accent), (f"{len(state.landed)} landed · ", palette.muted), queue)


def _checks(state: RunState, palette: Palette) -> Text:
    latest = {ran.command: ran.passed for ran in state.checks[-200:] if ran.stage != "verify" and not ran.experiment}
    marks = dict.fromkeys(state.checking, "running")
    marks |= {command: "done" if ok else "failed" for command, ok in latest.items() if command not in marks}
    parts = [Text.assemble(palette.mark(status), f" {one_line(command, 40)}") for command, status in marks.items()]
    return Text.assemble(("checks       ", palette.accent), Text("  ").join(parts or [Text("none yet", palette.muted)]))
