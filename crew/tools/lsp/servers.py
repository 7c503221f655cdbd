"""A workspace's language servers: started on first use, kept in sync with the files, and stopped with its work."""

import asyncio
import importlib
import os
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from crew.text import headline
from crew.tools.core.approval import approve_server
from crew.tools.core.base import ToolError
from crew.tools.core.context import Context, FileErrors
from crew.tools.files.access import shown, workspace
from crew.tools.files.content import Text, load
from crew.tools.files.listing import Scope, scope
from crew.tools.lsp.catalog import Language, languages

if TYPE_CHECKING:
    from crew.tools.lsp.client import LspClient

MAX_OPEN = 200
MAX_CHECKED = 20
CHECK_SECONDS = 10
MANIFESTS = ("pyproject.toml", "ty.toml", "[tj]sconfig*.json", "package.json", "go.mod", "go.work", "Cargo.toml")


@dataclass
class _ServerPool:
    """The servers of the agents that work in one folder with the same rights."""

    clients: dict[str, "LspClient"] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)
    users: int = 0


_pools: dict[tuple[int, Path, bool], _ServerPool] = {}
"""By config, workspace and write access. A pool is removed when its last agent ends."""


class LanguageServers:
    def __init__(self, context: Context) -> None:
        key = id(context.config), workspace(context), context.writes
        pool = _pools.setdefault(key, _ServerPool())
        pool.users += 1

        async def release() -> None:
            pool.users -= 1
            if not pool.users:
                await _pools.pop(key).cleanup.aclose()

        context.cleanup.push_async_callback(release)
        self.context, self._clients, self._lock, self._cleanup = context, pool.clients, pool.lock, pool.cleanup

    @classmethod
    def of(cls, context: Context) -> "LanguageServers":
        if not isinstance(context.state.diagnostics, cls):
            context.state.diagnostics = cls(context)
        return context.state.diagnostics

    @asynccontextmanager
    async def serving(self, file: Path) -> AsyncIterator["LspClient"]:
        """The file's server, which has the file open and knows of every change so far."""
        if file.is_dir():
            raise ToolError("`path` is a folder. Give a source file: its language chooses the server.")
        if not (language := self._language(file)):
            raise ToolError(f"No language server is set for {file.name}. The user can add one under `lsp` in config.")
        text = Text(load(file, shown(self.context, file)), file.name).seen
        async with self._lock:
            client = self._running(file) or await self._start(language)
            await self._sync_files(client)
            client.sync(file, text)
            yield client

    async def sources(self, language: Language, *also: str) -> Scope:
        root = workspace(self.context)
        names = [*(f"*{extension}" for extension in language.extensions), *also]
        return await scope(self.context, root, root, f"{{{','.join(names)}}}" if len(names) > 1 else names[0])

    async def errors(self, files: Collection[Path], *, scan: bool = True) -> FileErrors:
        """The errors in those of the files whose server is running. A server's failure never fails an edit.

        Without `scan`, only these files have changed since the last call.
        """
        found: FileErrors = {}
        served = [(file, client) for file in files if (client := self._running(file))][:MAX_CHECKED]
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(CHECK_SECONDS), self._lock:
                for client in {client for _, client in served}:
                    await self._sync_files(client, None if scan else files)
                for file, client in served:
                    client.sync(file, text := read_text(file))
                    items = [] if text is None else await client.diagnostics(file)
                    errors = (item for item in items if item.get("severity", 1) == 1)
                    found[file] = [(item["range"]["start"]["line"] + 1, item["message"]) for item in errors]
        return found

    async def new_errors(self, files: Collection[Path], known: FileErrors) -> str:
        rows = []
        for file, errors in (await self.errors(files, scan=False) if known else {}).items():
            old = Counter(message for _, message in known.get(file, errors))
            for line, message in errors:
                old[message] -= 1
                if old[message] < 0:
                    rows.append(f"\n{shown(self.context, file)}:{line}: {headline(message, 300)}")
        more = f"\n[and {len(rows) - 20} more]" if len(rows) > 20 else ""
        unchecked = f"\n[At most {MAX_CHECKED} of the files were checked for errors.]" * (len(files) > MAX_CHECKED)
        return (f"\nNew errors:{''.join(rows[:20])}{more}" if rows else "") + unchecked

    def _language(self, file: Path) -> Language | None:
        every = languages(self.context.config.settings)
        return next((language for language in every if file.suffix.lower() in language.extensions), None)

    def _running(self, file: Path) -> "LspClient | None":
        client = self._clients.get(language.name) if (language := self._language(file)) else None
        return client if client and client.alive else None

    async def _start(self, language: Language) -> "LspClient":
        context = self.context
        if not context.shell.usable:
            raise ToolError("A language server can run the project's code, and you may not run commands. Use grep.")
        module = await asyncio.to_thread(importlib.import_module, "crew.tools.lsp.client")
        await context.shell.prepare()
        shell, problems = await self._cleanup.enter_async_context(context.shell.twin()), []
        for command in language.installed(workspace(context), context.checkout.origin):
            await approve_server(context, command, "language server")
            child = await shell.spawn(command, stdin=True)
            client: LspClient = module.LspClient(language, child, workspace(context), shell.seen_at)
            self._cleanup.push_async_callback(client.close)
            try:
                await client.initialize(workspace(context))
            except ToolError as error:
                problems.append(headline(str(error), 400))
                await client.close()
            else:
                self._clients[language.name] = client
                return client
        raise ToolError(" ".join([f"No {language.name} language server works here.", language.hint, *problems]))

    async def _sync_files(self, client: "LspClient", only: Collection[Path] | None = None) -> None:
        """Commands, delegates and the user change files too, and servers count on being told."""
        await self.context.shell.sync()
        top, before = workspace(self.context), client.stamps
        if only is None or before is None:
            place = await self.sources(client.language, *MANIFESTS)
            top, now = place.top, await asyncio.to_thread(_stamps, place.top, await place.files())
        else:
            now = before | _stamps(top, [str(file.relative_to(top)) for file in only])
        client.stamps = now
        names = {name for name, _ in before.items() ^ now.items()} if before is not None else set()
        kinds = {top / n: 3 if n not in now else 2 if before and n in before else 1 for n in names}
        if kinds:
            client.changed(kinds)
        # A server that watches files itself may lag, so a few changed ones are opened as well.
        fresh = [file for file in kinds if self._language(file) == client.language][:MAX_CHECKED]
        for file in dict.fromkeys([*client.texts, *fresh]):
            client.sync(file, read_text(file))
        for file in list(client.texts)[:-MAX_OPEN]:
            client.sync(file, None)


def read_text(file: Path) -> str | None:
    with suppress(ToolError, OSError):
        if os.path.realpath(file) == str(file):
            return Text(load(file, file.name), file.name).seen
    return None


def _stamps(top: Path, names: list[str]) -> dict[str, tuple[int, int, int]]:
    stamps = {}
    for name in names:
        with suppress(OSError):
            facts = os.lstat(f"{top}/{name}")
            stamps[name] = (facts.st_ctime_ns, facts.st_size, facts.st_ino)
    return stamps
