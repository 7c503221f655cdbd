"""Runs the commands of one task or check under its permissions, and ends them with it."""

import asyncio
import os
import shutil
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from crew import activity
from crew.config.settings import Settings
from crew.errors import CrewError
from crew.workspace import sandbox
from crew.workspace.checkout import Checkout
from crew.workspace.disk import async_lock
from crew.workspace.sandbox import bubblewrap
from crew.workspace.sandbox.policy import Policy, can_mount
from crew.workspace.sandbox.rules import Access
from crew.workspace.shell import environment, hints, ports, process
from crew.workspace.shell.allow import allowed
from crew.workspace.shell.confinement import Confinement, Launch, Needs, User
from crew.workspace.shell.output import Completed as Completed
from crew.workspace.shell.output import LogFile, Output
from crew.workspace.shell.output import Observer as Observer
from crew.workspace.shell.process import Child as Child
from crew.workspace.worktrees import provision, python_env, rebuilds
from crew.workspace.worktrees.tree_scan import scan_tree

SETUP_TIMEOUT = 1800
MAX_COMMAND_BYTES = 120_000
TIMED_OUT = 124


class Denied(CrewError):
    """The command may not run."""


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
        user: User | None = None,
    ) -> None:
        real = {name: getattr(checkout, name).resolve() for name in ("path", "origin", "home")}
        self.checkout, self.settings, self.writes = replace(checkout, **real), settings, writes
        self._approve, self._user = approve, user or User()
        self._commands: list[Child] = []
        self._servers: list[Child] = []
        self._sandbox = Confinement(
            self.checkout,
            settings,
            lambda: Policy(self.checkout, settings, readable, writes, self.mounted),
            self._user,
            lambda: [child.pid for child in (*self._commands, *self._servers) if not child.gone],
        )
        self._import_roots: list[Path] | None = None
        self._failure_reported = False
        process.raise_file_limit()

    @cached_property
    def confined(self) -> bool:
        return (self.settings.permissions.shell != "allow" or not self.writes) and sandbox.available()

    @cached_property
    def mounted(self) -> bool:
        """Whether commands see this worktree at the path of the user's tree."""
        return self.settings.permissions.shell != "allow" and self.confined and can_mount(self.checkout)

    @property
    def seen_at(self) -> Path:
        return self.checkout.origin if self.mounted else self.checkout.path

    @property
    def usable(self) -> bool:
        """Whether this agent may have a shell at all."""
        return self.settings.permissions.shell != "deny" and (self.writes or self.confined)

    def twin(self) -> "Shell":
        """One with the same rights, for servers that may outlast this one. Call `prepare` first."""
        twin = Shell(self.checkout, self.settings, writes=self.writes, approve=self._approve, user=self._user)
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
        await self._sandbox.close()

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
        for last_try in (False, True):
            launch = await self._plan_launch(command, outside, check, observer)
            if isinstance(launch, str):
                return Completed(1, launch, time.monotonic() - began)
            if check:
                done = await self._check(command, launch, timeout)
            else:
                async with async_lock(ports.lock(self.checkout), shared=True, timeout=0):
                    done = await self._complete(launch, timeout)
            if last_try or not done.code or not self.writes:
                break
            if not await provision.replace_overlays(self.checkout, self.settings.workspace, done.output):
                break
            if not check:
                return replace(done, output=f"{done.output}\n[A mounted folder is now a plain one. Run that again.]")
            await self.end_commands()
        found = await asyncio.to_thread(self._hints, done, check) if not outside and (check or done.code) else []
        if self.confined and not outside:
            found += await self._sandbox.explain(command, done.output, failed=bool(done.code), writes=self.writes)
        note = "".join(f"\n[{hint}]" for hint in found) if done.code or not check else ""
        return replace(done, output=done.output + note, hints=(*done.hints, *found))

    async def _check(self, command: str, launch: Launch, timeout: float) -> Completed:
        def start(offline: bool) -> Awaitable[Completed]:
            return self._complete(launch.offline() if offline else launch, timeout)

        def running() -> list[int]:
            return [child.pid for child in self._commands if not child.gone]

        isolates = self.confined and sandbox.MOUNTS
        return await ports.CheckRun(self.checkout, command, timeout, start, isolates, running, self.end_commands).run()

    def _hints(self, done: Completed, check: bool) -> list[str]:
        origin, withheld = self.checkout.origin, environment.withheld(self._inherited)
        return hints.withheld(origin, withheld) if check or any(name in done.output for name in withheld) else []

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
        readable: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        stdin: bool = False,
        sandbox: bool = True,
        any_host: bool = False,
        any_file: bool = False,
    ) -> Child:
        """Starts a provider CLI or a server, unasked. `writable` paths must exist. `env` may hand over a key."""
        if sandbox or not self.confined:
            extra: dict[Path, Access] = dict.fromkeys(hidden, "hide")
            extra |= dict.fromkeys(readable, "read")
            extra |= dict.fromkeys(writable, "write")
            words = [*argv, *env.values(), shutil.which(argv[0]) or argv[0]]
            named = words if any_host else []  # Those that may reach any host are the ones that the user set up.
            needs = Needs(extra, [*words, os.path.realpath(words[-1])], named, any_host, any_file)
            launch = await self._launch(argv, self.writes, needs)
        else:
            launch = Launch(list(argv), environment.workspace_last(self._variables(self.checkout.path), self.checkout))
        child = await process.start(launch.argv, self.checkout.path, {**launch.env, **env}, stdin=stdin)
        self._servers.append(child)
        return child

    async def prepare(self, *, retry: bool = True) -> str | None:
        """Makes a worktree ready for commands. Returns what went wrong, if anything did."""
        if not self.checkout.number:
            return None
        runtime = provision.Runtime(
            self._set_up, self.mounted, lambda: bubblewrap.can_overlay(self.checkout.home.parents[1])
        )
        failure = await provision.provision(self.checkout, self.settings.workspace, runtime, retry=retry)
        if self._import_roots is None:
            self._import_roots = await provision.import_roots(self.checkout, runtime)
        return failure

    async def allows_host(self, host: str, port: int) -> bool:
        return await self._sandbox.network.allows(host, port)

    async def sync(self) -> None:
        """Where the agent's files are not those of its commands: gives each side the other's changes."""

    def calling(self, *, outside: bool) -> AbstractAsyncContextManager[None]:
        """Wraps a request to a server, which may change files. One that is `outside` has no sandbox."""
        return nullcontext()

    async def _set_up(self, command: str, runs_project_code: bool) -> tuple[int, str]:
        if runs_project_code and not self.confined:
            await self._permit(command, outside=False)
        done = await self._complete(await self._launch(_bash(command), True, self._needs(command)), SETUP_TIMEOUT)
        explains = self.confined and done.code
        found = await self._sandbox.explain(command, done.output, failed=True, writes=True) if explains else []
        return done.code, done.output + "".join(f"\n[{hint}]" for hint in found)

    def _needs(self, command: str, extra: Mapping[Path, Access] = {}) -> Needs:
        """Of a check or a set-up command. A model may have written it, unless it is in the settings."""
        own = [*self.settings.workspace.setup, *(check.run for check in self.settings.checks)]
        return Needs(extra, [command], [command] if command in own else [])

    async def _permit(self, command: str, outside: bool) -> None:
        permissions = self.settings.permissions
        if permissions.shell == "allow" or (self.confined and not outside and permissions.shell != "ask"):
            return
        if not allowed(command, permissions.allow) and not await self._approve(command, outside):
            raise Denied(f"The user did not allow this command: {command}")

    async def _plan_launch(
        self, command: str, outside: bool, check: bool, observer: Observer | None = None
    ) -> Launch | str:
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
        for build in await asyncio.to_thread(self._stale_builds, command, check):
            code, output = await self._set_up(build, True)
            if code:
                return f"The check needs a build of the changed code, which failed: {build}\n{output}"
        if outside:
            env = environment.as_the_user(self.checkout, self.settings)
            if self.confined:
                env = await self._sandbox.with_hooks_confined(env, self._variables(self.seen_at))
            return Launch(_bash(command), env, observer)
        extra: dict[Path, Access] = {observer.folder: "write"} if observer else {}
        needs = self._needs(command, extra) if check else Needs(extra)
        if (check or self.checkout.is_leads) and self.seen_at != self.checkout.origin:
            command = environment.redirect_paths(self.checkout, command)
        command = observer.adapt(command) if observer else command
        launch = await self._launch(_bash(command), self.writes, needs)
        if check:  # mypy's cache, like Python's, goes by whole seconds.
            launch.env["MYPY_CACHE_DIR"] = os.devnull
        return replace(launch, observer=observer)

    def _stale_builds(self, command: str, check: bool) -> list[str]:
        root, scan = self.checkout.path, scan_tree(self.checkout.path)
        python_env.drop_stale_bytecode(root, scan.bytecode)
        return rebuilds.before(command, self.checkout, scan) if check and not self.checkout.is_users else []

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return environment.without_secrets(self.settings)

    def _variables(self, seen: Path, import_roots: Sequence[Path] = ()) -> dict[str, str]:
        return environment.in_checkout(self._inherited, self.checkout, seen, import_roots)

    async def _launch(self, argv: Sequence[str], writes: bool, needs: Needs) -> Launch:
        packages = provision.extra_packages(self.checkout)
        env = self._variables(
            self.seen_at, [*(self._import_roots or ()), *([packages] if any(packages.glob("*")) else [])]
        )
        return await self._sandbox.launch(argv, env, writes, needs) if self.confined else Launch(list(argv), env)

    async def _start(self, launch: Launch, sink: Callable[[bytes], None]) -> tuple[Child, process.PipeReader]:
        for finished in [child for child in self._commands if child.gone]:
            self._commands.remove(finished)
            finished.close_pipes()
        child, reader = await process.start_piped(launch.argv, self.checkout.path, launch.env, sink)
        self._commands.append(child)
        return child, reader

    async def _complete(self, launch: Launch, timeout: float) -> Completed:
        output, began = Output(), time.monotonic()
        recorder = launch.observer.start() if launch.observer else None

        def sink(data: bytes) -> None:
            output.add(data)
            activity.note()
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
