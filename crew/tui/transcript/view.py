"""The widget that shows a log. It draws only the entries in view, and never asks for a new layout."""

from typing import Self

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from crew.tui.theme import palette_of
from crew.tui.transcript import render
from crew.tui.transcript.entries import Log, LogEntry, note

Place = tuple[int, int]
"""An entry's number, counting dropped ones, and a line of it."""

_DROPPED = note("Earlier output is in `crew logs`.")


class Transcript(Widget, can_focus=True):
    DEFAULT_CSS = "Transcript { height: 1fr; }"
    BINDINGS = [
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "start", "Start", show=False),
        Binding("end,G", "end", "End", show=False),
        Binding("enter,space", "fold", "Open/close", key_display="enter"),
        Binding("c", "copy", "Copy"),
    ]

    def __init__(self, *, follow: bool = True, brief: bool = False, id: str | None = None):
        """With `follow` it keeps to the end as the log grows, until the user scrolls away."""
        super().__init__(id=id)
        self._follow, self._brief = follow, brief
        self._rows: list[tuple[Place, Strip]] = []
        self._drawn: dict[LogEntry, tuple[object, list[Strip]]] = {}
        self._at_end = True
        self.show(Log())

    def show(self, log: Log) -> None:
        self.shown, self._seen, self._cursor = log, -1, 0
        self._top: Place | None = None if self._follow else (0, 0)
        self.refresh()

    def refresh(self, *regions: Region, **how: bool) -> Self:
        self._arranged: object = None
        return super().refresh(*regions, **how)

    def sync(self) -> bool:
        """Draw again if the log has changed, and say whether it had."""
        if stale := self._seen != self.shown.version:
            self._seen = self.shown.version
            self.refresh()
        return stale

    def _entry(self, number: int) -> LogEntry:
        return self.shown.entries[number - self.shown.dropped]

    def _lines(self, number: int) -> list[Strip]:
        entry, first = self._entry(number), number == self.shown.dropped
        width, palette = self.size.width - (0 if self._brief else 3), palette_of(self)
        key = (entry.version, width, palette.dark, first)
        if entry not in self._drawn or self._drawn[entry][0] != key:
            lines = render.draw(entry, width, palette, brief=self._brief)
            if first and number and not self._brief:
                lines = [*render.draw(_DROPPED, width, palette), [], *lines]
            elif not (first or self._brief or entry.joined or _go_together(self._entry(number - 1), entry)):
                lines = [[], *lines]
            self._drawn[entry] = key, [Strip(line).adjust_cell_length(width) for line in lines]
        return self._drawn[entry][1]

    def _moved(self, place: Place, lines: int) -> Place:
        number, line = place[0], place[1] + lines
        end = self.shown.dropped + len(self.shown.entries)
        while line < 0 and number > self.shown.dropped:
            number -= 1
            line += len(self._lines(number))
        while number < end and line >= len(self._lines(number)):
            line -= len(self._lines(number))
            number += 1
        return number, max(line, 0)

    def _from(self, top: Place, count: int) -> list[tuple[Place, Strip]]:
        rows: list[tuple[Place, Strip]] = []
        for number in range(top[0], self.shown.dropped + len(self.shown.entries)):
            start = top[1] if number == top[0] else 0
            strips = self._lines(number)[start : start + count - len(rows)]
            rows += [((number, line), strip) for line, strip in enumerate(strips, start)]
            if len(rows) == count:
                break
        return rows

    def rows_needed(self, most: int) -> int:
        return len(self._from((self.shown.dropped, 0), most))

    def _arrange(self) -> None:
        log, height = self.shown, self.size.height
        rows = self._from(max(self._top, (log.dropped, 0)), height + 1) if self._top else []
        self._at_end = len(rows) <= height
        if self._at_end:
            rows = self._from(self._moved((log.dropped + len(log.entries), 0), -height), height)
            self._top = None if self._follow else rows[0][0] if rows else (0, 0)
        self._rows = rows[:height]
        self._cursor = max(min(self._cursor, len(self._rows) - 1), 0)
        in_view = {self._entry(number) for (number, _), _ in rows}
        self._drawn = {entry: drawn for entry, drawn in self._drawn.items() if entry in in_view}

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual asks every widget near a change for its lines. Only one that was itself refreshed has work to do.
        if self._arranged != (self.size, self.app.theme):
            self._arrange()
            self._arranged, self._base, self._thumb = (self.size, self.app.theme), self.rich_style, self._thumb_rows()
        return super().render_lines(crop)

    def _thumb_rows(self) -> range:
        log, height = self.shown, self.size.height
        if not self._rows or (self._at_end and self._rows[0][0] == (log.dropped, 0)):
            return range(0)
        (first, line), (last, _) = self._rows[0][0], self._rows[-1][0]
        size = max(1, min(height * (last - first + 1) // len(log.entries), height // 2))
        share = (first - log.dropped + line / len(self._lines(first))) / len(log.entries)
        start = height - size if self._at_end else min(int(share * height), height - size - 1)
        return range(start, start + size)

    def render_line(self, y: int) -> Strip:
        if y >= len(self._rows):
            return Strip.blank(self.size.width, self._base)
        strip = self._rows[y][1]
        if self._brief:
            return strip.apply_style(self._base)
        palette = palette_of(self)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            start, end = max(span[0] - 1, 0), strip.cell_length if span[1] < 0 else max(span[1] - 1, 0)
            chosen = Segment.apply_style(strip.crop(start, end), post_style=palette.cursor)
            strip = Strip([*strip.crop(0, start), *chosen, *strip.crop(end)])
        cursor = Segment("▌" if self._follow and self.has_focus and y == self._cursor else " ", palette.primary)
        thumb = Segment(" ▐" if y in self._thumb else "  ", palette.primary if self.has_focus else palette.line)
        return Strip([cursor, *strip, thumb]).apply_style(self._base).apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selection.extract("\n".join(f" {strip.text}".rstrip() for _, strip in self._rows)), "\n"

    def move(self, lines: int) -> None:
        self._arrange()
        if self._rows:
            self._top = self._moved(self._rows[0][0], lines)
        self.refresh()

    def action_step(self, lines: int) -> None:
        if self._follow and 0 <= self._cursor + lines < len(self._rows):
            self._cursor += lines
            lines = 0
        self.move(lines)

    def action_page(self, pages: int) -> None:
        self.move(pages * max(self.size.height - 2, 1))

    def action_start(self) -> None:
        self._top, self._cursor = (0, 0), 0
        self.refresh()

    def action_end(self) -> None:
        self._top, self._cursor = None, self.size.height
        self.refresh()

    def _under(self, row: int) -> LogEntry | None:
        self._arrange()
        return self._entry(self._rows[row][0][0]) if 0 <= row < len(self._rows) else None

    def action_fold(self) -> None:
        if (entry := self._under(self._cursor)) and entry.folds and entry.kind != "diff":
            head = (self._rows[self._cursor][0][0], 0)
            self._top = min(self._rows[0][0], head)
            self.shown.change(entry, open=not entry.open)
            self._arrange()
            rows = (n for n, (place, strip) in enumerate(self._rows) if place >= head and strip.text.strip())
            self._cursor = next(rows, 0)
            self.refresh()

    def action_copy(self) -> None:
        if entry := self._under(self._cursor):
            self.app.copy_to_clipboard(entry.diff or entry.body or entry.text)
            self.notify("Copied.", timeout=2)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._follow or action not in {"fold", "copy"}

    def on_focus(self) -> None:
        self._cursor = self._cursor or self.size.height

    def on_click(self, event: events.Click) -> None:
        if not self._brief and (at := event.get_content_offset(self)) is not None and at.y < len(self._rows):
            self._cursor = at.y
            self.action_fold()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.move(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.move(3)


def _go_together(before: LogEntry, entry: LogEntry) -> bool:
    return before.kind == "rule" or {before.kind, entry.kind} <= {"step", "thinking"}
