"""What the user has typed in this project before."""

import json
from contextlib import suppress
from pathlib import Path

from crew.text import mask

KEPT = 500


class PromptHistory:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "prompts-1.jsonl"
        self._texts: list[str] = []
        self._at: int | None = None
        self._draft = ""

    def add(self, text: str) -> None:
        self._at = None
        with suppress(OSError), self._file.open("a") as file:
            file.write(json.dumps(mask(text)) + "\n")

    def _read(self) -> list[str]:
        texts = []
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines()[-KEPT:]:
                with suppress(ValueError):
                    texts.append(str(json.loads(line)))
        return list(dict.fromkeys(reversed(texts)))

    def step(self, back: int, current: str) -> str | None:
        """The text one further back, or with -1 one less far. What was being typed comes after the newest."""
        if self._at is None:
            self._texts, self._at, self._draft = self._read(), -1, current
        if not -1 <= self._at + back < len(self._texts):
            self._at = None if self._at < 0 else self._at
            return None
        self._at += back
        if self._at < 0:
            self._at = None
            return self._draft
        return self._texts[self._at]
