from dataclasses import asdict
from textwrap import indent
from typing import Annotated

import typer

from crew.cli import common
from crew.text import clip, clock

app = typer.Typer(name="sessions", help="List, read and search the project's conversations.")


@app.callback(invoke_without_command=True)
def default(context: typer.Context, as_json: common.Json = False, limit: common.Limit = 20) -> None:
    if context.invoked_subcommand is None:
        list_(as_json, limit)


@app.command("list")
def list_(as_json: common.Json = False, limit: common.Limit = 20) -> None:
    """List conversations, newest first."""
    from crew.journal import sessions

    found = sessions.recent(common.journal(), limit)
    header = ("session", "last used", "agent", "run", "messages", "first words")
    rows = ([s.id, clock(s.updated), s.agent, s.run, str(s.messages), s.title[:60]] for s in found)
    empty = 'This project has no conversations yet. Start one with: crew run "your request"'
    common.show_list(as_json, list(map(asdict, found)), header, rows, empty)


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(metavar="[ID]", help="Or a run's id. Default: the latest.")] = None,
    as_json: common.Json = False,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten tool output.")] = False,
) -> None:
    """Print a conversation."""
    from crew.journal import sessions

    journal = common.journal()
    session = sessions.latest(journal) if name is None else sessions.find(journal, name)
    rows = sessions.transcript(journal, session.id)
    if as_json:
        return common.show_json(asdict(session) | {"messages": [{"role": row.role, "text": row.text} for row in rows]})
    for number, row in enumerate(rows, 1):
        text = row.text if full or row.role != "tool" else clip(row.text, 600)
        common.show(f"#{number} {session.agent if row.role == 'assistant' else row.role}\n{indent(text, '    ')}\n")
    return common.tell(f'To go on with it: crew run --session {session.id} "…"')


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(metavar="WORDS")], as_json: common.Json = False, limit: common.Limit = 20
) -> None:
    """Find the messages that hold every word, newest first."""
    from crew.journal import sessions

    found = sessions.search(common.journal(), " ".join(query), limit)
    header, empty = ("session", "#", "agent", "role", "text"), "No message holds all of those words."
    rows = ([m.session, str(m.message), m.agent, m.role, m.excerpt] for m in found)
    common.show_list(as_json, list(map(asdict, found)), header, rows, empty)
