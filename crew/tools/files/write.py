"""Changing files."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

from crew.text import MASK, listed, mask
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import shown, workspace, writable
from crew.tools.files.content import BOM, Text, excerpt, is_binary, load, masked_error, unified
from crew.tools.files.nearest import nearest
from crew.tools.files.read import is_stale, record_hash, shown_lines
from crew.workspace.disk import save
from crew.workspace.git.index_sync import unrecorded
from crew.workspace.secrets import is_secret
from crew.workspace.snapshots import backups
from crew.workspace.worktrees import authored

Changes = Mapping[Path, tuple[bytes | None, bytes]]
"""Each file's bytes before (None if it is new) and after."""


@tool("writes", max_tokens=None)
async def write(context: Context, path: str, content: str) -> Result:
    """Create a file, or replace all of it. Makes missing folders. To change part of a file, use edit."""
    file = await writable(context, path)

    def work() -> Changes:
        before = load(file, path) if file.exists() else None
        after = content.encode()
        if before is not None and context.checkout.is_users and before != after and is_stale(context, file, before):
            raise ToolError(f"{path} has changed since you last saw it, perhaps by the user's hand. Read it again.")
        if before is None or is_binary(before) or "\r\n" in content:
            if MASK in content:
                raise masked_error()
            return {file: (before, after)}
        text = Text(before, path)
        return {file: (before, text.replaced([(0, len(text.seen), content.removeprefix(text.bom))]))}

    changes = await asyncio.to_thread(work)
    report = f"Wrote {shown(context, file)}."
    if changes[file][0] is None and is_secret(shown(context, file)):
        report += " Its name marks it as secret, so it cannot be read back and stays out of commits."
    result = await commit(context, changes, report)
    record_hash(context, file, changes[file][1])
    return result


@tool("writes", repeatable=False, max_tokens=None)
async def edit(context: Context, path: str, old: str, new: str, all: bool = False) -> Result:
    """Replace the exact text `old`, without line numbers, by `new`. It must occur once, unless `all` is true."""
    file = await writable(context, path)
    old, new = (part.replace("\r\n", "\n").removeprefix(BOM) for part in (old, new))
    if old == new:
        raise ToolError("`old` and `new` are the same.")

    def work() -> tuple[Changes, str]:
        before = load(file, path)
        text = Text(before, path)
        if not old and text.seen:
            raise ToolError("`old` is empty. To insert, give the text next to the place in both `old` and `new`.")
        starts = [found.start() for found in re.finditer(re.escape(old), text.seen)]
        if not starts:
            raise _not_found(text, old)
        if not all and (again := text.seen.find(old, starts[0] + 1)) > 0:
            places = starts if len(starts) > 1 else [starts[0], again]
            lines = ", ".join(str(text.seen.count("\n", 0, start) + 1) for start in places[:10])
            raise ToolError(f"`old` occurs {len(places)} times (lines {lines}). Give more of the text, or set `all`.")
        after = text.replaced((start, start + len(old), new) for start in starts)
        line = text.seen.count("\n", 0, starts[0]) + 1
        return {file: (before, after)}, f"at line {line}" if len(starts) == 1 else f"in {len(starts)} places"

    changes, where = await asyncio.to_thread(work)
    return await commit(context, changes, f"Edited {shown(context, file)} {where}.")


async def commit(context: Context, changes: Changes, report: str) -> Result:
    """Make the changes, and add to the report the errors that running language servers newly find."""
    servers = context.state.diagnostics
    known = await servers.errors(changes) if servers else {}
    report += await _handle_ignored(context, changes)
    _write_all(context, changes)
    if servers:
        report += await servers.new_errors(changes, known)
    return Result(report, diff=await asyncio.to_thread(difference, context, changes))


async def _handle_ignored(context: Context, changes: Changes) -> str:
    """No snapshot holds an ignored file. Keep the user's for undo, and tell a task whose work would stay behind."""
    root, in_place = workspace(context), context.checkout.is_users
    files = {shown(context, file): sides for file, sides in changes.items() if in_place or sides[0] is None}
    names = await unrecorded(root, list(files)) if files else []
    for name in names if in_place else ():
        backups.keep(context.scratch.parent, name, *files[name])
    if in_place or not (lost := [name for name in names if not is_secret(name)]):
        return ""
    return f" git ignores {listed(lost)} or does not look there, so it stays out of your result."


def _write_all(context: Context, changes: Changes) -> None:
    """All the files or none. Nothing is awaited meanwhile, so a stop cannot come between two of them."""
    for file, (before, _) in changes.items():
        if (file.read_bytes() if file.exists() else None) != before:
            raise ToolError(f"{shown(context, file)} changed just now, so nothing was written. Try again.")
    done: list[Path] = []
    try:
        for file, (before, after) in changes.items():
            if before != after:
                authored.note(context.checkout, path=file)
                save(file, after)
                done.append(file)
    except BaseException:
        for file in done:
            file.unlink() if (before := changes[file][0]) is None else save(file, before)
        raise
    for file, (before, after) in changes.items():
        if before is not None and not is_stale(context, file, before):
            record_hash(context, file, after)


def difference(context: Context, changes: Changes) -> str:
    def seen(data: bytes | None) -> str:
        return "" if data is None or is_binary(data) else "\n".join(shown_lines(Text(data, "").seen))

    return "\n".join(unified(shown(context, file), seen(old), seen(new)) for file, (old, new) in changes.items())


def _not_found(text: Text, old: str) -> ToolError:
    if MASK in old and old in mask(text.seen):
        return masked_error()
    lines = shown_lines(text.seen)
    if (near := nearest(lines, old)) is None:
        return ToolError(f"`old` is not in {text.name}, and nothing there is like it. Read the file again.")
    rows = "\n".join(f"{number + 1}\t{excerpt(lines[number])}" for number in near[:40])
    spacing = " ".join(lines[near.start : near.stop]).split() == old.split()
    return ToolError(f"`old` is not in {text.name}. Nearest{', differing only in whitespace' * spacing}:\n{rows}")
