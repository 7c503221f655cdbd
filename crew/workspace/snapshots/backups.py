"""The copies that crew 0.1.0 kept of the ignored files that its file tools edited. Undo still swaps them."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crew.workspace.disk import is_plain, save, write_whole

FOLDER = "originals"


@dataclass
class Backup:
    path: str
    digest: str | None
    """Of the file as crew left it. None stands for no file."""
    other: str | None
    """Its other version, as Latin-1, which has a character for every byte."""
    undone: bool = False


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("latin-1")


def _place(run_folder: Path, path: str) -> Path:
    return run_folder / FOLDER / f"{_digest(os.fsencode(path))}.json"


def _store(run_folder: Path, backup: Backup) -> None:
    write_whole(_place(run_folder, backup.path), json.dumps(vars(backup)), durable=True)


def kept(run_folder: Path) -> list[Backup]:
    return [Backup(**json.loads(file.read_bytes())) for file in sorted(run_folder.glob(f"{FOLDER}/*.json"))]


def swap(run_folder: Path, root: Path, *, undo: bool) -> Iterator[tuple[str, bool]]:
    """Put back each file's other version. Yields each path, with False if it was edited since and so is left."""
    for backup in kept(run_folder):
        if backup.undone == undo:
            continue
        file = root / backup.path
        found = file.read_bytes() if file.is_file() else None
        if _digest(found) != backup.digest or file.is_dir() or not is_plain(root, backup.path):
            yield backup.path, False
            continue
        other = None if backup.other is None else backup.other.encode("latin-1")
        swapped = Backup(backup.path, _digest(other), _text(found), undo)
        # Whenever this is cut short, the bytes from before the run are either in the file or still in the store.
        if not undo:
            _store(run_folder, swapped)
        file.unlink(missing_ok=True) if other is None else save(file, other)
        _store(run_folder, swapped)
        yield backup.path, True
