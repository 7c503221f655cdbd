"""A worker's folder: its cached clone, and the files of the runs that it works for."""

import asyncio
import itertools
import os
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from crew import paths
from crew.engine.remote import run_inputs
from crew.engine.remote.checkpoints import Checkpoints, log_name
from crew.workspace.disk import remove, try_lock
from crew.workspace.git.command import Git, threaded
from crew.workspace.git.repo import Repo, open_repo
from crew.workspace.worktrees.pool import Pool

FORMAT = 1
IDLE = 3600
"""Seconds after which a run's files go, since nobody tells a worker that a run is over."""


class Visit(NamedTuple):
    repo: Repo
    book: Checkpoints
    folder: Path


class CloneCache:
    def __init__(self, remote: str) -> None:
        self._remote = os.path.abspath(remote) if os.path.exists(remote) else remote
        for number in itertools.count(1):  # Several workers on one machine have a folder each.
            self.folder = paths.state_home() / "workers" / f"{FORMAT}-{log_name(self._remote)}-{number}"
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = (self.folder / "lock").open("a")
            if try_lock(self._lock.fileno()):
                break
            self._lock.close()
        self._clones: dict[str, Repo] = {}
        self._visits: dict[str, Visit] = {}
        self._at_work: Counter[str] = Counter()
        self._left: dict[str, float] = {}
        self._arriving = asyncio.Lock()
        for folder in self.folder.glob("runs/*"):
            _remove(folder)

    async def check_remote(self) -> None:
        await Checkpoints(await self._clone("sha1"), self._remote, "none").refs()

    @asynccontextmanager
    async def visit(self, run: str, order: str) -> AsyncIterator[Visit]:
        """A run's cargo is fetched once, and not by each of the tasks that start together."""
        self._at_work[run] += 1
        try:
            async with self._arriving:
                if run not in self._visits:
                    await self._forget_idle()
                    repo = await self._clone("sha1" if len(order) == 40 else "sha256")
                    visit = Visit(repo, Checkpoints(repo, self._remote, run), self.folder / "runs" / log_name(run))
                    await run_inputs.receive(*visit)
                    self._visits[run] = visit
            yield self._visits[run]
        finally:
            self._at_work[run] -= 1
            self._left[run] = time.monotonic()

    async def _forget_idle(self) -> None:
        for run in list(self._visits):
            if not self._at_work[run] and time.monotonic() - self._left[run] > IDLE:
                visit = self._visits.pop(run)
                await visit.repo.drop(run)
                await asyncio.to_thread(_remove, visit.folder)

    async def _clone(self, hashing: str) -> Repo:
        """It has objects and no files. What an earlier process left in it is let go."""
        if hashing not in self._clones:
            (root := self.folder / hashing).mkdir(exist_ok=True)
            await threaded(Git(root))("init", "-q", f"--object-format={hashing}")
            repo = await open_repo(root.resolve())
            assert repo
            pool = Pool(repo)
            for owner in pool.held("shift"):
                await pool.release(owner)
            await repo.drop("*/remote/*")
            self._clones[hashing] = repo
        return self._clones[hashing]


def _remove(folder: Path) -> None:
    remove(paths.project_state(run_inputs.project_in(folder)))
    remove(folder)
