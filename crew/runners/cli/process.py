"""One start of a CLI: its process, its files and its streams."""

import asyncio
import json
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crew.journal.events import ToolCalled, ToolReturned
from crew.runners import rate_limits
from crew.runners.base import Outcome, Route, Turn
from crew.runners.cli.history import History
from crew.runners.cli.program import Program, session_bus
from crew.runners.cli.reports import Meter, TextBuffer
from crew.runners.cli.server import BRIDGE, load_sdk
from crew.text import headline, mask
from crew.workspace.shell.shell import Child, Shell

SURROUNDINGS = """

Only the tools of the `crew` server reach your workspace, and their paths are relative to it. \
Any other working folder or tool that you are told of belongs to the program that hosts you: leave it alone. \
A tool's result may end in a <note> from the user: follow it."""
"""It names no folder: a task may move to another, and Claude Code keeps a session's first system prompt."""
DOOM_SECONDS = 1.5
"""How long a CLI gets to report in full a failure that its log has hinted at."""
Record = dict[str, Any]


def _parsed(line: bytes) -> Record:
    """CLIs print warnings among their events. Half a surrogate pair is no text that could be stored."""
    with suppress(ValueError, RecursionError):
        value = json.loads(line.decode(errors="replace"))
        if b"\\ud" in line.lower():
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        if isinstance(value, dict):
            return value
    return {}


@dataclass
class _Followed:
    """A JSON Lines file that a CLI is writing, or will."""

    folder: Path
    pattern: str
    record: Callable[[Record], None]
    path: Path | None = None
    offset: int = 0

    def news(self) -> list[bytes]:
        with suppress(OSError):
            if path := self.path or max(self.folder.glob(self.pattern), default=None):
                with path.open("rb") as file:
                    file.seek(self.offset)
                    lines = [line for line in file if line.endswith(b"\n")]
                self.path, self.offset = path, self.offset + sum(map(len, lines))
                return lines
        return []


