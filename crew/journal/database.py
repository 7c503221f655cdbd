"""Opening a versioned SQLite store that several processes share."""

import fcntl
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from crew.errors import Refused

Migration = str | Callable[[sqlite3.Connection], None]


def connect(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open the store in autocommit mode. Step N of `migrations` takes it from version N to N + 1."""
    db = sqlite3.connect(path, timeout=60, isolation_level=None)
    # Switching to WAL ignores the busy timeout, so those who open the store take turns.
    with path.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise Refused(f"{path} was written by a newer crew. Upgrade crew to open it.")
        migrate(db, migrations, version)
    return db


def migrate(db: sqlite3.Connection, migrations: Sequence[Migration], version: int = 0) -> None:
    """Each step happens whole or not at all."""
    for number, step in enumerate(migrations[version:], version + 1):
        with db:
            db.executescript(
                f"BEGIN IMMEDIATE; {step if isinstance(step, str) else ''}; PRAGMA user_version = {number}"
            )
            if callable(step):
                step(db)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, and with no other writer in between. It nests."""
    if db.in_transaction:
        yield
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield
