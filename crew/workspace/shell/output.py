"""Where a command's output goes. Whatever its size, it takes bounded room, and comes out masked."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from crew.text import mask, printable

KEPT_BYTES = 3 * 2**20
LOG_BYTES = 16 * 2**20
_CHUNK = 2**16


@dataclass(frozen=True)
class Completed:
    code: int
    output: str
    seconds: float
    timed_out: bool = False
    offline: bool = False
    """Its port was in use, so it ran on a network of its own."""
    hints: tuple[str, ...] = ()
    """For the user: how it ran otherwise than in their shell, and the setting that cures it."""


class Recorder(Protocol):
    def environment(self, env: Mapping[str, str]) -> dict[str, str]: ...

    def feed(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Observer:
    """Each start of a command gets a recorder, which sets variables and sees all output. It may write to `folder`."""

    folder: Path
    start: Callable[[], Recorder]
    adapt: Callable[[str], str] = str
    """Changes the command, once it has been allowed, so that it keeps those variables."""


def _clean(data: bytes | bytearray) -> str:
    return mask(printable(data.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")))


class Output:
    """The first and the last KEPT_BYTES of a stream."""

    def __init__(self) -> None:
        self._head, self._tail, self._size = bytearray(), bytearray(), 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-KEPT_BYTES]

    async def text(self) -> str:
        head, tail, gap = self._head, self._tail, b""
        if self._size > len(head) + len(tail):  # Cut between lines: half a secret would not be recognised.
            head = head[:-4096] + head[-4096:].rpartition(b"\n")[0]
            tail = tail[:4096].partition(b"\n")[2] + tail[4096:]
            gap = f"\n[… {self._size - len(head) - len(tail)} bytes left out …]\n".encode()
        data = head + gap + tail
        return await asyncio.to_thread(_clean, data) if len(data) > _CHUNK else _clean(data)


class LogFile:
    """A file that grows by whole lines, and starts afresh at LOG_BYTES."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        self._path, self._pending = path, b""

    def add(self, data: bytes) -> None:
        """b"" is the end of the stream."""
        pending = self._pending + data
        cut = pending.rfind(b"\n") + 1
        key = pending.rfind(b"-----BEGIN ", 0, cut)
        if key >= 0 and b"-----END " not in pending[key:cut]:  # A private key is only recognised from its start.
            cut = key
        if not data or len(pending) - cut > _CHUNK:
            cut = len(pending)
        self._pending = pending[cut:]
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            if file.tell() > LOG_BYTES:
                file.truncate(0)
                file.write("[… earlier output left out …]\n")
            file.write(_clean(pending[:cut]))
