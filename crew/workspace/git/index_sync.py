"""Bringing an index of crew's up to date with the files in a folder. These calls block."""

import os
import re
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from crew.workspace.checkout import DEPENDENCY_FOLDERS
from crew.workspace.disk import file_status, parents, status
from crew.workspace.git.command import Git, join, list_files, split, threaded
from crew.workspace.git.objects import SUBMODULE, parse_changes
from crew.workspace.secrets import is_secret

MAX_NEW_FILE_BYTES = 100 * 2**20
"""An untracked data set or disk image is not worth a copy in every snapshot."""
_GENERATED = (*DEPENDENCY_FOLDERS, "__pycache__")


@dataclass
class Scan:
    modified: list[str]
    deleted: list[str]
    new: list[str]
    left_out: list[str]
    """New, and not ignored, but not to be stored: secrets, nested repositories, huge or unreadable files."""
    ignored: list[str]


def is_source_package(folder: Path) -> bool:
    """`venv` is also a name that Python packages have."""
    return folder.name == "venv" and (folder / "__init__.py").is_file()


def is_generated(top: Path, path: str) -> bool:
    folders = (*parents(path), path)
    return any(name.rpartition("/")[2] in _GENERATED and not is_source_package(top / name) for name in folders)


def scan(git: Git, *, with_ignored: bool = False, skip: Collection[str] = ()) -> Scan:
    """How the folder differs from the index. Unlike `git status`, this runs nothing in a nested repository."""
    skipped = [f"--exclude={name}" for name in _GENERATED if name != "venv"]
    skipped += ["--exclude=/" + re.sub(r"([*?\[\\ ])", r"\\\1", folder) for folder in skip]
    listing = git.start("ls-files", "-z", "--others", *([] if with_ignored else ["--exclude-standard"]), *skipped)
    found = Scan([], [], [], [], [])
    for path, (old, _) in parse_changes(git("diff-files", "-z", "--no-renames", "--ignore-submodules=dirty")).items():
        if file_status(git.cwd, path):
            found.modified.append(path)
        elif old.mode != SUBMODULE:
            found.deleted.append(path)
    others = [path for path in split(listing()) if not is_generated(git.cwd, path)]
    unwanted = ignored(git, others) if with_ignored else set()
    for path in others:
        (found.ignored if path in unwanted else found.new if _storable(git.cwd, path) else found.left_out).append(path)
    return found


def _storable(top: Path, path: str) -> bool:
    if is_secret(path) or not (found := status(top / path)):
        return False
    return stat.S_ISLNK(found.st_mode) or (
        stat.S_ISREG(found.st_mode) and found.st_size <= MAX_NEW_FILE_BYTES and os.access(top / path, os.R_OK)
    )


def unstage(git: Git, paths: Collection[str]) -> None:
    if paths:
        git("update-index", "-z", "--force-remove", "--stdin", stdin=join(paths))


def stage(git: Git, paths: Collection[str]) -> None:
    if paths:
        git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=join(sorted(paths)))


def catch_up(git: Git, *, with_ignored: bool = False) -> Scan:
    found = scan(git, with_ignored=with_ignored)
    unstage(git, found.deleted)
    stage(git, found.modified + found.new)
    return found


def ignored(git: Git, paths: Collection[str], ok: tuple[int, ...] = (0, 1)) -> set[str]:
    """Those of `paths` that an ignore rule matches."""
    if not paths:
        return set()
    asked = join(f"./{path}" for path in paths)  # a leading colon would be taken for pathspec magic
    return {path[2:] for path in split(git("check-ignore", "-z", "--no-index", "--stdin", stdin=asked, ok=ok))}


@threaded
def unrecorded(top: Path, paths: list[str]) -> list[str]:
    """Those of `paths` at which a snapshot does not see a file."""
    found = ignored(Git(top), paths, ok=(0, 1, 128))  # git fails outside a repository, and inside a submodule.
    unseen = [
        path
        for path in paths
        if path in found
        or is_secret(path)
        or is_generated(top, path)
        or any(status(top / folder / ".git") for folder in parents(path))
    ]
    tracked = list_files(top, "--", *unseen) if unseen else []
    return [path for path in unseen if path not in tracked]
