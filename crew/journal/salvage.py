"""Copying what can be read of a damaged SQLite file into a sound one."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

BATCH, TRIES = 500, 20_000


def copy_rows(damaged: sqlite3.Connection, sound: sqlite3.Connection) -> int:
    """Fill the tables that `sound` has, except those of a full-text index. Returns the number of rows."""
    tables = dict(sound.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"))
    indexes = tuple(name for name, sql in tables.items() if "VIRTUAL" in sql)
    copied = 0
    for table, sql in tables.items():
        if table.startswith(indexes):
            continue
        columns = [f'"{row[1]}"' for row in sound.execute(f"PRAGMA table_info({table})")]
        numbered = "WITHOUT ROWID" not in sql
        names = ", ".join(["rowid"] * numbered + columns)
        insert = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({', '.join('?' * (len(columns) + numbered))})"
        for row in (_around_damage if numbered else _up_to_damage)(damaged, f"SELECT {names} FROM {table} NOT INDEXED"):
            with suppress(sqlite3.IntegrityError):
                sound.execute(insert, row)
                copied += 1
    return copied


def _up_to_damage(db: sqlite3.Connection, select: str) -> Iterator[Any]:
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError):
        yield from db.execute(select)


def _around_damage(db: sqlite3.Connection, select: str) -> Iterator[Any]:
    """Where a page cannot be read, this tries ever later row numbers until one can."""
    last, size, failures = 0, BATCH, 0
    while failures < TRIES:
        try:
            rows = db.execute(f"{select} WHERE rowid > ? ORDER BY rowid LIMIT ?", (last, size)).fetchall()
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            last, size, failures = last + (size == 1) * (1 + failures // 200), 1, failures + 1
            continue
        if not rows:
            return
        yield from rows
        last, size, failures = max(rows[-1][0], last + 1), min(size * 2, BATCH), 0
