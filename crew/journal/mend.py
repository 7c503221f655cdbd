"""Making a journal whole after some of its rows were lost."""

import json
import sqlite3

from crew.journal.events import KINDS, RunStarted
from crew.journal.state import RunState


def mend(db: sqlite3.Connection) -> None:
    """An event goes if it is garbled or rests on a lost one, and a run goes if its start is lost."""
    states: dict[str, RunState] = {}
    broken = []
    for number, run, kind, data in db.execute("SELECT seq, run, kind, data FROM events ORDER BY seq"):
        try:
            event = KINDS[kind](**json.loads(data))
            if isinstance(event, RunStarted):
                states.setdefault(run, RunState(run))
            states[run].apply(event)
        except (LookupError, TypeError, ValueError, AttributeError):
            broken.append((number,))
    db.executemany("DELETE FROM events WHERE seq = ?", broken)
    db.executemany("INSERT OR IGNORE INTO runs VALUES (?, ?)", [(run, state.started) for run, state in states.items()])
    sessions = [
        (task.session, run, task.id, task.agent, state.updated)
        for run, state in reversed(states.items())
        for task in state.tasks.values()
    ]
    db.executemany(
        "INSERT OR IGNORE INTO sessions SELECT ?1, ?2, ?3, ?4, ?5 WHERE ?1 IN (SELECT session FROM messages)", sessions
    )
    for session, run, task in db.execute("SELECT id, run, task FROM sessions").fetchall():
        if run not in states or task not in states[run].tasks:
            db.execute("DELETE FROM sessions WHERE id = ?", (session,))
    db.execute("DELETE FROM messages WHERE session NOT IN (SELECT id FROM sessions) OR NOT json_valid(data)")
    db.execute("DELETE FROM controls WHERE run NOT IN (SELECT id FROM runs)")
