"""A conversation as a CLI sees it: its own session where that is up to date, and else the transcript as text."""

import json
from typing import Any

from crew.journal.conversations import Message
from crew.runners.base import Turn
from crew.runners.cli.program import dig
from crew.text import clip, mask
from crew.tools.core.base import Result

CARRY_ON = "Your work was interrupted. What you did is still in place. Carry on from there, and finish the request."
RECAP = "You are taking over this conversation. Here it is so far, with long parts shortened."
LONGEST_RESULT = 8_000
LONGEST_RECAP = 300_000


class History:
    """Each row of a CLI's carries the session that knows of it."""

    def __init__(self, turn: Turn, provider: str) -> None:
        self._turn, self._provider = turn, provider
        self.rows = [row for row in turn.context.conversation.messages() if row.role in ("user", "assistant", "tool")]
        if not any(row.turn == turn.key for row in self.rows):
            self.heard(turn.prompt if turn.prompt.strip() else "Go on.")
        self.session: str | None = dig(self.rows[self._answered - 1].data, "cli", provider)

    @property
    def _answered(self) -> int:
        """How many rows the model has seen and acted on."""
        acted = (n + 1 for n, row in enumerate(self.rows) if row.role != "user" and not dig(row.data, "unseen"))
        return max(acted, default=0)

    @property
    def begun(self) -> bool:
        """Whether the model has replied in this turn."""
        return any(row.turn == self._turn.key and row.role != "user" for row in self.rows)

    @property
    def results(self) -> int:
        """How many calls have been made. A reply without one is no progress if the CLI then fails."""
        return len(self._own("ends"))

    def _add(self, role: str, text: str, **data: Any) -> None:
        row = Message(self._turn.key, role, mask(text), data or None)
        self._turn.context.conversation.append(row)
        self.rows.append(row)

    def heard(self, text: str) -> str:
        self._add("user", text)
        return self.rows[-1].text

    def said(self, text: str, **data: Any) -> None:
        self._add("assistant", text, cli={self._provider: self.session}, **data)

    def called(self, call: str, name: str, args: dict[str, Any]) -> None:
        shown = json.dumps(args, ensure_ascii=False)
        # A call that held a secret is stored without it, and so cannot be made again.
        self.said(f"[called {name} {shown}]", call=call, name=name, args=args if mask(shown) == shown else None)

    def returned(self, call: str, name: str, result: Result, *, unseen: bool = False) -> None:
        """`unseen` is a result that the CLI did not get, and has to be told."""
        text = f"[{name} returned] {result.text}"
        self._add(
            "tool", text, cli={self._provider: self.session}, ends=call, submitted=result.submitted, unseen=unseen
        )

    def _own(self, key: str) -> list[Any]:
        return [row.data for row in self.rows if row.turn == self._turn.key and dig(row.data, key) is not None]

    def submitted(self) -> Any:
        return next((data["submitted"] for data in self._own("submitted")), None)

    def answer(self) -> str | None:
        """The reply that ended this turn, if nothing has come since."""
        return self.rows[-1].text if dig(self.rows[-1].data, "final") else None

    def interrupted(self) -> list[tuple[str, str, dict[str, Any] | None]]:
        """The calls of this turn that have no result: each one's id, tool and arguments."""
        ended = {data["ends"] for data in self._own("ends")}
        return [(data["call"], data["name"], data["args"]) for data in self._own("call") if data["call"] not in ended]

    def message(self) -> str:
        """What to send, to `session` if there is one."""
        past, news = self.rows[: self._answered], self.rows[self._answered :]
        parts = [row.text for row in news]
        if not any(row.role == "user" for row in news):
            parts.append(CARRY_ON)
        if past and not self.session:
            parts.insert(0, self._recap(past))
        text = "\n\n".join(parts)
        # A CLI would take a leading / or ! for one of its own commands.
        return f"Request:\n{text}" if text.lstrip().startswith(("/", "!")) else text

    def _recap(self, rows: list[Message]) -> str:
        """This turn's request stays word for word, and the oldest of the rest goes first."""
        kept: list[str] = []
        room = LONGEST_RECAP
        for row in reversed(rows):
            text = row.text if row.role == "user" else clip(row.text, LONGEST_RESULT)
            room -= len(text)
            if room > 0 or (row.role == "user" and row.turn == self._turn.key):
                kept.append(f"<{row.role}>\n{text}\n</{row.role}>")
        return "\n".join([RECAP, *reversed(kept)])
