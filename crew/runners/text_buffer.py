"""Gathers a model's streamed text into Said events."""

from crew.journal.events import Said
from crew.tools.core.calls import sanitize
from crew.tools.core.context import Context

_WORD = "".join(map(chr, range(33, 127)))


class TextBuffer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._pieces: list[str] = []
        self._answer_start = 0
        self._pending, self._thinking = "", False

    @property
    def answer(self) -> str:
        """What the model has said since its last call."""
        return "".join(self._pieces[self._answer_start :]).strip()

    def mark_call(self) -> None:
        """A call follows, so what has been said is no part of the answer."""
        self._answer_start = len(self._pieces)

    def take(self) -> str:
        self.flush()
        said, self._pieces, self._answer_start = "".join(self._pieces).strip(), [], 0
        return said

    def add(self, text: str, *, thinking: bool = False, whole: bool = False) -> None:
        """`whole` is a message in itself, not a piece of one."""
        if thinking != self._thinking:
            self.flush()
        text = f"\n\n{text}" if whole and self._pieces else text
        self._pending, self._thinking = self._pending + text, thinking
        if not thinking:
            self._pieces.append(text)

    def flush(self, *, more: bool = False) -> None:
        """With `more` to come the last word waits, since half a secret would not be masked."""
        if text := self._pending.rstrip(_WORD) if more else self._pending:
            self._pending = self._pending[len(text) :]
            self._context.emit(Said(self._context.task, sanitize(text), self._thinking))
