"""What a script sees of a request and what it answers, whatever the wire format."""

import json
import re
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    args: dict[str, Any] | str = field(default_factory=dict)
    """A string goes out as it is: cut-off JSON, or the input of a Responses custom tool."""
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:12]}", compare=False)

    @property
    def raw(self) -> str:
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


def call(tool: str, /, **args: Any) -> ScriptedCall:
    return ScriptedCall(tool, args)


@dataclass
class ScriptedMessage:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list[ScriptedCall] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    """The media type of each attachment, PDFs included."""


@dataclass
class ScriptedRequest:
    wire: str
    """anthropic, openai-compatible (Chat Completions), openai (Responses) or google."""
    model: str
    system: str
    messages: list[ScriptedMessage]
    tools: list[str]
    stream: bool
    body: dict[str, Any] = field(default_factory=dict, repr=False)
    raw: bytes = field(default=b"", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """Names in lower case."""
    path: str = ""
    at: float = field(default_factory=time.monotonic)
    ended: float | None = None
    """When the reply had been sent."""

    @property
    def agent(self) -> str:
        """The name in "You are <Name>,", in lower case. Empty if the system prompt has none."""
        found = re.search(r"You are ([\w-]+),", self.system)
        return found[1].lower() if found else ""

    @property
    def prompt(self) -> str:
        return next((message.text for message in self.messages if message.role == "user"), "")

    @property
    def step(self) -> int:
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def news(self) -> list[ScriptedMessage]:
        """The messages since the model last spoke."""
        spoke = max((n for n, message in enumerate(self.messages) if message.role == "assistant"), default=-1)
        return self.messages[spoke + 1 :]

    @property
    def last(self) -> str:
        return "\n".join(message.text for message in self.news)

    @property
    def results(self) -> list[str]:
        return [message.text for message in self.news if message.role == "tool"]

    @property
    def text(self) -> str:
        """The whole conversation, without the system prompt."""
        return "\n".join(message.text for message in self.messages)

    @property
    def images(self) -> list[str]:
        return [image for message in self.messages for image in message.images]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[ScriptedCall] = ()
    delay: float = 0
    """Seconds that the reply takes, spread over its chunks."""
    chunks: int = 1
    status: int = 200
    """From 400 up, `text` is the message of an error in the vendor's shape."""
    code: str | None = None
    """The vendor's name for the error, such as insufficient_quota. By default it follows from `status`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    input_tokens: int | None = None
    """Cached ones included. Counts that are left out are estimated from the request and the reply."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    thinking: str = ""
    truncated: bool = False
    """The reply says that it hit the limit on output."""
    broken: bool = False
    """The connection drops before the reply is whole."""

    @property
    def pieces(self) -> list[str]:
        size, count = len(self.text), min(self.chunks, len(self.text))
        return [self.text[size * n // count : size * (n + 1) // count] for n in range(count)]


Answer = Reply | str | ScriptedCall | list[ScriptedCall]
Script = Callable[[ScriptedRequest], Answer]


def as_reply(answer: Answer) -> Reply:
    match answer:
        case Reply():
            return answer
        case str():
            return Reply(answer)
        case ScriptedCall():
            return Reply(calls=[answer])
        case list():
            return Reply(calls=answer)
    raise TypeError(f"A script answers with a Reply, a text, a call or a list of calls, not {answer!r}")


def steps(*answers: Answer | Script) -> Script:
    """One answer for each step of a conversation. A last answer without calls repeats."""

    def script(request: ScriptedRequest) -> Reply:
        answer = answers[min(request.step, len(answers) - 1)]
        reply = as_reply(answer(request) if callable(answer) else answer)
        if request.step >= len(answers) and reply.calls and not callable(answer):
            raise LookupError(f"The script has no step {request.step} for {request.prompt!r}. Last: {request.last!r}")
        return reply

    return script


def cast(parts: Mapping[str, Sequence[Answer | Script] | Reply | str | ScriptedCall | Script]) -> Script:
    """Scripts several conversations. The first key that fits is used, and a list holds its `steps`.

    A key is a marker in the first message, "@agent", "@agent marker", or "" for all the rest.
    """
    scripts = {key: steps(*part) if isinstance(part, list | tuple) else steps(part) for key, part in parts.items()}  # type: ignore[arg-type]

    def script(request: ScriptedRequest) -> Answer:
        for key, part in scripts.items():
            agent, _, marker = key[1:].partition(" ") if key.startswith("@") else (request.agent, "", key)
            if agent == request.agent and marker in request.prompt:
                return part(request)
        raise LookupError(f"The script has no part for agent {request.agent!r} with the prompt {request.prompt!r}")

    return script


def paced(script: Script, seconds: float) -> Script:
    """Streams each reply over this time."""
    return lambda request: replace(as_reply(script(request)), delay=seconds, chunks=10)
