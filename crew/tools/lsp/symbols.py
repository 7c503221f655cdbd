"""What language servers know about code, and renaming with their help."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from crew.text import headline, listed
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import readable, shown, workspace, writable
from crew.tools.files.content import Text, excerpt, load
from crew.tools.files.read import text_lines
from crew.tools.files.write import commit
from crew.tools.lsp.catalog import languages
from crew.tools.lsp.positions import TextDocument, locations, path_of
from crew.tools.lsp.servers import MAX_OPEN, LanguageServers, read_text
from crew.tools.search.find import files_containing, search_scope
from crew.workspace.checkout import DEPENDENCY_FOLDERS

if TYPE_CHECKING:
    from crew.tools.lsp.client import LspClient

Action = Literal["definition", "references", "hover", "prepare_rename", "symbols", "diagnostics"]
KINDS = {2: "module", 5: "class", 6: "method", 7: "property", 8: "field", 9: "constructor", 10: "enum"}
KINDS |= {11: "interface", 12: "function", 13: "variable", 14: "constant", 23: "struct"}


def _has_server(context: Context) -> bool:
    places = workspace(context), context.checkout.origin
    return context.shell.usable and any(each.installed(*places) for each in languages(context.config.settings))


@tool(rare=True, group="code", max_tokens=None, pages=25_000, works=_has_server)
async def lsp(
    context: Context,
    action: Action,
    path: str,
    line: int = 0,
    symbol: str = "",
    nth: int = 1,
    offset: int = 0,
    *,
    room: int,
) -> str:
    """Ask the language server of the file at `path`. definition, references, hover (type and docs) and prepare_rename
    (can it be renamed?) take a `symbol` and the `line` it is on, with `nth` if it is there more than once. symbols
    outlines the file or, given `symbol`, finds that name in the whole project. diagnostics lists the file's errors.
    Once a server runs, your edits report the errors that they cause in the edited file, not in its users."""
    file = await readable(context, path)
    async with LanguageServers.of(context).serving(file) as client:
        if action == "diagnostics":
            rows = list(_problems(shown(context, file), await client.diagnostics(file))) or ["No errors or warnings."]
        elif action == "symbols" and symbol:
            found = await client.request("workspace/symbol", {"query": symbol}) or []
            found.sort(key=lambda item: (item["name"] != symbol, symbol.lower() not in item["name"].lower()))
            rows = await _quoted(context, locations([item["location"] for item in found]))
        elif action == "symbols":
            rows = list(_outline(await client.request_for(file, "documentSymbol") or []))
        else:
            rows = await _about_symbol(context, client, action, file, line, symbol, nth)
    page: list[str] = []
    for row in rows[max(offset, 0) :]:
        if (room := room - len(row.encode(errors="replace")) - 1) < 100 and page:
            page.append(f"[{len(rows) - offset - len(page)} more: call again with offset={offset + len(page)}.]")
            break
        page.append(row)
    return "\n".join(page) or "Nothing found."


@tool("writes", rare=True, group="code", repeatable=False, max_tokens=None, works=_has_server)
async def rename(context: Context, path: str, line: int, symbol: str, new_name: str, nth: int = 1) -> Result:
    """Rename a symbol everywhere it is used, through the language server: in all files or none. Give the `symbol`
    and a `line` of `path` that it is on, with `nth` if it is there more than once."""
    file, old = await writable(context, path), symbol.rpartition(".")[2]
    if not new_name.replace("$", "_").removeprefix("#").isidentifier():
        raise ToolError(f"'{new_name}' is not a name that code can use.")
    async with LanguageServers.of(context).serving(file) as client:
        position = TextDocument(client.texts[file]).position(line, symbol, nth)
        everything = await search_scope(context, "")
        users = await files_containing(everything, old, "-w")
        _open(client, [user for user in users if user.suffix.lower() in client.language.extensions])
        # Asked at an import's use, a server may only add an alias in that file.
        for home, range_ in locations(await client.request_for(file, "definition", position=position))[:1]:
            if not _is_ours(context, home):
                raise ToolError(f"Nothing was renamed: '{symbol}' belongs to a library.")
            if home in client.texts and TextDocument(client.texts[home]).within(range_) == old:
                file, position = home, range_["start"]
        edits = _by_file(await client.request_for(file, "rename", position=position, newName=new_name) or {})
        sent = dict(client.texts)
    if not edits:
        raise ToolError(f"The server cannot rename '{symbol}' there.")
    changes = {}
    for each, items in edits.items():
        target = await writable(context, str(each))
        if not _is_ours(context, target):
            raise ToolError(f"Nothing was renamed: it would change an installed package, in {shown(context, target)}.")
        before = load(target, shown(context, target))
        text = Text(before, shown(context, target))
        document = TextDocument(text.seen)
        if sent.get(each) != text.seen and any(document.within(item["range"]) != old for item in items):
            raise ToolError(f"Nothing was renamed: the server's view of {text.name} is out of date. Try again.")
        spans = sorted({(*document.span(item["range"]), item["newText"]) for item in items})
        changes[target] = (before, text.replaced(spans))
    report = f"Renamed {old} to {new_name} in {sum(map(len, edits.values()))} places, in {_named(context, [*changes])}."
    result = await commit(context, changes, report)
    if left := await files_containing(everything, old, "-w", among=users):
        note = f"The word '{old}' is still in {_named(context, left)}: as text, or as another symbol."
        return Result(f"{result.text}\n{note}", diff=result.diff)
    return result


async def _about_symbol(
    context: Context, client: "LspClient", action: Action, file: Path, line: int, symbol: str, nth: int
) -> list[str]:
    position = TextDocument(client.texts[file]).position(line, symbol, nth)
    if action == "hover":
        contents = (await client.request_for(file, "hover", position=position) or {}).get("contents") or []
        parts = contents if isinstance(contents, list) else [contents]
        return [row for part in parts for row in (part if isinstance(part, str) else part["value"]).strip().split("\n")]
    if action == "prepare_rename":
        possible = await client.request_for(file, "prepareRename", position=position)
        return [f"'{symbol}' {'can' if possible else 'cannot'} be renamed there."]
    if action == "definition":
        return await _quoted(context, locations(await client.request_for(file, "definition", position=position)))
    sources = await LanguageServers.of(context).sources(client.language)
    _open(client, users := await files_containing(sources, symbol.rpartition(".")[2], "-w"))
    found = locations(
        await client.request_for(file, "references", position=position, context={"includeDeclaration": True})
    )
    rows = await _quoted(context, sorted(found, key=lambda place: (place[0], place[1]["start"]["line"])))
    unsure = f"[{len(users)} files hold the word, and the server was shown {MAX_OPEN}. Confirm with grep.]"
    return rows + [unsure] * (len(users) > MAX_OPEN)


def _open(client: "LspClient", users: list[Path]) -> None:
    """Some servers know only the files that are open, and what those import."""
    for file in users[:MAX_OPEN]:
        client.sync(file, read_text(file))


def _is_ours(context: Context, file: Path) -> bool:
    root = workspace(context)
    return file.is_relative_to(root) and set(file.relative_to(root).parts).isdisjoint(DEPENDENCY_FOLDERS)


def _by_file(edit: Any) -> dict[Path, list[Any]]:
    changes = edit.get("documentChanges")
    if any("kind" in change for change in changes or []):
        raise ToolError("Nothing was renamed: it would also move or create files. Do that with a command.")
    pairs = (
        [(c["textDocument"]["uri"], c["edits"]) for c in changes] if changes else (edit.get("changes") or {}).items()
    )
    edits: dict[Path, list[Any]] = {}
    for uri, items in pairs:
        edits.setdefault(path_of(uri), []).extend(items)
    return {file: items for file, items in edits.items() if items}


async def _quoted(context: Context, places: list[tuple[Path, Any]]) -> list[str]:
    """Each place with its line, where the agent may read that file."""
    texts: dict[Path, list[str]] = {}
    rows = []
    for file, range_ in places:
        if file not in texts:
            texts[file] = []
            with suppress(ToolError):
                texts[file] = text_lines(await readable(context, str(file)))
        number = range_["start"]["line"]
        rows.append(f"{shown(context, file)}:{number + 1}:{excerpt(''.join(texts[file][number : number + 1]))}")
    return list(dict.fromkeys(rows))


def _outline(symbols: list[Any], depth: int = 0) -> Iterator[str]:
    def lines(item: Any) -> tuple[int, int]:
        range_ = item.get("range") or item["location"]["range"]
        return range_["start"]["line"] + 1, range_["end"]["line"] + 1

    for item in sorted(symbols, key=lines):
        kind = KINDS.get(item["kind"], "symbol")
        yield f"{'  ' * depth}{kind} {item['name']} {'-'.join(map(str, dict.fromkeys(lines(item))))}"
        if kind not in ("function", "method", "constructor"):
            yield from _outline(item.get("children") or [], depth + 1)


def _problems(name: str, diagnostics: list[Any]) -> Iterator[str]:
    for item in sorted(diagnostics, key=lambda item: (item.get("severity", 1), item["range"]["start"]["line"])):
        if level := {1: "error", 2: "warning"}.get(item.get("severity", 1)):
            yield f"{name}:{item['range']['start']['line'] + 1}: {level}: {headline(item['message'], 500)}"


def _named(context: Context, files: list[Path]) -> str:
    return listed((shown(context, file) for file in sorted(files)), 15)
