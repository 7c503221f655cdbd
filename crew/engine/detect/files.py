"""A repository's files as detection reads them, and what it finds there."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from crew.workspace.checkout import DEPENDENCY_FOLDERS
from crew.workspace.git.command import list_files
from crew.workspace.worktrees.toolchains import Linter, Toolchain

MAX_BYTES = 1_000_000
_NOT_A_PART = re.compile(
    r"(^|/)(\.[^/]+|_*(fixtures?|testdata|examples?|samples?|templates?|docs?|bench(mark)?s?|vendor|third.party"
    r"|node_modules|site-packages)_*)/"
)
_IN_TESTS = re.compile(r"(^|/)_*tests?_*/")
_CI = (
    ".github/workflows/*.y*ml",
    ".gitlab-ci.yml",
    ".circleci/config.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "Jenkinsfile",
    ".pre-commit-config.y*ml",
)


@dataclass
class Part:
    """One language in one folder. Commands are run from the top of the repository."""

    folder: str
    """Empty for the top, and else with a slash at its end."""
    toolchain: Toolchain
    suffixes: tuple[str, ...]
    tests: list[str] = field(default_factory=list)
    linters: list[str] = field(default_factory=list)
    """Type checkers too."""


def inside(folder: str, command: str) -> str:
    return f"cd {argument(folder.rstrip('/'))} && {command}" if folder else command


def argument(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def upwards(folder: str) -> Iterator[str]:
    """The folder, and each above it."""
    while folder:
        yield folder
        folder = folder[: folder.rfind("/", 0, -1) + 1]
    yield ""


def folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


class Files:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.all = list_files(root, "--cached", "--others", "--exclude-standard") or list(_walk(root))
        self.paths = sorted({path for path in self.all if path.isprintable() and not _NOT_A_PART.search(path)})
        self._names: dict[str, list[str]] = {}
        for path in self.paths:
            self._names.setdefault(folder_of(path), []).append(path.rpartition("/")[2])

    def folders_with(self, *names: str) -> list[str]:
        """The shallowest come first. A manifest among tests is a fixture."""
        wanted = set(names)
        found = (folder for folder, held in self._names.items() if not wanted.isdisjoint(held))
        return sorted((folder for folder in found if not _IN_TESTS.search(folder)), key=lambda f: (f.count("/"), f))

    def named(self, folder: str, *globs: str) -> list[str]:
        return [name for name in self._names.get(folder, ()) if any(fnmatchcase(name, glob) for glob in globs)]

    def under(self, folder: str) -> list[str]:
        return [path for path in self.paths if path.startswith(folder)]

    def read(self, path: str) -> str:
        with suppress(OSError):
            if (self.root / path).is_file():
                with (self.root / path).open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(MAX_BYTES)
        return ""

    def text(self, folder: str, *globs: str) -> str:
        return "\n".join(self.read(folder + name) for name in self.named(folder, *globs))

    @cached_property
    def ci(self) -> str:
        """What CI and pre-commit run, with no comments."""
        paths = (path for glob in _CI for path in sorted(self.root.glob(glob)))
        return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(self.read(str(path)) for path in paths))

    def linters(self, folder: str, toolchain: Toolchain, *, by_ci: bool) -> list[str]:
        """Those that the folder configures or, with `by_ci`, that CI or pre-commit run."""
        settings = self.text(folder, *toolchain.manifests, "tox.ini")
        return [
            each.command.replace("{paths}", self._paths_for(folder, each, settings)).strip()
            for each in toolchain.linters
            if self.named(folder, *each.files)
            or (each.setting and re.search(each.setting, settings, re.MULTILINE))
            or (by_ci and each.in_ci and re.search(each.in_ci, self.ci))
        ]

    def _paths_for(self, folder: str, linter: Linter, settings: str) -> str:
        """The paths that CI gives it. Nothing else is taken from CI's command line."""
        program = re.escape(linter.command.split()[0])
        for line in re.findall(rf"(?<![\w-]){program} +(.*)", self.ci):
            words = re.findall(r"(?<!\S)\w[\w./-]*(?!\S)", re.sub(r"--(config\S*|exclude) +\S+|[;&|].*", "", line))
            if paths := [word for word in words if (self.root / folder / word).exists()]:
                return " ".join(paths)
        own = settings + self.text(folder, *linter.files)
        if linter.lists_paths and re.search(linter.lists_paths, own, re.MULTILINE):
            return ""
        return "src" if linter.lists_paths and (self.root / folder / "src").is_dir() else "."


def _walk(root: Path) -> Iterator[str]:
    """For a folder that is no repository yet, and may be as large as a home folder."""
    for _, (above, folders, names) in zip(range(2000), os.walk(root), strict=False):
        folders[:] = [name for name in folders if name not in DEPENDENCY_FOLDERS and not name.startswith(".")]
        yield from (Path(above, name).relative_to(root).as_posix() for name in names)
