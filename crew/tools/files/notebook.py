"""A Jupyter notebook as cells: shown without its encoded outputs, and saved in the layout that it had."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from crew.text import clip, printable
from crew.tools.core.base import ToolError
from crew.tools.files.content import Text

MAX_OUTPUT = 1500
"""Characters of each output, when the whole notebook is read."""
Cell = dict[str, Any]


def joined(lines: Any) -> str:
    return "".join(map(str, lines)) if isinstance(lines, list) else str(lines or "")


class Notebook:
    def __init__(self, text: Text, data: dict[str, Any]) -> None:
        self._text, self.data = text, data
        self.cells: list[Cell] = data["cells"]

    def index(self, cell: str) -> int:
        """Of the cell with this number, counted from 1, or this id."""
        if cell.isdecimal() and 1 <= int(cell) <= len(self.cells):
            return int(cell) - 1
        for index, found in enumerate(self.cells):
            if found.get("id") == cell:
                return index
        raise ToolError(f"{self._text.name} has no cell '{cell}'. Its cells are numbered 1 to {len(self.cells)}.")

    def shown(self, only: int | None = None) -> str:
        """All cells with their outputs shortened, or one in full."""
        parts = []
        for index, cell in enumerate(self.cells):
            if only in (None, index):
                parts += [f"[cell {index + 1}: {cell.get('cell_type')}]", joined(cell.get("source"))]
                outputs = [printable(_output(output)).rstrip() for output in cell.get("outputs") or []]
                if output := "\n".join(outputs):
                    parts += ["[output]", output if only is not None else clip(output, MAX_OUTPUT)]
                if only is None and (len(output) > MAX_OUTPUT or "[image/" in output):
                    parts.append(f"[Read with cell={index + 1} for all of this output, with its images.]")
        return "\n".join(parts)

    def images(self, index: int) -> Iterator[bytes]:
        for output in self.cells[index].get("outputs") or []:
            data = output.get("data", {})
            yield from (base64.b64decode(joined(data[kind])) for kind in ("image/png", "image/jpeg") if kind in data)

    def set_source(self, index: int, source: str) -> None:
        as_text = isinstance(self.cells[index].get("source"), str)
        self.cells[index]["source"] = source if as_text else re.findall(r"[^\n]*\n|[^\n]+", source)

    def saved(self) -> bytes:
        seen = self._text.seen
        indent = re.match(r"\s*\{\n([ \t]*)", seen)
        escapes = seen.isascii() and re.search(r"\\u(?!00[0-7])", seen) is not None
        dumped = json.dumps(self.data, indent=indent[1] if indent else None, ensure_ascii=escapes)
        return self._text.replaced([(0, len(seen.rstrip()), dumped)])


def as_notebook(text: Text) -> Notebook | None:
    """None for any other file, and for a notebook too broken to have cells, which is then plain text."""
    if not text.name.lower().endswith(".ipynb"):
        return None
    try:
        data = json.loads(text.seen)
        return Notebook(text, data) if all(isinstance(cell["cell_type"], str) for cell in data["cells"]) else None
    except (ValueError, LookupError, TypeError):
        return None


def _output(output: dict[str, Any]) -> str:
    if "traceback" in output:
        return "\n".join(output["traceback"]) or f"{output.get('ename')}: {output.get('evalue')}"
    data = output.get("data", {})
    others = [f"[{kind}]" for kind in data if kind != "text/plain"]
    return " ".join(filter(None, [joined(output.get("text") or data.get("text/plain")), *others]))
