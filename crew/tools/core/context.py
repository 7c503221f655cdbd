"""All that a tool or a runner may use while it works for one task."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.journal.conversations import Conversation
from crew.journal.events import Event
from crew.workspace.checkout import Checkout
from crew.workspace.shell.shell import Shell

FileErrors = dict[Path, list[tuple[int, str]]]
"""The line and message of each error, by file."""


class Diagnostics(Protocol):
    """Finds the errors that an edit causes."""

    async def errors(self, files: Collection[Path]) -> FileErrors: ...
    async def new_errors(self, files: Collection[Path], known: FileErrors) -> str: ...


@dataclass
class AgentState:
    """What is kept in memory between an agent's calls."""

    workspace: Path | None = None
    """The checkout's path, resolved."""
    file_hashes: dict[Path, int] = field(default_factory=dict)
    """Of each file as the agent last read or wrote it."""
    web_pages: dict[str, str] = field(default_factory=dict)
    diagnostics: Diagnostics | None = None
    """Set once the agent has used a language server."""
    replies: Counter[str] = field(default_factory=Counter)
    """By turn, for limits.turns."""


@dataclass(frozen=True)
class Context:
    config: Config
    run: str
    task: str
    agent: Agent
    writes: bool
    """False for a read-only agent, and for any agent under a read-only task or parent."""
    lead: bool
    checkout: Checkout
    shell: Shell
    conversation: Conversation
    scratch: Path
    """The run's folder for saved tool output and attachments. File tools may read it."""
    emit: Callable[[Event], None]
    guard: Callable[[], None]
    """Call before each model request. Raises Stop at a limit."""
    notes: Callable[[], list[str]]
    """Takes what was sent to this agent since the last call."""
    ask: Callable[[str, list[str]], Awaitable[str | None]]
    """Puts a question, with suggested answers, to the user. None under --no-input; raises Stop with nobody there."""
    recording: Callable[[Mapping[str, tuple[bytes | None, bytes | None]]], AbstractAsyncContextManager[object]]
    """Wraps a file tool's write, given each file's bytes before and after, so that undo can take it back."""
    cleanup: AsyncExitStack
    """Closed when the agent's work in this checkout ends."""
    can_ask: bool = True
    """False under --no-input."""
    state: AgentState = field(default_factory=AgentState)
    call: str = ""
    """The id of the current tool call: unique in the run, and the same when a resumed run repeats the call."""
