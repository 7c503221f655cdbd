"""Copying the user's ignored files and dependency folders into a worktree, so that they point at its code."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from crew.errors import CrewError
from crew.workspace.disk import is_plain, remove

CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")
"""What tools leave at the top of node_modules."""
_POINTERS = re.compile(
    r"/(\.?bin/[^/]+|site-packages/([^/]+\.(pth|egg-link)|_+editable[^/]*\.py|[^/]+/(direct_url\.json|RECORD))"
    r"|node_modules/\.[^/]+\.(json|yaml|yml))$"
)
"""Poetry lists its files in RECORD by their full paths, and deletes those when it installs again."""


def _copy(*arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    argv = [shutil.which("cp", path=os.defpath) or "cp", *arguments]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)


def clone(source: Path, target: Path) -> None:
    """Copy-on-write where the file system can. Never hard links, through which an edit would reach the source."""
    target.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-cRp"] if sys.platform == "darwin" else ["-a", "--reflink=auto"]
    if _copy(*flags, source.resolve(), target).returncode:
        remove(target)  # BusyBox has no --reflink, and a Mac clones only within one volume.
        if (plain := _copy("-RPp", source.resolve(), target)).returncode:
            raise CrewError(f"Could not copy {source}: {plain.stderr.decode(errors='replace')[:500].strip()}")


def walk(top: Path) -> Iterable[os.DirEntry[str]]:
    """The files and links in a folder, shallowest first, without caches."""
    folders = [str(top)]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif entry.name != "__pycache__" and not (entry.name in CACHES and folder == folders[0]):
                    folders.append(entry.path)


def _relink(link: Path, source: Path, moves: dict[Path, Path]) -> None:
    written = os.readlink(link)
    target = Path(os.path.normpath(source.parent / written))
    interpreter = link.parent.name == "bin" and link.name.startswith("python") and os.path.isabs(written)
    if not interpreter:
        target = next(
            (new / target.relative_to(old) for old, new in moves.items() if target.is_relative_to(old)), target
        )
    if target != Path(os.path.normpath(link.parent / written)):
        link.unlink()
        link.symlink_to(target)


def _rewrite(file: Path, moves: dict[Path, Path]) -> None:
    with file.open("rb") as stream:
        if b"\0" in (before := stream.read(1024)):
            return
        before += stream.read()
    spellings = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
    spellings |= {b"file://" + quote(old).encode(): b"file://" + quote(new).encode() for old, new in spellings.items()}
    paths = rb"(?<![\w.-])(" + b"|".join(map(re.escape, spellings)) + rb""")(?=[/:"'\r\n]|$)"""
    after = re.sub(paths, lambda found: spellings[found[1]], before)
    if after == before:
        return
    first, _, rest = after.partition(b"\n")
    python = re.fullmatch(rb"#!(/.*/python[\w.]*)( -\w+)?", first)
    if python and (b" " in python[1] or len(first) > 127):  # No kernel takes such a first line.
        program = os.fsencode(shlex.quote(os.fsdecode(python[1]))) + (python[2] or b"")
        after = b"#!/bin/sh\n'''exec' " + program + b' "$0" "$@"\n' + b"' '''\n" + rest
    mode = file.stat().st_mode
    file.unlink()
    file.write_bytes(after)
    file.chmod(mode)
    for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*.pyc") if file.suffix == ".py" else ():
        bytecode.unlink()


def copy_relocated(source: Path, target: Path, origin: Path, root: Path) -> None:
    """Copies a dependency folder. Its links, scripts and editable installs then lead to `root`, not to `origin`."""
    clone(source, target)
    repoint(target, source, origin, root)


def repoint(target: Path, source: Path, origin: Path, root: Path) -> None:
    """For a dependency folder that was made at `source`, for the tree `origin`."""
    moves = {source: target, origin: root}
    for entry in list(walk(target)):
        if entry.is_symlink():
            _relink(Path(entry), source / Path(entry).relative_to(target), moves)
        elif _POINTERS.search(entry.path) and entry.is_file():
            _rewrite(Path(entry), moves)


def matching(origin: Path, patterns: Iterable[str]) -> list[str]:
    """What `workspace.copy` names."""
    found = []
    for pattern in patterns:
        if os.path.isabs(pattern) or ".." in Path(pattern).parts or not Path(pattern).parts:
            raise CrewError(f"workspace.copy takes paths inside the project, relative to its top, not '{pattern}'.")
        found += [str(path.relative_to(origin)) for path in origin.glob(pattern.rstrip("/"))]
    return found


def not_copied(origin: Path, paths: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Those of `paths` that the patterns of `workspace.copy` do not cover."""
    given: list[str] = []
    with suppress(CrewError, ValueError):
        given = matching(origin, patterns)
    return [path for path in paths if not any(map(Path(path).is_relative_to, given))]


def fill_in(origin: Path, root: Path, path: Path, *, follow: bool) -> None:
    """Copies what the worktree lacks of a file or folder. With `follow`, a link is replaced by what it leads to."""
    source, target = origin / path, root / path
    if not is_plain(root, path) or path.name == ".git":
        return
    if not target.exists():
        if source.is_file() or (source.is_symlink() and not follow):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=follow)
        elif source.is_dir():
            clone(source, target)
    elif target.is_dir() and source.is_dir():
        for name in os.listdir(source):
            fill_in(origin, root, path / name, follow=follow)
