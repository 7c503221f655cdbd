"""crew's lasting index of the user's tree, which spares a snapshot from reading files that have not changed.

The user's own index is only ever read: it says which files are tracked, and so belong whatever their name.
"""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew import debug_log
from crew.workspace.disk import file_status, locked, point, scratch, stamp, status, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, join
from crew.workspace.git.index_sync import ignored, is_generated, scan, stage, unstage
from crew.workspace.git.repo import LARGE_FILES, Repo
from crew.workspace.secrets import is_secret
from crew.workspace.snapshots import modes


@dataclass
class _IndexCache:
    """What is known about crew's index, for as long as neither it nor the user's has changed."""

    stamps: list[list[int]] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    """In crew's index, not in the user's."""
    absent: list[str] = field(default_factory=list)
    """In the user's index, not in crew's."""
    tree: str = ""
    left_out: list[str] = field(default_factory=list)


def _load_cache(index: Path) -> _IndexCache:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return _IndexCache(**json.loads(index.with_suffix(".json").read_bytes()))
    return _IndexCache()


def left_out(repo: Repo) -> list[str]:
    """What the last snapshot lacks, though `git status` shows it."""
    return _load_cache(repo.checkout.home / "index").left_out


def users_tree(repo: Repo) -> str:
    """The tree of the user's files as they are."""
    index = repo.checkout.home / "index"
    with locked(index.with_name("snapshot.lock")) as lock:
        git = repo.git_in(repo.checkout).holding(lock)
        index.with_suffix(".lock").unlink(missing_ok=True)
        try:
            cache = _update(repo, git, index, *["--missing-ok"] * repo.is_partial)
        except GitError:  # a file changed as it was read, `git gc` took objects that the index names, or it is torn
            index.unlink(missing_ok=True)
            cache = _update(repo, git, index, "--missing-ok")
    return cache.tree


def _update(repo: Repo, git: Git, index: Path, *options: str) -> _IndexCache:
    cache = _load_cache(index)
    users_stamp = stamp(repo.git_dir / "index")
    is_new = not index.exists()
    if users_stamp and is_new:
        _seed(repo, git, index)
    if cache.stamps != [users_stamp, stamp(index)]:
        cache = _follow_users_index(repo, git)
    found = scan(git, skip=repo.git_folders)
    untracked = set(cache.untracked)
    absent = set(cache.absent) | (set(found.deleted) - untracked)
    untracked -= set(found.deleted)
    unwanted = ignored(git, untracked)
    if debug_log.file:  # it grows during the run, and must never become part of the result
        unwanted |= {path for path in (*untracked, *found.new) if repo.root / path == debug_log.file}
    back = {path for path in absent if file_status(repo.root, path)}
    unstage(git, {*found.deleted, *unwanted})
    stage(git, changed := {*found.modified, *found.new, *back} - unwanted)
    modes.record(repo.checkout, git, None if is_new else changed)
    cache.untracked = sorted((untracked - unwanted) | (set(found.new) - absent))
    cache.absent = sorted(absent - back)
    cache.left_out = sorted(set(found.left_out) - back)
    cache.tree = git("write-tree", *options)
    cache.stamps = [users_stamp, stamp(index)]
    write_whole(index.with_suffix(".json"), json.dumps(vars(cache)))
    return cache


def _seed(repo: Repo, git: Git, index: Path) -> None:
    """Start from a copy of the user's index, less the entries that git converted, which differ from their files."""
    for shared in repo.git_dir.glob("sharedindex.*"):
        point(Path(git.env["GIT_DIR"], shared.name), shared)
    with scratch(index.parent) as draft:
        shutil.copy2(repo.git_dir / "index", draft)  # its time tells git which entries are too recent to trust
        git = git.using(GIT_INDEX_FILE=draft)
        blobs = {path: entry.id for path, (_, entry) in objects.index_entries(git).items() if entry.is_blob}
        sizes = git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin="\n".join(blobs.values()).encode())
        converted, large = [], []
        for path, size in zip(blobs, sizes.splitlines(), strict=True):
            if size.isdigit() and (found := status(f"{repo.root}/{path}")) and found.st_size != int(size):
                if found.st_size > 4 * int(size) + 1024:
                    large.append((found.st_size, path))
                else:
                    converted.append(path)
        room = LARGE_FILES
        unstage(git, converted + [path for size, path in sorted(large) if (room := room - size) >= 0])
        git("update-index", "--no-split-index", "--force-write-index")
        draft.replace(index)


def _follow_users_index(repo: Repo, git: Git) -> _IndexCache:
    tracked = objects.index_entries(repo.users)
    ours = objects.index_entries(git)
    # What has no file to be read from: submodules, and what a sparse checkout hides.
    pinned = {
        path: entry
        for path, (tag, entry) in tracked.items()
        if (entry.mode == objects.SUBMODULE or tag in "Ss") and not file_status(repo.root, path)
    }
    unwanted = {
        path
        for path, (tag, entry) in ours.items()
        if path not in pinned
        if tag != "H"
        or entry.mode == objects.SUBMODULE
        or (path not in tracked and (is_secret(path) or is_generated(repo.root, path)))
    }
    unstage(git, unwanted)
    if outdated := {path: entry for path, entry in pinned.items() if ours.get(path) != ("S", entry)}:
        objects.set_entries(git, outdated)
        git("update-index", "-z", "--skip-worktree", "--stdin", stdin=join(outdated))
    held = (ours.keys() - unwanted) | pinned.keys()
    return _IndexCache(untracked=list(held - tracked.keys()), absent=list(tracked.keys() - held))
