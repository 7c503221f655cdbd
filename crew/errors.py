"""The ways in which work ends early. Each message is written for the user and names the remedy."""

import errno
from collections.abc import Iterable
from typing import Literal


class CrewError(Exception):
    """Something that crew was asked to do failed."""

    status = "failed"
    exit_code = 1


class Refused(CrewError):
    """Bad usage, config or plan, missing trust or no provider."""

    status = "refused"
    exit_code = 2


class Stop(Exception):
    """The run cannot go on now, and can be resumed. Only the run's driver handles it: everything else lets it pass."""

    exit_code = 3

    def __init__(self, reason: str, status: Literal["stopped", "waiting"] = "stopped") -> None:
        super().__init__(reason)
        self.status = status


def explain(error: Exception) -> str:
    """What went wrong in the system or in a store, and what to do about it."""
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_FULL" or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full: {error}. Free some space."
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return "crew's journal, or another of its stores, is locked by another program. Close that program."
    if name.startswith("SQLITE_IOERR"):
        return f"crew's journal cannot be read or written: {error}. Check the disk, and that it is not full."
    return f"One of crew's stores cannot be used: {error}." if name else str(error)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or else all of them."""
    from difflib import get_close_matches

    names = sorted(valid)
    if near := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(names[:30])}." if names else "There are none."
