"""What a CLI is sent: what its own session has not seen, after the transcript if it has no such session."""

from crew.journal.conversations import Message
from crew.runners.cli.files import dig
from crew.runners.history import History
from crew.text import clip

CARRY_ON = "Your work was interrupted. What you did is still in place. Carry on from there, and finish the request."
RECAP = "You are taking over this conversation. Here it is so far, with long parts shortened."
LONGEST_RESULT = 8_000
LONGEST_RECAP = 300_000


def last_session(history: History, provider: str) -> str | None:
    """The provider's own session, if that is up to date."""
    seen, _ = _split(history)
    return dig(seen[-1].data, "session", provider) if seen else None


def compose(history: History, *, resumed: bool) -> str:
    seen, unseen = _split(history)
    parts = [_text(history, row) for row in unseen]
    if not any(row.role == "user" for row in unseen):
        parts.append(CARRY_ON)
    if seen and not resumed:
        parts.insert(0, _recap(history, seen))
    text = "\n\n".join(parts)
    # A CLI would take a leading / or ! for one of its own commands.
    return f"Request:\n{text}" if text.lstrip().startswith(("/", "!")) else text


def _split(history: History) -> tuple[list[Message], list[Message]]:
    """The rows that a model has seen, and the rest. A result names a session only if that session got it."""
    rows = [row for row in history.rows if row.role in ("user", "assistant", "tool")]
    seen = max((n for n, row in enumerate(rows, 1) if row.role == "assistant" or dig(row.data, "session")), default=0)
    return rows[:seen], rows[seen:]


def _text(history: History, row: Message) -> str:
    return f"[{history.calls[row.data['call']].name} returned] {row.text}" if row.role == "tool" else row.text


def _recap(history: History, rows: list[Message]) -> str:
    """This turn's request stays word for word, and the oldest of the rest goes first."""
    kept: list[str] = []
    room = LONGEST_RECAP
    for row in reversed(rows):
        text = row.text if row.role == "user" else clip(_text(history, row), LONGEST_RESULT)
        room -= len(text)
        if room > 0 or (row.role == "user" and row.turn == history.turn):
            kept.append(f"<{row.role}>\n{text}\n</{row.role}>")
    return "\n".join([RECAP, *reversed(kept)])
