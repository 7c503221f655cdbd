"""All that a tool or a runner may use while it works for one task."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.journal.conversations import Conversation
from crew.journal.events import Event
from crew.workspace.checkout import Checkout
from crew.workspace.shell.shell import Shell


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
    recording: Callable[[], AbstractAsyncContextManager[None]]
    """Wraps whatever may change files, so that undo can tell crew's edits from the user's. It nests."""
    cleanup: AsyncExitStack
    """Unwinds when the agent's work in this checkout ends."""
    kept: dict[str, Any] = field(default_factory=dict)
    """What tools keep between calls, such as a server that they started."""
    call: str = ""
    """The tool call in hand: unique in the run, and the same when a resumed run repeats the call."""
