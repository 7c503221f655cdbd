"""File operations that hold up under crashes and under several processes."""

import asyncio
import errno
import fcntl
import os
import shutil
import stat
import subprocess
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Exclude other threads and processes. The lock ends with its holder, however that dies."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@asynccontextmanager
async def async_lock(path: Path, *, shared: bool = False, timeout: float = float("inf")) -> AsyncIterator[None]:
    """`locked` for the event loop. After `timeout` seconds it goes on without the lock."""
    deadline = time.monotonic() + timeout
    with path.open("a") as lock:
        while not try_lock(lock.fileno(), shared=shared) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough while a thread is starting a process.


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An unused name in `folder`. A file left under it is removed."""
    path = folder / f".crew-{uuid.uuid4().hex[:12]}.tmp"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def write_whole(path: Path, text: str, *, durable: bool = False) -> None:
    """`save`, unless the file holds this text already."""
    if not path.is_file() or path.read_bytes() != os.fsencode(text):
        save(path, os.fsencode(text), durable=durable)


def save(file: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace the file in one step, keeping its mode and, where that is allowed, its owner."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with scratch(file.parent) as draft, draft.open("xb") as stream:
        with suppress(FileNotFoundError):
            before = file.stat()
            if os.geteuid() == 0:
                os.fchown(stream.fileno(), before.st_uid, before.st_gid)
            os.fchmod(stream.fileno(), stat.S_IMODE(before.st_mode))
        stream.write(data)
        stream.flush()
        if durable:
            os.fsync(stream.fileno())
        draft.replace(file)


def point(link: Path, target: Path) -> None:
    """Make `link` a symlink to `target`."""
    if not link.is_symlink() or link.readlink() != target:
        with scratch(link.parent) as draft:
            draft.symlink_to(target)
            draft.replace(link)


def status(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            raise
        return None


def stamp(path: Path) -> list[int]:
    """Something that changes when the file does."""
    found = status(path)
    return [found.st_ino, found.st_size, found.st_mtime_ns, found.st_mode] if found else []


def is_folder(path: Path | str) -> bool:
    """A real folder, not a symlink to one."""
    return (found := status(path)) is not None and stat.S_ISDIR(found.st_mode)


def is_plain(root: Path, path: str | Path) -> bool:
    """Whether the path leads through no link, and so stays in the tree."""
    return os.path.realpath(root / path) == str(root / path)


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


def file_status(top: Path, path: str) -> os.stat_result | None:
    """The status of the file or symlink at `path`, if one is there and is reached through real folders."""
    found = status(f"{top}/{path}") if all(is_folder(f"{top}/{above}") for above in parents(path)) else None
    return found if found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)) else None


def remove(path: Path) -> None:
    """Remove whatever is there, read-only folders included, without following symlinks."""
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # These programs manage any depth, which Python does not.
        place = os.path.abspath(path)
        unlock = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
        subprocess.run(["find", place, *unlock], capture_output=True)
        if (done := subprocess.run(["rm", "-rf", place], capture_output=True)).returncode:
            raise OSError(f"{path} cannot be removed: {os.fsdecode(done.stderr[-200:]).strip()}") from None
