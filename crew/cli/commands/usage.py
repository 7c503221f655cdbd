import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crew.cli import common

if TYPE_CHECKING:
    from crew.journal.state import Usage

app = typer.Typer()

ROWS = 20


def _row(name: str, usage: "Usage") -> list[str]:
    from crew.journal.display import cost, count

    hits = f"{usage.cached_tokens / usage.input_tokens:.0%}" if usage.input_tokens else "-"
    return [name, count(usage.input_tokens), count(usage.cached_tokens), hits, count(usage.output_tokens), cost(usage)]


@app.command()
def usage(
    name: Annotated[str | None, common.run_argument("A run's id, or `latest`. Default: all.")] = None,
    by: Annotated[Literal["run", "agent", "model"] | None, typer.Option(help="Only this table, in full.")] = None,
    days: Annotated[int | None, typer.Option(metavar="N", min=1, max=100_000, help="Only the last N days.")] = None,
    as_json: common.Json = False,
) -> None:
    """Show tokens, cache hits and cost by run, agent and model."""
    from crew.journal.usage import tally

    journal = common.journal()
    total, groups = tally(journal, journal.find(name) if name else None, time.time() - days * 86_400 if days else 0)
    tables = {
        group: list(parts.items())[::-1] if group == "run" else sorted(parts.items(), key=lambda part: -part[1].tokens)
        for group, parts in groups.items()
        if by in (None, group)
    }
    if as_json:
        listed = {f"{group}s": [{group: key} | part.report() for key, part in rows] for group, rows in tables.items()}
        return common.show_json({"total": total.report()} | listed)
    if not total.tokens:
        return common.tell("No tokens have been used" + (f" in the last {days * 24} hours." if days else " yet."))
    lines: list[list[str]] = []
    for group, rows in tables.items():
        shown = rows if by else rows[:ROWS]
        lines += [[group.upper(), *[""] * 5]] if lines else []
        lines += [_row(key, part) for key, part in shown]
        lines += [[f"{len(rows) - ROWS} more: --by {group}", *[""] * 5]] if len(shown) < len(rows) else []
        lines += [[""] * 6]
    common.show_table((by or "run", "input", "cached", "hits", "output", "cost"), [*lines, _row("Total", total)])
    if total.unpriced:
        common.tell("Some models have no known price. Set models.NAME.input_price and output_price for later runs.")
    return None
