"""Finding files by name, and lines by pattern."""

import asyncio
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crew.tools.core.base import ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import readable, shown, workspace
from crew.tools.files.content import excerpt
from crew.tools.files.listing import Scope, git, scope

MAX_FILES = 300
MAX_LINES = 200
MAX_AROUND = 50
FILES_PER_COMMAND = 1000


class MatchedLine(NamedTuple):
    file: str
    number: int
    text: str


@tool()
async def glob(context: Context, pattern: str, path: str = "") -> str:
    """List files by glob, such as `*.py` (any depth) or `src/**/*.{ts,tsx}`. Skips ignored files."""
    if os.path.isabs(pattern):
        path, _, _ = re.split(r"[*?\[{]", pattern)[0].rpartition("/")
        pattern = "." + pattern.removeprefix(path)
    place = await search_scope(context, path, pattern)
    names = await place.files()
    found = [shown(context, place.top / name) for name in names[:MAX_FILES] if os.path.lexists(place.top / name)]
    if len(names) > MAX_FILES:
        found.append(f"[{len(names) - MAX_FILES} more. Narrow the pattern or the path.]")
    shallow = "/" in pattern and "**" not in pattern
    return "\n".join(found) or "No files match." + " Folders are not listed, and only `**` crosses them." * shallow


@tool()
async def grep(context: Context, pattern: str, path: str = "", glob: str = "", around: int = 0) -> str:
    """Search file contents by Perl regex; `(?i)` ignores case. `glob` limits the files, `around` adds lines of
    context. Skips ignored files unless `path` names them."""
    notes = [f"[`around` is at most {MAX_AROUND}.]"] * (around > MAX_AROUND)
    around = min(max(around, 0), MAX_AROUND)
    limit = MAX_LINES * (3 if around else 1)
    target = await readable(context, path)
    place = await search_scope(context, str(target.parent) if target.is_file() else path, glob)
    files = [os.path.relpath(target, place.top)] if target.is_file() else None
    found = await _matching(place, pattern, around, limit + 1, files)
    rows = [f"{shown(context, place.top / line.file)}:{line.number}:{excerpt(line.text)}" for line in found[:limit]]
    if len(found) > limit:
        rows.append("[There are more. Narrow the pattern, the path or the glob.]")
    return "\n".join(rows + notes) if rows else "No matches."


async def search_scope(context: Context, path: str, pattern: str = "") -> Scope:
    """The files that the agent means by a path and a glob."""
    target = await readable(context, path)
    if target.is_file():
        return await scope(
            context, workspace(context), target.parent, "./" + re.sub(r"([*?\[{\\])", r"\\\1", target.name)
        )
    if not target.is_dir():
        raise ToolError(f"There is no file or folder {path}. `path` takes no wildcards.")
    return await scope(context, workspace(context), target, pattern)


async def git_grep(
    place: Scope, pattern: str, *options: str, limit: int | None = None, files: Sequence[str] | None = None
) -> bytes:
    """git's output for the scope's tracked files and then its new ones, or for just `files`."""
    try:
        return await _git_grep(place, [*options, "-P", "-e", f"(*ANYCRLF){pattern}"], limit, files)
    except ToolError as error:
        if "USE_LIBPCRE" not in str(error):
            raise ToolError(str(error).replace("(*ANYCRLF)", "")) from None
    return await _git_grep(place, [*options, "-E", "-e", pattern], limit, files)


async def files_containing(place: Scope, word: str, *options: str, among: Sequence[Path] | None = None) -> list[Path]:
    """The files that contain this text."""
    files = None if among is None else [str(file.relative_to(place.top)) for file in among]
    names = os.fsdecode(await git_grep(place, re.escape(word), "-l", *options, files=files)).split("\0")[:-1]
    return [place.top / name for name in names if place.contains(name)]


async def _git_grep(place: Scope, options: Sequence[str], limit: int | None, files: Sequence[str] | None) -> bytes:
    command = ("grep", "-z", "-I", "--no-color", "--no-column", "--no-full-name", "--no-line-number", *options)

    async def in_tracked() -> bytes:
        if files is not None or not place.in_repository:
            return b""
        return await git(place.top, *command, "--recurse-submodules", "--", *place.specs, lines=limit)

    async def in_others() -> bytes:
        names = await place.untracked() if files is None else files
        output = b""
        for start in range(0, len(names), FILES_PER_COMMAND):
            some = names[start : start + FILES_PER_COMMAND]
            output += await git(place.top, "--literal-pathspecs", *command, "--no-index", "--", *some, lines=limit)
            if limit and output.count(b"\n") >= limit:
                break
        return output

    return b"".join(await asyncio.gather(in_tracked(), in_others()))


async def _matching(
    place: Scope, pattern: str, around: int, limit: int, files: Sequence[str] | None
) -> list[MatchedLine]:
    """At least the first `limit` lines that git finds, if there are so many."""
    # Twice as many, since git also prints a line between the groups.
    output = await git_grep(place, pattern, "-n", f"-C{around}", limit=2 * limit, files=files)
    rows = (row.split(b"\0", 2) for row in output.split(b"\n"))
    lines = (
        MatchedLine(os.fsdecode(r[0]), int(r[1]), r[2].decode("utf-8-sig", "replace")) for r in rows if len(r) == 3
    )
    return [line for line in lines if place.contains(line.file)]
