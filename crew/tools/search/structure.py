"""Searching and rewriting code by its syntax tree, with ast-grep."""

import asyncio
import json
import os
import re
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

from crew.text import clip, listed, mask
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.core.programs import ast_grep
from crew.tools.files.access import shown, writable
from crew.tools.files.content import Text, excerpt, load
from crew.tools.files.listing import run_search
from crew.tools.files.write import Changes, commit, difference
from crew.tools.search.find import FILES_PER_COMMAND, files_containing, search_scope

MAX_SHOWN = 100
MAX_REPLACED = 10_000
PREVIEW = 15_000
_VARIABLE = re.compile(r"\$+[A-Z_][A-Z0-9_]*")


def _installed(context: Context) -> bool:
    return ast_grep().path is not None


@tool(rare=True, group="code", works=_installed)
async def ast_search(context: Context, pattern: str, lang: str, path: str = "") -> str:
    """Find code by its syntax, whatever its layout, and never in comments or strings. `pattern` is one complete
    expression or statement in `lang` (python, ts, tsx, js, go, rust, java, c, ...), in which $NAME stands for one node
    and $$$NAME for any number: `requests.get($URL, $$$REST)`."""
    # With its colon, `def $F():` asks for an empty body.
    matches, warnings = await _matches(context, pattern.rstrip().removesuffix(":"), lang, path, MAX_SHOWN)
    rows = []
    for match in matches[:MAX_SHOWN]:
        first, *rest = mask(match["lines"]).split("\n")
        place = f"{shown(context, match['file'])}:{match['range']['start']['line'] + 1}"
        rows.append(f"{place}:{excerpt(first)}" + (f" [+{len(rest)} lines]" if rest else ""))
    if len(matches) > MAX_SHOWN:
        rows.append("[There are more. Narrow the pattern or the path.]")
    return ("\n".join(rows) or "No matches.") + warnings


@tool("writes", rare=True, group="code", repeatable=False, max_tokens=None, works=_installed)
async def ast_replace(
    context: Context, pattern: str, rewrite: str, lang: str, path: str = "", apply: bool = False
) -> Result:
    """Rewrite every match of `pattern`, one complete expression or statement in `lang` (python, ts, go, ...). $NAME
    captures one node and $$$NAME any number: `print($$$ARGS)` to `log.info($$$ARGS)`. Shows a preview, and changes
    the files only when `apply` is true."""
    if unknown := set(_VARIABLE.findall(rewrite)) - set(_VARIABLE.findall(pattern)):
        raise ToolError(f"`pattern` does not capture {', '.join(sorted(unknown))}, which would be left empty.")
    matches, warnings = await _matches(context, pattern, lang, path, MAX_REPLACED, f"--rewrite={rewrite}")
    if len(matches) > MAX_REPLACED:
        raise ToolError(f"There are over {MAX_REPLACED} matches. Narrow the path.")
    if not matches:
        return Result(f"No matches.{warnings}")
    by_file: dict[Path, list[Any]] = defaultdict(list)
    for match in matches:
        kept = by_file[match["file"]]
        if not kept or kept[-1]["replacementOffsets"]["end"] <= match["replacementOffsets"]["start"]:
            kept.append(match)
    for file in by_file:
        await writable(context, str(file))
    changes: Changes = await asyncio.to_thread(lambda: {file: _rewritten(file, by_file[file]) for file in by_file})
    count = sum(map(len, by_file.values()))
    summary = f"{count} matches in {len(changes)} files."
    if nested := len(matches) - count:
        summary += f" {nested} more lie inside those, and take another call."
    if apply:
        return await commit(context, changes, f"Rewrote {summary}{warnings}")
    preview = clip(mask(await asyncio.to_thread(difference, context, changes)), PREVIEW)
    return Result(f"{preview}\nNothing is changed yet. `apply` would rewrite {summary}{warnings}")


def _dialects(lang: str, *code: str) -> list[str]:
    """ast-grep takes .ts and .tsx for two languages. They differ only in what `<` can begin: a cast, or a tag."""
    cast_or_tag = any(re.search(r"(?<![\w$])<[\w$>]", text) for text in code)
    return ["ts", "tsx"] if lang.lower() in ("ts", "typescript", "tsx") and not cast_or_tag else [lang]


def _undecodable(files: list[str]) -> list[Path]:
    """The files that ast-grep passes over in silence."""
    found = []
    for file in map(Path, files):
        try:
            file.read_text(encoding="utf-8")
        except UnicodeDecodeError:
            found.append(file)
    return found


def _rewritten(file: Path, matches: list[Any]) -> tuple[bytes, bytes]:
    before = load(file, file.name)
    if not all(before.startswith(match["text"].encode(), match["range"]["byteOffset"]["start"]) for match in matches):
        raise ToolError(f"{file.name} changed just now, so nothing was written. Try again.")
    text = Text(before, file.name)
    places = text.from_bytes(match["replacementOffsets"][end] for match in matches for end in ("start", "end"))
    news = (match["replacement"].replace("\r\n", "\n").removesuffix("\r") for match in matches)
    return before, text.replaced((next(places), next(places), new) for new in news)


async def _matches(
    context: Context, pattern: str, lang: str, path: str, limit: int, *options: str
) -> tuple[list[Any], str]:
    """In order, and more than `limit` only if there are. git picks the files, which spares parsing most of them."""
    if not (program := ast_grep().path):
        raise ToolError(f"ast-grep is missing. Tell the user: {ast_grep().hint}")
    # No sgconfig.yml is read: it can name a library to load.
    command = (program, "run", "-c", os.devnull, f"--pattern={pattern}", "--json=stream", *options)
    place = await search_scope(context, path)
    word = max(re.findall(r"\w+", _VARIABLE.sub(" ", pattern)), key=len, default="")
    if word:
        files = [str(file) for file in await files_containing(place, word)]
    else:
        files = [str(place.top / name) for name in await place.files() if place.contains(name)]
        files = await asyncio.to_thread(lambda: [f for f in files if os.path.isfile(f) and not os.path.islink(f)])
    matches: list[Any] = []
    warnings: dict[str, None] = {}
    for start, dialect in product(range(0, len(files) or 1, FILES_PER_COMMAND), _dialects(lang, pattern, *options)):
        some = files[start : start + FILES_PER_COMMAND] or [os.devnull]  # A bad pattern is reported all the same.
        argv = (*command, f"--lang={dialect}", "--", *some)
        output, warning = await run_search(place.top, *argv, lines=limit + 1 - len(matches))
        matches += await asyncio.to_thread(list, map(json.loads, output.split(b"\n")[:-1]))
        if word and (unread := await asyncio.to_thread(_undecodable, some)):
            warning += f"Skipped, as they are not UTF-8: {listed([shown(context, file) for file in unread])}"
        warnings[f"\n{warning}" if warning else ""] = None
        if len(matches) > limit:
            break
    for match in matches:
        match["file"] = place.top / match["file"]
    matches.sort(key=lambda m: (str(m["file"]), m["range"]["byteOffset"]["start"], -m["range"]["byteOffset"]["end"]))
    return matches, "".join(warnings)
