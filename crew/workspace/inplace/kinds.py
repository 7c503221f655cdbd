"""Which of the user's files and folders are not copied for the lead's commands. These calls block."""

import os
import re
import stat
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from crew.workspace.checkout import DEPENDENCY_FOLDERS
from crew.workspace.disk import parents, stamp, status
from crew.workspace.git.command import list_files
from crew.workspace.git.index_sync import MAX_NEW_FILE_BYTES, ignored
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees import copy_deps
from crew.workspace.worktrees.toolchains import TOOLCHAINS

Kind = Literal["packages", "output", "git", "read-only", "private"]
"""Commands write to the user's own `packages` and `output`, read their `git` and `read-only`, and lack `private`."""
MAX_FOLDER_BYTES, MAX_FOLDER_FILES = 500 * 2**20, 20_000
CACHE = re.compile(r"__pycache__|\.\w+_cache|\.crew-staging")
_IN_ENVIRONMENTS = re.compile(
    r"bin|lib|lib64|include|share|etc|man|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock|DS_Store)|(LICENSE|README).*"
)
_ALSO_FOR_DATA = ("out", "CACHEDIR.TAG", ".pkg")
"""Names and marks of build output that people also give to results and to downloads."""


def _holds_packages(folder: Path) -> bool:
    """An environment can also be made in a folder that has the user's own files."""
    if folder.name == "node_modules":
        return True
    if not os.path.exists(folder / "pyvenv.cfg") or not os.access(folder, os.R_OK):
        return False
    return folder.name in DEPENDENCY_FOLDERS or all(map(_IN_ENVIRONMENTS.fullmatch, os.listdir(folder)))


def _is_marked_output(folder: Path) -> bool:
    """Whether a build tool has marked it as its own. A build among the sources leaves the same mark."""
    return any(
        os.path.exists(folder / mark)
        and (mark not in _ALSO_FOR_DATA or folder.name in tool.outputs)
        and not any(os.path.exists(folder / name) for name in tool.manifests)
        for tool in TOOLCHAINS
        for mark in tool.tracks_inputs
    )


def _is_named_output(folder: Path) -> bool:
    """Whether a build tool that leaves no mark has its manifest beside the folder, and writes to one of that name."""
    return folder.name not in _ALSO_FOR_DATA and any(
        any(fnmatchcase(folder.name, name) for name in tool.outputs)
        and any(os.path.exists(folder.parent / name) for name in tool.manifests)
        for tool in TOOLCHAINS
        if not tool.tracks_inputs
    )


def _is_large(folder: Path) -> bool:
    size = 0
    for number, entry in enumerate(copy_deps.walk(folder)):
        own = found.st_size if (found := status(entry.path)) else 0
        size += own if own <= MAX_NEW_FILE_BYTES else MAX_FOLDER_BYTES // 50  # Such a file is mounted, not copied.
        if size > MAX_FOLDER_BYTES or number > MAX_FOLDER_FILES:
            return True
    return False


class Kinds:
    """What git tracks is always copied, and has no kind."""

    def __init__(self, repo: Repo, *, mounted: bool, is_hidden: Callable[[str], bool]) -> None:
        self._repo, self._mounted, self._is_hidden = repo, mounted, is_hidden
        self._index: list[int] | None = None
        self._tracked = set[str]()

    def _is_tracked(self, path: str) -> bool:
        if self._index != (index := stamp(self._repo.git_dir / "index")):
            files = list_files(self._repo.root, "--recurse-submodules")
            folders = {file.rpartition("/")[0] for file in files}
            self._index, self._tracked = index, {*files, *folders, *(up for each in folders for up in parents(each))}
        return path in self._tracked

    def ignored_folders(self) -> set[str]:
        names = list_files(self._repo.root, "--others", "--ignored", "--exclude-standard", "--directory")
        return {name[:-1] for name in names if name.endswith("/")}

    def _by_content(self, top: Path, path: str) -> Kind | None:
        folder = top / path
        if folder.name == ".git" or path in self._repo.git_folders:
            return "git"
        if self._is_tracked(path):
            return None
        if CACHE.fullmatch(folder.name):
            return "private"
        if _holds_packages(folder):
            return "packages"
        if _is_marked_output(folder):  # It remembers the path at which it was built.
            return "output" if self._mounted else "private"
        return None

    def of_users_folder(self, path: str, is_ignored: Callable[[str], bool]) -> Kind | None:
        folder = self._repo.root / path
        if (kind := self._by_content(self._repo.root, path)) or self._is_tracked(path):
            return kind
        if is_ignored(path) and _is_large(folder):
            return "output" if _is_named_output(folder) else "read-only"
        return None

    def of_new_folder(self, top: Path, path: str, *, outermost: bool) -> Kind | None:
        """Of one that a command has made in `top`."""
        if kind := self._by_content(top, path):
            return kind
        large = outermost and _is_large(top / path)
        return "output" if large and ignored(self._repo.git_in(self._repo.checkout), [f"{path}/"]) else None

    def of_users_file(self, path: str, size: int) -> Kind | None:
        if path.rpartition("/")[2] == ".git":
            return "git"
        if self._is_hidden(path) and not self._is_tracked(path):
            return "private"
        if size > MAX_NEW_FILE_BYTES and not self._is_tracked(path):
            return "read-only"
        return "read-only" if not size and is_special(self._repo.root / path) else None


def is_special(file: Path) -> bool:
    """A socket, a pipe or a device."""
    return (found := status(file)) is not None and stat.S_IFMT(found.st_mode) not in (
        stat.S_IFREG,
        stat.S_IFLNK,
        stat.S_IFDIR,
    )
