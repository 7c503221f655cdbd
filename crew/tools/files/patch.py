"""`apply_patch`, in the format that OpenAI's models are trained to write."""

import asyncio
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crew.text import MASK, headline, listed
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import workspace, writable
from crew.tools.files.content import Text, load, masked_error
from crew.tools.files.read import is_stale
from crew.tools.files.replace import not_found
from crew.tools.files.spacing import adapted
from crew.tools.files.write import commit

_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.+?)\s*")
_LIKENESSES: tuple[Callable[[str], object], ...] = (str, str.rstrip, str.split)


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)
    """Lines that come before it, such as those of its class and function."""
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    at_end: bool = False


@dataclass
class FilePatch:
    action: str
    path: str
    moved_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)


@tool("writes", group="edit", vendor="openai", repeatable=False, max_tokens=None)
async def apply_patch(context: Context, input: str) -> Result:
    """Change several files at once, all or none. Between `*** Begin Patch` and `*** End Patch`: `*** Add File: PATH`
    with + lines, `*** Delete File: PATH`, or `*** Update File: PATH` (then perhaps `*** Move to: PATH`) with @@ hunks
    of space, - and + lines."""
    patches = _parse(input)
    files = {path: await writable(context, path) for p in patches for path in (p.path, p.moved_to) if path}
    modes: dict[Path, int] = {}

    def work() -> dict[Path, tuple[bytes | None, bytes | None]]:
        before = {file: load(file, path) if file.exists() else None for path, file in files.items()}
        after = dict(before)
        for patch in patches:
            file, data = files[patch.path], after[files[patch.path]]
            if patch.action == "Add":
                if data is not None:
                    raise ToolError(f"{patch.path} exists already. Use `*** Update File`, or delete it first.")
                if MASK in (content := "".join(f"{line}\n" for hunk in patch.hunks for line in hunk.new)):
                    raise masked_error()
                after[file] = content.encode()
                continue
            if data is None:
                raise ToolError(f"There is no file {patch.path}.")
            if (patch.action == "Delete" or patch.moved_to) and (workspace(context) / patch.path).is_symlink():
                raise ToolError(f"{patch.path} is a symlink. Remove or move it with a command.")
            if patch.action == "Delete":
                if context.checkout.is_users and is_stale(context, file, before[file] or b""):
                    raise ToolError(f"{patch.path} has changed since you last saw it. Read it again.")
                after[file] = None
                continue
            target, after[file] = files[patch.moved_to or patch.path], None
            if after[target] is not None:
                raise ToolError(f"{patch.moved_to} exists already, so nothing can move there.")
            after[target] = _updated(Text(data, patch.path), patch.hunks) if patch.hunks else data
            if target != file and file.exists():
                modes[target] = stat.S_IMODE(file.stat().st_mode)
        return {file: (before[file], after[file]) for file in before}

    try:
        changes = await asyncio.to_thread(work)
    except ToolError as error:
        raise ToolError(f"No file was changed. {error}") from None
    done = {"Add": "Added", "Update": "Updated", "Delete": "Deleted"}
    lines = [f"{done[p.action]} {p.path}{f', now {p.moved_to}' * bool(p.moved_to)}." for p in patches]
    result = await commit(context, changes, "\n".join(lines))
    for file, mode in modes.items():
        if file.exists():
            file.chmod(mode)
    return result


def _parse(text: str) -> list[FilePatch]:
    whole = re.search(r"\*\*\* Begin Patch[ \t]*\n(.*)^\*\*\* End Patch", text.replace("\r\n", "\n"), re.S | re.M)
    if not whole:
        raise ToolError("Nothing was done: a patch starts with `*** Begin Patch` and ends with `*** End Patch`.")
    patches: list[FilePatch] = []
    for line in re.sub(r"\n+(?=\n\*\*\* )", "", whole[1].strip("\n")).split("\n"):
        if header := _HEADER.fullmatch(line):
            patches.append(FilePatch(header[1], header[2]))
        elif not patches or not _add_line(patches[-1], line):
            raise ToolError(
                f"Nothing was done: '{headline(line)}' has no place in the patch. After `*** Update File: PATH` each "
                "line starts with @@, a space, - or +, and after `*** Add File: PATH` with +."
            )
    if empty := [p.path for p in patches if p.action == "Update" and not (p.hunks or p.moved_to)]:
        raise ToolError(f"Nothing was done: the patch has no hunk for {listed(empty)}.")
    return patches


def _add_line(patch: FilePatch, line: str) -> bool:
    """False if the line cannot stand here."""
    if patch.action == "Delete" or (patch.action == "Add" and line[:1] not in ("+", "")):
        return False
    if line.startswith("*** Move to:"):
        patch.moved_to = line.partition(":")[2].strip()
        return True
    if not patch.hunks or (line.startswith("@@") and (patch.hunks[-1].old or patch.hunks[-1].new)):
        patch.hunks.append(Hunk())
    hunk = patch.hunks[-1]
    if line.startswith("@@"):
        hunk.anchors += filter(None, [re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@)?", "", line).strip()])
    elif line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif line[:1] in ("", " ", "-", "+"):
        hunk.old += [line[1:]] * (line[:1] != "+")
        hunk.new += [line[1:]] * (line[:1] != "-")
    else:
        return False
    return True


def _updated(text: Text, hunks: Sequence[Hunk]) -> bytes:
    lines = text.seen.removesuffix("\n").split("\n") if text.seen else []
    position = 0
    for hunk in hunks:
        first = position
        for anchor in hunk.anchors:
            places = (n for n in range(first, len(lines)) if lines[n].strip().startswith(anchor))
            first = next(places, first)
        if not hunk.old:
            if hunk.anchors and not "".join(lines[first : first + 1]).strip().startswith(hunk.anchors[-1]):
                raise not_found(text, hunk.anchors[-1], "The line after @@")
            start, new = first + 1 if hunk.anchors and not hunk.at_end else len(lines), hunk.new
        else:
            start = _place(text, lines, hunk, first, anchored=first > 0)
            if (fitted := adapted(lines[start : start + len(hunk.old)], hunk.old, hunk.new)) is None:
                raise not_found(text, "\n".join(hunk.old), "A hunk's old text")
            new = fitted
        lines[start : start + len(hunk.old)] = new
        position = start + len(new)
    ending = "\n" * bool(lines and (text.seen.endswith("\n") or not text.seen))
    return text.replaced([(0, len(text.seen), "\n".join(lines) + ending)])


def _place(text: Text, lines: Sequence[str], hunk: Hunk, first: int, anchored: bool) -> int:
    """The line at which the hunk starts: the next match after an anchor or an earlier hunk, or else the only one."""
    size = len(hunk.old)
    for likeness in _LIKENESSES:
        have, wanted = list(map(likeness, lines)), list(map(likeness, hunk.old))
        starts = [n for n in range(first, len(lines)) if have[n] == wanted[0] and have[n : n + size] == wanted]
        if starts and hunk.at_end:
            return starts[-1]
        named = hunk.anchors and lines[first : first + 1] and lines[first].strip().startswith(hunk.anchors[-1])
        if len(starts) == 1 or (starts and likeness is str and (named or (anchored and not hunk.anchors))):
            return starts[0]
        if starts:
            raise ToolError(
                f"A hunk fits {text.name} in {len(starts)} places. Give more lines around it, or the line of its "
                f"function after @@. It starts with: {headline(hunk.old[0])}"
            )
    raise not_found(text, "\n".join(hunk.old), "A hunk's old text")
