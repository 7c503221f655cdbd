import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crew.cli import common
from crew.errors import Refused
from crew.text import MASK, headline

if TYPE_CHECKING:
    from crew.memory.bank import MemoryBank
    from crew.memory.ranking import Hit

app = typer.Typer(name="memory", help="See and change what agents remember from run to run.")

User = Annotated[bool, typer.Option("--user", help="Your own memories, which hold in every project.")]


def _bank() -> "MemoryBank":
    from crew.memory.bank import MemoryBank

    return MemoryBank(common.root())


def _count(number: int) -> str:
    return f"{number:,} {'memory' if number == 1 else 'memories'}"


def _facts(hit: "Hit") -> dict[str, Any]:
    names = ("id", "scope", "kind", "text", "source", "utility", "uses", "created", "confirmed")
    return {name: getattr(hit.memory, name) for name in names} | {"files": list(hit.memory.files), "stale": hit.stale}


def _show(hits: "list[Hit]", as_json: bool, data: list[dict[str, Any]], empty: str) -> None:
    rows = [
        [m.id, m.kind, f"{m.utility:.2f}", str(m.uses), m.text + (f" (stale: {stale})" if stale else "")]
        for m, stale in ((hit.memory, hit.stale) for hit in hits)
    ]
    common.show_list(as_json, data, ("id", "kind", "utility", "uses", "text"), rows, empty)


@app.callback(invoke_without_command=True)
def default(context: typer.Context, as_json: common.Json = False) -> None:
    if context.invoked_subcommand is None:
        list_(as_json=as_json)


@app.command()
def add(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="One fact. `-` reads stdin.")],
    file: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", exists=True, help="A file that it concerns. Repeatable.")
    ] = None,
    user: User = False,
    always: Annotated[bool, typer.Option("--always", help="Give it to every agent, whatever the request.")] = False,
    as_json: common.Json = False,
) -> None:
    """Remember a convention, a decision or a pitfall."""
    from crew.memory.ranking import Hit

    words = sys.stdin.buffer.read(1_000_000).decode("utf-8-sig", "replace") if text == ["-"] else " ".join(text)
    with _bank() as bank:
        memory, new = bank.add(
            words,
            [os.path.abspath(path) for path in file or []],
            scope="user" if user else "project",
            kind="preference" if always else "note",
        )
    if MASK in memory.text:
        common.tell("A secret in it was not stored.")
    if as_json:
        return common.show_json(_facts(Hit(memory)) | {"merged": not new})
    return common.show(f"{'Remembered as' if new else 'Merged with'} {memory.id}: {memory.text}")


@app.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
def search(
    query: Annotated[list[str], typer.Argument(metavar="QUERY")],
    user: User = False,
    as_json: common.Json = False,
    limit: common.Limit = 10,
) -> None:
    """Find memories, the best first."""
    with _bank() as bank:
        hits = bank.search(" ".join(query), limit, "user" if user else None, floor=False)
    data = [_facts(hit) | {"score": hit.score, "relevant": hit.relevant} for hit in hits]
    _show(hits, as_json, data, "No memory matches.")


@app.command("list")
def list_(user: User = False, as_json: common.Json = False, limit: common.Limit = 1000) -> None:
    """List the rules, then the newest memories."""
    with _bank() as bank:
        hits, total = bank.newest(limit, "user" if user else None), bank.count("user" if user else None)
    if total > len(hits):
        common.tell(f"Showing {len(hits):,} of {total:,}. --limit shows more.")
    _show(hits, as_json, list(map(_facts, hits)), 'Nothing is remembered yet. Add a fact with: crew memory add "…"')


@app.command()
def forget(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All of the project's, or with --user yours.")] = False,
    user: User = False,
    yes: common.Yes = False,
) -> None:
    """Delete memories."""
    if bool(ids) == everything:
        raise Refused("Give either the ids to forget, as `crew memory list` shows them, or --all.")
    with _bank() as bank:
        store = bank.stores["user" if user else "project"]
        for memory in [bank.get(name, store.scope) for name in ids or []]:
            bank.forget(memory)
            common.show(f"Forgot {memory.id}: {memory.text}")
        if everything:
            if memories := store.where("true"):
                common.confirm(f"Forget the {store.scope}'s {_count(len(memories))}?", yes)
            with store.writing():
                for memory in memories:
                    store.delete(memory.number)
            common.show(f"Forgot {_count(len(memories))}.")


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(dir_okay=False, help="Default: stdout.")] = None,
    user: User = False,
    yes: common.Yes = False,
) -> None:
    """Write the project's memories, or with --user yours, as JSON."""
    from crew.memory import exchange

    with _bank() as bank:
        text, count = exchange.export(bank, "user" if user else "project")
    if file is None or str(file) == "-":
        return common.show(text.rstrip())
    if file.is_file() and file.stat().st_size:
        common.confirm(f"Replace {file}?", yes)
    file.write_text(text)
    return common.tell(f"Wrote {_count(count)} to {file}.")


@app.command("import")
def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="From `crew memory export`. `-` reads stdin.")],
    user: User = False,
) -> None:
    """Add the memories of a file. Those that are known already merge."""
    from crew.memory import exchange

    with _bank() as bank:
        data = file.read(exchange.LARGEST + 1)
        new, count = exchange.load(bank, data, headline(file.name, 200), "user" if user else None)
    common.show(f"Imported {_count(count)}: {new:,} new, {count - new:,} known already.")
