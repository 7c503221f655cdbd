"""Runs the commands of one task or check under its permissions, and ends them with it."""

import asyncio
import os
import re
import shutil
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

from crew.config.settings import Settings
from crew.errors import CrewError
from crew.paths import project_state
from crew.workspace import sandbox
from crew.workspace.checkout import Checkout
from crew.workspace.disk import async_lock
from crew.workspace.sandbox import bubblewrap
from crew.workspace.sandbox.policy import Policy
from crew.workspace.sandbox.rules import Access
from crew.workspace.shell import environment, process
from crew.workspace.shell.allow import allowed
from crew.workspace.shell.output import LogFile, Output
from crew.workspace.shell.process import Child as Child
from crew.workspace.worktrees import provision
from crew.workspace.worktrees.tree_scan import drop_stale_bytecode, scan_tree

SETUP_TIMEOUT = 1800
MAX_COMMAND_BYTES = 120_000
TIMED_OUT = 124
PORT_TRIES = 2
"""How often a check that found its port taken runs again, once no other command is running."""
_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE|AddrInUse|port (\d+ )?is already (in use|allocated)", re.I)


class Denied(CrewError):
    """The command may not run."""


@dataclass(frozen=True)
class Completed:
    code: int
    output: str
    seconds: float
    timed_out: bool = False
    offline: bool = False
    """Its port was in use, so it ran on a network of its own."""

    @property
    def lacked_a_port(self) -> bool:
        return bool(self.code and _PORT_TAKEN.search(self.output))


