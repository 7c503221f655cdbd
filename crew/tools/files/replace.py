"""Finding the place of one edit in a text, and saying why there is none."""

import re

from pydantic import BaseModel, ConfigDict

from crew.text import MASK, listed, mask
from crew.tools.core.base import ToolError
from crew.tools.files.content import BOM, Text, excerpt, masked_error
from crew.tools.files.nearest import nearest
from crew.tools.files.read import shown_lines
from crew.tools.files.spacing import loose_changes


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    old: str
    new: str
    all: bool = False


class NotFound(ToolError):
    pass


def replaced(text: Text, edit: Edit) -> tuple[bytes, str]:
    """The bytes after the edit, and where it was made."""
    old, new = (part.replace("\r\n", "\n").removeprefix(BOM) for part in (edit.old, edit.new))
    if old == new:
        raise ToolError("`old` and `new` are the same.")
    if not old and text.seen:
        raise ToolError("`old` is empty. To insert, give the text next to the place in both `old` and `new`.")

    def line(place: int) -> str:
        return str(text.seen.count("\n", 0, place) + 1)

    if starts := [found.start() for found in re.finditer(re.escape(old), text.seen)]:
        if not edit.all and (again := text.seen.find(old, starts[0] + 1)) > 0:
            places = starts if len(starts) > 1 else [starts[0], again]
            lines = ", ".join(map(line, places[:10]))
            raise ToolError(f"`old` occurs {len(places)} times (lines {lines}). Give more of the text, or set `all`.")
        after = text.replaced((start, start + len(old), new) for start in starts)
        return after, f"at line {line(starts[0])}" if len(starts) == 1 else f"in {len(starts)} places"
    match loose_changes(text.seen, old, new):
        case [(start, end, str(fitted))] if fitted != text.seen[start:end]:
            return text.replaced([(start, end, fitted)]), f"at line {line(start)}, where the whitespace differed"
        case [_, _, *_] as several:
            lines = listed([line(start) for start, _, _ in several[:100]])
            raise ToolError(f"`old` matches only with other whitespace, and at lines {lines}. Give more of the text.")
    raise not_found(text, old, "`old`")


def not_found(text: Text, old: str, what: str) -> ToolError:
    if MASK in old and old in mask(text.seen):
        return masked_error()
    lines = shown_lines(text.seen)
    if (near := nearest(lines, old)) is None:
        return NotFound(f"{what} is not in {text.name}, and nothing there is like it. Read the file again.")
    rows = "\n".join(f"{number + 1}\t{excerpt(lines[number])}" for number in near[:40])
    more = f"\n[{len(near) - 40} more lines]" * (len(near) > 40)
    spacing = " ".join(lines[near.start : near.stop]).split() == old.split()
    return NotFound(f"{what} is not in {text.name}. Nearest{', differing only in whitespace' * spacing}:\n{rows}{more}")
