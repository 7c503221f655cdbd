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
import sys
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
from crew.workspace.disk import is_folder, is_plain, locked, parents, point, remove, scratch, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, join, split
from crew.workspace.git.index_sync import catch_up, is_generated, is_source_package, scan
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees import authored, mirror
from crew.workspace.worktrees.copy_deps import clone
from crew.workspace.worktrees.toolchains import is_output, tracks_inputs

VERSION = 2
_DATABASES = (".db", ".sqlite", ".sqlite3")
_SHOWN_REFS = ("refs/heads", "refs/tags", "refs/remotes")
_LARGE_INDEX = 500_000
STORE_LINKS = ("objects", "crew-objects")
"""In `home`, links to the user's objects and to crew's. The sandbox shows the objects at these paths."""


@dataclass
class WorktreeRecord:
    version: int = VERSION
    owner: str = ""
    shared: bool = False
    base: str = ""
    generation: str = ""
    """Stored under the key `tenancy`."""
    for_checks: bool = False
    """No agent ever works in such a worktree."""
    parked: str = ""
    """A commit of all the owner's work, while another task may take the worktree."""
    kept: list[str] = field(default_factory=list)
    """The build output that the last wipe left."""
    wipe: bool = False
    pending: str = ""
    """The tree that the files are on their way to. Until they are there, they are nobody's work."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The object folder of each that is filled in."""

    @classmethod
    def new(
        cls, base: str, tree: str = "", *, owner: str = "", shared: bool = False, for_checks: bool = False
    ) -> "WorktreeRecord":
        return cls(
            owner=owner,
            shared=shared,
            for_checks=for_checks,
            base=base,
            generation=uuid.uuid4().hex,
            wipe=True,
            pending=tree or base,
        )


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
    write_whole(home / "record.json", json.dumps(fields | {"version": VERSION}), durable=bool(record.owner))


@contextmanager
def locked_git(repo: Repo, checkout: Checkout) -> Iterator[Git]:
    """git for a worktree, under its exclusive lock."""
    with locked(checkout.home.parent.with_suffix(".lock")) as lock:
        yield repo.git_in(checkout).holding(lock)


def sync_files(repo: Repo, checkout: Checkout, git: Git) -> WorktreeRecord:
    """Carry out what the record says is pending, if anything. This can be cut short and repeated."""
    record = read_record(checkout.home)
    if not record.pending:
        if not all((checkout.home / name).exists() for name in STORE_LINKS):  # It is older, or the project moved.
            _write_git_dir(repo, checkout, record.base)
        return record
    for stale in (*checkout.home.glob("index*.lock"), *checkout.home.glob(".crew-*.tmp")):
        stale.unlink(missing_ok=True)
    is_new = not (checkout.home / "index").exists()
    if not record.wipe:
        catch_up(git)  # so that files which the new tree lacks are removed, and ignored ones stay
        _check_out(repo, git, record.pending)
    else:
        (checkout.home / authored.FILE).unlink(missing_ok=True)
        try:
            used = not is_new and (checkout.home / "provision.lock").exists()
            record.kept = _build_output(checkout, git, record) if used else []
            record.submodules = _wipe(repo, checkout, git, record.pending, record.kept)
        except (GitError, PermissionError):  # read-only folders, or a torn index
            for path in (checkout.path, *checkout.home.glob("index*")):
                remove(path)
            record.kept, record.submodules = [], _wipe(repo, checkout, git, record.pending, [])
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
    with suppress(OSError, GitError):
        refresh_index(repo, checkout)


