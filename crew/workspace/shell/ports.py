"""Checks and local ports: a fixed port that is taken, and a dev server that would answer in place of the change."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from crew.paths import project_state
from crew.workspace.checkout import Checkout
from crew.workspace.disk import async_lock
from crew.workspace.shell.output import Completed

TRIES = 2
"""How often a check that found its port taken runs again, once no other command is running."""
MAX_WAIT = 1800
_TAKEN = re.compile(r"address already in use|EADDRINUSE|AddrInUse|port (\d+ )?is already (in use|allocated)", re.I)
_starts_server: dict[tuple[Path, str, int], bool] = {}
"""Whether a project's check starts a server of its own on a port, if that port is free."""


def lock(checkout: Checkout) -> Path:
    """Commands share it, and a check that must run alone takes it."""
    return project_state(checkout.origin) / "commands.lock"


def _sockets(pid: int | str = "self") -> Iterator[tuple[int, int, str]]:
    """The local port, remote port and inode of each TCP socket on a process's network. A listener's remote is 0."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]):
                yield int(row[1][-4:], 16), int(row[2][-4:], 16), f"socket:[{row[9]}]"


def _dev_servers(checkout: Checkout) -> set[int]:
    """The ports on which processes listen that were started in the user's tree or in a worktree."""
    folders, opened = (f"{checkout.origin}/", f"{project_state(checkout.origin).resolve()}/"), set()
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError):
            if int(pid) != os.getpid() and f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(folders):
                for descriptor in os.scandir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        opened.add(os.readlink(descriptor))
    if not any(name.startswith("socket:") for name in opened):
        return set()
    return {port for port, remote, inode in _sockets() if not remote and inode in opened}


def _connections(ports: Collection[int]) -> set[tuple[int, int]]:
    """Each as the server's port and the client's. A closed one is listed for another minute."""
    pairs = [(port, remote) for port, remote, _ in _sockets() if remote] if ports else []
    return {pair for one, other in pairs for pair in ((one, other), (other, one)) if pair[0] in ports}


def _listening_apart(pids: Collection[int]) -> set[int]:
    """The ports on which these processes' descendants listen, on a network other than crew's."""
    import psutil

    with suppress(psutil.Error, OSError):
        for process in (process for pid in pids for process in psutil.Process(pid).children(recursive=True)):
            if os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net"):
                return {port for port, remote, _ in _sockets(process.pid) if not remote}
    return set()


async def _watching(work: Awaitable[Completed], every: float, look: Callable[[], None]) -> Completed:
    async def poll() -> None:
        while True:
            await asyncio.sleep(every)
            await asyncio.to_thread(look)

    polling = asyncio.ensure_future(poll())
    try:
        return await work
    finally:
        polling.cancel()
        await asyncio.to_thread(look)


@dataclass(frozen=True)
class CheckRun:
    checkout: Checkout
    command: str
    timeout: float
    start: Callable[[bool], Awaitable[Completed]]
    """Runs it once. True is for a network of its own, where every port is free and nothing else can be reached."""
    can_isolate: bool
    running: Callable[[], list[int]]
    end: Callable[[], Awaitable[object]]
    """Ends what it left running."""

    async def run(self) -> Completed:
        servers = set() if self.checkout.is_users else await asyncio.to_thread(_dev_servers, self.checkout)
        if self.can_isolate and (taken := {port for port in servers if _starts_server.get(self._key(port))}):
            return await self._unless_servers_left(taken, await self._isolated())
        before = _connections(servers)
        seen = set(before)
        async with async_lock(lock(self.checkout), shared=True, timeout=self.timeout):
            done = await _watching(self.start(False), 2, lambda: seen.update(_connections(servers)))
        if done.code and _TAKEN.search(done.output):
            return await self._with_free_ports()
        used = {port for port, _ in seen - before}
        return await self._without_servers(used, done) if used else done

    def _key(self, port: int) -> tuple[Path, str, int]:
        return self.checkout.origin, self.command, port

    async def _isolated(self) -> Completed:
        await self.end()
        return replace(await self.start(True), offline=True)

    async def _without_servers(self, ports: set[int], shared: Completed) -> Completed:
        """A check that starts its own server when it finds none must do so. Else the server may be a database."""
        if self.can_isolate and any(self._key(port) not in _starts_server for port in ports):
            own: set[int] = set()
            apart = await _watching(self._isolated(), 0.05, lambda: own.update(_listening_apart(self.running())))
            _starts_server.update({self._key(port): port in own for port in ports})
            if own & ports:
                return await self._unless_servers_left(ports, apart)
        hint = (
            f"`{self.command}` used port {min(ports)}, whose server was started in your project. If that is your dev "
            "server, the check tested your files and not the change: stop it, and let the check start its own."
        )
        return replace(shared, hints=(*shared.hints, hint))

    async def _unless_servers_left(self, ports: set[int], apart: Completed) -> Completed:
        """A check that failed may have needed the real network. It can have that if the server was another check's."""
        if not apart.code or ports & await asyncio.to_thread(_dev_servers, self.checkout):
            return apart
        await self.end()
        async with async_lock(lock(self.checkout), timeout=MAX_WAIT):
            return await self.start(False)

    async def _with_free_ports(self) -> Completed:
        """First on a network of its own. A check may need the real one, so then alone."""
        apart = await self._isolated() if self.can_isolate else None
        if apart and not apart.code:
            return apart
        for _ in range(TRIES):
            await self.end()
            async with async_lock(lock(self.checkout), timeout=MAX_WAIT):
                done = await self.start(False)
                await self.end()
            if not (done.code and _TAKEN.search(done.output)):
                return done
        return apart if apart and not _TAKEN.search(apart.output) else done
