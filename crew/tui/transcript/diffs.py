"""Reading and drawing unified diffs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from crew.text import clip
from crew.tui.theme import Palette, clean
from crew.tui.transcript.entries import BLOCK_CHARACTERS, LogEntry

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)")
_ROWS_AT_ONCE = 100


class DiffLine(NamedTuple):
    sign: str
    """+, - or a space; @ for the start of a hunk; empty for a line outside any hunk."""
    old: int
    new: int
    text: str


def rows(diff: str) -> Iterator[DiffLine]:
    """A hunk's lengths say where it ends, so a removed line that looks like a header is still a removed line."""
    old = new = old_left = new_left = 0
    for line in diff.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups()[:4])
            yield DiffLine("@", old, new, hunk[5])
        elif (old_left > 0 or new_left > 0) and line[:1] in "+- ":
            sign = line[:1] or " "
            yield DiffLine(sign, old, new, line[1:])
            old, old_left = old + (sign != "+"), old_left - (sign != "+")
            new, new_left = new + (sign != "-"), new_left - (sign != "-")
        else:
            yield DiffLine("", 0, 0, line)


def tally(diff: str) -> tuple[int, int]:
    signs = [row.sign for row in rows(diff)] if "@@ -" in diff else [line[:1] for line in diff.split("\n")]
    return signs.count("+"), signs.count("-")


def draw(
    diff: str, width: int, palette: Palette, context: int | None = None, language: str = "", wrap: bool = True
) -> Iterator[list[Segment]]:
    """`context` is how many unchanged lines to keep before the first change."""
    several, started, found = diff.count("\n+++ ") > 1, False, list(rows(diff))
    first = next((number for number, row in enumerate(found) if row.sign in {"+", "-"}), 0)
    for at, (sign, old, new, text) in enumerate(found):
        if sign == " " and context is not None and at < first - context:
            continue
        if sign == "@":
            if started:
                yield [Segment(f"   ⋮  {text.expandtabs(4)}", palette.muted)]
            continue
        if text.startswith(("--- ", "+++ ", "diff --git ", "index ")) and not sign:
            if several and text.startswith("+++ "):
                started = False
                yield [Segment(text[4:].removeprefix("b/").strip(), palette.strong)]
            continue
        started = bool(sign)
        style = {"+": palette.added, "-": palette.removed, " ": palette.plain}.get(
            sign or text[:1].strip(), palette.muted
        )
        gutter = f"{old if sign == '-' else new:>4} " if sign else " " * 5
        room = max(width - len(gutter) - 2, 2)
        parts = chop_cells(text.expandtabs(4), room) or [""]
        for number, part in enumerate(parts if wrap or len(parts) == 1 else [f"{set_cell_size(parts[0], room - 1)}…"]):
            part = set_cell_size(part, room)
            yield [
                Segment(" " * len(gutter) if number else gutter, palette.muted),
                Segment(f"{' ' if number else sign or ' '} ", style),
                *_coloured(part, language if sign in {"+", " "} else "", style, palette),
            ]


def _coloured(line: str, language: str, style: Style, palette: Palette) -> list[Segment]:
    if not language:
        return [Segment(line, style)]
    from crew.tui.transcript.markdown import tokens

    found = tokens(line, language, palette)
    return list(Segment.apply_style(found, style.background_style)) if found else [Segment(line, style)]


@dataclass(frozen=True)
class FileDiff:
    path: str
    text: str

    def entries(self) -> Iterator[LogEntry]:
        """In short pieces, of which only those in view get drawn."""
        found = [
            row for row in rows(self.text) if row.sign or not row.text.startswith(("--- ", "+++ ", "diff ", "index "))
        ]
        for at in range(0, len(found), _ROWS_AT_ONCE):
            lines = []
            for number, (sign, old, new, text) in enumerate(found[at : at + _ROWS_AT_ONCE]):
                text = clean(clip(text, BLOCK_CHARACTERS)).replace("\n", " ")
                if sign == "@" or (sign and not number):
                    lines.append(f"@@ -{old},{_ROWS_AT_ONCE} +{new},{_ROWS_AT_ONCE} @@ {text * (sign == '@')}")
                if sign != "@":
                    lines.append(sign + text)
            yield LogEntry("diff", title=self.path.rpartition(".")[2], diff="\n".join(lines), joined=True, open=True)


def by_file(patch: str) -> list[FileDiff]:
    found = []
    for part in re.split(r"(?m)^(?=diff --git )", patch)[1:]:
        names = part.partition("\n")[0].removeprefix("diff --git ")
        renamed = re.search(r"(?m)^rename to (.*)", part.partition("\n@@")[0])
        path = renamed[1] if renamed else names[len(names) // 2 + 1 :].replace("b/", "", 1)
        if path.startswith('"'):  # git's quoting, with bytes in octal
            path = (
                path[1:-1].encode(errors="replace").decode("unicode_escape").encode("latin-1").decode(errors="replace")
            )
        head, binary, _ = part.partition("\nGIT binary patch\n")
        found.append(FileDiff(path, head + "\nA binary file changed." * bool(binary)))
    return found
