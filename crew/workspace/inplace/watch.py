"""Asking Linux which folders have changed. inotify has queued each event by the time that the write returns."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crew.workspace.open_files import is_local

MAX_WATCHES = 10_000
"""The user's editor needs some too."""
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200  # modify, attrib, close after write, moves, create, delete
_OVERFLOW, _IS_FOLDER = 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


class Watcher:
    def __init__(self, top: Path) -> None:
        self._top, self._folders, self._descriptor = top, dict[int, str](), -1
        self._libc = ctypes.CDLL(None)
        if is_local(top):
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def add(self, folder: str) -> bool:
        """Whether changes to what the folder holds will be told from now on."""
        if self._descriptor < 0 or len(self._folders) >= MAX_WATCHES:
            return False
        number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(f"{self._top}/{folder}"), _CHANGES)
        if number >= 0:
            self._folders[number] = folder
        return bool(number >= 0)

    def changes(self) -> Iterator[tuple[str, bool]]:
        """Each folder that has changed since the last call, and whether all beneath it may have too."""
        with suppress(BlockingIOError):
            while self._descriptor >= 0 and (data := os.read(self._descriptor, 2**16)):
                offset = 0
                while offset < len(data):
                    number, mask, _, length = _EVENT.unpack_from(data, offset)
                    offset += _EVENT.size + length
                    if mask & _OVERFLOW:
                        yield "", True
                    elif (folder := self._folders.get(number)) is not None:
                        yield folder, False
                        if mask & _IS_FOLDER and (name := data[offset - length : offset].rstrip(b"\0")):
                            yield f"{folder}{os.fsdecode(name)}/", True

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
