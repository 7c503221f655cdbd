"""Agents' conversations, which outlast the run that began them."""

import json
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from crew.journal.store import Journal


class Message(NamedTuple):
    turn: str
    """The key of the turn that it belongs to."""
    role: str
    """user, assistant or tool; or a name of the runners' own, for a row that is no part of the transcript."""
    text: str
    """As a person, a search or another runner would read it."""
    data: Any = None
    """JSON, which `runners/history.py` reads."""


@dataclass(frozen=True)
class Conversation:
    journal: Journal
    id: str

    def claim(self, run: str, task: str, agent: str) -> None:
        """Begin the conversation, or note that this task now carries it on."""
        self.journal.db.execute(
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET run = excluded.run, task = excluded.task, agent = excluded.agent, updated = excluded.updated",
            (self.id, run, task, agent, time.time()),
        )

    def agent(self) -> str | None:
        """Whose it is. None if there is no such conversation."""
        row = self.journal.db.execute("SELECT agent FROM sessions WHERE id = ?", (self.id,)).fetchone()
        return row[0] if row else None

    def updated(self) -> float:
        """When its last turn began."""
        row = self.journal.db.execute("SELECT updated FROM sessions WHERE id = ?", (self.id,)).fetchone()
        return row[0] if row else 0

    def runs(self) -> list[str]:
        """Those that it has messages of, oldest first."""
        turns = self.journal.db.execute("SELECT turn FROM messages WHERE session = ? ORDER BY seq", (self.id,))
        known = set(self.journal.runs())
        return [run for run in dict.fromkeys(turn.partition("/")[0] for (turn,) in turns) if run in known]

    def cut(self, run: str, *, copy: str) -> None:
        """Remove all from the run's first message on. The whole of it is kept as the conversation `copy`."""
        db, ids = self.journal.db, {"id": self.id, "copy": copy, "run": f"{run}/"}
        with db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("INSERT INTO sessions SELECT :copy, run, task, agent, updated FROM sessions WHERE id = :id", ids)
            db.execute(
                "INSERT INTO messages (session, turn, role, text, data) "
                "SELECT :copy, turn, role, text, data FROM messages WHERE session = :id ORDER BY seq",
                ids,
            )
            db.execute(
                "DELETE FROM messages WHERE session = :id "
                "AND seq >= (SELECT min(seq) FROM messages WHERE session = :id AND instr(turn, :run) = 1)",
                ids,
            )
            # A provider CLI's own session still has the rest, so it must start anew from the transcript.
            db.execute("UPDATE messages SET data = json_remove(data, '$.session') WHERE session = :id", ids)

    def append(self, message: Message) -> None:
        self.journal.db.execute(
            "INSERT INTO messages (session, turn, role, text, data) VALUES (?, ?, ?, ?, ?)",
            (
                self.id,
                message.turn,
                message.role,
                message.text.encode(errors="replace").decode(),
                json.dumps(message.data),
            ),
        )

    def last_role(self) -> str | None:
        sql = "SELECT role FROM messages WHERE session = ? AND role IN ('user', 'assistant', 'tool') ORDER BY seq DESC"
        return next((role for (role,) in self.journal.db.execute(f"{sql} LIMIT 1", (self.id,))), None)

    def messages(self) -> list[Message]:
        rows = self.journal.db.execute(
            "SELECT turn, role, text, data FROM messages WHERE session = ? ORDER BY seq", (self.id,)
        )
        return [Message(turn, role, text, json.loads(data)) for turn, role, text, data in rows]
