"""What the word being typed could become."""

import heapq
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from textual.fuzzy import Matcher

MOST = 30
MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")


def being_typed(before: str) -> str:
    """The `/command` or `@file` that the text before the cursor ends in, if it does."""
    found = re.fullmatch(r"/[\w:.-]*", before) or re.search(r"(?<!\S)@\S{0,200}\Z", before[-300:])
    return found[0] if found else ""


def commands(word: str, known: Mapping[str, str]) -> list[tuple[str, str]]:
    scores = {name: Matcher(word[1:]).match(name) if word[1:] else 1 for name in known}
    return [(f"/{name}", known[name]) for name in sorted(known, key=lambda name: -scores[name]) if scores[name]]


def files(word: str, known: Iterable[str]) -> list[tuple[str, str]]:
    """Names that start with it come first, then paths that hold it, then paths that hold its letters in order."""
    part = word[1:].lower()
    # textual.fuzzy tries every placing of the letters, which can take 50 ms for one long path.
    scattered = re.compile("".join(f"[^{re.escape(char)}]*+{re.escape(char)}" for char in part))

    def rank(path: str) -> tuple[bool, bool, int]:
        lower = path.lower()
        return not lower.rpartition("/")[2].startswith(part), part not in lower, len(path)

    best = heapq.nsmallest(MOST, (path for path in known if scattered.match(path.lower())), key=rank)
    return [(f'@"{path}"' if " " in path else f"@{path}", "") for path in best]


def media_file(name: str, root: Path) -> Path | None:
    """The image or PDF that a name means, as typed or as a terminal pastes a dropped file."""
    name = name.strip()
    if len(name) > 1000 or not name.lower().rstrip("'\"").endswith(MEDIA):
        return None
    try:
        spellings = [
            name,
            unquote(name.removeprefix("file://")),
            *(shlex.split(name)[:1] if name[0] in "'\"/~" else []),
        ]
        return next(filter(Path.is_file, (root / Path(spelling).expanduser() for spelling in spellings)), None)
    except (ValueError, OSError, RuntimeError):
        return None


def mentioned_media(text: str, root: Path) -> list[str]:
    names = re.findall(r'(?<!\S)@("[^"\n]+"|\S+?)(?=[,.:;?!)]*(?:\s|$))', text)
    return [str(file) for name in names if (file := media_file(name, root))]