class Recorder(Protocol):
    def environment(self, env: Mapping[str, str]) -> dict[str, str]: ...

    def feed(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Observer:
    """Each start of a command gets a recorder, which sets variables and sees all output. It may write to `folder`."""

    folder: Path
    start: Callable[[], Recorder]


@dataclass(frozen=True)
class _Launch:
    argv: list[str]
    env: dict[str, str]
    note: str = ""
    observer: Observer | None = None


async def _no_hooks_changed(command: str) -> list[str]:
    return []


def _bash(command: str) -> list[str]:
    return [shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh", "-c", command]


class Shell:
    def __init__(
        self,
        checkout: Checkout,
        settings: Settings,
        *,
        writes: bool,
        approve: Callable[[str, bool], Awaitable[bool]],
        readable: Sequence[Path] = (),
        changed_hooks: Callable[[str], Awaitable[list[str]]] = _no_hooks_changed,
    ) -> None:
        real = {name: getattr(checkout, name).resolve() for name in ("path", "origin", "home")}
        self.checkout, self.settings, self.writes = replace(checkout, **real), settings, writes
        self._approve, self._readable, self._changed_hooks = approve, readable, changed_hooks
        self._commands_lock = project_state(self.checkout.origin) / "commands.lock"
        self._commands: list[Child] = []
        self._servers: list[Child] = []
        self._policy: asyncio.Future[Policy] | None = None
        self._import_roots: list[Path] | None = None
        self._failure_reported = False

    @cached_property
    def confined(self) -> bool:
        return (self.settings.permissions.shell != "allow" or not self.writes) and sandbox.available()

    @property
    def usable(self) -> bool:
        """Whether this agent may have a shell at all."""
        return self.settings.permissions.shell != "deny" and (self.writes or self.confined)

    def twin(self) -> "Shell":
        """One with the same rights, for servers that may outlast this one. Call `prepare` first."""
        twin = Shell(self.checkout, self.settings, writes=self.writes, approve=self._approve)
        twin._import_roots = self._import_roots
        return twin

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for child in (*self._commands, *self._servers):
            child.kill()
        await asyncio.shield(self._close())

    async def _close(self) -> None:
        await asyncio.gather(*(child.close() for child in (*self._commands, *self._servers)))
        if self._policy:
            with suppress(OSError):
                await asyncio.to_thread((await self._policy).close)

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        outside: bool = False,
        check: bool = False,
        observer: Observer | None = None,
    ) -> Completed:
        """`check` is for crew's own checks; `outside` runs it as the user, with no sandbox."""
        began = time.monotonic()
        launch = await self._plan_launch(command, outside, check, observer)
        if isinstance(launch, str):
            return Completed(1, launch, time.monotonic() - began)
        async with async_lock(self._commands_lock, shared=True, timeout=timeout if check else 0):
            done = await self._complete(launch, timeout)
        if check and done.lacked_a_port:
            done = await self._with_free_ports(launch, timeout)
        return replace(done, output=done.output + launch.note)

    async def _with_free_ports(self, launch: _Launch, timeout: float) -> Completed:
        """First on a network of its own, where every port is free. A check may need the real one, so then alone."""
        await self.end_commands()
        apart = None
        if self.confined and not sandbox.MACOS:
            apart = await self._complete(replace(launch, argv=bubblewrap.offline(launch.argv)), timeout)
            apart = replace(apart, offline=True)
            if not apart.code:
                return apart
        for _ in range(PORT_TRIES):
            async with async_lock(self._commands_lock, timeout=SETUP_TIMEOUT):
                done = await self._complete(launch, timeout)
                await self.end_commands()
            if not done.lacked_a_port:
                return done
        return apart if apart and not apart.lacked_a_port else done

    async def background(self, command: str, log: Path, *, outside: bool = False) -> str | None:
        """Starts a command that writes its output, and at last its exit code, to `log`. Returns why it could not."""
        launch = await self._plan_launch(command, outside, check=False)
        if isinstance(launch, str):
            return launch
        writer = LogFile(log)
        child, reader = await self._start(launch, writer.add)

        def ended(code: int) -> None:
            reader.drain()
            writer.add(f"\n[exit code {code}]\n".encode())

        child.when_done(ended)
        return None

    async def end_commands(self) -> int:
        """Ends what earlier commands left running, and returns how many had. What `spawn` started stays."""
        commands = list(self._commands)
        running = sum(not child.gone for child in commands)
        await asyncio.gather(*(child.close() for child in commands))
        return running

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] = {},
        writable: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        stdin: bool = False,
        sandbox: bool = True,
    ) -> Child:
        """Starts a provider CLI or a server, unasked. `writable` paths must exist. `env` may hand over a key."""
        if sandbox or not self.confined:
            extra: dict[Path, Access] = dict.fromkeys(hidden, "hide")
            extra |= dict.fromkeys(writable, "write")
            mentioned = [*argv, *env.values(), os.path.realpath(shutil.which(argv[0]) or argv[0])]
            launch = await self._launch(argv, self.writes, extra, mentioned)
        else:
            launch = _Launch(list(argv), environment.workspace_last(self._variables(()), self.checkout))
        child = await process.start(launch.argv, self.checkout.path, {**launch.env, **env}, stdin=stdin)
        self._servers.append(child)
        return child

    async def prepare(self, *, retry: bool = True) -> str | None:
        """Makes a worktree ready for commands. Returns what went wrong, if anything did."""
        if self.checkout.is_users:
            return None
        failure = await provision.provision(self.checkout, self.settings.workspace, self._set_up, retry=retry)
        if self._import_roots is None:
            self._import_roots = await provision.import_roots(self.checkout, self._set_up)
        return failure

    async def _set_up(self, command: str, runs_project_code: bool) -> tuple[int, str]:
        if runs_project_code and not self.confined:
            await self._permit(command, outside=False)
        done = await self._complete(await self._launch(_bash(command), True, mentioned=[command]), SETUP_TIMEOUT)
        return done.code, done.output

    async def _permit(self, command: str, outside: bool) -> None:
        permissions = self.settings.permissions
        if permissions.shell == "allow" or (self.confined and not outside and permissions.shell != "ask"):
            return
        if not allowed(command, permissions.allow) and not await self._approve(command, outside):
            raise Denied(f"The user did not allow this command: {command}")

    async def _plan_launch(
        self, command: str, outside: bool, check: bool, observer: Observer | None = None
    ) -> _Launch | str:
        """All that comes before a command. Returns how to start it, or why it cannot start."""
        if not check and self.settings.permissions.shell == "deny":
            raise Denied("Commands are switched off (permissions.shell is deny).")
        if not self.writes and (outside or not (check or self.confined)):
            raise Denied("A read-only agent may run commands only inside a sandbox.")
        if "\0" in command or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            return f"A command can have no NUL character and at most {MAX_COMMAND_BYTES} bytes. Put the text in a file."
        await self._permit(command, outside)
        failure = await self.prepare(retry=check or not self._failure_reported)
        # An agent hears of it once, and may then run commands to mend it.
        if failure and (check or not self._failure_reported):
            self._failure_reported |= not check
            return failure
        self._failure_reported = bool(failure)
        root = self.checkout.path
        await asyncio.to_thread(lambda: drop_stale_bytecode(root, scan_tree(root).bytecode))
        if outside:
            edited = await self._changed_hooks(command) if self.confined else []
            note = (
                f"\n[git's hooks were off, because an agent may have changed {', '.join(edited[:5])}.]"
                if edited
                else ""
            )
            return _Launch(
                _bash(command), environment.as_the_user(self.checkout, self.settings, hooks=not edited), note
            )
        if check:
            command = environment.redirect_paths(self.checkout, command)
        extra: dict[Path, Access] = {observer.folder: "write"} if observer else {}
        launch = await self._launch(_bash(command), self.writes, extra, [command] if check else [])
        if check:  # mypy's cache, like Python's, goes by whole seconds.
            launch.env["MYPY_CACHE_DIR"] = os.devnull
        return replace(launch, observer=observer)

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return environment.without_secrets(self.settings)

    def _variables(self, import_roots: Sequence[Path]) -> dict[str, str]:
        return environment.in_checkout(self._inherited, self.checkout, import_roots)

    async def _launch(
        self, argv: Sequence[str], writes: bool, extra: Mapping[Path, Access] = {}, mentioned: Sequence[str] = ()
    ) -> _Launch:
        packages = provision.extra_packages(self.checkout)
        env = self._variables([*(self._import_roots or ()), *([packages] if any(packages.glob("*")) else [])])
        if not self.confined:
            return _Launch(list(argv), env)
        self._policy = self._policy or asyncio.ensure_future(
            asyncio.to_thread(Policy, self.checkout, self.settings, self._readable, self.writes)
        )
        policy = await asyncio.shield(self._policy)
        prefix = policy.prefix(writes=writes, extra=extra, mentioned=mentioned)
        return _Launch([*prefix, *argv], policy.variables(env))

    async def _start(self, launch: _Launch, sink: Callable[[bytes], None]) -> tuple[Child, process.PipeReader]:
        for finished in [child for child in self._commands if child.gone]:
            self._commands.remove(finished)
            finished.close_pipes()
        child, reader = await process.start_piped(launch.argv, self.checkout.path, launch.env, sink)
        self._commands.append(child)
        return child, reader

    async def _complete(self, launch: _Launch, timeout: float) -> Completed:
        output, began = Output(), time.monotonic()
        recorder = launch.observer.start() if launch.observer else None

        def sink(data: bytes) -> None:
            output.add(data)
            if recorder:
                recorder.feed(data)

        env = launch.env | recorder.environment(launch.env) if recorder else launch.env
        child, reader = await self._start(replace(launch, env=env), sink)
        try:
            async with asyncio.timeout(timeout):
                code, timed_out = await child.wait(), False
        except TimeoutError:
            await child.end()
            code, timed_out = TIMED_OUT, True
        except asyncio.CancelledError:
            await child.end()
            raise
        seconds = time.monotonic() - began
        reader.drain()
        reader.sink = lambda _: None  # A server that it left running may go on writing.
        return Completed(code, await output.text(), seconds, timed_out)
