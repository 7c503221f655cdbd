"""Child processes that end, with all they started, when told to or when crew dies."""

import asyncio
import logging
import os
import resource
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

LONGEST_LINE = 64 * 2**20
OPEN_FILES = 10_240
REAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")))
_log = logging.getLogger(__name__)


def raise_file_limit() -> None:
    """A Mac starts programs with 256 open files, which 32 agents' commands exceed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Child:
    """A running program. Exit codes are as a shell gives them: 128 + N after signal N, 127 if there is no program."""

    stdin: asyncio.StreamWriter
    """Only if it was started with one."""
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    def __init__(self, reaper: asyncio.subprocess.Process, channel: socket.socket) -> None:
        self.pid = reaper.pid
        self.returncode: int | None = None
        self.pipes: list[asyncio.BaseTransport] = []
        self._reaper = reaper
        self._channel = channel
        self._exit = asyncio.ensure_future(self._read_exit())

    async def _read_exit(self) -> int:
        said = b""
        with suppress(OSError):
            said = await asyncio.get_running_loop().sock_recv(self._channel, 16)
        self.returncode = int(said or 137)
        return self.returncode

    @property
    def gone(self) -> bool:
        """Whether all that it started has ended too."""
        return self._reaper.returncode is not None

    async def wait(self) -> int:
        """Waits for the program itself, not for what it left running."""
        return await asyncio.shield(self._exit)

    def when_done(self, callback: Callable[[int], None]) -> None:
        self._exit.add_done_callback(lambda done: None if done.cancelled() else callback(done.result()))

    def kill(self) -> None:
        """Starts to end it and all that it started: SIGTERM, then SIGKILL."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    async def end(self) -> None:
        self.kill()
        await self._reaper.wait()
        await self.wait()
        self._channel.close()

    async def close(self) -> None:
        """Ends it, and drops the output that nobody has read."""
        await self.end()
        self.close_pipes()

    def close_pipes(self) -> None:
        self._exit.add_done_callback(lambda _: self._channel.close())
        for pipe in self.pipes:
            if isinstance(pipe, PipeReader):
                pipe.drain()
            pipe.close()


async def _launch(argv: Sequence[str], cwd: Path, env: Mapping[str, str], streams: Sequence[int]) -> Child:
    """Takes over `streams`, the child's ends of its stdin, stdout and stderr."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    try:
        reaper = await asyncio.create_subprocess_exec(
            *(*REAPER, str(theirs.fileno()), *argv),
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            cwd=cwd,
            env=env,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    except BaseException:
        ours.close()
        raise
    finally:
        theirs.close()
        for stream in set(streams):
            os.close(stream)
    child = Child(reaper, ours)
    if _log.isEnabledFor(logging.DEBUG):
        began = time.monotonic()
        child.when_done(
            lambda code: _log.debug("exit %d, %.3f s, in %s: %s", code, time.monotonic() - began, cwd, argv)
        )
    return child


async def start(argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, stdin: bool = False) -> Child:
    """Starts a program whose streams the caller reads."""
    loop = asyncio.get_running_loop()
    pipes: list[asyncio.BaseTransport] = []

    async def reader() -> tuple[asyncio.StreamReader, int]:
        ours, theirs = os.pipe()
        stream = asyncio.StreamReader(LONGEST_LINE)
        pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), os.fdopen(ours, "rb", 0))
        pipes.append(pipe)
        return stream, theirs

    (stdout, out), (stderr, err), (source, feed) = await reader(), await reader(), os.pipe()
    pipe, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(feed, "wb", 0)
    )
    pipes.append(pipe)
    if not stdin:
        pipe.close()
    try:
        child = await _launch(argv, cwd, env, (source, out, err))
    except BaseException:
        for each in pipes:
            each.close()
        raise
    child.stdin = asyncio.StreamWriter(pipe, protocol, None, loop)
    child.stdout, child.stderr, child.pipes = stdout, stderr, pipes
    return child


class PipeReader(asyncio.BaseTransport):
    """Hands a pipe's bytes to a function as they come."""

    def __init__(self, pipe: int, sink: Callable[[bytes], None]) -> None:
        super().__init__()
        self.sink = sink
        self._pipe = pipe
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self.drain)

    def drain(self) -> None:
        """Takes what the pipe holds now. One read does it: a pipe holds 1 MB at most."""
        if self._pipe >= 0:
            with suppress(BlockingIOError):
                if data := os.read(self._pipe, 2**20):
                    self.sink(data)
                else:
                    self.close()

    def close(self) -> None:
        if self._pipe >= 0:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = -1
            self.sink(b"")


async def start_piped(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Callable[[bytes], None]
) -> tuple[Child, PipeReader]:
    """Starts a program whose stdout and stderr go to `sink`, followed by b"" at their end."""
    ours, theirs = os.pipe()
    reader = PipeReader(ours, sink)
    try:
        child = await _launch(argv, cwd, env, (os.open(os.devnull, os.O_RDONLY), theirs, theirs))
    except BaseException:
        reader.close()
        raise
    child.pipes = [reader]
    return child, reader
