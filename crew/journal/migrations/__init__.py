"""The journal's format, from its first version to the present one. Each step is SQL, or a function of the database."""

from crew.journal.database import Migration
from crew.journal.migrations.messages import unify_messages
from crew.journal.migrations.typed_facts import type_saved_facts

TABLES = """
CREATE TABLE runs (id TEXT PRIMARY KEY, started REAL NOT NULL);
CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL, detail INTEGER NOT NULL, data TEXT NOT NULL);
CREATE INDEX events_by_run ON events (run, seq, detail);
CREATE TABLE controls (
    seq INTEGER PRIMARY KEY, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL, target TEXT NOT NULL, text TEXT NOT NULL);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    task TEXT NOT NULL, agent TEXT NOT NULL, updated REAL NOT NULL);
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn TEXT NOT NULL, role TEXT NOT NULL, text TEXT NOT NULL, data TEXT NOT NULL);
CREATE INDEX messages_by_session ON messages (session, seq)
"""

MIGRATIONS: list[Migration] = [TABLES, unify_messages, type_saved_facts]
