"""Seeing which files of a folder have changed, ignored ones included. These calls block."""

import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from crew.workspace.disk import status
from crew.workspace.inplace.watch import Watcher

Stamp = tuple[int, ...]
Stamps = dict[str, Stamp]
FOLDER: Stamp = (0,)
UNKNOWN: Stamp = (1,)
"""Matches no file."""
WATCH_FROM = 2000


def stamp_of(top: Path, path: str) -> Stamp | None:
    if not (found := status(f"{top}/{path}")):
        return None
    is_folder = stat.S_ISDIR(found.st_mode)
    return FOLDER if is_folder else (found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino)


class Scanner:
    """In a large tree, it lists again only the folders that the system says have changed."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._watcher: Watcher | None = None
        self._listings: dict[str, tuple[Stamps, list[str]]] = {}

    def close(self) -> None:
        """A later scan looks at every file, and so also sees a write through a hard link or a memory map."""
        if self._watcher:
            self._watcher.close()
        self._listings = {}

    def scan(self, known: Mapping[str, Stamp], enters: Callable[[str], bool]) -> Stamps:
        """All that is there. `enters` decides on each folder that is not `known`. What cannot be read is unchanged."""
        if not self._watcher and len(known) >= WATCH_FROM:
            self._watcher = Watcher(self._top)
        changes = set(self._watcher.changes() if self._watcher else ())
        beneath = tuple(folder for folder, deep in changes if deep)
        for folder in [name for name in self._listings if (name, False) in changes or name.startswith(beneath)]:
            del self._listings[folder]
        stamps, folders = Stamps(), [""]
        for folder in folders:
            try:
                files, inner = self._listings.get(folder) or self._list(folder)
            except OSError:
                files, inner = {path: stamp for path, stamp in known.items() if path.startswith(folder)}, []
            stamps |= files
            for path in inner:
                if known.get(path) == FOLDER or enters(path):
                    stamps[path] = FOLDER
                    folders.append(path + "/")
        return stamps

    def _list(self, folder: str) -> tuple[Stamps, list[str]]:
        files, inner, watched = Stamps(), [], self._watcher and self._watcher.add(folder)
        descriptor = os.open(f"{self._top}/{folder}".rstrip("/"), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        inner.append(folder + entry.name)
                        continue
                    try:
                        found = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    files[folder + entry.name] = found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino
        finally:
            os.close(descriptor)
        if watched:
            self._listings[folder] = files, inner
        return files, inner


def difference(old: Stamps, new: Stamps) -> list[str]:
    """The paths that differ, each folder before what it holds."""
    changed = [path for path, stamp in new.items() if old.get(path) != stamp]
    added = sum(path not in old for path in changed)
    return sorted([*changed, *(old.keys() - new.keys() if len(old) + added != len(new) else ())])