def refresh_index(repo: Repo, checkout: Checkout) -> None:
    """After files got other times, so that git neither reads them all again nor rewrites them at the next wipe."""
    with locked_git(repo, checkout) as git:
        submodules = read_record(checkout.home).submodules.items()
        for each in (git, *(_submodule_git(checkout, git, path, source) for path, source in submodules)):
            each("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))
        with scratch(checkout.home) as draft:
            os.replace(shutil.copy2(checkout.home / "index", draft), checkout.home / "git/index")


def _build_output(checkout: Checkout, git: Git, record: WorktreeRecord) -> list[str]:
    """The ignored files that the next build may start from. A wipe gives each source that it changes a new time."""
    listing = (
        git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        if is_folder(git.cwd)
        else ""
    )
    names = [name for name in mirror.without_noise(split(listing)) if not is_generated(checkout.path, name)]
    fields = split(git("diff-index", "--cached", "-z", "--name-status", record.pending)) if names else []
    changes = dict(zip(fields[1::2], fields[::2], strict=True))  # From the new tree to the old.
    arriving = {above for path in changes for above in (*parents(path), path)}
    names = [name for name in names if name not in arriving and not name.endswith(_DATABASES)]
    folders = [name for name in names if tracks_inputs(checkout.path / name) or tracks_inputs(checkout.origin / name)]
    if names and sys.platform == "darwin":  # Its make counts whole seconds.
        time.sleep(1 - time.time() % 1)
    if not record.for_checks or not any(is_output(checkout.path / name) for name in set(names) - set(folders)):
        return folders
    # Other tools leave the output of a deleted source in place, where tests would still find it.
    return folders if "A" in changes.values() else names


def _check_out(repo: Repo, git: Git, tree: str) -> None:
    """Files that a partial clone has not fetched are left out, as in the user's sparse checkout."""
    absent = {}
    if repo.is_partial:
        listed = git("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", tree)
        missing = {line[1:] for line in listed.splitlines()}
        rows = [row.partition("\t") for row in split(git("ls-tree", "-z", "-r", tree))] if missing else []
        entries = ((path, objects.TreeEntry(*header.split()[::2])) for header, _, path in rows)
        absent = {path: entry for path, entry in entries if entry.id in missing}
    if absent:
        tree = objects.edit_tree(git, tree, {path: entry.removed() for path, entry in absent.items()})
    git("read-tree", "--reset", "-u", tree)
    if absent:
        objects.set_entries(git, absent)
        git("update-index", "-z", "--skip-worktree", "--stdin", stdin=join(absent))


def _wipe(repo: Repo, checkout: Checkout, git: Git, tree: str, output: list[str], prefix: str = "") -> dict[str, str]:
    """Leave only `tree`, dependency folders and `output`. Returns the submodules that were filled in."""
    if not is_folder(git.cwd):
        remove(git.cwd)
        git.cwd.mkdir(parents=True)
    listing = git.start("ls-tree", "-z", "-r", "-d", tree)
    _check_out(repo, git, tree)
    folders = {path: header.split() for header, _, path in (record.partition("\t") for record in split(listing()))}
    kept = [f"{name}/" for name in DEPENDENCY_FOLDERS]
    kept += [f"!/{path}/" for path in folders if path.endswith("venv") and is_source_package(git.cwd / path)]
    kept += ["/" + re.sub(r"([*?\[\\ ])", r"\\\1", name) for name in output]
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
            filled |= _wipe(repo, checkout, inner, commit, [], f"{prefix}{path}/")
        else:
            remove(git.cwd / path)
            (git.cwd / path).mkdir()
    return filled


def _submodule_git(checkout: Checkout, git: Git, path: str, source: str) -> Git:
    index = checkout.home / f"index-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
    git = Git(checkout.path / path, git.env, git.settings, git.locks)
    return git.using(GIT_WORK_TREE=git.cwd, GIT_INDEX_FILE=index, GIT_OBJECT_DIRECTORY=source)


def _write_git_dir(repo: Repo, checkout: Checkout, base: str) -> None:
    """Make git work for whoever is in the worktree, with the user's branches and tags."""
    git_dir = checkout.home / "git"
    fields = "--format=%(objectname) %(refname)%00%(HEAD)%00%(tree)"
    rows = [row.split("\0") for row in repo.users("for-each-ref", fields, *_SHOWN_REFS).splitlines()]
    tree = objects.tree_of(repo.own, base)
    # With no change, it is at the user's own commit, so that `git describe` gives their version.
    head = next((ref.split()[0] for ref, current, its_tree in rows if current == "*" and its_tree == tree), base)
    remove(git_dir)
    links = [checkout.home / name for name in STORE_LINKS]
    for link, target in zip(links, (repo.common_dir / "objects", repo.store.objects), strict=True):
        point(link, target)
    repo.make_git_dir(git_dir, head, links)
    write_whole(git_dir / "packed-refs", "".join(f"{ref}\n" for ref, _, _ in rows))
    shutil.copy2(checkout.home / "index", git_dir / "index")
    remove(checkout.path / ".git")
    with (checkout.path / ".git").open("xb") as file:
        file.write(b"gitdir: " + os.fsencode(git_dir) + b"\n")


class Stored(NamedTuple):
    commit: str
    left_out: list[str]
    """New files that the commit lacks and that look like somebody's work, and edits inside submodules."""


def commit_files(repo: Repo, checkout: Checkout, git: Git, record: WorktreeRecord, *, thorough: bool = False) -> Stored:
    """A commit of the files on their base. The worktree's index stays as it was handed out: it says what is tracked."""
    with scratch(checkout.home) as index:
        shutil.copy2(checkout.home / "index", index)  # its time tells git which entries are too recent to trust
        staging = git.using(GIT_INDEX_FILE=index)
        found = catch_up(staging, with_ignored=thorough)
        commit = repo.store.commit(staging("write-tree", "--missing-ok"), [record.base], "Snapshot")
    if not thorough:
        return Stored(commit, [])
    made = [*found.left_out, *authored.among(checkout, found.ignored)]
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
            for above in (".", *parents(path)):  # `parents=True` recurses, which a very deep path would exhaust.
                (folder / above).mkdir(parents=True, exist_ok=True)
            clone(checkout.path / path, folder / path)


def _is_a_copy(checkout: Checkout, path: str) -> bool:
    """As are the files that `workspace.copy` names, until a task edits them."""
    try:
        return filecmp.cmp(checkout.path / path, checkout.origin / path)
    except OSError:
        return False
