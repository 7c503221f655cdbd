"""Who drives a run and who watches it. File locks tell, because they end with their process however it dies."""

import fcntl
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from crew.errors import CrewError

DRIVER = "driver.lock"
ATTENDANT = "attendant.lock"


def _try(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def drive(run_folder: Path) -> IO[str] | None:
    """Be the run's only driver until the file is closed. None if it has one."""
    file = (run_folder / DRIVER).open("a")
    for _ in range(25):  # `is_held` takes the lock for an instant
        if _try(file, fcntl.LOCK_EX):
            return file
        time.sleep(0.02)
    file.close()
    return None


def attend(run_folder: Path) -> IO[str]:
    """Until the file is closed, a person is there: the run waits for answers instead of ending."""
    file = (run_folder / ATTENDANT).open("a")
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


def is_held(path: Path) -> bool:
    with path.open("a") as file:
        return not _try(file, fcntl.LOCK_SH if path.name == DRIVER else fcntl.LOCK_EX)


def wait_while(busy: Callable[[], bool], complaint: str) -> None:
    """Wait for another process to do as it was told."""
    deadline = time.monotonic() + 30
    while busy():
        if time.monotonic() > deadline:
            raise CrewError(f"{complaint} Is its process suspended?")
        time.sleep(0.02)
