"""Reading a file a page at a time."""

import asyncio
import os
from pathlib import Path

from crew.text import fitting, mask
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import readable
from crew.tools.files.content import Text, load
from crew.tools.files.media import has_spotter, keep, kind_of, save_received, too_large
from crew.tools.files.notebook import as_notebook

LINES = 2000
THREAD_FROM_BYTES = 256 << 10
"""A smaller file takes less time to read than to pass to a thread."""


@tool(max_tokens=None, pages=25_000)
async def read(
    context: Context, path: str, offset: int = 0, limit: int = 0, column: int = 0, cell: str = "", *, room: int
) -> Result:
    """Read a file as numbered lines, from line `offset`, for `limit` lines. Also shows images, PDFs and a notebook's
    cells, and lists folders."""
    file = await readable(context, path)
    size = file.stat().st_size if file.is_file() else 0

    def work() -> Result:
        if not size and file.is_dir():
            names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(file) if entry.name != ".git")
            return Result(_page(names, offset, limit, 0, room, numbered=False) or "(empty folder)")
        data = load(file, path)
        if suffix := kind_of(data):
            if problem := too_large(suffix, size):
                raise ToolError(f"{path} {problem}")
            # Its ending gives the media type, and APIs refuse a wrong one.
            named = file if file.suffix.lower() == suffix else keep(context.scratch, file.stem, suffix, data)
            otherwise = " If you cannot see it, use `look_at`." * has_spotter(context)
            return Result(f"{path} ({size} bytes) is attached.{otherwise}", media=[named])
        record_hash(context, file, data)
        text = Text(data, path)
        if not (notebook := as_notebook(text)):
            return Result(_page(shown_lines(text.seen), offset, limit, column, room) or "(empty file)")
        only = notebook.index(cell) if cell else None
        page = _page(shown_lines(notebook.shown(only)), offset, limit, column, room, numbered=False) or "(no cells)"
        images = (
            [save_received(context, file.stem, image) for image in notebook.images(only)] if only is not None else []
        )
        return Result("\n".join([page, *(i.text for i in images)]), media=[path for i in images for path in i.media])

    return work() if size < THREAD_FROM_BYTES else await asyncio.to_thread(work)


def record_hash(context: Context, file: Path, data: bytes) -> None:
    context.state.file_hashes[file] = hash(data)


def is_stale(context: Context, file: Path, data: bytes) -> bool:
    """Whether the file has changed since the agent last read or wrote it."""
    return context.state.file_hashes.get(file, hash(data)) != hash(data)


def text_lines(file: Path) -> list[str]:
    """For showing parts of a file that a search has found. One that cannot be read has none."""
    try:
        return shown_lines(Text(load(file, file.name), file.name).seen)
    except (ToolError, OSError):
        return []


def shown_lines(text: str) -> list[str]:
    """A private key is masked here, whole: a page may begin in the middle of one."""
    lines = text.removesuffix("\n").split("\n") if text else []
    if "PRIVATE KEY" in text:
        starts = [n for n, line in enumerate(lines) if "-----BEGIN" in line and "PRIVATE KEY" in line]
        for start in starts:
            end = next((n + 1 for n, line in enumerate(lines[start : start + 200], start) if "-----END" in line), start)
            masked = mask("\n".join(lines[start:end])).split("\n")
            lines[start:end] = (masked + [""] * (end - start))[: end - start]
    return lines


def _page(lines: list[str], offset: int, limit: int, column: int, room: int, numbered: bool = True) -> str:
    first = max(len(lines) + offset + 1 if offset < 0 else offset, 1)
    if first > max(len(lines), 1):
        raise ToolError(f"There are only {len(lines)} lines.")
    room = max(room - 100, 100)
    rows: list[str] = []
    for number, line in enumerate(lines[first - 1 : first - 1 + (limit if limit > 0 else LINES)], first):
        if not rows and (column > 0 or len(line) > fitting(line, room - 10)):
            line = mask(line)[max(column, 0) :]
            if len(line) > (width := fitting(line, room - 10)):
                onward = f"offset={number}, column={max(column, 0) + width}"
                return f"{number}\t{line[:width]}\n[The line goes on: read with {onward}.]"
        row = f"{number}\t{line}" if numbered else line
        if (room := room - len(row.encode(errors="replace")) - 1) < 0 and rows:
            break
        rows.append(row)
    if (last := first + len(rows) - 1) < len(lines):
        rows.append(f"[Lines {first}-{last} of {len(lines)}. Read on with offset={last + 1}.]")
    return "\n".join(rows)
