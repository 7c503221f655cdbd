"""From an entry to the lines that show it."""

import re
from collections.abc import Iterable
from itertools import islice

from rich.cells import chop_cells
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from crew.journal.display import plural
from crew.tui.theme import Palette, fitted, one_line, spread
from crew.tui.transcript import diffs
from crew.tui.transcript.entries import LogEntry

Line = list[Segment]

PREVIEW = 10
"""How many lines of an edit show before it is opened."""
_ERROR = re.compile(r"(?i)(error|exception)\b.{0,12}: ")
_CONSOLE = Console(color_system="truecolor")


def segments(text: Text) -> Line:
    return list(Text.assemble(text).render(_CONSOLE))


def _wrapped(text: str, width: int, style: Style) -> list[Line]:
    return [segments(line) for line in Text(text, style).wrap(_CONSOLE, width, overflow="fold", tab_size=4)]


def _chopped(text: str, width: int, style: Style) -> list[Line]:
    return [
        [Segment(part, style)] for line in text.split("\n") for part in chop_cells(line.expandtabs(4), width) or [""]
    ]


def _prefixed(first: Segment, rest: Segment, lines: Iterable[Line]) -> list[Line]:
    return [[rest if number else first, *line] for number, line in enumerate(lines)]


def draw(entry: LogEntry, width: int, palette: Palette, *, brief: bool = False) -> list[Line]:
    """`brief` is for a small pane."""
    width = max(width, 12)
    match entry.kind:
        case "user":
            text = _wrapped(entry.text, width - 2, palette.strong)
            lines = _prefixed(Segment("❯ ", palette.primary + palette.strong), Segment("  "), text)
            padded = (Segment.adjust_line_length(line, width) for line in lines)
            return [list(Segment.apply_style(line, palette.raised)) for line in padded]
        case "said":
            from crew.tui.transcript.markdown import prose

            return prose(entry.text, width, palette)
        case "code" if entry.title:
            from crew.tui.transcript.markdown import code

            return code(entry.text, entry.title, width, palette)
        case "code":
            return _chopped(entry.text, width, palette.plain)
        case "diff":
            return list(diffs.draw(entry.diff, width, palette, language=entry.title))
        case "rule":
            title = Text.assemble(("── ", palette.line), (entry.title, palette.accent + palette.strong), " ")
            return [segments(fitted(title.append("─" * (width - title.cell_len), palette.line), width))]
        case "note" if entry.status:
            style, mark = palette.status(entry.status), palette.mark(entry.status, moving=False).plain
            return _prefixed(Segment(f"{mark} ", style), Segment("  "), _wrapped(entry.text, width - 2, style))
        case "note":
            return _prefixed(Segment("  "), Segment("  "), _wrapped(entry.text, width - 2, palette.muted))
        case "thinking":
            bar = Segment("│ ", palette.line)
            latest = "" if entry.open else one_line(entry.text[-300:].strip().rpartition("\n")[2])
            head = Text(f"{'▾' if entry.open else '▸'} thinking  {latest}", palette.muted + Style(italic=True))
            body = _wrapped(entry.text.strip(), width - 2, palette.muted) if entry.open else []
            return [segments(fitted(head, width)), *_prefixed(bar, bar, body)]
    return _step(entry, width, palette, brief)


def _error_line(failure: str) -> str:
    """The line of a failure's output that most likely says why."""
    lines = [line for line in failure[-4000:].split("\n") if line.strip() and not line.startswith("Exit code")]
    return one_line(next((line for line in reversed(lines) if _ERROR.search(line)), lines[-1] if lines else failure))


def _step(entry: LogEntry, width: int, palette: Palette, brief: bool) -> list[Line]:
    mark = palette.mark(entry.status, moving=False) if entry.status else Text("›", palette.muted)
    head = Text.assemble(mark, " ", (entry.title, palette.strong), " ", (entry.text, palette.muted))
    aside = Text(entry.aside, palette.muted)
    if entry.diff:
        added, removed = diffs.tally(entry.diff)
        aside = Text.assemble((f"+{added}", palette.good), " ", (f"−{removed}", palette.bad))
    if not brief:
        aside.append((" ▾" if entry.open else " ▸") if entry.folds else "  ", palette.muted)
    lines = [segments(spread(head, aside, width))]
    if entry.diff:
        drawn = diffs.draw(
            entry.diff, width - 1, palette, context=None if entry.open else 0 if brief else 1, wrap=not brief
        )
        preview = 4 if brief else PREVIEW
        lines += _prefixed(Segment(" "), Segment(" "), drawn if entry.open else islice(drawn, preview))
        if not brief and (more := sum(1 for _ in drawn)):
            lines.append([Segment(f"      … {plural(more, 'more line')}", palette.muted)])
    bar = Segment("│ ", palette.line)
    if entry.open and entry.body:
        lines += _prefixed(bar, bar, _wrapped(entry.body, width - 2, palette.plain))
    elif entry.status == "failed" and entry.body and (last := _error_line(entry.body)) != entry.text:
        lines.append([bar, *segments(fitted(Text(last, palette.bad), width - 2))])
    return lines
