"""One worktree of the pool: its record, and setting its files. These calls block.

Its folder has the files in `tree` and, in `home`, its record, crew's index of the files as they were handed
out, and a git dir for the agent's own git commands. crew never reads that git dir.
"""

import filecmp
import hashlib
import json
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from crew.errors import CrewError
from crew.workspace.checkout import DEPENDENCY_FOLDERS, Checkout
from crew.workspace.disk import is_folder, is_plain, locked, remove, scratch, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, split
from crew.workspace.git.index_sync import catch_up, is_source_package, scan
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees.copy_deps import clone

VERSION = 1
_LARGE_INDEX = 500_000
_BUILD_OUTPUT = re.compile(
    r"""
    (^|/)(\.[^/]+|_?build|dist|out|target|bin|obj|vendor|coverage|htmlcov|site|site-packages|te?mp|logs?|caches?
         |[^/]+\.egg-info|test-results|playwright-report)/
    | (^|/)(\.coverage[^/]*|coverage\.\w+|\.\w*cache|\.DS_Store|_version\.py|[^/.]+)$
    | \.(py[cod]|[oad]|so|dylib|class|jar|log|tmp|bak|out|map|lock|pid|db|sqlite3?|tsbuildinfo)$
    """,
    re.VERBOSE,
)
"""Ignored files of the kinds that builds and tests leave behind."""


@dataclass
class WorktreeRecord:
    version: int = VERSION
    owner: str = ""
    shared: bool = False
    base: str = ""
    generation: str = ""
    """Stored under the key `tenancy`."""
    wipe: bool = False
    pending: str = ""
    """The tree that the files are on their way to. Until they are there, they are nobody's work."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The object folder of each that is filled in."""

    @classmethod
    def new(cls, base: str, tree: str = "", *, owner: str = "", shared: bool = False) -> "WorktreeRecord":
        return cls(owner=owner, shared=shared, base=base, generation=uuid.uuid4().hex, wipe=True, pending=tree or base)


def read_record(home: Path) -> WorktreeRecord:
    try:
        fields = json.loads((home / "record.json").read_bytes())
    except FileNotFoundError:
        return WorktreeRecord()
    if fields["version"] > VERSION:
        raise CrewError(f"The worktree at {home.parent} was made by a newer crew. Upgrade crew.")
    return WorktreeRecord(generation=fields.pop("tenancy"), **fields)


def write_record(home: Path, record: WorktreeRecord) -> None:
    fields = {"tenancy" if name == "generation" else name: value for name, value in vars(record).items()}
    write_whole(home / "record.json", json.dumps(fields), durable=bool(record.owner))


@contextmanager
def locked_git(repo: Repo, checkout: Checkout) -> Iterator[Git]:
    """git for a worktree, under its exclusive lock."""
    with locked(checkout.home.parent.with_suffix(".lock")) as lock:
        yield repo.git_in(checkout).holding(lock)


def sync_files(repo: Repo, checkout: Checkout, git: Git) -> WorktreeRecord:
    """Carry out what the record says is pending, if anything. This can be cut short and repeated."""
    record = read_record(checkout.home)
    if not record.pending:
        return record
    for stale in (*checkout.home.glob("index*.lock"), *checkout.home.glob(".crew-*.tmp")):
        stale.unlink(missing_ok=True)
    is_new = not (checkout.home / "index").exists()
    if not record.wipe:
        catch_up(git)  # so that files which the new tree lacks are removed, and ignored ones stay
        git("read-tree", "--reset", "-u", record.pending)
    else:
        try:
            record.submodules = _wipe(repo, checkout, git, record.pending)
        except (GitError, PermissionError):  # read-only folders, or a torn index
            for path in (checkout.path, *checkout.home.glob("index*")):
                remove(path)
            record.submodules = _wipe(repo, checkout, git, record.pending)
    _write_git_dir(repo, checkout, record.base)
    record.pending, record.wipe = "", False
    write_record(checkout.home, record)
    if is_new and (checkout.home / "index").stat().st_size > _LARGE_INDEX:
        threading.Thread(target=_refresh, args=(repo, checkout), daemon=True).start()
    return record


