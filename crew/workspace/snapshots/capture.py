"""Storing the versions of a few files, whatever git makes of their names, without looking at any other."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from crew.workspace.disk import file_status
from crew.workspace.git import objects
from crew.workspace.git.command import threaded
from crew.workspace.git.repo import Repo
from crew.workspace.snapshots import modes

Source = Path | Mapping[str, bytes | None]
"""A folder to read the files from, or their bytes. These have the mode of the user's file."""
_INLINE_BYTES = 4 * 2**20


@threaded
def capture(repo: Repo, name: str, start: str, paths: Collection[str], *sources: Source) -> list[str]:
    """A commit for each source, on the one before: `start` with these files as that source has them, or without them.

    The ref `name` keeps the commits.
    """
    stream: list[bytes] = []
    unusual: list[tuple[str, str, int]] = []
    for mark, source in enumerate(sources, 1):
        stream.append(b"commit refs/crew/%s\nmark :%d\n" % (os.fsencode(name), mark))
        stream.append(b"committer crew <crew@localhost> now\ndata 0\n" + b"from %s\n" % start.encode() * (mark == 1))
        stream += [b"D %s\n" % _quoted(path) for path in paths]
        for path in paths:
            stream += _file(repo, source, path, unusual)
        stream.append(b'\nget-mark :%d\nls :%d ""\n' % (mark, mark))
    options = ("--quiet", "--force", "--done", "--depth=0", "--date-format=now")
    lines = repo.own("fast-import", *options, stdin=b"".join([*stream, b"done\n"])).splitlines()
    commits = lines[::2]
    for commit, tree in zip(commits, lines[1::2], strict=True):
        objects.remember_tree(commit, tree.split()[2])
    for parent, commit in zip([start, *commits], commits, strict=False):
        repo.store.complete(parent, commit)
    modes.note(repo.checkout, unusual)
    return commits


def _quoted(path: str) -> bytes:
    return b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def _file(repo: Repo, source: Source, path: str, unusual: list[tuple[str, str, int]]) -> Iterator[bytes]:
    found = file_status(source if isinstance(source, Path) else repo.root, path)
    link = bool(found and stat.S_ISLNK(found.st_mode))
    mode = b"120000" if link else b"100755" if found and found.st_mode & stat.S_IXUSR else b"100644"
    blob = ""
    if not isinstance(source, Path):
        data = source[path]
    elif not found:
        return
    elif link:
        data = os.fsencode(os.readlink(source / path))
    elif found.st_size > _INLINE_BYTES:
        data, blob = None, repo.store.alone()("hash-object", "-w", "--no-filters", "--", str(source / path))
        yield b"M %s %s %s\n" % (mode, blob.encode(), _quoted(path))
    else:
        try:
            with open(os.open(source / path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                data = file.read()
        except FileNotFoundError:
            return
    if data is not None:
        yield from (b"M %s inline %s\ndata %d\n" % (mode, _quoted(path), len(data)), data, b"\n")
    if found and not link and (blob or data is not None) and modes.is_unusual(found.st_mode & 0o777):
        blob = blob or hashlib.new(repo.object_format, b"blob %d\0%s" % (len(data or b""), data)).hexdigest()
        unusual.append((path, blob, found.st_mode & 0o777))
