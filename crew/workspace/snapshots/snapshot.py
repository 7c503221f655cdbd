"""Turning a folder into a commit, and the difference between two commits into edits."""

from pathlib import Path

from crew.workspace.checkout import Checkout
from crew.workspace.git.command import threaded
from crew.workspace.git.repo import Repo
from crew.workspace.snapshots.index import users_tree
from crew.workspace.snapshots.write_tree import Moved, switch, untouched
from crew.workspace.worktrees.worktree import Stored, commit_files, locked_git, save_left_out, sync_files

__all__ = ["Moved", "collect_work", "snapshot", "switch", "untouched"]


@threaded
def snapshot(repo: Repo, checkout: Checkout) -> str:
    """A commit of the folder's exact bytes, on the user's HEAD or the worktree's base.

    It lacks what is ignored, and dependency folders, bytecode, secret files and huge ones unless they are tracked.
    """
    if checkout.is_users:
        head = repo.resolve("HEAD")
        return repo.store.commit(users_tree(repo), [head] if head else [], "Snapshot")
    with locked_git(repo, checkout) as git:
        return commit_files(repo, checkout, git, sync_files(repo, checkout, git)).commit


@threaded
def collect_work(repo: Repo, checkout: Checkout, aside: Path) -> Stored:
    """A worktree's snapshot. Work that it lacks is copied to the folder `aside`."""
    with locked_git(repo, checkout) as git:
        stored = commit_files(repo, checkout, git, sync_files(repo, checkout, git), thorough=True)
        save_left_out(checkout, stored.left_out, aside)
    return stored
