"""Which hosts one task's commands may reach, and asking the user about the others."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection
from fnmatch import fnmatchcase
from pathlib import Path

from crew.config.settings import Settings
from crew.paths import project_state
from crew.workspace.checkout import Checkout
from crew.workspace.sandbox import proxy
from crew.workspace.shell import environment, registries

AskHost = Callable[[str], Awaitable[bool]]


def remembered_file(origin: Path) -> Path:
    """The hosts to which the user answered "always", one on each line."""
    return project_state(origin) / "allowed-hosts.txt"


def remembered(origin: Path) -> list[str]:
    file = remembered_file(origin)
    return file.read_text("utf-8-sig", "replace").lower().split() if file.exists() else []


def remember(origin: Path, host: str) -> None:
    if host not in remembered(origin):
        with remembered_file(origin).open("a") as file:
            file.write(f"\n{host}\n")


class Network:
    def __init__(
        self,
        checkout: Checkout,
        settings: Settings,
        ask: AskHost,
        tell: Callable[[str], None],
        owners: Callable[[], Collection[int]],
    ) -> None:
        self._checkout, self._settings, self._ask, self._tell = checkout, settings, ask, tell
        self._proxy = proxy.Proxy(self._refusal, owners)
        self._started: asyncio.Future[proxy.Proxy] | None = None
        self._named: asyncio.Future[set[str]] | None = None
        self._decisions: dict[str, asyncio.Future[bool]] = {}
        self._words: set[str] = set()
        self._refused: list[str] = []

    async def variables(self, env: dict[str, str], argv: Collection[str]) -> dict[str, str]:
        """Points a command at the proxy."""
        self._words.update(re.findall(r"[\w-]+", " ".join(argv)))
        for host, decision in list(self._decisions.items()):  # This command may bring a registry with it.
            if decision.done() and (decision.exception() or not decision.result()):
                del self._decisions[host]
        self._started = self._started or asyncio.ensure_future(self._proxy.start())
        return (await asyncio.shield(self._started)).variables(env)

    async def close(self) -> None:
        for decision in self._decisions.values():
            decision.cancel()
        await asyncio.gather(*self._decisions.values(), return_exceptions=True)
        if self._started:
            await (await self._started).close()

    async def notes(self, *, wait: bool) -> list[str]:
        """What was refused since the last call. With `wait`, also the answers that a command gave up waiting for."""
        late = {host: decision for host, decision in self._decisions.items() if wait and not decision.done()}
        allowed = [host for host, decision in late.items() if await asyncio.shield(decision)]
        notes = [*self._refused, *map(_refused, late.keys() - allowed)]
        self._refused.clear()
        return [*dict.fromkeys(notes), *(f"{host} is allowed now. Run the command again." for host in allowed)]

    def _is_listed(self, host: str, port: int) -> bool:
        patterns = [*self._settings.permissions.network, *remembered(self._checkout.origin)]
        return any(fnmatchcase(name, pattern) for name in (host, f"{host}:{port}") for pattern in patterns)

    async def allows(self, host: str, port: int) -> bool:
        """For a request of crew's own on an agent's behalf. It may ask the user."""
        if isinstance(setting := self._settings.permissions.network, str):
            return setting == "open"
        return self._is_listed(host, port) or await self._ask(host)

    async def _refusal(self, host: str, port: int) -> str | None:
        setting = self._settings.permissions.network
        if proxy.is_local(host):
            allowed = port not in proxy.closed_ports()
        elif isinstance(setting, str):
            allowed = False
        else:
            allowed = self._is_listed(host, port)
            if not allowed:
                self._decisions[host] = self._decisions.get(host) or asyncio.ensure_future(self._decide(host))
                allowed = await asyncio.shield(self._decisions[host])
        if allowed:
            return None
        self._tell(note := _refused(host))
        self._refused.append(note)
        return note

    async def _decide(self, host: str) -> bool:
        root, origin = self._checkout.path, self._checkout.origin
        self._named = self._named or asyncio.ensure_future(asyncio.to_thread(registries.named, origin))
        return (
            host in await asyncio.shield(self._named)
            or await registries.is_probed(host, root, origin, self._words, environment.without_secrets(self._settings))
            or await self._ask(host)
        )


def _refused(host: str) -> str:
    return f"The sandbox refused a connection to {host}. To allow it, add it to permissions.network."
