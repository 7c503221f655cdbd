"""Taking what is secret or private out of a text before it is stored."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from crew.memory.files import read
from crew.text import MASK, is_secret_name, mask, printable
from crew.workspace.checkout import DEPENDENCY_FOLDERS
from crew.workspace.secrets import is_secret

FOLDERS = 2000
"""How many of the project's folders are searched for secret files, from the top down."""
_TAG = re.compile(r"<\s*(/?)\s*private\b[^<>]{0,100}>", re.IGNORECASE)
_SETTING = re.compile(r"""([\w.-]{1,100})["']?[ \t]*[:=][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\n]*))""")
_IN_PROSE = re.compile(
    r"""((?:(?:password|passphrase|passwd|secret|token|api.?key)(?:["']|(?: (?:for|of|on|to)(?: \S{1,40}){1,3}?))?"""
    r"""(?: is |\s?[:=]\s?)|\bpassword |(?:-u|--user) \w+:|\bmysql\w* [^.]{0,100}?-p)["'`]?)"""
    r"""(?!(?:base\d\d|sha-?\d+|argon2\w*|pbkdf2|[hre]s256|\d+-[a-z]+)\b)"""
    r"""((?=[^\s"'`]*\d)(?=[^\s"'`]*[a-z])[^\s"'`$<\[]{6,})""",
    re.IGNORECASE,
)
_DEV_DEFAULTS = """true false none null test testing local localhost example dummy development changeme secret password
root admin user guest postgres mysql redis mongo minio minioadmin"""
"""Values that every development set-up has. They give nothing away, and are words that memories need."""


def split_private(text: str) -> tuple[str, list[str]]:
    """The text outside `<private>` spans, and the pieces inside. A span that is never closed runs to the end."""
    pieces, depth = _TAG.split(text), 0
    public, private = [pieces[0]], list[str]()
    for closing, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        depth = max(depth - 1, 0) if closing else depth + 1
        (private if depth else public).append(piece)
    return " ".join(public), private


def _folders(root: Path) -> Iterator[list[os.DirEntry[str]]]:
    queue = [str(root)]
    for folder in queue:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        skipped = (".git", *DEPENDENCY_FOLDERS)
        queue += [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.name not in skipped]
        yield entries


def _distinctive(text: str) -> list[str]:
    """The words that are no ordinary ones. Masking `localhost` wherever it stands would only garble the text."""
    words = (word.strip(".:") for word in re.split(r"""[\s"'`,;<>()]+""", text))
    return [word for word in words if len(word) >= 6 and not re.fullmatch(r"[A-Za-z_-]{1,19}|[\d.]{1,9}|-+\w*-*", word)]


def _is_key(word: str) -> bool:
    """Whether it is random, as a key with no known prefix is: both cases, in pieces too short to be words."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]|\d+", word)
    mixed = word not in (word.lower(), word.upper()) and word.count("/") < 3
    return mixed and len(re.findall(r"[a-z\d][A-Z]", word)) >= 3 and sum(map(len, pieces)) < 2.2 * len(pieces)


def _values(content: str) -> Iterator[str]:
    for name, *forms in _SETTING.findall(content):
        if value := "".join(forms).partition(" #")[0].strip():
            yield from (f"{name}{sign}{value}" for sign in ("=", " = ", ": ", '="', "='"))
            if len(value) >= 4 and is_secret_name(name):
                yield value
            yield from _distinctive(value)
            yield from re.findall(r"//[^\s/:]*:([^\s@]{4,})@", value)
    yield from re.findall(r"\bpassword\s+(\S{4,})", content)
    for line in content.splitlines():
        if not line.lstrip().startswith("#") and not re.match(
            r"""\s*(export )?["']?[\w.-]+["']?\s*[:=](?!=*$)""", line
        ):
            yield from _distinctive(line)


class Scrubber:
    """Knows the values in the project's secret files, and the private spans of the texts in `said`."""

    def __init__(self, root: Path, said: Iterable[str] = ()) -> None:
        values = set[str]()
        for entries in islice(_folders(root), FOLDERS):
            for entry in entries:
                if is_secret(entry.path.removeprefix(str(root))):
                    values.update(_values(read(Path(entry.path)).decode("utf-8-sig", errors="replace")))
        for span in (span for text in said for span in split_private(text)[1]):
            values.update([span.strip(), *_distinctive(span)])
        values -= {value for value in values if value.lower() in _DEV_DEFAULTS.split()}
        self._values = sorted({" ".join(value.split()) for value in values if len(value) >= 3}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """As one line."""
        text = " ".join(mask(split_private(printable(text.encode(errors="replace").decode()))[0]).split())
        for value in self._values:
            if value in text:
                edge = r"\b" if value.isalpha() and value.isascii() else ""
                text = MASK.join(re.sub(edge + re.escape(value) + edge, MASK, part) for part in text.split(MASK))
        text = re.sub(r"[A-Za-z0-9+/_=-]{20,}", lambda word: MASK if _is_key(word[0]) else word[0], text)
        return _IN_PROSE.sub(rf"\1{MASK}", text)
