"""A text file as a model sees it, and changes to it that leave every other byte alone.

A model sees LF for each line ending, no BOM, and U+FFFD for each byte that is not UTF-8.
"""

import difflib
import os
import re
import stat
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path

from crew.text import MASK, mask
from crew.tools.core.base import ToolError

MAX_FILE_BYTES = 64 << 20
LINE_WIDTH = 300
BOM = "\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")


def load(file: Path, name: str) -> bytes:
    try:
        facts = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        siblings = os.listdir(file.parent) if file.parent.is_dir() else []
        near = difflib.get_close_matches(file.name, siblings[:5000], n=1)
        hint = f"Did you mean {Path(name).with_name(near[0])}?" if near else "Find it with glob."
        raise ToolError(f"There is no file {name}. {hint}") from None
    if not stat.S_ISREG(facts.st_mode):
        raise ToolError(f"{name} is not a regular file.")
    if facts.st_size > MAX_FILE_BYTES:
        raise ToolError(f"{name} is over {MAX_FILE_BYTES >> 20} MB. Search it with grep, or use a command.")
    return file.read_bytes()


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


class Text:
    def __init__(self, data: bytes, name: str) -> None:
        if is_binary(data):
            raise ToolError(f"{name} is binary or UTF-16 ({len(data)} bytes). Use a command that knows its format.")
        self.name = name
        whole = data.decode(errors="surrogateescape")
        self.raw = whole.removeprefix(BOM)
        self.bom = whole[: len(whole) - len(self.raw)]
        seen, undecoded = (self.raw, 0) if self.raw.isascii() else _UNDECODED.subn("\ufffd", self.raw)
        self.is_utf8 = not undecoded
        self.seen = seen.replace("\r\n", "\n")

    def replaced(self, changes: Iterable[tuple[int, int, str]]) -> bytes:
        """The file's bytes after each (start, end, new), given in order as places in `seen`."""
        parts, position = [self.bom], 0
        for change in changes:
            for start, end, new in [change] if self.raw == self.seen else self._narrowed(*change):
                if not (self.is_utf8 or new.isascii()):
                    raise ToolError(f"{self.name} is not UTF-8, so only ASCII can be put in it. Nothing was changed.")
                if MASK in new and not all(line in self.seen for line in new.split("\n") if MASK in line):
                    raise masked_error()
                start = self._place(start)
                parts += [self.raw[position:start], new.replace("\n", self._ending(start))]
                position = self._place(end)
        data = "".join([*parts, self.raw[position:]]).encode(errors="surrogateescape")
        if data.count(MASK.encode()) > self.raw.count(MASK):
            raise masked_error()
        return data

    def _narrowed(self, start: int, end: int, new: str) -> Iterator[tuple[int, int, str]]:
        """One change as the smaller ones that leave out what it merely repeats."""
        before, after = _lines(self.seen[start:end]), _lines(new)
        for kind, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
            olds, news = before[i:j], after[k:m]
            pairs = zip(olds, news, strict=True) if len(olds) == len(news) else [("".join(olds), "".join(news))]
            for old, text in pairs:
                if kind != "equal":
                    head, tail = _shared(old, text)
                    yield start + head, start + len(old) - tail, text[head : len(text) - tail]
                start += len(old)

    def from_bytes(self, offsets: Iterable[int]) -> Iterator[int]:
        """Rising offsets into the file's bytes, as places in `seen`."""
        data = (self.bom + self.raw).encode(errors="surrogateescape")
        position, place = 0, -len(self.bom)
        for offset in offsets:
            place += len(data[position:offset].decode(errors="surrogateescape"))
            place -= data.count(b"\r\n", position, offset + 1)
            position = offset
            yield max(place, 0)

    @cached_property
    def _crlfs(self) -> list[int]:
        return [found.start() - count for count, found in enumerate(re.finditer("\r\n", self.raw))]

    def _place(self, seen: int) -> int:
        return seen + bisect_left(self._crlfs, seen)

    def _ending(self, place: int) -> str:
        """That of the line at this place, or else of the last line that has one."""
        if not self._crlfs:
            return "\n"
        at = self.raw.find("\n", place)
        at = at if at >= 0 else self.raw.rfind("\n")
        return "\r\n" if self.raw[at - 1 : at] == "\r" else "\n"


def masked_error() -> ToolError:
    return ToolError(
        f"Nothing was changed: '{MASK}' only stands for a real value, which would be lost. "
        "Use edit, with an `old` and a `new` that stop short of it."
    )


def _shared(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two have in common at the start, and of the rest at the end."""
    head = sum(takewhile(bool, map(eq, old, new)))
    return head, sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def unified(name: str, before: str, after: str) -> str:
    """A diff for people. Only the stretch that differs is compared, so a huge file costs little."""
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    head, tail = (max(count - 3, 0) for count in _shared(old, new))
    rows = difflib.unified_diff(
        old[head : len(old) - tail][:2000], new[head : len(new) - tail][:2000], f"a/{name}", f"b/{name}", lineterm=""
    )

    def shifted(row: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda n: str(int(n[0]) + head), row) if row.startswith("@@") else row

    return "\n".join(map(shifted, rows))


def excerpt(line: str) -> str:
    """Masked before it is cut, since half a secret is no longer recognised."""
    line = mask(line[: LINE_WIDTH * 10]).rstrip("\r")
    return line if len(line) <= LINE_WIDTH else line[:LINE_WIDTH] + "…"
