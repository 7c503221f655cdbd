"""What a transcript holds: a bounded list of small entries, so that neither memory nor drawing grows with a run."""

import re
from dataclasses import dataclass, field
from typing import Literal

from crew.text import clip
from crew.tui.theme import clean, one_line

Kind = Literal["user", "said", "thinking", "step", "rule", "note", "code", "diff"]

BLOCK_CHARACTERS = 3000
BLOCK_LINES = 24
BODY_CHARACTERS = 20_000
_FENCE = re.compile(r" {0,8}(`{3,9}|~{3,9})([^`]{0,40})$")


@dataclass(eq=False, slots=True)
class LogEntry:
    kind: Kind
    text: str = ""
    """For a step, what it is about."""
    title: str = ""
    status: str = ""
    """A task's or a run's status, which gives the mark and the colour."""
    aside: str = ""
    body: str = ""
    """What a step shows when it is open."""
    diff: str = ""
    open: bool = False
    joined: bool = False
    """No blank line comes before it."""
    version: int = 0

    @property
    def folds(self) -> bool:
        return self.kind == "thinking" or bool(self.body or self.diff)

    @property
    def size(self) -> int:
        return 100 + len(self.text) + len(self.body) + len(self.diff)


def kept(text: str) -> str:
    return clean(clip(text, BODY_CHARACTERS)).strip("\n")


def step(title: str, about: str = "", status: str = "", body: str = "", aside: str = "") -> LogEntry:
    """One line that opens to show its body."""
    return LogEntry("step", one_line(about), one_line(title), status, aside, kept(body))


def note(text: str, status: str = "", *, joined: bool = False) -> LogEntry:
    return LogEntry("note", kept(text), status=status, joined=joined)


def rule(title: str) -> LogEntry:
    return LogEntry("rule", title=one_line(title))


@dataclass(eq=False)
class Log:
    limit: int = 2_000_000
    """In characters. Past it, the oldest entries go."""
    entries: list[LogEntry] = field(default_factory=list)
    dropped: int = 0
    version: int = 0
    _size: int = 0
    _streaming: LogEntry | None = None

    def add(self, *entries: LogEntry) -> "Log":
        self._streaming = None
        self.entries += entries
        self._grown(sum(entry.size for entry in entries))
        return self

    def change(self, entry: LogEntry, **fields: object) -> None:
        before = entry.size
        for name, value in fields.items():
            setattr(entry, name, value)
        entry.version += 1
        self._grown(entry.size - before)

    def _grown(self, characters: int) -> None:
        self.version += 1
        self._size += characters
        if self._size > self.limit:
            size, gone = sum(entry.size for entry in self.entries), 0
            while size > self.limit * 0.75 and gone < len(self.entries) - 2:
                size -= self.entries[gone].size
                gone += 1
            del self.entries[:gone]
            self._size, self.dropped = size, self.dropped + gone

    def say(self, text: str, *, thinking: bool = False) -> "Log":
        """Add streamed Markdown. It is cut into blocks, and only the last is ever drawn again."""
        kind: Kind = "thinking" if thinking else "said"
        last, text = self._streaming, clean(text)
        if last is None or last.kind != kind:
            if not text.strip():
                return self
            self.add(last := LogEntry(kind))
            text = text.lstrip("\n")
        text = clip(last.text + text, BODY_CHARACTERS) if thinking else last.text + text
        while not thinking and (parts := _split(text)):
            head, text, joined = parts
            self.change(last, text=head)
            self.add(last := LogEntry(kind, joined=joined))
        self.change(last, text=text)
        self._streaming = last
        return self

    def write(self, text: str, language: str = "") -> "Log":
        """Add text as it is, however long, coloured as `language` if one is named."""
        lines = [
            line[at : at + BLOCK_CHARACTERS]
            for line in clean(text).rstrip("\n").split("\n")
            for at in range(0, len(line) or 1, BLOCK_CHARACTERS)
        ]
        size = BLOCK_LINES * 10 if len(text) < 100 * len(lines) else 4
        for at in range(0, len(lines), size):
            self.add(LogEntry("code", "\n".join(lines[at : at + size]), language, joined=at > 0))
        return self


def _split(text: str) -> tuple[str, str, bool] | None:
    """The first block of Markdown, the rest, and whether the cut is inside a block. None while there is only one."""
    lines = text[:BLOCK_CHARACTERS].split("\n")
    fence: re.Match[str] | None = None
    at, blank = 0, False

    def inside(cut: int) -> tuple[str, str, bool]:
        return text[:cut], (f"{fence[0]}\n" if fence else "") + text[cut:], True

    for number, line in enumerate(lines):
        if blank and not fence and line[:1].strip():
            return text[:at], text[at:], False
        if number == len(lines) - 1:
            break
        mark = _FENCE.match(line)
        if number >= BLOCK_LINES and not mark and not line.startswith("|"):
            return inside(at)
        if mark and (not fence or (mark[1].startswith(fence[1]) and not mark[2].strip())):
            fence = None if fence else mark
        at, blank = at + len(line) + 1, not line.strip()
    if len(text) <= BLOCK_CHARACTERS:
        return None
    return inside(at if at > 100 else text.rfind(" ", 100, BLOCK_CHARACTERS) + 1 or BLOCK_CHARACTERS)
