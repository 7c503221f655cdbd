"""One task's sandbox: its files, its network, and what to say when either is why a command failed."""

import asyncio
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew.config.settings import Settings
from crew.workspace import sandbox
from crew.workspace.checkout import Checkout
from crew.workspace.git import hooks
from crew.workspace.sandbox import proxy, visible
from crew.workspace.sandbox.policy import Policy
from crew.workspace.sandbox.rules import Access
from crew.workspace.shell import environment, hints, process, reaper
from crew.workspace.shell.network import AskHost, Network
from crew.workspace.shell.output import Observer


async def _refuse(host: str) -> bool:
    return False


@dataclass(frozen=True)
class User:
    """How the sandbox reaches the user. By default nobody is there."""

    allows_host: AskHost = _refuse
    tell: Callable[[str], None] = lambda text: None


@dataclass(frozen=True)
class Needs:
    """What one program gets beyond its task's policy."""

    paths: Mapping[Path, Access] = field(default_factory=dict)
    mentioned: Sequence[str] = ()
    """Its command line. The folders of /tmp that this names are shown."""
    named: Sequence[str] = ()
    """What of it the user wrote. All that this names is shown."""
    any_host: bool = False
    any_file: bool = False
    """It may read all but credentials."""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    observer: Observer | None = None

    def offline(self) -> "Launch":
        """On Linux, with a loopback of its own and no other network."""
        env = {name: value for name, value in self.env.items() if name != reaper.LOOPBACK}
        return Launch([self.argv[0], "--unshare-net", *self.argv[1:]], env, self.observer)


class Confinement:
    def __init__(
        self,
        checkout: Checkout,
        settings: Settings,
        make_policy: Callable[[], Policy],
        user: User,
        owners: Callable[[], Collection[int]],
    ) -> None:
        self._checkout, self._settings, self._make_policy, self._user = checkout, settings, make_policy, user
        self.network = Network(checkout, settings, user.allows_host, user.tell, owners)
        self._made: asyncio.Future[Policy] | None = None

    async def _policy(self) -> Policy:
        self._made = self._made or asyncio.ensure_future(asyncio.to_thread(self._make_policy))
        return await asyncio.shield(self._made)

    async def close(self) -> None:
        await self.network.close()
        if self._made:
            with suppress(OSError):
                await asyncio.to_thread((await self._made).close)

    async def launch(self, argv: Sequence[str], env: dict[str, str], writes: bool, needs: Needs) -> Launch:
        policy, closed_ports = await self._policy(), None
        env = policy.variables(env, writes=writes)
        if not needs.any_host and not (writes and self._settings.permissions.network == "open"):
            closed_ports = proxy.closed_ports()
            env = await self.network.variables(env, argv) if writes else proxy.without_proxies(env)
            env |= {} if sandbox.MACOS else {reaper.LOOPBACK: " ".join(map(str, closed_ports))}
        named = await asyncio.to_thread(lambda: list(visible.named_in(needs.named))) if needs.named else []
        rules = policy.rules(writes, needs.paths, needs.mentioned, named, any_file=needs.any_file)
        if not needs.any_host:  # An MCP server or a provider CLI would lose what it stores there.
            rules = policy.with_scratch_home(rules)
        return Launch([*sandbox.prefix(rules, policy.temp, policy.seen, closed_ports), *argv], env)

    async def with_hooks_confined(self, users: dict[str, str], inside: dict[str, str]) -> dict[str, str]:
        """The variables of a command that runs as the user, such that git's hooks do not."""
        folder = Path(tempfile.mkdtemp(dir=(await self._policy()).private))
        (folder / "work").mkdir()
        words = await asyncio.to_thread(visible.hook_folders, self._checkout.origin)
        launch = await self.launch([], inside, True, Needs({folder / "work": "write"}, named=words))
        count = int(users.get("GIT_CONFIG_COUNT") or 0)
        stand_ins = await asyncio.to_thread(hooks.install, folder, count, process.REAPER, launch.argv, launch.env)
        return environment.with_git_setting(users, "core.hooksPath", str(stand_ins))

    async def explain(self, command: str, output: str, *, failed: bool, writes: bool) -> list[str]:
        """What the sandbox withheld from a command, each with its setting. The user is told too."""
        refused = await self.network.notes(wait=failed)
        policy = await self._policy()
        if not failed:
            return refused + (await asyncio.to_thread(hints.dropped, command, policy) if writes else [])
        found = await asyncio.to_thread(hints.paths, command, output, policy, writes)
        if not refused and not (writes and self._settings.permissions.network == "open"):
            found += hints.network(output, writes)
        for hint in found:
            self._user.tell(hint)
        return refused + found
