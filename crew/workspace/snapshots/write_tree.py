"""Writing the difference between two commits into a folder, all or nothing."""

import hashlib
import os
import shutil
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from crew.errors import CrewError
from crew.text import listed
from crew.workspace.checkout import Checkout
from crew.workspace.disk import file_status, is_folder, locked, parents, remove, stamp, status
from crew.workspace.git import objects
from crew.workspace.git.command import threaded
from crew.workspace.git.index_sync import ignored
from crew.workspace.git.objects import EXECUTABLE, SUBMODULE, SYMLINK, FileChange, TreeEntry
from crew.workspace.git.repo import Repo
from crew.workspace.open_files import refuse_in_use
from crew.workspace.snapshots import modes


class Moved(CrewError):
    """Files are no longer as the change expects them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(paths)
        super().__init__(
            f"Nothing was written, because these changed meanwhile or are in the way: {listed(self.paths)}"
        )


@threaded
def switch(repo: Repo, checkout: Checkout, before: str, after: str, *, exact: bool = False) -> None:
    """Make the files that differ between the commits as in `after`. After a crash, the same call finishes the job.

    Unless the commits are `exact`, a file may be missing from `after` only because it is ignored there, and then stays.
    """
    gits = tuple(f"{folder}/" for folder in repo.git_folders)  # Snapshots of crew 0.1.0 may hold them.
    changes = {
        path: change
        for path, change in objects.changes(repo.own, before, after).items()
        if SUBMODULE not in (change.old.mode, change.new.mode) and not path.startswith(gits)
    }
    if unsafe := [path for path in changes if {"", ".", "..", ".git"} & set(path.lower().split("/"))]:
        raise CrewError(f"Nothing was written, because the change reaches outside the project's files: {unsafe[0]}")
    with locked(checkout.home / "switch.lock"), ExitStack() as undo:
        staging = _staging_folder(repo, checkout)
        undo.callback(remove, staging)
        spared = set() if exact or not checkout.is_users else _ignored_again(repo, changes, after)
        changes = {path: change for path, change in changes.items() if path not in spared}
        stamps = {path: stamp(checkout.path / path) for path in changes}
        todo = _pending_changes(repo, checkout, changes)
        if checkout.is_users:
            refuse_in_use(checkout.path, todo)
        known = modes.load(checkout)
        order = sorted(todo, key=lambda path: todo[path].new.is_blob)  # removals make room first
        _stage(repo, checkout.path, known, todo, {path: staging / str(number) for number, path in enumerate(order)})
        for number, path in enumerate(order):
            if file_status(checkout.path, path) and stamp(checkout.path / path) != stamps[path]:
                raise Moved([path])
            _put(checkout, known, path, todo[path], staging / str(number), undo)
        undo.pop_all()
        remove(staging)
        for path in (path for path, change in changes.items() if not change.new.is_blob):
            for folder in reversed(parents(path)):
                with suppress(OSError):
                    if all(is_folder(checkout.path / above) for above in parents(folder)):
                        modes.remove_folder(checkout, folder)


@threaded
def untouched(repo: Repo, before: str, after: str) -> set[str]:
    """The user's files that differ between the snapshots only because one of the two ignores them."""
    changes = objects.changes(repo.own, before, after)
    there = {path for path, (old, _) in changes.items() if not old.is_blob and file_status(repo.root, path)}
    renamed = {path.casefold() for path, (old, _) in changes.items() if old.is_blob}
    return {path for path in there if path.casefold() not in renamed} | _ignored_again(repo, changes, after)


def _staging_folder(repo: Repo, checkout: Checkout) -> Path:
    """An empty folder on the checkout's disk, out of sight of `git status`."""
    if not checkout.is_users:
        folder = checkout.home / "staging"
    else:
        inside = repo.git_dir.parent == repo.root and repo.git_dir.stat().st_dev == repo.root.stat().st_dev
        folder = (repo.git_dir if inside else repo.root) / ".crew-staging"
    remove(folder)
    folder.mkdir(mode=0o700)
    (folder / ".gitignore").write_text("*\n")
    return folder


def _ignored_again(repo: Repo, changes: dict[str, FileChange], after: str) -> set[str]:
    """Untracked files that `after` lacks only because it ignores them, as when an edit of .gitignore is undone."""
    gone = [path for path, change in changes.items() if not change.new.is_blob]
    if not gone or not any(Path(path).name == ".gitignore" for path in changes):
        return set()
    with TemporaryDirectory(dir=repo.checkout.home) as temporary:
        git = repo.own.using(GIT_INDEX_FILE=f"{temporary}/index")
        git("read-tree", after)
        entries = objects.index_entries(git)
        rules = "".join(f"{path}\0" for path in entries if Path(path).name == ".gitignore")
        (folder := Path(temporary, "rules")).mkdir()
        git("checkout-index", "-z", "--stdin", f"--prefix={folder}/", stdin=os.fsencode(rules))
        needed = {above for path in entries for above in parents(path)}
        candidates = [path for path in gone if path not in needed and not entries.keys() & parents(path)]
        under_new_rules = type(git)(folder, git.env, git.settings).using(GIT_WORK_TREE=folder)
        return ignored(under_new_rules, candidates) - objects.index_entries(repo.users).keys()


