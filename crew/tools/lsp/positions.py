"""Between the protocol's positions, which count UTF-16 units, and places in a text."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from crew.tools.core.base import ToolError
from crew.tools.files.content import excerpt


def path_of(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path, errors="surrogateescape") if uri.startswith("file:") else uri)


def locations(reply: Any) -> list[tuple[Path, Any]]:
    """The file and the range of each place in a reply, in whichever of its three forms it came."""
    return [
        (path_of(item.get("uri") or item["targetUri"]), item.get("range") or item["targetSelectionRange"])
        for item in ([reply] if isinstance(reply, dict) else reply or [])
    ]


class TextDocument:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _lines(self) -> list[re.Match[str]]:
        return list(re.finditer(r"(?:^|(?<=[\r\n]))[^\r\n]*", self.text))

    def position(self, line: int, symbol: str, nth: int) -> dict[str, int]:
        """Where `symbol` stands for the nth time on a line, both counted from 1. Of `a.b`, the place of `b`."""
        if not symbol or not 0 < line <= len(self._lines):
            raise ToolError(f"Give `symbol`, and the `line` (1 to {len(self._lines)}) on which it stands.")
        word = re.compile(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])")
        text = self._lines[line - 1][0]
        starts = [found.start() + symbol.rfind(".") + 1 for found in word.finditer(text)]
        if not 0 < nth <= len(starts):
            others = [str(number) for number, each in enumerate(self._lines, 1) if word.search(each[0])][:10]
            where = f"\nIt is on lines {', '.join(others)}." if others else ""
            raise ToolError(f"Line {line} has '{symbol}' {len(starts)} times: {excerpt(text)}{where}")
        return {"line": line - 1, "character": len(text[: starts[nth - 1]].encode("utf-16-le")) // 2}

    def span(self, range_: Any) -> tuple[int, int]:
        return self._offset(**range_["start"]), self._offset(**range_["end"])

    def within(self, range_: Any) -> str:
        return self.text[slice(*self.span(range_))]

    def _offset(self, line: int, character: int) -> int:
        if line >= len(self._lines):
            return len(self.text)
        before = self._lines[line][0].encode("utf-16-le")[: 2 * character]
        return self._lines[line].start() + len(before.decode("utf-16-le", "ignore"))
