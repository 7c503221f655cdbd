"""A conversation as every runner sees it. It is built from the stored rows, the same way live and after a crash."""

import base64
import json
import mimetypes
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from crew.journal.conversations import Conversation, Message
from crew.text import clip
from crew.tools.core.base import Result
from crew.tools.core.calls import sanitize

INTERRUPTED = "This call was interrupted, and may or may not have taken effect. Check before you make it again."
BYTES_PER_TOKEN = 4
MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
LARGEST_MEDIA = 20_000_000


@dataclass
class ToolCall:
    id: str
    """As the model knows it."""
    key: str
    """As the journal and the tool know it."""
    name: str
    args: dict[str, Any] | str
    """Text if the model sent something other than a JSON object."""
    safe: bool
    """False if a secret in the arguments was masked, so that what is stored must not be run."""
    started: bool = True
    """False while it is known to have done nothing, because the run stopped before it or at its question."""
    output: str | None = None
    error: bool = False
    media: list[dict[str, Any]] = field(default_factory=list)
    submitted: Any = None

    def __str__(self) -> str:
        return f"{self.name} {json.dumps(self.args, ensure_ascii=False)}"

    @property
    def shown(self) -> str:
        return INTERRUPTED if self.output is None else self.output


@dataclass
class HistoryStep:
    """A message to the model, or a reply of its own together with the results of its calls."""

    row: int
    turn: str
    kind: Literal["request", "note", "correction", "reply"]
    """A `correction` comes from crew, not from the user."""
    text: str
    media: list[dict[str, Any]] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    native: dict[str, Any] | None = None
    """The `route` that replied, and its `response` as pydantic-ai serialises it, with thinking and signatures."""
    truncated: bool = False
    """It ended at the limit on output."""

    def tokens(self) -> int:
        texts = [self.text, *(f"{call}{call.shown}{' ' * 160}" for call in self.calls)]
        parts = self.native["response"]["parts"] if self.native else []
        texts += [part["content"] for part in parts if part["part_kind"] == "thinking"]
        media = [*self.media, *(item for call in self.calls for item in call.media)]
        return 10 + sum(map(tokens, texts)) + sum(item["tokens"] for item in media)


class History:
    def __init__(self, conversation: Conversation, turn: str) -> None:
        self.conversation, self.turn = conversation, turn
        self.rows: list[Message] = []
        self.steps: list[HistoryStep] = []
        self.calls: dict[str, ToolCall] = {}
        """By key."""
        self.start = 0
        """The steps before this one are replaced by the summary."""
        self.summary = ""
        self.digest = ""
        """The summary, with what is kept word for word, as it is sent."""
        self.density = 1.0
        """Tokens that the provider counted for each one estimated here."""
        self.progressed = False
        """Whether a runner has got further since this was loaded."""
        for row in conversation.messages():
            self._apply(row)

    @property
    def visible(self) -> list[HistoryStep]:
        return self.steps[self.start :]

    @property
    def replies(self) -> list[HistoryStep]:
        """Those of this turn."""
        return [step for step in self.steps if step.turn == self.turn and step.kind == "reply"]

    @property
    def submitted(self) -> Any:
        results = [call.submitted for step in self.replies for call in step.calls if call.submitted is not None]
        return results[-1] if results else None

    @property
    def answer(self) -> str:
        """The last reply, joined to those that it continues."""
        replies = self.replies
        text = replies.pop().text
        while replies and replies[-1].truncated and not replies[-1].calls:
            text = replies.pop().text + text
        return text.strip()

    def tokens(self) -> int:
        return tokens(self.digest) + sum(step.tokens() for step in self.visible)

    def add_request(self, prompt: str, media: Sequence[Path]) -> None:
        """Unless the turn has begun already."""
        if not self.steps or self.steps[-1].turn != self.turn:
            self.add("user", sanitize(prompt if prompt.strip() else "Go on."), kind="request", media=_attach(media))

    def add_notes(self, notes: list[str]) -> list[str]:
        """Returns them as they are stored."""
        notes = [sanitize(note) for note in notes if note.strip()]
        for note in notes:
            self.add("user", note, kind="note")
        return notes

    def add_reply(self, text: str, calls: Sequence[tuple[str, str, str, Any]] = (), **data: Any) -> HistoryStep:
        """Each call is its id, key, name and arguments."""
        stored = [
            {"id": id_, "key": key, "name": name, "args": (masked := sanitize(args)), "safe": masked == args}
            for id_, key, name, args in calls
        ]
        readable = [text := sanitize(text), *(f"[Called {ToolCall(**call)}]" for call in stored)]
        self.add("assistant", "\n".join(readable).strip(), text=text, calls=stored, **data)
        return self.steps[-1]

    def add_result(self, call: ToolCall, result: Result, **data: Any) -> None:
        data |= {"error": result.error, "media": _attach(result.media), "submitted": result.submitted}
        self.add("tool", result.text, call=call.key, **data)

    def add(self, role: str, text: str, /, **data: Any) -> None:
        row = Message(self.turn, role, text, data)
        self.conversation.append(row)
        self._apply(row)

    def _apply(self, row: Message) -> None:
        number, data = len(self.rows), row.data or {}
        self.rows.append(row)
        match row.role:
            case "user":
                kind, media = data.get("kind", "request"), data.get("media", [])
                self.steps.append(HistoryStep(number, row.turn, kind, row.text, media))
            case "assistant":
                step = HistoryStep(number, row.turn, "reply", data.get("text", row.text))
                step.calls = [ToolCall(**call) for call in data.get("calls", [])]
                step.native, step.truncated = data.get("native"), data.get("truncated", False)
                self.steps.append(step)
                self.calls |= {call.key: call for call in step.calls}
                self.density = data.get("density", self.density)
            case "tool":
                call = self.calls[data["call"]]
                call.output, call.error, call.media = row.text, data["error"], data["media"]
                call.submitted = data["submitted"]
            case "started":
                for key, started in data.items():
                    self.calls[key].started = started
            case "compaction":
                self._compact(data)

    def _compact(self, data: dict[str, Any]) -> None:
        for key, limit in data.get("cuts", {}).items():
            call = self.calls[key]
            call.output, call.media = shortened(call.shown, limit), []
        if "start" in data:
            self.start, self.summary, self.digest = data["start"], data["summary"], data["digest"]
        # Some providers bind thinking to all that came before it, and reject it once that has changed.
        for step in self.steps:
            step.native = None


def tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def shortened(output: str, limit: int) -> str:
    return clip(output, limit) if limit else "[Old output, dropped to make room. Call again if you need it.]"


def _attach(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """Files as they are stored in the conversation, which must not change when they do."""
    media: list[dict[str, Any]] = []
    for path in paths:
        item: dict[str, Any] = {"name": sanitize(path.name), "type": mimetypes.guess_type(path)[0], "tokens": 20}
        with suppress(OSError):
            if item["type"] in MEDIA_TYPES and (size := path.stat().st_size) <= LARGEST_MEDIA:
                tokens = 1500 if item["type"].startswith("image") else min(1500 + size // 100, 30_000)
                item |= {"data": base64.b64encode(path.read_bytes()).decode(), "tokens": tokens}
        media.append(item)
    return media
