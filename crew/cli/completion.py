"""What the shell offers for the arguments that name a run, an agent or a saved plan."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import typer

from crew import paths
from crew.errors import CrewError


def _completer(names: Callable[[Path], Iterable[str]]) -> Callable[[typer.Context], list[str]]:
    """Typer keeps those that begin as the word does. With none, the shell offers files."""

    def complete(context: typer.Context) -> list[str]:
        with suppress(CrewError, OSError):
            return list(names(paths.project_root(Path(context.find_root().params.get("folder") or "."))))
        return []

    return complete


@_completer
def runs(root: Path) -> Iterable[str]:
    from crew.journal.store import Journal

    return Journal(root).runs()


@_completer
def agents(root: Path) -> Iterable[str]:
    from crew.config.load import load

    return load(root, lenient=True).agents


@_completer
def plans(root: Path) -> Iterable[str]:
    from crew.config.definitions.teams import saved_teams
    from crew.config.load import load

    return saved_teams(load(root, lenient=True))
