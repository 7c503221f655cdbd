"""Options and output that many commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crew import paths
from crew.cli import completion
from crew.errors import Refused
from crew.text import printable

if TYPE_CHECKING:
    from crew.config.load import Config
    from crew.journal.store import Journal

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Limit = Annotated[int, typer.Option(metavar="N", min=1, max=1_000_000, help="How many to list.")]


def run_argument(help: str) -> Any:
    return typer.Argument(metavar="[RUN]", help=help, autocompletion=completion.runs)


RunName = Annotated[str | None, run_argument("A run's id, or part of it. Default: the latest.")]


def root() -> Path:
    return paths.project_root(Path.cwd())


def journal() -> "Journal":
    from crew.journal.store import Journal

    return Journal(root())


def config(*, trust: bool = False) -> "Config":
    """For a command that runs nothing. Untrusted files are left out, or with `trust` shown as they would apply."""
    from crew.config.load import load

    return load(root(), trust=trust, lenient=not trust)


def at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def show(text: str) -> None:
    print(printable(text), flush=True)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns. The last may be of any length."""
    lines = [[name.upper() for name in header], *([" ".join(printable(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    show("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def show_list(as_json: bool, data: Any, header: Sequence[str], rows: Iterable[Sequence[str]], empty: str = "") -> None:
    """`data` as JSON, or else the table. `empty` is said in place of a table with no rows."""
    if as_json:
        show_json(data)
    elif empty and not data:
        tell(empty)
    else:
        show_table(header, rows)


def confirm(question: str, yes: bool) -> None:
    """Go on only if the user agrees."""
    if yes:
        return
    if not at_terminal():
        raise Refused(f"{question} There is no terminal to ask at: pass --yes.")
    if not typer.confirm(printable(question), err=True):
        raise Refused("Nothing was changed.")


def ask_trust(yes: bool, output: Callable[[str], None]) -> int:
    """Show the files that lack trust, and trust exactly those if the user agrees. Returns their number."""
    from crew.config import trust

    files, text = trust.pending(root())
    if files:
        output(f"{text}\n")
        confirm(f"{trust.WARNING} Trust them?", yes)
        trust.record(root(), files)
    return len(files)
