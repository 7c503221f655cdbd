"""Every change that a run makes to the user's tree: making it, recording it and taking it back."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from crew.engine.jobs import MergeRejection
from crew.engine.run_log import Memo, RunLog
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.workspace.checkout import Checkout
from crew.workspace.git.merge import merge, overlay
from crew.workspace.git.repo import Repo
from crew.workspace.snapshots.snapshot import Moved, snapshot, switch

HEARTBEAT = "heartbeat"
_RECORDING: Memo[str] = Memo("recording")
_APPLYING: Memo[list[str]] = Memo("applying")
_APPLIED: Memo[str] = Memo("applied")


class Applier:
    def __init__(self, log: RunLog, repo: Repo) -> None:
        self._log, self._repo = log, repo
        self._depth = 0
        self._locks: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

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
                if checkout.is_users and not self._depth and merged.tree != await repo.tree_of(now):
                    await self.record(now, after)
                try:
                    await switch(repo, checkout, now, after)
                except Moved:
                    if not await repo.changed(now, await snapshot(repo, checkout)):
                        raise
                else:
                    _APPLIED.set(log, after, key)
        return applied

    async def record(self, before: str, after: str, *, undo: bool = False) -> None:
        log, repo = self._log, self._repo
        both = await repo.commit(await repo.tree_of(after), [before, after], "Keeps a change's two sides")
        await repo.keep(f"{log.id}/changes/{len(log.state.changes)}", both)
        log.emit(ev.Changed(before, after, undo))

    @asynccontextmanager
    async def recording(self) -> AsyncIterator[None]:
        """Tells the lead's edits from the user's, by a snapshot on each side of whatever the lead does."""
        repo = self._repo
        async with self._locks[repo.checkout.path]:
            if not self._depth:
                _RECORDING.set(self._log, await snapshot(repo, repo.checkout))
            self._depth += 1
        try:
            yield
        finally:
            async with self._locks[repo.checkout.path]:
                self._depth -= 1
                if not self._depth:
                    await self._close(await snapshot(repo, repo.checkout))

    async def recover(self) -> None:
        """Close a recording that a killed process left open. What changed after its last heartbeat is the user's."""
        log, repo = self._log, self._repo
        if not (before := _RECORDING.get(log)):
            return
        now, died = await snapshot(repo, repo.checkout), last_alive(log.folder, log.state)
        ours = [path for path in await repo.changed(before, now) if _changed_at(repo.root / path) <= died]
        await self._close(await repo.commit(await overlay(repo, before, now, ours), [before], "Recovered"))

    async def _close(self, after: str) -> None:
        if (before := _RECORDING.get(self._log)) and await self._repo.changed(before, after):
            await self.record(before, after)
        _RECORDING.set(self._log, None)


def last_alive(folder: Path, state: RunState) -> float:
    """The latest moment at which a run that is not running can have changed a file."""
    return max(_changed_at(folder / HEARTBEAT), state.updated) + 0.25


def _changed_at(path: Path) -> float:
    """A deleted file was last changed when its folder was."""
    return next(place.lstat().st_ctime for place in (path, *path.parents) if place.is_symlink() or place.exists())


def since_undo(changes: Sequence[ev.Changed]) -> Sequence[ev.Changed]:
    """The changes since the last undo, which took back all before it."""
    return changes[max((number + 1 for number, change in enumerate(changes) if change.undo), default=0) :]


async def revert(repo: Repo, now: str, changes: Sequence[ev.Changed], on_conflict: Callable[[list[str]], None]) -> str:
    """The snapshot `now` with the changes taken back. Where later edits are in the way, the old file is taken whole."""
    head = await repo.head()
    spans: list[tuple[str, str]] = []
    for change in since_undo(changes):
        joined = spans and await repo.tree_of(spans[-1][1]) == await repo.tree_of(change.before)
        spans.append((spans.pop()[0] if joined else change.before, change.after))
    for before, after in reversed(spans):
        merged = await merge(repo, now, before, after)
        tree = merged.tree
        if merged.conflicts:
            on_conflict(merged.conflicts)
            tree = await overlay(repo, await repo.commit(tree, [now], "Conflicted"), before, merged.conflicts)
        now = await repo.commit(tree, [head] if head else [], "The tree without the run's change")
    return now
