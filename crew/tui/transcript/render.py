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
from crew.tui.transcript.entries import Entry
from crew.tui.widgets import diffs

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


def _behind(first: Segment, rest: Segment, lines: Iterable[Line]) -> list[Line]:
    return [[rest if number else first, *line] for number, line in enumerate(lines)]


def draw(entry: Entry, width: int, ink: Palette, *, brief: bool = False) -> list[Line]:
    """`brief` is for a small pane."""
    width = max(width, 12)
    match entry.kind:
        case "user":
            lines = _behind(
                Segment("❯ ", ink.primary + ink.strong), Segment("  "), _wrapped(entry.text, width - 2, ink.strong)
            )
            return [list(Segment.apply_style(Segment.adjust_line_length(line, width), ink.raised)) for line in lines]
        case "said":
            from crew.tui.transcript.markdown import prose

            return prose(entry.text, width, ink)
        case "code" if entry.title:
            from crew.tui.transcript.markdown import code

            return code(entry.text, entry.title, width, ink)
        case "code":
            return _chopped(entry.text, width, ink.plain)
        case "diff":
            return list(diffs.draw(entry.diff, width, ink, language=entry.title))
        case "rule":
            title = Text.assemble(("── ", ink.line), (entry.title, ink.accent + ink.strong), " ")
            return [segments(fitted(title.append("─" * (width - title.cell_len), ink.line), width))]
        case "note" if entry.status:
            style, mark = ink.status(entry.status), ink.mark(entry.status, moving=False).plain
            return _behind(Segment(f"{mark} ", style), Segment("  "), _wrapped(entry.text, width - 2, style))
        case "note":
            return _behind(Segment("  "), Segment("  "), _wrapped(entry.text, width - 2, ink.muted))
        case "thinking":
            bar = Segment("│ ", ink.line)
            latest = "" if entry.open else one_line(entry.text[-300:].strip().rpartition("\n")[2])
            head = Text(f"{'▾' if entry.open else '▸'} thinking  {latest}", ink.muted + Style(italic=True))
            body = _wrapped(entry.text.strip(), width - 2, ink.muted) if entry.open else []
            return [segments(fitted(head, width)), *_behind(bar, bar, body)]
    return _step(entry, width, ink, brief)


def _gist(failure: str) -> str:
    """The line of a failure's output that most likely says why."""
    lines = [line for line in failure[-4000:].split("\n") if line.strip() and not line.startswith("Exit code")]
    return one_line(next((line for line in reversed(lines) if _ERROR.search(line)), lines[-1] if lines else failure))


def _step(entry: Entry, width: int, ink: Palette, brief: bool) -> list[Line]:
    mark = ink.mark(entry.status, moving=False) if entry.status else Text("›", ink.muted)
    head = Text.assemble(mark, " ", (entry.title, ink.strong), " ", (entry.text, ink.muted))
    aside = Text(entry.aside, ink.muted)
    if entry.diff:
        added, removed = diffs.tally(entry.diff)
        aside = Text.assemble((f"+{added}", ink.good), " ", (f"−{removed}", ink.bad))
    if not brief:
        aside.append((" ▾" if entry.open else " ▸") if entry.folds else "  ", ink.muted)
    lines = [segments(spread(head, aside, width))]
    if entry.diff:
        drawn = diffs.draw(
            entry.diff, width - 1, ink, lead_in=None if entry.open else 0 if brief else 1, wrap=not brief
        )
        preview = 4 if brief else PREVIEW
        lines += _behind(Segment(" "), Segment(" "), drawn if entry.open else islice(drawn, preview))
        if not brief and (more := sum(1 for _ in drawn)):
            lines.append([Segment(f"      … {plural(more, 'more line')}", ink.muted)])
    bar = Segment("│ ", ink.line)
    if entry.open and entry.body:
        lines += _behind(bar, bar, _wrapped(entry.body, width - 2, ink.plain))
    elif entry.status == "failed" and entry.body and (last := _gist(entry.body)) != entry.text:
        lines.append([bar, *segments(fitted(Text(last, ink.bad), width - 2))])
    return lines
