"""What crew must know about a CLI, and one start of it: its process, its files and its streams."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from crew.journal.events import ToolCalled, ToolReturned
from crew.runners import rate_limits
from crew.runners.base import Outcome, Route, Turn
from crew.runners.cli import prompt
from crew.runners.cli.files import Env, Record, TailedFile, keyring, named_files, parse_line
from crew.runners.cli.server import load_sdk
from crew.runners.history import History
from crew.runners.text_buffer import TextBuffer
from crew.runners.usage import UsageMeter
from crew.text import headline, mask
from crew.workspace.shell.shell import Child, Shell

HOST_NOTE = """

Only the tools of the `crew` server reach your workspace, and their paths are relative to it. \
Any other working folder or tool that you are told of belongs to the program that hosts you: leave it alone. \
A tool's result may end in a <note> from the user: follow it."""
"""It names no folder: a task may move to another, and Claude Code keeps a session's first system prompt."""
FAILURE_GRACE_SECONDS = 1.5
"""How long a CLI gets to report in full a failure that its log has hinted at."""
FOREVER_MS = 2**31 - 1
"""The longest time limit that JavaScript's timers take. A `delegate` call can last for hours."""
Billing = Literal["subscription", "api"]

log = logging.getLogger(__name__)
_setups = rate_limits.per_event_loop(dict[str, asyncio.Event])


@dataclass(frozen=True)
class CliProgram:
    run_session: Callable[["CliProcess"], Awaitable[Outcome | None]]
    """Starts it, reports to the process what it does, and returns how that ended. None if it never said."""
    signed_in: Callable[[Env], Billing | None]
    folders: Callable[[Env], list[Path]]
    """Its sign-in and its state: all that it may write."""
    executable: str = ""
    """If that is not the provider's name."""
    package: str = ""
    login: str = ""
    tried: Sequence[str] = ()
    """The releases that the tests drive, as major.minor."""
    variables: Sequence[str] = ()
    """Patterns for the variables that it gets from the user."""
    keys: Sequence[str] = ()
    """Patterns for those that would make it bill. A subscription does not get them."""
    saved_variables: Callable[[Env], dict[str, str]] = lambda env: {}
    """Those that the user keeps in a file of the CLI's, which crew reads in its place."""
    configure: Callable[["CliProcess"], tuple[list[str], dict[str, str]]] | None = None
    """The arguments and variables that switch its own tools off, if they also serve its ACP mode."""
    follow: Callable[["CliProcess", str], None] | None = None
    """Has the process read each reply's usage from the file of a session, likewise."""
    set_up: str = ""
    """If two that start together would race to set up its state: what its log says once the first has."""
    redirected: Callable[[Env], bool] = lambda env: False
    """Whether the user has pointed it at a service that may not have its maker's models."""
    uses_keyring: Callable[[Env], bool] = lambda env: False
    """Whether its sign-in is in the desktop's keyring, which is the keychain on a Mac."""
    pdf_results: bool = True
    """Whether it shows its model a PDF that a tool returns."""
    image_results: bool = True
    """Whether it is known to show its model an image that a tool returns."""
    ends_itself: bool = False
    """It stops at a tool result that is marked as the last."""
    reports_late: bool = False
    """It tells a reply's usage only once it has the results of the reply's calls."""
    tools_off: bool = True
    """Whether crew knows how to switch its own tools off."""

    def is_key(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.keys)

    def withheld(self, route: Route) -> list[str]:
        """The user's keys that it is not given, so that it stays on its subscription."""
        return [name for name in sorted(os.environ) if route.billing != "api" and self.is_key(name)]

    def environment(self, route: Route) -> dict[str, str]:
        patterns = (*self.variables, *self.keys, "HOME", "XDG_*_HOME")
        env = {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}
        env |= route.provider.env
        env = self.saved_variables(env) | env
        if (variable := route.provider.api_key_env) and (key := os.environ.get(variable)):
            env |= dict.fromkeys([variable, *(name for name in self.keys[:1] if "*" not in name)], key)
        return {name: value for name, value in env.items() if route.billing == "api" or not self.is_key(name)}


