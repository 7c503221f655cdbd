"""The permissions that the user's files have had. A commit holds only the executable bit."""

import json
import stat
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from crew.workspace.checkout import Checkout
from crew.workspace.disk import status, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git

Modes = dict[str, dict[str, int]]
"""For each path that has had an unusual mode, the modes of its latest versions by their blobs, oldest first.

A folder's path ends in a slash, and has the one mode with which crew last removed it.
"""
VERSIONS = 50


def load(checkout: Checkout) -> Modes:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads((checkout.home / "modes.json").read_bytes()))
    return {}


@cache
def _usual() -> tuple[int, int]:
    """What a new file gets. The umask cannot be read without setting it, which other threads would feel."""
    with TemporaryDirectory() as folder:
        (probe := Path(folder, "probe")).mkdir()
        mode = probe.stat().st_mode & 0o777
    return mode, mode & 0o666


def is_unusual(mode: int) -> bool:
    return mode not in _usual()


def record(checkout: Checkout, git: Git, paths: Collection[str] | None) -> None:
    """Note the modes of these files, or of all, as the index has them now."""
    if paths is not None and not paths:
        return
    entries, known = objects.index_entries(git) if paths is None else None, load(checkout)
    found = {
        path: file.st_mode & 0o777
        for path in entries or paths or ()
        if (file := status(f"{checkout.path}/{path}")) and stat.S_ISREG(file.st_mode)
        if path in known or is_unusual(file.st_mode & 0o777)
    }
    if not found:
        return
    entries = entries or objects.index_entries(git)
    note(checkout, [(path, entries[path][1].id, found[path]) for path in found.keys() & entries.keys()])


def note(checkout: Checkout, versions: Collection[tuple[str, str, int]]) -> None:
    """Each is a path, a blob and its mode."""
    if not versions:
        return
    known = load(checkout)
    for path, blob, mode in versions:
        others = [version for version in known.get(path, {}).items() if version[0] != blob]
        known[path] = dict([*others[-VERSIONS:], (blob, mode)])
    write_whole(checkout.home / "modes.json", json.dumps(known))


def remove_folder(checkout: Checkout, path: str) -> None:
    """Removes an empty folder. If it was private, it is so again when `make_folder` brings it back."""
    mode = stat.S_IMODE((checkout.path / path).lstat().st_mode)
    (checkout.path / path).rmdir()
    if checkout.is_users and (mode != _usual()[0] or f"{path}/" in load(checkout)):
        note(checkout, [(f"{path}/", "", mode)])


def make_folder(checkout: Checkout, known: Modes, path: str) -> None:
    mode = known.get(f"{path}/", {}).get("")
    (checkout.path / path).mkdir(0o777 if mode is None else mode | 0o700)


def wanted(known: Modes, path: str, blob: str, present: int | None) -> int | None:
    """The mode for this version of a file whose mode is now `present`. Nobody gets to read what they could not."""
    versions = known.get(path, {})
    if present is not None:
        return present & (versions.get(blob, present) | 0o711)
    return versions.get(blob, next(reversed(versions.values()), None))
