"""The shell of an agent that works in the user's tree. Commands run in a worktree, and crew carries changes over."""

import asyncio
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from crew.engine.concurrency import cancel
from crew.engine.delivery.revert import save_copy
from crew.engine.run import Run
from crew.errors import CrewError, Stop
from crew.journal import events as ev
from crew.text import listed
from crew.workspace.disk import file_status
from crew.workspace.git.command import threaded
from crew.workspace.inplace import shared
from crew.workspace.inplace.tree import LeadTree, Pending, claim
from crew.workspace.sandbox import MACOS
from crew.workspace.secrets import is_secret
from crew.workspace.shell.shell import Child, Completed, Shell
from crew.workspace.snapshots.capture import capture
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees import copy_deps, provision
from crew.workspace.worktrees.tree_scan import scan_tree

POLL_SECONDS = 0.4
MAX_BASE_BYTES, MAX_BASES = 2**20, 500
"""Beyond these, a file that both the user and a command then change is a conflict rather than merged."""
_BUSY = ("resource busy", "ebusy")


class LeadShell(Shell):
    def __init__(
        self,
        run: Run,
        task: str,
        *,
        approve: Callable[[str, bool], Awaitable[bool]],
        readable: Sequence[Path],
        **options: Any,
    ) -> None:
        async def approve_outside(command: str, outside: bool) -> bool:
            permitted = await approve(command, outside)
            await self._sync()  # What the user saved while they were asked is theirs.
            return permitted

        self._run, self._task, self._held = run, task, ExitStack()
        checkout = claim(run.repo.root, self._held)
        shown = [*readable, checkout.home / "settings"]
        super().__init__(checkout, run.settings, writes=True, approve=approve, readable=shown, **options)
        self._outside = Shell(
            run.checkout, run.settings, writes=True, approve=approve_outside, readable=readable, **options
        )
        self._lock, self._in_foreground = asyncio.Lock(), 0
        self._polling: asyncio.Future[None] | None = None
        self._twins: list[Shell] = []
        self._base, self._bases = "", dict[str, str]()
        """For each file, a commit with the version that both trees last had: that in `_bases`, or else `_base`."""
        self._unsettled, self._notes = Pending(), list[str]()
        self._git_setting = "", ""
        self._may_differ = False
        """Whether anything has run in the worktree since its changes were last carried over."""

    @cached_property
    def _tree(self) -> LeadTree:
        def is_hidden(path: str) -> bool:
            if not self.confined or not is_secret(path) or path in self._run.applier.written:
                return False
            return bool(copy_deps.not_copied(self.checkout.origin, [path], self.settings.workspace.copy_))

        return LeadTree(self._run.repo, self.checkout, mounted=self.mounted, is_hidden=is_hidden)

    @property
    def _has_commands(self) -> bool:
        return any(not child.gone and (not MACOS or child.returncode is None) for child in self._commands)

    @property
    def _is_in_use(self) -> bool:
        servers = (child for shell in (self, *self._twins) for child in shell._servers)
        return any(not child.gone for child in (*self._commands, *servers))

    def twin(self) -> Shell:
        self._twins.append(twin := super().twin())
        return twin

    async def prepare(self, *, retry: bool = True) -> None:
        await self._sync()
        if self._import_roots is None:
            runtime = provision.Runtime(self._set_up, self.mounted, lambda: False)
            self._import_roots = await provision.import_roots(self.checkout, runtime)

    async def sync(self) -> None:
        if self._is_in_use:
            await self._sync()

    async def spawn(self, argv: Sequence[str], *, sandbox: bool = True, **options: Any) -> Child:
        if self.confined and not sandbox:  # It would find the mount points empty.
            return await self._outside.spawn(argv, sandbox=False, **options)
        return await super().spawn(argv, sandbox=sandbox, **options)

    @asynccontextmanager
    async def calling(self, *, outside: bool) -> AsyncIterator[None]:
        self._in_foreground += 1
        try:
            await (self._sync() if outside else self.sync())
            try:
                yield
            finally:
                await asyncio.shield(self._adopt() if outside else self.sync())
        finally:
            self._in_foreground -= 1

    async def run(self, command: str, *, outside: bool = False, **options: Any) -> Completed:
        self._in_foreground += 1
        alone = not self._has_commands
        try:
            done = await (self._as_the_user(command, **options) if outside else super().run(command, **options))
            if self._polling and not outside:
                for _ in range(50):  # Its last process ends a moment after its exit code is known.
                    if alone and self._has_commands:
                        await asyncio.sleep(0.001)
                await self._sync(refresh=False)
        finally:
            self._in_foreground -= 1
        if any(sign in done.output.lower() for sign in _BUSY):
            if removed := self._tree.remove_emptied(done.output):
                self._notes.append(f"Removed {listed(removed)} all the same. Run what the error kept from running.")
            elif fixed := [name for name, writes in self.checkout.shared.items() if not writes and name in done.output]:
                self._notes.append(f"Commands cannot change {listed(fixed)}, since crew could not undo that.")
        notes, self._notes = "".join(f"\n[{note}]" for note in self._notes), []
        return replace(done, output=done.output.replace(str(self.checkout.path), str(self.checkout.origin)) + notes)

    async def _as_the_user(self, command: str, **options: Any) -> Completed:
        async with self.calling(outside=True):
            return await self._outside.run(command, outside=True, **options)

    async def _adopt(self) -> None:
        """Records what ran in the user's own tree. The worktree has the files as they were."""
        async with self._lock:
            if paths := await threaded(self._tree.users_changes)():
                await self._run.applier.adopt(self.checkout.path, paths)

    async def background(self, command: str, log: Path, *, outside: bool = False) -> str | None:
        return await (
            self._outside.background(command, log, outside=True) if outside else super().background(command, log)
        )

    async def end_commands(self) -> int:
        return await super().end_commands() + await self._outside.end_commands()

    async def __aexit__(self, *error: object) -> None:
        await self._outside.__aexit__(*error)
        await super().__aexit__(*error)

    async def _close(self) -> None:
        with self._held:
            await super()._close()
            if self._polling:
                await cancel([self._polling])
                self._tree.stop_watching()
                await self._sync(refresh=False)
                await threaded(self._tree.close)()

    def _variables(self, seen: Path, import_roots: Sequence[Path] = ()) -> dict[str, str]:
        env = super()._variables(seen, import_roots)
        number, (key, value) = int(env.get("GIT_CONFIG_COUNT") or 0), self._git_setting
        added = {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | added | {"GIT_CONFIG_COUNT": str(number + 1)} if key else env

    async def _poll(self) -> None:
        """While something runs in the background, each tree gets the other's changes."""
        took = 0.0
        while True:
            await asyncio.sleep(max(POLL_SECONDS, 10 * took))
            began = time.monotonic()
            if not self._in_foreground and (self._is_in_use or self._may_differ):
                with suppress(CrewError, Stop, sqlite3.OperationalError):  # The next command meets the same.
                    await self._sync(only_settled=True)
                if self._notes:
                    self._run.emit(ev.NoteSent(self._task, f"<background command>{' '.join(self._notes)}</background>"))
                    self._notes = []
            took = min(time.monotonic() - began, 1)

    async def _sync(self, *, refresh: bool = True, only_settled: bool = False) -> None:
        """Carries over what commands changed, then brings the worktree up to date."""
        async with self._lock:
            if not self._polling:
                await self._open()
                return
            if self._may_differ or not refresh:
                self._may_differ = self._is_in_use
                pending = await threaded(self._tree.pending)()
                if only_settled and self._may_differ:  # A file that is still being written waits.
                    last, self._unsettled = self._unsettled, pending
                    quiet = {path: now for path, now in pending.stamps.items() if last.stamps.get(path, ()) == now}
                    pending = Pending(quiet, [path for path in pending.files if path in quiet])
                await self._carry(pending)
            if refresh:
                await self._note_bases(await threaded(self._tree.refresh)())
                self._git_setting = shared.git_settings(self._run.repo, self.checkout, mounted=self.mounted)
                self._may_differ |= not only_settled

    async def _open(self) -> None:
        self._base = await snapshot(self._run.repo, self._run.checkout)
        await threaded(self._tree.open)()
        if not self.mounted:
            provision.link_siblings(self.checkout, (await threaded(scan_tree)(self.checkout.origin)).manifests)
        self._git_setting = shared.git_settings(self._run.repo, self.checkout, mounted=self.mounted)
        self._polling, self._may_differ = asyncio.ensure_future(self._poll()), True

    async def _note_bases(self, paths: list[str]) -> None:
        top = self.checkout.path
        small = [p for p in paths[:MAX_BASES] if not (found := file_status(top, p)) or found.st_size <= MAX_BASE_BYTES]
        if small := [path for path in small if not os.path.isdir(top / path)]:
            (self._base,) = await capture(self._run.repo, f"{self._run.id}/shared", self._base, small, top)
            for path in small:
                self._bases.pop(path, None)

    async def _carry(self, pending: Pending) -> None:
        tree, run = self._tree, self._run
        refused = [path for path in pending.files if self.confined and path.lower() == ".crew/config.yaml"]
        if held := await threaded(tree.in_use)(pending.files) if pending.files else []:
            run.warn(f"A command's changes to {listed(held)} were dropped, because a program of yours has them open.")
            self._notes.append(f"Changes to {listed(held)} were dropped: a program of the user's has them open.")
        lost, merged = [*refused, *held], list[str]()
        files = [path for path in pending.files if path not in lost]

        def bases() -> dict[str, str]:
            return {path: self._bases.get(path, self._base) for path in tree.saved_meanwhile(files)}

        if files:
            try:
                carried = await run.applier.carry(self.checkout.path, files, bases)
            except (CrewError, sqlite3.OperationalError) as error:
                await threaded(tree.settle)(pending, lost=pending.stamps)
                message = f"What a command changed could not be written to the project, and is dropped. {error}"
                if isinstance(error, sqlite3.Error) or any(sign in str(error) for sign in ("No space", "quota")):
                    raise Stop(f"{message} Free some space, then run `crew resume`.") from error
                run.warn(message)
                self._notes.append(message)
                return
            self._bases |= dict.fromkeys(files, carried.source)
            lost, merged = [*lost, *carried.conflicts], carried.merged
            for path in carried.conflicts:
                copy = await save_copy(run.repo, carried.source, path, run.folder / "files")
                where = f" The command's version is in {copy}" if copy else ""
                run.warn(f"{path} was saved while a command changed it too, and stays as it was saved.{where}")
                self._notes.append(f"The user changed {path} meanwhile, so the command's change is not in it.{where}")
        if pending.stamps:
            await threaded(tree.settle)(pending, lost=set(lost), merged=set(merged))
        dropped = await threaded(tree.hand_over)(pending.folders) if pending.folders and not self._has_commands else []
        if dropped := [*refused, *pending.refused, *dropped]:
            self._notes.append(f"The command's changes to these were dropped, and the user's kept: {listed(dropped)}")