def _pending_changes(repo: Repo, checkout: Checkout, changes: dict[str, FileChange]) -> dict[str, FileChange]:
    top = checkout.path
    spellings = Counter(path.casefold() for path in changes)
    todo, moved = {}, set()
    for path, (old, new) in changes.items():
        # Where letter case does not count, a file renamed from README to readme answers to both names.
        found = _entry(repo, top, path) if spellings[path.casefold()] == 1 or _has_exact_case(top, path) else None
        if _matches(found, new) and not (found and old.is_blob and old.mode != new.mode and found.mode != new.mode):
            continue
        todo[path] = FileChange(old, new)
        if not _matches(found, old) and not _matches(found, new):
            moved.add(path)
    if moved and checkout.is_users:
        hidden = {path for path, (tag, _) in objects.index_entries(repo.users).items() if tag in "Ss"}
        moved -= {path for path in moved & hidden if not status(top / path)}  # outside a sparse checkout
    leaving = {path for path, change in todo.items() if not change.new.is_blob}
    for path in todo.keys() - leaving:
        moved.update(_obstacles(top, path, leaving))
    if moved:
        raise Moved(moved)
    return todo


def _has_exact_case(top: Path, path: str) -> bool:
    steps = [top / step for step in (*parents(path), path)]
    return all(is_folder(step.parent) and step.name in os.listdir(step.parent) for step in steps)


def _entry(repo: Repo, top: Path, path: str) -> TreeEntry | None:
    if not (found := file_status(top, path)):
        return None
    link = stat.S_ISLNK(found.st_mode)
    if link:
        target = os.fsencode(os.readlink(top / path))
        blob = hashlib.new(repo.object_format, b"blob %d\0" % len(target) + target).hexdigest()
    else:
        with (top / path).open("rb") as file:
            header = hashlib.new(repo.object_format, b"blob %d\0" % found.st_size)
            blob = hashlib.file_digest(file, lambda: header).hexdigest()
    return TreeEntry(SYMLINK if link else EXECUTABLE if found.st_mode & stat.S_IXUSR else "100644", blob)


def _matches(found: TreeEntry | None, entry: TreeEntry) -> bool:
    """The executable bit is no part of this: on some disks it means nothing."""
    if found is None:
        return not entry.is_blob
    return found.id == entry.id and (found.mode == SYMLINK) == (entry.mode == SYMLINK)


def _obstacles(top: Path, path: str, leaving: Collection[str]) -> list[str]:
    """What would have to be destroyed, beyond the change's own removals, to put a file at `path`."""
    for above in parents(path):
        if not is_folder(top / above):
            return [above] if status(top / above) and above not in leaving else []
    if not is_folder(top / path):
        return [path] if status(top / path) and not file_status(top, path) else []
    inside = (Path(above, name) for above, folders, files in os.walk(top / path) for name in folders + files)
    return [name for item in inside if not is_folder(item) and (name := str(item.relative_to(top))) not in leaving]


def _stage(repo: Repo, top: Path, known: modes.Modes, todo: dict[str, FileChange], places: dict[str, Path]) -> None:
    """Write the new files, and copies of the old ones, so that all that is left to do needs no space on the disk."""
    paths = defaultdict(list)
    sources = {old.id: path for path, (old, new) in todo.items() if not new.is_blob and old.mode != SYMLINK}
    for path, (_, new) in todo.items():
        if new.is_blob:
            paths[new.id].append(path)
            if file_status(top, path):
                shutil.copy2(top / path, places[path].with_suffix(".old"), follow_symlinks=False)
    for blob, _, content in objects.stream_blobs(repo.own, paths):
        first, *others = (places[path] for path in paths[blob])
        with first.open("xb") as file:
            file.writelines(content)
        for place in others:
            shutil.copyfile(first, place)
        for path in paths[blob]:
            if todo[path].new.mode == SYMLINK:
                target = places[path].read_bytes()
                places[path].unlink()
                os.symlink(target, places[path])
                continue
            found = file_status(top, path) or (file_status(top, sources[blob]) if blob in sources else None)  # renamed
            found = found if found and stat.S_ISREG(found.st_mode) else None
            mode = modes.wanted(known, path, blob, found.st_mode & 0o777 if found else None)
            _finish(places[path], todo[path], mode, found)


def _finish(staged: Path, change: FileChange, mode: int | None, replaced: os.stat_result | None) -> None:
    with staged.open("rb") as file:
        mode = staged.stat().st_mode & 0o777 if mode is None else mode
        if change.old.mode != change.new.mode or not replaced:
            if change.new.mode != EXECUTABLE:
                mode &= ~0o111
            elif not mode & stat.S_IXUSR:
                mode |= (mode & 0o444) >> 2
        if mode != staged.stat().st_mode & 0o777:
            os.fchmod(file.fileno(), mode)
        if replaced:
            with suppress(PermissionError):
                os.fchown(file.fileno(), replaced.st_uid, replaced.st_gid)
        os.fsync(file.fileno())


def _put(checkout: Checkout, known: modes.Modes, path: str, change: FileChange, staged: Path, undo: ExitStack) -> None:
    """One file's step. Each part of it tells `undo` how to take it back."""
    top = checkout.path
    target, backup = top / path, staged.with_suffix(".old")
    if not change.new.is_blob:
        if file_status(top, path):
            target.rename(backup)
            undo.callback(backup.rename, target)
        return
    for folder in parents(path):
        if not is_folder(top / folder):
            modes.make_folder(checkout, known, folder)
            undo.callback((top / folder).rmdir)
    if is_folder(target):
        for name, _, _ in os.walk(target, topdown=False):
            mode = os.lstat(name).st_mode & 0o777
            modes.remove_folder(checkout, os.path.relpath(name, top))
            undo.callback(os.mkdir, name, mode)
    existed = status(target)
    staged.replace(target)
    if existed:
        undo.callback(backup.replace, target)
    else:
        undo.callback(target.unlink)
