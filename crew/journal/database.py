"""Opening a versioned SQLite store that several processes share, and repairing a damaged one."""

import fcntl
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from crew.errors import CrewError, Refused
from crew.journal.salvage import copy_rows

Migration = str | Callable[[sqlite3.Connection], None]
Mend = Callable[[sqlite3.Connection], None]
"""Makes a store agree with itself after some of its rows were lost."""

repairs: list[str] = []
"""What this process has repaired, in words for the user."""
_opened: dict[Path, tuple[Sequence[Migration], Mend]] = {}


class Repaired(CrewError):
    """A store proved damaged in the middle of some work, and is sound again."""


def is_damage(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(path: Path, migrations: Sequence[Migration], mend: Mend) -> sqlite3.Connection:
    """Open the store in autocommit mode. Step N of `migrations` takes it from version N to N + 1."""
    _opened[path] = migrations, mend
    with _turn(path):
        try:
            return _open(path, migrations)
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
        _repair(path)
        return _open(path, migrations)


def repair_opened() -> list[str]:
    """Read through every store that this process has opened, and repair the damaged ones. Returns what was done."""
    done = []
    for path in filter(Path.exists, list(_opened)):
        with _turn(path):
            if not _is_sound(path):
                done.append(_repair(path))
    return done


def set_aside() -> list[Path]:
    """The damaged originals of the stores that this process has opened."""
    return [copy for path in _opened for copy in sorted(path.parent.glob(f"{path.stem}.damaged-*[0-9]"))]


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


@contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Switching to WAL ignores the busy timeout, so those who open the store take turns."""
    with path.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _plain(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=60, isolation_level=None)


def _open(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    db = _plain(path)
    try:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise Refused(f"{path} was written by a newer crew. Upgrade crew to open it.")
        migrate(db, migrations, version)
    except BaseException:
        db.close()
        raise
    return db


def _is_sound(path: Path) -> bool:
    try:
        with closing(_plain(path)) as db:
            return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok")
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    return False


def _repair(path: Path) -> str:
    import subprocess

    migrations, mend = _opened[path]
    aside, draft = path.with_suffix(f".damaged-{time.time_ns()}"), path.with_suffix(".repaired")
    for file in filter(Path.exists, (path, Path(f"{path}-wal"))):
        # Were this process to open and close the file, it would lose SQLite's locks on it.
        copied = subprocess.run(["cp", file, f"{aside}{file.name.removeprefix(path.name)}"], capture_output=True)
        if copied.returncode:
            raise CrewError(f"{path} is damaged, and cannot be set aside: {copied.stderr.decode(errors='replace')}")
    draft.unlink(missing_ok=True)
    with closing(_plain(draft)) as sound, closing(_plain(path)) as damaged:
        damaged.execute("PRAGMA writable_schema = ON")  # so that it reads a file that was cut short
        version = 0
        with suppress(sqlite3.DatabaseError):
            (version,) = damaged.execute("PRAGMA user_version").fetchone()
        migrate(sound, migrations[:version])
        with transaction(sound):
            rows = copy_rows(damaged, sound)
        migrate(sound, migrations, version)
        with transaction(sound):
            mend(sound)
        written = False
        with suppress(sqlite3.DatabaseError):  # In place, a run in another process goes on with the repaired store.
            sound.backup(damaged)
            written = True
    if written and _is_sound(path):
        draft.unlink()
    else:
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        draft.replace(path)
    said = f"The {path.stem} store was damaged. {rows} records were saved from it, and it is kept as {aside}"
    print(f"crew: {said}", file=sys.stderr, flush=True)
    repairs.append(said)
    return said
