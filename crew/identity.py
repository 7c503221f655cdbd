"""Which state folder is a project's, after its own folder was renamed, moved or copied.

A repository's git dir holds a random mark, which a clone lacks. A copy has it too, so the user's state says where each
folder with that mark was last seen.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MARK = "crew-id"
CLAIM = "claimed"
TRUST = "trust-1"


class Place(NamedTuple):
    path: str
    device: int
    inode: int


def state_name(root: Path, state: Path) -> str:
    """The name of the project's folder in `state`/projects. Where no mark can be kept, its path alone decides."""
    if not (file := _mark_file(root)):
        return _name(root)
    found = root.stat()
    here = Place(str(root), found.st_dev, found.st_ino)
    if (mark := _read(file)) and (name := next((n for n, at in _seen(state, mark).items() if at == here), None)):
        return name
    (state / "marks").mkdir(exist_ok=True)
    with (state / "marks/lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _read(file):
            with suppress(OSError):
                _replace(file, os.urandom(16).hex())
        return _settle(state, mark, here) if (mark := _read(file)) else _name(root)


def _settle(state: Path, mark: str, here: Place) -> str:
    seen = _seen(state, mark)
    gone = {name: at for name, at in seen.items() if _read(_mark_file(Path(at.path))) != mark}
    # On one disk a move keeps the inode and a copy does not. Between disks, a move is a copy whose original is gone.
    candidates = [
        *(name for name, at in gone.items() if at[1:] == here[1:]),
        *(name for name, at in seen.items() if at.path == here.path),
        *(name for name, at in gone.items() if at.device != here.device),
    ]
    if not candidates:
        name = _name(Path(here.path))
        while (state / "projects" / name / CLAIM).exists():  # Another repository has been at this path.
            name = _name(Path(here.path), os.urandom(8))
    elif not _keeps_trust(seen[name := candidates[0]], here):
        shutil.rmtree(state / "projects" / name / TRUST, ignore_errors=True)
    seen = {other: at for other, at in seen.items() if at.path != here.path}
    (state / "projects" / name).mkdir(parents=True, exist_ok=True)
    _replace(state / "marks" / mark, json.dumps(seen | {name: here}))
    (state / "projects" / name / CLAIM).touch()
    return name


def _keeps_trust(was: Place, now: Place) -> bool:
    """Only the very same folder among the same neighbours: a trusted file can name `../script`."""
    return was.path == now.path or (was[1:] == now[1:] and Path(was.path).parent == Path(now.path).parent)


def _name(root: Path, salt: bytes = b"") -> str:
    digest = hashlib.sha256(os.fsencode(root) + salt).hexdigest()[:10]
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', root.name)[:30]}-{digest}"


def _mark_file(root: Path) -> Path | None:
    with suppress(OSError, ValueError):
        git_dir = root / ".git"
        if git_dir.is_file():
            git_dir = root / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
        if (git_dir / "HEAD").is_file():
            return git_dir / MARK
    return None


def _read(file: Path | None) -> str | None:
    with suppress(OSError, ValueError):
        if file and file.is_file() and re.fullmatch(r"[0-9a-f]{32}", mark := file.read_text().strip()):
            return mark
    return None


def _seen(state: Path, mark: str) -> dict[str, Place]:
    """Each state folder of the mark, and where its project was last."""
    with suppress(FileNotFoundError, ValueError):
        return {name: Place(*at) for name, at in json.loads((state / "marks" / mark).read_bytes()).items()}
    return {}


def _replace(file: Path, text: str) -> None:
    with (draft := file.with_name(f".{file.name}.{os.urandom(4).hex()}")).open("x") as stream:
        print(text, file=stream, flush=True)
        os.fsync(stream.fileno())
    draft.replace(file)
