"""Suites that listen on a fixed port, and so cannot run side by side."""

import asyncio
import fcntl
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from crew.paths import project_state
from crew.workspace.disk import try_lock

TAKEN = re.compile(r"address already in use|EADDRINUSE|AddrInUse|port (\d+ )?is already (in use|allocated)", re.I)


@asynccontextmanager
async def turn(origin: Path, *, alone: bool = False, patience: float = 0) -> AsyncIterator[None]:
    """Run one of the project's commands beside the others, or alone. After `patience` seconds, it runs anyway."""
    deadline = time.monotonic() + patience
    with (project_state(origin) / "commands.lock").open("a") as lock:
        while not try_lock(lock.fileno(), shared=not alone) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough while a thread is starting a process.
