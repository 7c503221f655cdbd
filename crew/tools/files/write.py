"""Changing files."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from crew.text import MASK, listed
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import shown, workspace, writable
from crew.tools.files.content import Text, is_binary, load, masked_error, unified
from crew.tools.files.notebook import as_notebook, joined
from crew.tools.files.read import is_stale, record_hash, shown_lines
from crew.tools.files.replace import Edit, NotFound, replaced
from crew.workspace.disk import save
from crew.workspace.git.index_sync import unrecorded
from crew.workspace.secrets import is_secret
from crew.workspace.worktrees import authored

Changes = Mapping[Path, tuple[bytes | None, bytes | None]]
"""Each file's bytes before and after. None stands for no file."""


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
    record_hash(context, file, changes[file][1] or b"")
    return result


@tool("writes", repeatable=False, max_tokens=None)
async def edit(
    context: Context,
    path: str,
    old: str | None = None,
    new: str | None = None,
    all: bool = False,
    edits: list[Edit] | None = None,
) -> Result:
    """Replace the exact text `old`, without line numbers, by `new`. It must occur once, unless `all` is true. `edits`
    makes several in order, all or none."""
    file, steps = await writable(context, path), list(edits or [])
    if old or new or not steps:
        if old is None or new is None:
            raise ToolError("Nothing was done. Give both `old` and `new`, or `edits`.")
        steps.insert(0, Edit(old=old, new=new, all=all))

    def work() -> tuple[Changes, str]:
        before = after = load(file, path)
        places = []
        for number, step in enumerate(steps, 1):
            try:
                after, where = _edited(Text(after, path), step)
            except ToolError as error:
                raise ToolError(f"No edit was made. Edit {number}: {error}") if len(steps) > 1 else error from None
            places.append(where)
        return {file: (before, after)}, "; ".join(places)

    changes, where = await asyncio.to_thread(work)
    return await commit(context, changes, f"Edited {shown(context, file)} {where}.")


def _edited(text: Text, edit: Edit) -> tuple[bytes, str]:
    """In a notebook, `old` is looked for in the cells as `read` shows them, and only then in its JSON."""
    if not (notebook := as_notebook(text)):
        return replaced(text, edit)
    sources = dict(enumerate(joined(cell.get("source")) for cell in notebook.cells))
    exact = {index: source for index, source in sources.items() if edit.old in source}
    if not exact and edit.old in text.seen:
        return replaced(text, edit)
    found = []
    for index, source in (exact or sources).items():
        with suppress(NotFound):
            notebook.set_source(index, replaced(Text(source.encode(), text.name), edit)[0].decode())
            found.append(str(index + 1))
    if not found:
        raise ToolError(f"`old` is in no cell of {text.name}. Read it again. An edit stays within one cell.")
    if len(found) > 1 and not (edit.all and exact):
        raise ToolError(f"`old` is in cells {listed(found)}. Give more of the text, or set `all`.")
    return notebook.saved(), f"in cell {listed(found)}, which was not run again"


async def commit(context: Context, changes: Changes, report: str) -> Result:
    """Make the changes, and add to the report the errors that running language servers newly find."""
    servers = context.state.diagnostics
    known = await servers.errors(changes) if servers else {}
    report += await _tell_of_ignored(context, changes)
    async with context.recording({shown(context, file): sides for file, sides in changes.items()}):
        _write_all(context, changes)
    await context.shell.sync()
    if servers:
        report += await servers.new_errors(changes, known)
    return Result(report, diff=await asyncio.to_thread(difference, context, changes), changed=list(changes))


async def _tell_of_ignored(context: Context, changes: Changes) -> str:
    """No snapshot holds an ignored file, so a task's work in one would stay behind."""
    new = [shown(context, file) for file, (old, _) in changes.items() if old is None and not context.checkout.is_users]
    names = await unrecorded(workspace(context), new) if new else []
    if not (lost := [name for name in names if not is_secret(name)]):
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
                file.unlink() if after is None else save(file, after)
                done.append(file)
    except BaseException:
        for file in done:
            file.unlink() if (before := changes[file][0]) is None else save(file, before)
        raise
    for file, (before, after) in changes.items():
        if after is None:
            context.state.file_hashes.pop(file, None)
        elif before is not None and not is_stale(context, file, before):
            record_hash(context, file, after)


def difference(context: Context, changes: Changes) -> str:
    def seen(data: bytes | None) -> str:
        return "" if data is None or is_binary(data) else "\n".join(shown_lines(Text(data, "").seen))

    return "\n".join(unified(shown(context, file), seen(old), seen(new)) for file, (old, new) in changes.items())
