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
