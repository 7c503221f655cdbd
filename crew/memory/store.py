"""One scope's memories in SQLite, with their index."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from crew.journal.database import connect, transaction
from crew.memory.terms import terms

Scope = Literal["project", "user"]
Kind = Literal["note", "fix", "rule", "preference"]
Files = dict[str, list[int] | None]
"""Each path with a sample of its lines as they were, if it could be read."""

DAY = 86_400
NEUTRAL = 0.5
POSTINGS = 2500
"""How many entries of the index one search ranks. It bounds the time, whatever the size of the store."""

MIGRATIONS = [
    """
    CREATE TABLE memories (
        number INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, kind TEXT NOT NULL, source TEXT NOT NULL,
        created REAL NOT NULL, confirmed REAL NOT NULL, utility REAL NOT NULL, uses INTEGER NOT NULL, rule INTEGER,
        files TEXT NOT NULL, terms TEXT NOT NULL);
    CREATE INDEX rules ON memories (number) WHERE kind = 'rule';
    CREATE INDEX members ON memories (rule) WHERE rule IS NOT NULL;
    CREATE INDEX proven ON memories (utility) WHERE uses >= 10;
    CREATE VIRTUAL TABLE search USING fts5(terms, content = memories, content_rowid = number, tokenize = ascii);
    CREATE TABLE frequencies (term TEXT PRIMARY KEY, memories INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE given (
        task TEXT NOT NULL, number INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE, at REAL NOT NULL,
        disputed INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (task, number)) WITHOUT ROWID;
    CREATE INDEX given_by_number ON given (number)
    """,
    "CREATE INDEX preferences ON memories (number) WHERE kind = 'preference'",
]
ALL = ""
"""In `frequencies`, the term that every memory has."""


@dataclass
class Memory:
    text: str
    kind: Kind = "note"
    source: str = "user"
    created: float = 0.0
    confirmed: float = 0.0
    """When it was last said again, or given to a task that passed."""
    utility: float = NEUTRAL
    uses: int = 0
    """How many tasks that were given it have been judged by their checks."""
    rule: int | None = None
    """The rule that it is part of."""
    files: Files = field(default_factory=dict)
    terms: list[str] = field(default_factory=list)
    number: int = 0
    scope: Scope = "project"

    @property
    def id(self) -> str:
        return f"{self.scope[0]}{self.number}"

    @property
    def other_files(self) -> list[str]:
        """Those that its text does not mention."""
        return [path for path in self.files if path not in self.text]


class ScopeStore:
    """Reading one that does not exist makes no file."""

    def __init__(self, path: Path, scope: Scope) -> None:
        self.path, self.scope = path, scope

    @cached_property
    def db(self) -> sqlite3.Connection:
        return connect(self.path, MIGRATIONS, _mend)

    def close(self) -> None:
        if db := vars(self).pop("db", None):
            db.close()

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self.db.execute(sql, values).fetchall() if "db" in vars(self) or self.path.exists() else []

    def writing(self) -> AbstractContextManager[None]:
        return transaction(self.db)

    def where(self, condition: str, *values: object) -> list[Memory]:
        return [
            Memory(*row, json.loads(files), words.split(), number, self.scope)  # type: ignore[call-arg]
            for number, *row, files, words in self.rows(f"SELECT * FROM memories WHERE {condition}", *values)
        ]

    def get(self, number: int) -> Memory | None:
        return next(iter(self.where("number = ?", number)), None)

    def rules(self) -> list[Memory]:
        """The strongest first."""
        return sorted(self.where("kind = 'rule'"), key=lambda rule: (-rule.utility, -rule.uses))

    def put(self, memory: Memory) -> Memory:
        """Add it, or save its changes."""
        memory.scope, memory.terms = self.scope, terms(" ".join([memory.text, *memory.other_files]))
        facts = (memory.kind, memory.source, memory.created, memory.confirmed, memory.utility, memory.uses, memory.rule)
        row = (memory.text, *facts, json.dumps(memory.files), " ".join(memory.terms))
        with self.writing():
            if old := self.get(memory.number):
                self._index(old, -1)
                columns = "text, kind, source, created, confirmed, utility, uses, rule, files, terms"
                self.rows(f"UPDATE memories SET ({columns}) = ({_marks(row)}) WHERE number = ?", *row, old.number)
            else:
                ((memory.number,),) = self.rows(
                    f"INSERT INTO memories VALUES (NULL, {_marks(row)}) RETURNING number", *row
                )
            self._index(memory, 1)
        return memory

    def delete(self, number: int) -> None:
        with self.writing():
            if old := self.get(number):
                self._index(old, -1)
                self.rows("DELETE FROM memories WHERE number = ?", number)

    def _index(self, memory: Memory, step: int) -> None:
        command = "delete" if step < 0 else None
        self.rows(
            "INSERT INTO search (search, rowid, terms) VALUES (?, ?, ?)", command, memory.number, " ".join(memory.terms)
        )
        # FTS5 can count a term's rows only by reading them all.
        held = [(term,) for term in {ALL, *memory.terms}]
        self.db.executemany(
            f"INSERT INTO frequencies VALUES (?, 1) ON CONFLICT DO UPDATE SET memories = memories + {step}", held
        )
        if step < 0:
            self.db.executemany("DELETE FROM frequencies WHERE term = ? AND memories = 0", held)

    def frequencies(self, wanted: Iterable[str]) -> dict[str, int]:
        """How many memories have each term, for those that any has."""
        sql = "SELECT * FROM frequencies WHERE term IN (SELECT value FROM json_each(?))"
        return dict(self.rows(sql, json.dumps(list(wanted))))

    def completions(self, begun: str) -> list[str]:
        """Terms that an unfinished word may stand for. A stem can be shorter than what has been typed."""
        longer = self.rows("SELECT term FROM frequencies WHERE term > ? AND term < ? LIMIT 20", begun, begun + "\uffff")
        return [*(term for (term,) in longer), *(begun[:length] for length in range(4, len(begun)))]

    def candidates(self, frequencies: Mapping[str, int], count: int, postings: int = POSTINGS) -> list[Memory]:
        """The best by BM25 on the rarest of the terms, and the newest that have several of the rest."""
        rare, rest = list[str](), list[str]()
        for term in sorted(frequencies.keys() - {ALL}, key=lambda term: (frequencies[term], term)):
            postings -= frequencies[term]
            (rare if postings >= 0 else rest).append(f'"{term}"')
        found = self._match(" OR ".join(rare), "rank", count) if rare else []
        more: list[int] = []
        for length in range(min(len(rest), 3), 0, -1):
            if len(more) < count // 4:
                more += self._match(" AND ".join(rest[:length]), "rowid DESC", count // 2)
        return self.where("number IN (SELECT value FROM json_each(?))", json.dumps(found + more))

    def _match(self, query: str, order: str, count: int) -> list[int]:
        sql = f"SELECT rowid FROM search WHERE search MATCH ? ORDER BY {order} LIMIT ?"
        return [number for (number,) in self.rows(sql, query, count)]


def _mend(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM memories WHERE NOT json_valid(files)")
    db.execute("UPDATE memories SET rule = NULL WHERE rule NOT IN (SELECT number FROM memories)")
    db.execute("DELETE FROM given WHERE number NOT IN (SELECT number FROM memories)")
    db.execute("INSERT INTO search (search) VALUES ('rebuild')")
    counts = Counter(term for (words,) in db.execute("SELECT terms FROM memories") for term in {ALL, *words.split()})
    db.execute("DELETE FROM frequencies")
    db.executemany("INSERT INTO frequencies VALUES (?, ?)", counts.items())


def _marks(row: tuple[object, ...]) -> str:
    return ", ".join("?" * len(row))