class CliProcess:
    def __init__(
        self, program: CliProgram, route: Route, turn: Turn, history: History, shell: Shell, files: Path, resume: bool
    ) -> None:
        self.program, self.route, self.turn = program, route, turn
        self._shell, self._files = shell, files
        self.folder = shell.checkout.path
        """Where it works. All of a provider's sessions share it, so that any task can continue any of them."""
        self.env = program.environment(route)
        self.system = self.file("system.md", mask(turn.system) + HOST_NOTE)
        self.session = self.resumes = prompt.last_session(history, route.name) if resume else None
        self.message = prompt.compose(history, resumed=bool(self.resumes))
        self._media = media = [] if history.replies and self.resumes else turn.media
        self.media = [Path(shutil.copyfile(path, files / f"{n}{path.suffix}")) for n, path in enumerate(media)]
        self.text, self.meter = TextBuffer(turn.context), UsageMeter(turn.context, route)
        log.debug("%s: %s\nsystem: %s\nprompt: %s", turn.context.task, route, turn.system, self.message)
        self.is_open = False
        self.has_tools = False
        """Whether it has connected to crew's tools."""
        self.calls_seen = 0
        self.refused_calls: list[str] = []
        """The tools of its own that the model has called, and been refused, since it last used one of crew's."""
        self.on_log: Callable[[str], None] = lambda line: None
        self.poll: Callable[[], None] = lambda: None
        """Reads a session that is not kept in a file of lines."""
        self.pending_failure: tuple[float, Outcome] | None = None
        self._started = self.active_at = time.monotonic()
        self._has_output = False
        self.code: int | None = None
        self._log = b""
        self._set_up = asyncio.Event()
        self._tailed: list[TailedFile] = []
        self._children: list[Child] = []
        self.readers: list[asyncio.Task[None]] = []

    def file(self, name: str, text: str) -> Path:
        """A private file that lasts as long as the process."""
        (path := self._files / name).write_text(text, encoding="utf-8", errors="replace")
        return path

    @property
    def outputs(self) -> Path:
        """A private folder that the CLI may write, and that lasts as long as the process."""
        (path := self._files / "outputs").mkdir(exist_ok=True)
        return path

    def users_variables(self, *names: str) -> dict[str, str]:
        """Variables that the CLI's own config names."""
        return {name: os.environ[name] for name in names if name in os.environ and name not in self.env}

    def media_note(self, suffix: str = "") -> str:
        """For attachments that the CLI cannot be handed."""
        paths = [str(path) for path in self._media if path.name.lower().endswith(suffix)]
        return f"\n\nAttached, for you to open with `read` first: {', '.join(paths)}" if paths else ""

    def log_elapsed(self, what: object) -> None:
        log.debug("%s: %s: %s after %.3f s", self.turn.context.task, self.route, what, time.monotonic() - self._started)

    def output_arrived(self) -> None:
        if not self._has_output:
            self.log_elapsed("first byte")
        self.active_at, self._has_output = time.monotonic(), True

    def opened(self, session: str) -> None:
        self.session, self.is_open = session, True

    def tools_connected(self) -> None:
        self.has_tools = True
        self._set_up.set()

    def saw_call(self, tool: str, *, crews: bool) -> None:
        """A call as the CLI's stream tells of it. The stream may be behind the calls that reach crew."""
        self.text.mark_call()
        if crews:
            self.calls_seen += 1
            self.refused_calls.clear()
        else:
            self.refuse_call(tool)

    def refuse_call(self, tool: str) -> None:
        context, call = self.turn.context, os.urandom(8).hex()
        self.refused_calls.append(headline(tool))
        context.emit(ToolCalled(context.task, call, self.refused_calls[-1], {}))
        context.emit(ToolReturned(context.task, call, "Refused: this is not one of crew's tools.", error=True))

    def fail_soon(self, outcome: Outcome | None) -> None:
        """Ends the process with `outcome` unless the CLI soon reports more. None withdraws that."""
        deadline = time.monotonic() + FAILURE_GRACE_SECONDS
        self.pending_failure = (self.pending_failure or (deadline, outcome)) if outcome else None

    def follow(self, folder: Path, pattern: str, record: Callable[[Record], None]) -> None:
        """Hands `record` the lines of a session's file: for a resumed session, those from now on."""
        self._tailed.append(tailed := TailedFile(folder, pattern, record))
        if self.resumes and not self.is_open:
            tailed.new_lines()

    def read_session_files(self) -> None:
        self.poll()
        for tailed in self._tailed:
            for line in tailed.new_lines():
                self.active_at = time.monotonic()
                tailed.record(parse_line(line))

    @property
    def stderr_tail(self) -> str:
        lines = self._log.decode(errors="replace").splitlines()[len(self._log) >= 4000 :]
        return "\n".join([line for line in lines if not line.startswith(("    at ", "timestamp="))][-8:]).strip()

    async def start(self, arguments: Sequence[str], env: Mapping[str, str]) -> Child:
        context, program = self.turn.context, self.program
        if program.set_up and (first := _setups().setdefault(program.set_up, self._set_up)) is not self._set_up:
            await first.wait()
        writable = [*program.folders(self.env), self.outputs]
        if program.tools_off:  # It could not make them from inside the sandbox.
            for path in writable:
                if not path.suffix:
                    path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if program.uses_keyring(self.env):
                writable += keyring()
                env = {**env, **self.users_variables("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")}
        argv = [*self.route.provider.command, *arguments]
        log.debug("%s: %s starts %s", context.task, self.route, argv)
        files = named_files({**self.env, **env})
        child = await self._shell.spawn(
            argv,
            env={**self.env, **env, **{name: str(path) for name, path in files.items()}, "PWD": str(self.folder)},
            readable=list(files.values()),
            writable=[path.resolve() for path in writable if path.exists()],
            hidden=[] if program.tools_off else [context.checkout.origin, context.checkout.path],
            stdin=True,
            sandbox=not program.tools_off or context.config.settings.permissions.shell != "allow",
            any_host=True,
            any_file=program.tools_off,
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

    def kill_children(self) -> None:
        """Given time to shut down, a CLI reports a pending call to its model as failed, in one more paid request."""
        import psutil

        for child in (child for child in self._children if not child.gone):
            with suppress(psutil.Error):
                for descendant in psutil.Process(child.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        descendant.kill()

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
        self.read_session_files()

    async def supports(self, command: Sequence[str], option: str) -> bool:
        """Whether the help of one of its commands names this option. What it last logged is kept."""
        logged = self._log
        child = await self.start([*command, "--help"], {})
        child.stdin.close()
        found = option.encode() in await child.stdout.read()
        await self._logging
        self._log = b"" if found else logged
        return found

    async def events(self, arguments: Sequence[str], env: Mapping[str, str], stdin: str) -> AsyncIterator[Record]:
        """Runs it, and yields each JSON line that it prints."""
        child = await self.start(arguments, env)
        child.stdin.write(stdin.encode(errors="replace"))
        child.stdin.close()
        self.readers.append(finished := asyncio.create_task(self.finish(child)))
        async for line in child.stdout:
            self.output_arrived()
            yield parse_line(line)
        await finished
