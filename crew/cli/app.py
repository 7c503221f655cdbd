"""The `crew` command. Each module in `commands` has an `app`, and imports what is heavy only when it runs."""

import importlib
import io
import os
import pkgutil
import re
import sqlite3
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, cast

import typer
from typer._click import ClickException

import crew
from crew.cli import commands, common
from crew.cli.help import GroupedHelp
from crew.errors import CrewError, Stop, explain
from crew.gc_tuning import collect_rarely
from crew.text import mask

if TYPE_CHECKING:
    from crew.journal.events import RunStatus

TEXT = re.compile(r"-(\d|[^=\s]*\s)")
"""An argument that starts with a dash and is no option, such as a Markdown list. A space in front tells the parser."""


def build() -> typer.Typer:
    app = typer.Typer(
        name="crew",
        cls=GroupedHelp,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )

    @app.callback(invoke_without_command=True)
    def root(
        context: typer.Context,
        folder: Annotated[
            Path | None,
            typer.Option("-C", metavar="DIR", exists=True, file_okay=False, help="Run as if started in DIR."),
        ] = None,
        version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    ) -> None:
        """Plan a coding request, build it with parallel agents, and get back one checked result.

        With no command, crew opens its app in the terminal.
        """
        if version:
            print(f"crew {crew.__version__}")
            raise typer.Exit
        if folder:
            os.chdir(folder)
        if context.invoked_subcommand is None and common.at_terminal() and sys.stdout.isatty():
            from crew.cli.commands.watch import open_app

            open_app()
        elif context.invoked_subcommand is None:
            print(context.get_help())

    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


def _fail(status: str, code: int, reason: str) -> NoReturn:
    if "--json" in sys.argv:
        from crew.journal.state import RunState

        common.show_json(RunState("", status=cast("RunStatus", status), reason=reason).report())
    sys.exit(code)


def _call(app: typer.Typer, words: list[str]) -> Any:
    """A command that meets damage in a store is made again once that is repaired, unless it has begun a run."""
    try:
        return app(words, standalone_mode=False)
    except (sqlite3.DatabaseError, CrewError) as error:
        from crew.journal import database, store

        if not isinstance(error, database.Repaired) and not (database.is_damage(error) and database.repair_opened()):
            raise
        if store.Journal.has_started_run:
            raise CrewError("`crew status` shows how far the run got, and `crew resume` goes on.") from None
    return app(words, standalone_mode=False)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="replace")
    collect_rarely()
    app = build()
    try:
        code = _call(app, [f" {word}" if TEXT.match(word) else word for word in sys.argv[1:]])
    except ClickException as error:
        error.show()
        _fail("refused", error.exit_code, error.format_message())
    except typer.Abort:
        code = 130
    except (CrewError, Stop, OSError, sqlite3.DatabaseError) as error:
        reason = mask(explain(error))
        common.tell(f"crew: {reason}")
        _fail(getattr(error, "status", "failed"), getattr(error, "exit_code", 1), reason)
    # Commands end through sys.exit, so this is Typer's exit code for Ctrl-C.
    if code == 130:
        _fail("stopped", code, "Interrupted.")
    sys.exit(code)
