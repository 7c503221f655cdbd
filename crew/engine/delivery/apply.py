"""Every change that a run makes to the user's tree: making it, recording it and taking it back."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from crew.engine.jobs import MergeRejection
from crew.engine.run import Run
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.text import listed
from crew.workspace.git.merge import merge, overlay
from crew.workspace.git.repo import Repo
from crew.workspace.snapshots.index import left_out
from crew.workspace.snapshots.snapshot import Moved, collect_work, snapshot, switch
from crew.workspace.worktrees.checkout import Checkout
from crew.workspace.worktrees.missing import not_copied

HEARTBEAT = "heartbeat"
OPEN_RECORDING = "recording"
LEFT_OUT = "named like a secret, over 100 MB or in another repository"


class Recorder:
    """Tells the lead's edits from the user's, by a snapshot on each side of whatever the lead does."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.depth = 0
        self.locks: dict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def recording(self) -> AsyncIterator[None]:
        run = self._run
        async with self.locks[run.checkout.path]:
            if not self.depth:
                run.emit(ev.Saved(OPEN_RECORDING, await snapshot(run.repo, run.checkout)))
            self.depth += 1
        try:
            yield
        finally:
            async with self.locks[run.checkout.path]:
                self.depth -= 1
                if not self.depth:
                    await self._close(await snapshot(run.repo, run.checkout))

    async def recover(self) -> None:
        """Close a recording that a killed process left open. What changed after its last heartbeat is the user's."""
        run = self._run
        if not (before := run.state.saved.get(OPEN_RECORDING)):
            return
        now = await snapshot(run.repo, run.checkout)
        died = last_alive(run.folder, run.state)
        ours = [path for path in await run.repo.changed(before, now) if _changed_at(run.config.root / path) <= died]
        await self._close(await run.repo.commit(await overlay(run.repo, before, now, ours), [before], "Recovered"))

    async def _close(self, after: str) -> None:
        run = self._run
        before = run.state.saved[OPEN_RECORDING]
        if await run.repo.changed(before, after):
            await record(run, before, after)
        run.emit(ev.Saved(OPEN_RECORDING, None))


def last_alive(folder: Path, state: RunState) -> float:
    """The latest moment at which a run that is not at work can have changed a file."""
    return max(_changed_at(folder / HEARTBEAT), state.updated) + 0.25


def _changed_at(path: Path) -> float:
    """A deleted file was last changed when its folder was."""
    return next(place.lstat().st_ctime for place in (path, *path.parents) if place.is_symlink() or place.exists())


def tell_left_out(run: Run) -> None:
    """Call this after a snapshot of the user's tree that worktrees will be made from."""
    if paths := not_copied(run.config.root, left_out(run.repo), run.settings.workspace.copy_):
        run.warn(
            f"Tasks and checks do not get these untracked files, as {LEFT_OUT}: {listed(paths)}. "
            "Name any that they need in workspace.copy."
        )


async def commit_work(run: Run, task: str, checkout: Checkout) -> str:
    """A commit of a task's work. What no commit can take is kept beside it, and the user is told."""
    aside = run.pool.aside(f"{run.id}/{task}")
    commit, paths = await collect_work(run.repo, checkout, aside)
    if paths:
        run.warn(f"Left out of {task}'s change, as ignored, {LEFT_OUT}: {listed(paths)}. Copies are in {aside}")
    return commit


async def record(run: Run, before: str, after: str, *, undo: bool = False) -> None:
    both = await run.repo.commit(await run.repo.tree_of(after), [before, after], "Keeps a change's two sides")
    await run.repo.keep(f"{run.id}/changes/{len(run.state.changes)}", both)
    run.emit(ev.Changed(before, after, undo))


async def apply_change(run: Run, key: str, checkout: Checkout, base: str, tip: str) -> str | MergeRejection:
    """Merge the change from `base` to `tip` into the files as they are now, and return a snapshot of the result.

    With a conflict, nothing is written.
    """
    saved, recorder = run.state.saved, run.one(Recorder)
    async with recorder.locks[checkout.path]:
        while f"applied/{key}" not in saved:
            # After a crash, what is left to do is the rest of the journalled intent.
            old, new = saved.get(f"applying/{key}") or (base, tip)
            now = await snapshot(run.repo, checkout)
            merged = await merge(run.repo, now, new, old)
            if merged.conflicts:
                return MergeRejection(now, merged.tree, merged.conflicts)
            after = await run.repo.commit(merged.tree, [now], "Applied")
            run.emit(ev.Saved(f"applying/{key}", [now, after]))
            if checkout.is_users and not recorder.depth and merged.tree != await run.repo.tree_of(now):
                await record(run, now, after)
            try:
                await switch(run.repo, checkout, now, after)
            except Moved:
                if not await run.repo.changed(now, await snapshot(run.repo, checkout)):
                    raise
            else:
                run.emit(ev.Saved(f"applied/{key}", after))
    return str(saved[f"applied/{key}"])


def standing(changes: Sequence[ev.Changed]) -> Sequence[ev.Changed]:
    """The changes since the last undo, which took back all before it."""
    return changes[max((number + 1 for number, change in enumerate(changes) if change.undo), default=0) :]


async def revert(repo: Repo, now: str, changes: Sequence[ev.Changed], on_conflict: Callable[[list[str]], None]) -> str:
    """The snapshot `now` with the changes taken back. Where later edits are in the way, the old file is taken whole."""
    head = await repo.head()
    spans: list[tuple[str, str]] = []
    for change in standing(changes):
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