def _refresh(repo: Repo, checkout: Checkout) -> None:
    """git keeps reading each file that was written in the same second as its index, until the index is written again.
    For a new checkout those are thousands, so this sees to it while the first task is running."""
    time.sleep(1.02 - time.time() % 1)
    with suppress(OSError, GitError), locked_git(repo, checkout) as git:
        git("update-index", "-q", "--ignore-submodules", "--refresh")


def _wipe(repo: Repo, checkout: Checkout, git: Git, tree: str, prefix: str = "") -> dict[str, str]:
    """Leave only `tree` and dependency folders. Returns the submodules that were filled in."""
    if not is_folder(git.cwd):
        remove(git.cwd)
        git.cwd.mkdir(parents=True)
    listing = git.start("ls-tree", "-z", "-r", "-d", tree)
    git("read-tree", "--reset", "-u", tree)
    folders = {path: header.split() for header, _, path in (record.partition("\t") for record in split(listing()))}
    kept = [f"{name}/" for name in DEPENDENCY_FOLDERS]
    kept += [f"!/{path}/" for path in folders if path.endswith("venv") and is_source_package(git.cwd / path)]
    for path in (".", *folders):
        if os.path.lexists(nested := f"{git.cwd}/{path}/.git"):  # `git clean` never sees these
            remove(Path(nested))
    git("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in kept))
    filled = {}
    for path, (mode, _, commit) in folders.items():
        if mode != objects.SUBMODULE:
            continue
        if source := repo.submodule_objects(prefix + path, commit):
            filled[prefix + path] = source
            inner = _submodule_git(checkout, git, prefix + path, source)
            filled |= _wipe(repo, checkout, inner, commit, f"{prefix}{path}/")
        else:
            remove(git.cwd / path)
            (git.cwd / path).mkdir()
    return filled


def _submodule_git(checkout: Checkout, git: Git, path: str, source: str) -> Git:
    index = checkout.home / f"index-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
    git = Git(checkout.path / path, git.env, git.settings, git.locks)
    return git.using(GIT_WORK_TREE=git.cwd, GIT_INDEX_FILE=index, GIT_OBJECT_DIRECTORY=source)


def _write_git_dir(repo: Repo, checkout: Checkout, base: str) -> None:
    """Make `git status`, `diff` and `log` work for whoever is in the worktree."""
    git_dir = checkout.home / "git"
    repo.make_git_dir(git_dir, base)
    shutil.copy2(checkout.home / "index", git_dir / "index")
    remove(checkout.path / ".git")
    with (checkout.path / ".git").open("xb") as file:
        file.write(b"gitdir: " + os.fsencode(git_dir) + b"\n")


class Stored(NamedTuple):
    commit: str
    left_out: list[str]
    """New files that the commit lacks and that look like somebody's work, and edits inside submodules."""


def commit_files(checkout: Checkout, git: Git, record: WorktreeRecord, *, thorough: bool = False) -> Stored:
    """A commit of the files on their base. The worktree's index stays as it was handed out: it says what is tracked."""
    with scratch(checkout.home) as index:
        shutil.copy2(checkout.home / "index", index)  # its time tells git which entries are too recent to trust
        staging = git.using(GIT_INDEX_FILE=index)
        found = catch_up(staging, with_ignored=thorough)
        commit = objects.commit_tree(git, staging("write-tree"), [record.base], "Snapshot")
    if not thorough:
        return Stored(commit, [])
    made = [*found.left_out, *(path for path in found.ignored if not _BUILD_OUTPUT.search(path))]
    left_out = [path for path in made if not _is_a_copy(checkout, path)]
    for path, source in record.submodules.items():
        if is_folder(checkout.path / path):
            inner = scan(_submodule_git(checkout, git, path, source))
            left_out += [f"{path}/{name}" for name in inner.modified + inner.deleted + inner.new + inner.left_out]
    return Stored(commit, sorted(left_out))


def save_left_out(checkout: Checkout, paths: list[str], folder: Path) -> None:
    remove(folder)
    for path in paths:
        if is_plain(checkout.path, path) and os.access(checkout.path / path, os.R_OK):
            clone(checkout.path / path, folder / path)


def _is_a_copy(checkout: Checkout, path: str) -> bool:
    """As are the files that `workspace.copy` names, until a task edits them."""
    try:
        return filecmp.cmp(checkout.path / path, checkout.origin / path)
    except OSError:
        return False