class Job:
    bridge = BRIDGE
    """The command that is crew's MCP server. It needs the variable CREW_TOOLS."""

    def __init__(self, program: Program, route: Route, turn: Turn, history: History, shell: Shell, files: Path) -> None:
        self.program, self.route, self.turn = program, route, turn
        self._history, self._shell, self._files = history, shell, files
        self.folder = shell.checkout.path
        """Where it works. All of a provider's sessions share it, so that any task can continue any of them."""
        self.env = program.environment(route)
        self.system = self.file("system.md", mask(turn.system) + SURROUNDINGS)
        self.resumes, self.message = history.session, history.message()
        self._media = media = [] if history.begun and self.resumes else turn.media
        self.media = [Path(shutil.copyfile(path, files / f"{n}{path.suffix}")) for n, path in enumerate(media)]
        self.speech, self.meter = TextBuffer(turn.context), Meter(turn.context, route)
        self.is_open = False
        self.calls_seen = 0
        self.strays: list[str] = []
        """The tools of its own that the model has called, in vain, since it last used one of crew's."""
        self.on_log: Callable[[str], None] = lambda line: None
        self.doomed: tuple[float, Outcome] | None = None
        self.active_at = time.monotonic()
        self.code: int | None = None
        self._log = b""
        self._set_up = asyncio.Event()
        self._followed: list[_Followed] = []
        self._children: list[Child] = []
        self.readers: list[asyncio.Task[None]] = []

    def file(self, name: str, text: str) -> Path:
        """A private file that lasts as long as the job."""
        (path := self._files / name).write_text(text, encoding="utf-8", errors="replace")
        return path

    def users_variables(self, *names: str) -> dict[str, str]:
        """Variables that the CLI's own config names."""
        return {name: os.environ[name] for name in names if name in os.environ and name not in self.env}

    def media_note(self, suffix: str = "") -> str:
        """For attachments that the CLI cannot be handed."""
        paths = [str(path) for path in self._media if path.name.lower().endswith(suffix)]
        return f"\n\nAttached, for you to open with `read` first: {', '.join(paths)}" if paths else ""

    def opened(self, session: str) -> None:
        self._history.session, self.is_open = session, True

    def saw_call(self, tool: str, *, crews: bool) -> None:
        """A call as the CLI's stream tells of it. The stream may be behind the calls that reach crew."""
        self.speech.set_aside()
        if crews:
            self.calls_seen += 1
            self.strays.clear()
        else:
            self.strayed(tool)

    def strayed(self, tool: str) -> None:
        context, call = self.turn.context, os.urandom(8).hex()
        self.strays.append(headline(tool))
        context.emit(ToolCalled(context.task, call, self.strays[-1], {}))
        context.emit(ToolReturned(context.task, call, "Refused: this is not one of crew's tools.", error=True))

    def fail_soon(self, outcome: Outcome | None) -> None:
        """Ends the job with `outcome` unless the CLI soon says better. None withdraws that."""
        self.doomed = (self.doomed or (time.monotonic() + DOOM_SECONDS, outcome)) if outcome else None

    def follow(self, folder: Path, pattern: str, record: Callable[[Record], None]) -> None:
        """Hands `record` the lines of a session's file: for a resumed session, those from now on."""
        self._followed.append(followed := _Followed(folder, pattern, record))
        if self.resumes and not self.is_open:
            followed.news()

    def catch_up(self) -> None:
        for followed in self._followed:
            for line in followed.news():
                self.active_at = time.monotonic()
                followed.record(_parsed(line))

    @property
    def complaint(self) -> str:
        """The end of its stderr."""
        lines = self._log.decode(errors="replace").splitlines()[len(self._log) >= 4000 :]
        return "\n".join([line for line in lines if not line.startswith(("    at ", "timestamp="))][-8:]).strip()

    async def start(self, arguments: Sequence[str], env: Mapping[str, str]) -> Child:
        context, program = self.turn.context, self.program
        if (
            program.set_up
            and (first := rate_limits.shared().setdefault(program.set_up, self._set_up)) is not self._set_up
        ):
            await first.wait()
        writable = program.folders(self.env)
        if program.tame:  # It could not make them from inside the sandbox.
            for path in writable:
                if not path.suffix:
                    path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if program.uses_keyring(self.env):
                writable += session_bus()
                env = {**env, **self.users_variables("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")}
        child = await self._shell.spawn(
            [*self.route.provider.command, *arguments],
            env={**self.env, **env, "PWD": str(self.folder)},
            writable=[path.resolve() for path in writable if path.exists()],
            hidden=[] if program.tame else [context.checkout.origin, context.checkout.path],
            stdin=True,
            sandbox=not program.tame or context.config.settings.permissions.shell != "allow",
        )
        self._children.append(child)
        self.readers.append(asyncio.create_task(load_sdk()))
        self._logging = asyncio.create_task(self._read_log(child.stderr))
        self.readers.append(self._logging)
        return child

    def kill(self) -> None:
        self._set_up.set()
        for child in self._children:
            child.kill()

    def cut_off(self) -> None:
        """Given time to shut down, a CLI reports a pending call to its model as failed, in one more paid request."""
        import psutil

        for child in (child for child in self._children if not child.gone):
            with suppress(psutil.Error):
                for process in psutil.Process(child.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()

    async def _read_log(self, stream: asyncio.StreamReader) -> None:
        begun = b""
        while data := await stream.read(1 << 16):
            self._log = (self._log + data)[-4000:]
            *lines, begun = (begun[-1 << 16 :] + data).split(b"\n")
            for line in lines:
                self.on_log(text := line.decode(errors="replace"))
                if self.program.set_up in text:
                    self._set_up.set()

    async def finish(self, child: Child) -> None:
        """Waits for it to exit, ends what it left running, and takes the rest of its stderr."""
        self.code = await child.wait()
        await child.end()
        await self._logging
        self.catch_up()

    async def events(self, arguments: Sequence[str], env: Mapping[str, str], stdin: str) -> AsyncIterator[Record]:
        """Runs it, and yields each JSON line that it prints."""
        child = await self.start(arguments, env)
        child.stdin.write(stdin.encode(errors="replace"))
        child.stdin.close()
        self.readers.append(finished := asyncio.create_task(self.finish(child)))
        async for line in child.stdout:
            self.active_at = time.monotonic()
            yield _parsed(line)
        await finished
