"""Every change that a run makes to the user's tree. Each is recorded, with all that it replaces, before it is made."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew.engine.jobs import MergeRejection
from crew.engine.run_log import Memo, RunLog
from crew.errors import CrewError
from crew.journal import events as ev
from crew.workspace.checkout import Checkout
from crew.workspace.disk import parents
from crew.workspace.git.merge import merge, overlay
from crew.workspace.git.repo import Repo
from crew.workspace.snapshots.capture import Source, capture
from crew.workspace.snapshots.snapshot import Moved, snapshot, switch, untouched

_APPLYING: Memo[list[str]] = Memo("applying")
_APPLIED: Memo[str] = Memo("applied")


@dataclass
class Carried:
    source: str
    """A commit with the files as the command left them."""
    merged: list[str] = field(default_factory=list)
    """Those that somebody else had changed too."""
    conflicts: list[str] = field(default_factory=list)
    """Those that stay as somebody else left them."""


class Applier:
    def __init__(self, log: RunLog, repo: Repo) -> None:
        self._log, self._repo = log, repo
        self._locks: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.written = set[str]()
        """The files that the lead's tools have written."""

    async def apply(self, key: str, checkout: Checkout, base: str, tip: str) -> str | MergeRejection:
        """Merge the change from `base` to `tip` into the files as they are now, and return a snapshot of the result.

        With a conflict, nothing is written.
        """
        log, repo = self._log, self._repo
        async with self._locks[checkout.path]:
            while not (applied := _APPLIED.get(log, key)):
                # After a crash, what is left to do is the rest of the journalled intent.
                old, new = _APPLYING.get(log, key) or (base, tip)
                now = await snapshot(repo, checkout)
                merged = await merge(repo, now, new, old)
                if merged.conflicts:
                    return MergeRejection(now, merged.tree, merged.conflicts)
                after = await repo.commit(merged.tree, [now], "Applied")
                _APPLYING.set(log, [now, after], key)
                if checkout.is_users and merged.tree != await repo.tree_of(now):
                    before = now
                    if same := await untouched(repo, now, after):
                        before = await repo.commit(await overlay(repo, now, after, same), [now], "Part")
                    await self.record(before, after, exact=True)
                try:
                    await switch(repo, checkout, now, after)
                except Moved:
                    if not await repo.changed(now, await snapshot(repo, checkout)):
                        raise
                else:
                    _APPLIED.set(log, after, key)
        return applied

    async def record(self, before: str, after: str, *, undo: bool = False, exact: bool = False) -> None:
        repo = self._repo
        await repo.keep(
            self._ref, await repo.commit(await repo.tree_of(after), [before, after], "A change's two sides")
        )
        self._log.emit(ev.Changed(before, after, undo, exact))

    @property
    def _ref(self) -> str:
        return f"{self._log.id}/changes/{len(self._log.state.changes)}"

    async def _sides(self, paths: Collection[str], old: Source, new: Source) -> tuple[str, str, list[str]]:
        """The run's last change with these files as in `old`, the same with them as in `new`, and those that differ."""
        repo, changes = self._repo, self._log.state.changes
        start = changes[-1].after if changes else await snapshot(repo, repo.checkout)
        before, after = await capture(repo, self._ref, start, paths, old, new)
        changed = await repo.changed(before, after)
        # `start` may have a file, long gone, where one of these needs a folder.
        if stale := [path for path in changed.keys() - paths if not (repo.root / path / ".git").exists()]:
            (start,) = await capture(repo, self._ref, start, stale, repo.root)
            before, after = await capture(repo, self._ref, start, paths, old, new)
            changed = await repo.changed(before, after)
        return before, after, list(changed)

    @asynccontextmanager
    async def _recorded(self, before: str, after: str) -> AsyncIterator[None]:
        self._log.emit(ev.Changed(before, after, exact=True))
        try:
            yield
        except (CrewError, OSError):  # Nothing was written. If that cannot be noted, undo finds it so.
            with suppress(sqlite3.OperationalError):
                self._log.emit(ev.Changed(after, before, exact=True))
            raise

    @asynccontextmanager
    async def writing(self, files: Mapping[str, tuple[bytes | None, bytes | None]]) -> AsyncIterator[None]:
        """Wraps a file tool's write, which is all or nothing, of the user's files from these bytes to those."""
        async with self._locks[self._repo.checkout.path]:
            old, new = ({path: sides[side] for path, sides in files.items()} for side in (0, 1))
            before, after, changed = await self._sides(files.keys(), old, new)
            self.written.update(files)
            if not changed:
                yield
                return
            async with self._recorded(before, after):
                yield

    async def carry(self, folder: Path, paths: Collection[str], bases: Callable[[], Mapping[str, str]]) -> Carried:
        """Merge these files of the lead's worktree into the user's tree.

        `bases` names those that have changed there too, each with a commit of the version that both started from.
        """
        repo, blocked = self._repo, set[str]()
        async with self._locks[repo.checkout.path]:
            while True:
                before, after, changed = await self._sides(paths, repo.root, folder)
                both = bases()
                result = Carried(after, list(both), sorted(blocked))
                if both or blocked:
                    after = await self._merged(before, result, both)
                    changed = list(await repo.changed(before, after))
                if not changed:
                    return result
                if after != result.source:
                    await repo.keep(self._ref, after)
                try:
                    async with self._recorded(before, after):
                        await switch(repo, repo.checkout, before, after, exact=True)
                    return result
                except Moved as moved:
                    near = {*moved.paths, *(folder for path in moved.paths for folder in parents(path))}
                    hit = {path for path in changed if path in near or not {*parents(path)}.isdisjoint(moved.paths)}
                    if hit <= blocked:
                        raise
                    blocked |= hit

    async def _merged(self, ours: str, carried: Carried, bases: Mapping[str, str]) -> str:
        repo, base = self._repo, ours
        for commit in set(bases.values()):
            base = await overlay(repo, base, commit, [path for path in bases if bases[path] == commit])
        merged = await merge(repo, ours, carried.source, base)
        # git names a file that a folder is in the way of `path~side`.
        named = {*carried.conflicts, *merged.conflicts, *(path.rpartition("~")[0] for path in merged.conflicts)}
        differing = [*await repo.changed(ours, merged.tree), *await repo.changed(ours, carried.source)]
        kept = {path for path in differing if not named.isdisjoint([*parents(path), path])}
        carried.conflicts = sorted(kept & (await repo.changed(ours, carried.source)).keys())
        return await repo.commit(await overlay(repo, merged.tree, ours, kept), [ours, carried.source], "Applied")

    async def adopt(self, folder: Path, paths: Collection[str]) -> None:
        """Record what a command outside the sandbox did to these files, whose old versions are in `folder`."""
        async with self._locks[self._repo.checkout.path]:
            before, after, changed = await self._sides(paths, folder, self._repo.root)
            if changed:
                self._log.emit(ev.Changed(before, after, exact=True))
