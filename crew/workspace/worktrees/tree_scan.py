"""What a tree holds that matters to commands. Looking again costs one `stat` for each folder that has not changed."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew.workspace.checkout import DEPENDENCY_FOLDERS
from crew.workspace.git.command import list_files
from crew.workspace.secrets import is_secret
from crew.workspace.worktrees.toolchains import toolchain_of

MAX_FOLDERS = 50_000
_SKIPPED = re.compile(r"site-packages|\.(tox|nox|cache|\w+_cache|gradle|next|yarn|pnpm-store)|gems")
_BY_SUFFIX = {"so": "extensions"} | dict.fromkeys(("c", "cc", "cpp", "h", "hpp", "pyx", "pxd", "rs", "f90"), "native")


@dataclass
class TreeScan:
    """Paths are relative, and the shallowest come first. No link is followed."""

    secrets: list[str] = field(default_factory=list)
    manifests: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    bytecode: list[str] = field(default_factory=list)
    git: list[str] = field(default_factory=list)
    extensions: list[str] = field(default_factory=list)
    native: list[str] = field(default_factory=list)
    """Sources that may be compiled into `extensions`."""


_cache: dict[tuple[str, str], tuple[tuple[int, int], list[tuple[str, str]]]] = {}


def _kind(entry: os.DirEntry[str], path: str) -> str | None:
    if entry.name == ".git":
        return "git"
    if not entry.is_dir():
        by_suffix = _BY_SUFFIX.get(entry.name.rpartition(".")[2])
        return "secrets" if is_secret(path) else "manifests" if toolchain_of(path) else by_suffix
    if _SKIPPED.fullmatch(entry.name):
        return None
    if entry.name in DEPENDENCY_FOLDERS or os.path.exists(f"{entry.path}/pyvenv.cfg"):
        return "dependencies"
    if entry.is_symlink():
        return None
    return "bytecode" if entry.name == "__pycache__" else "folder"


def _listing(root: str, folder: str) -> list[tuple[str, str]]:
    status = os.stat(f"{root}/{folder}")
    stamp = status.st_ino, status.st_ctime_ns
    if (known := _cache.get((root, folder))) and known[0] == stamp:
        return known[1]
    with os.scandir(f"{root}/{folder}") as entries:
        found = [(kind, folder + e.name) for e in entries if (kind := _kind(e, folder + e.name))]
    if time.time() - status.st_ctime > 2:  # A change within the same tick of the clock would go unnoticed.
        _cache[root, folder] = stamp, found
    return found


def scan_tree(root: Path) -> TreeScan:
    result, folders = TreeScan(), deque([""])
    for _ in range(MAX_FOLDERS):
        if not folders:
            break
        with suppress(OSError):
            for kind, path in _listing(str(root), folders.popleft()):
                if kind == "folder":
                    folders.append(path + "/")
                else:
                    getattr(result, kind).append(path)
    return result


def untracked(root: Path, paths: Iterable[str]) -> list[str]:
    """Those of the files and folders in which git tracks nothing."""
    if not (paths := list(paths)):
        return []
    tracked = list_files(root, "--recurse-submodules", "--", *paths[:2000])
    held = {*tracked, *(str(folder) for file in tracked for folder in Path(file).parents)}
    return [path for path in paths if path not in held]
