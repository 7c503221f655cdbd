"""Where a project's document is kept: beside its run, in a store that every process may change."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from crew.config.load import Config, load
from crew.errors import Refused
from crew.journal.database import connect, transaction
from crew.journal.store import Journal
from crew.workflows.project.state import Project

FILE = "project.db"
MIGRATIONS = [
    "CREATE TABLE project (revision INTEGER NOT NULL, data TEXT NOT NULL); INSERT INTO project VALUES (0, '{}')"
]


def _mend(db: sqlite3.Connection) -> None:
    db.execute("UPDATE project SET data = '{}' WHERE NOT json_valid(data)")


class Store:
    def __init__(self, root: Path, journal: Journal, run: str) -> None:
        self.root, self.journal, self.run = root, journal, run
        self.folder = journal.run_folder(run)
        self._db = connect(self.folder / FILE, MIGRATIONS, _mend)
        self._read = -1, Project()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()
        self.journal.db.close()

    def config(self) -> Config:
        """The settings as the project's next driver will load them, less what needs trust and has none."""
        request = self.journal.state(self.run).request
        return load(self.root, request.settings, trust=request.trust, lenient=True)

    def read(self) -> Project:
        """Only to look at. It is the same object for as long as nobody changes the project."""
        if row := self._db.execute("SELECT revision, data FROM project WHERE revision > ?", self._read[:1]).fetchone():
            self._read = row[0], Project.model_validate_json(row[1])
        return self._read[1]

    @contextmanager
    def change(self) -> Iterator[Project]:
        """All or nothing, and one at a time. Others wait meanwhile, so the block must be quick and must not await."""
        assert not self._db.in_transaction, "The outer change would overwrite this one"
        with transaction(self._db):
            project = Project.model_validate_json(self._db.execute("SELECT data FROM project").fetchone()[0])
            yield project
            self._db.execute("UPDATE project SET revision = revision + 1, data = ?", (project.model_dump_json(),))


def current(root: Path) -> Store | None:
    """The folder's latest project."""
    journal = Journal(root)
    runs = (run for run in journal.runs() if (journal.folder / "runs" / run / FILE).exists())
    if run := next(runs, None):
        return Store(root, journal, run)
    journal.db.close()
    return None


def required(root: Path) -> Store:
    if store := current(root):
        return store
    raise Refused("There is no project in this folder. Begin one with: crew project start")
