"""Which files a running program is writing. If one were replaced, all that the program then wrote would be lost."""

import ctypes
import fcntl
import os
import re
import signal
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crew.errors import CrewError
from crew.text import listed
from crew.workspace.disk import file_status

_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010}
"""ext, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS."""


def is_local(folder: Path) -> bool:
    """Whether it is on a file system of which Linux sees every use, unlike a network's."""
    if sys.platform != "linux":
        return False
    facts = (ctypes.c_long * 32)()
    return not ctypes.CDLL(None).statfs(os.fsencode(folder), facts) and facts[0] & 0xFFFFFFFF in _LOCAL


def database_of(path: str) -> str:
    """The SQLite database that this file is a part of, or else the file itself."""
    return re.sub(r"-(wal|shm|journal)$", "", path)


def in_use(top: Path, paths: Iterable[str]) -> list[str]:
    """Those that are open for writing, or belong to a database that is."""
    local = is_local(top)
    return [path for path in paths if any(_is_open(top, each, local) for each in {path, database_of(path)})]


def refuse_in_use(top: Path, paths: Iterable[str]) -> None:
    if held := in_use(top, paths):
        raise CrewError(f"Nothing was written, because a program has these open: {listed(held)}. Stop it first.")


def _is_open(top: Path, path: str, local: bool) -> bool:
    if not (found := file_status(top, path)) or not stat.S_ISREG(found.st_mode):
        return False
    with suppress(OSError), open(os.open(top / path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        try:
            if sys.platform == "linux" and local:  # It grants no read lease while there is a writer.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # A writer that came now would otherwise end crew.
                with suppress(PermissionError):
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False
