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

FORMAT = 2
IDLE = 3600
"""Seconds after which a run's files go, since nobody tells a worker that a run is over."""


class RunFiles(NamedTuple):
    repo: Repo
    checkpoints: Checkpoints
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
        self._files: dict[str, RunFiles] = {}
        self._users: Counter[str] = Counter()
        self._last_used: dict[str, float] = {}
        self._fetching = asyncio.Lock()
        for folder in self.folder.glob("runs/*"):
            _remove(folder)

    async def check_remote(self) -> None:
        await Checkpoints(await self._clone("sha1"), self._remote, "none").refs()

    @asynccontextmanager
    async def files_for(self, run: str, order: str) -> AsyncIterator[RunFiles]:
        """A run's inputs are fetched once, and not by each of the tasks that start together."""
        self._users[run] += 1
        try:
            async with self._fetching:
                if run not in self._files:
                    await self._forget_idle()
                    repo = await self._clone("sha1" if len(order) == 40 else "sha256")
                    files = RunFiles(repo, Checkpoints(repo, self._remote, run), self.folder / "runs" / log_name(run))
                    await run_inputs.receive(*files)
                    self._files[run] = files
            yield self._files[run]
        finally:
            self._users[run] -= 1
            self._last_used[run] = time.monotonic()

    async def _forget_idle(self) -> None:
        for run in list(self._files):
            if not self._users[run] and time.monotonic() - self._last_used[run] > IDLE:
                files = self._files.pop(run)
                await files.repo.drop(run)
                await asyncio.to_thread(_remove, files.folder)

    async def _clone(self, hashing: str) -> Repo:
        """It has objects and no files. What an earlier process left in it is released."""
        if hashing not in self._clones:
            (root := self.folder / hashing).mkdir(exist_ok=True)
            await threaded(Git(root))("init", "-q", f"--object-format={hashing}")
            repo = await open_repo(root.resolve())
            assert repo
            pool = Pool(repo)
            for owner in pool.held("attempt"):
                await pool.release(owner)
            await repo.drop("*/remote/*")
            self._clones[hashing] = repo
        return self._clones[hashing]


def _remove(folder: Path) -> None:
    remove(paths.project_state(run_inputs.project_in(folder)))
    remove(folder)
