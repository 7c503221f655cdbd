"""Commits that the user keeps: they hold a change alone, stored as the user's own `git add` would store it."""

import shutil
from collections.abc import Collection, Iterable
from typing import NamedTuple

from crew.errors import CrewError
from crew.workspace.disk import scratch
from crew.workspace.git import objects
from crew.workspace.git.command import GitError, join, split, threaded
from crew.workspace.git.merge import Merge, merge_now, overlay_now
from crew.workspace.git.objects import SYMLINK, FileChange, TreeEntry
from crew.workspace.git.repo import IDENTITY, Repo
from crew.workspace.git.store import object_folders, write_ref

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_COMMIT_BY_HAND = "The change is in your files: commit it yourself."


class Published(NamedTuple):
    branch: str
    commit: str
    borrowed: list[str]
    """Files whose uncommitted edits are in the commit, because the change builds on them."""


@threaded
def publish(
    repo: Repo, name: str, head: str | None, base: str, tip: str, message: str, ours: Collection[str] = ()
) -> Published:
    """Make a branch hold the change from `base` to `tip`, as one commit on `head`.

    A branch is moved only from a commit in `ours`, and not while it is checked out. Else the name is numbered.
    """
    start = head or repo.own("mktree", stdin=b"")
    tree, borrowed = _cherry_pick(repo, start, _as_stored(repo, start, objects.changes(repo.own, base, tip)))
    if repo.resolve(f"refs/heads/{name.partition('/')[0]}"):  # Beside a branch `crew`, git can have no `crew/…`.
        name = name.replace("/", "-", 1)
    branch, number = name, 1
    fields = "--format=%(objectname)%00%(tree)%00%(parent)%00%(worktreepath)"
    while found := repo.users("for-each-ref", fields, f"refs/heads/{branch}"):
        commit, its_tree, parent, checked_out = found.split("\0", 3)
        if (its_tree, parent) == (tree, head or ""):
            return Published(branch, commit, borrowed)
        if commit in ours and not checked_out:
            break
        branch = f"{name}-{(number := number + 1)}"
    commit = _commit_as_user(repo, tree, head, message)
    command = ("branch", "--force", "--no-track", "--create-reflog", "--", branch, commit)
    write_ref(repo.users, repo.common_dir, f"refs/heads/{branch}", *command)
    return Published(branch, commit, borrowed)


@threaded
def left_behind(repo: Repo, base: str) -> bool:
    """Whether HEAD lacks the commit under the snapshot `base`, which another branch has: a switch, and no amend."""
    start = objects.parent_of(repo.own, base)
    if not start or not repo.resolve("HEAD") or not repo.users("rev-list", "-1", "--ignore-missing", start, "^HEAD"):
        return False
    holders = repo.users("for-each-ref", "--format=%(refname:lstrip=2)", f"--contains={start}", "refs/heads")
    return any(not name.startswith(("crew/", "crew-")) for name in holders.split())


@threaded
def commit_change(repo: Repo, base: str, tip: str, message: str) -> str:
    """Commit a change that is already in the user's files, and nothing else, on their branch. Safe to repeat."""
    index = objects.index_entries(repo.users)
    if any((repo.git_dir / name).exists() for name in _IN_PROGRESS) or any(tag == "M" for tag, _ in index.values()):
        raise CrewError(f"Nothing was committed, because a merge or rebase is under way. {_COMMIT_BY_HAND}")
    head = repo.resolve("HEAD")
    start = head or repo.own("mktree", stdin=b"")
    changes = _as_stored(repo, start, objects.changes(repo.own, base, tip))
    staged = {path: index[path][1] if path in index else new.removed() for path, (_, new) in changes.items()}
    staged_tree = objects.edit_tree(repo.own, start, staged)
    committed, restaged = _cherry_pick(repo, start, changes), _cherry_pick(repo, staged_tree, changes)
    if mixed := sorted({*committed.conflicts, *restaged.conflicts}):
        raise CrewError(
            f"Nothing was committed: the change builds on uncommitted work in {', '.join(mixed)}. {_COMMIT_BY_HAND}"
        )
    restaging = objects.changes(repo.own, staged_tree, restaged.tree)
    try:
        repo.store.export([new.id for _, new in restaging.values() if new.is_blob])
        objects.set_entries(repo.users, {path: new for path, (_, new) in restaging.items()})
    except GitError as error:
        raise CrewError(f"Nothing was committed. {_COMMIT_BY_HAND}\n{error}") from None
    if head and not objects.changes(repo.own, head, committed.tree):
        return head
    try:
        commit = _commit_as_user(repo, committed.tree, head, message)
        repo.users("update-ref", "-m", "commit: by crew", "HEAD", commit, head or "")
    except GitError as error:
        objects.set_entries(repo.users, {path: old for path, (old, _) in restaging.items()})
        raise CrewError(f"Nothing was committed. {_COMMIT_BY_HAND}\n{error}") from None
    return commit


def _cherry_pick(repo: Repo, onto: str, changes: dict[str, FileChange]) -> Merge:
    """`onto` with the change. A file that it cannot be merged into is taken whole, and named as a conflict."""
    before = objects.edit_tree(repo.own, onto, {path: old for path, (old, _) in changes.items()})
    after = objects.edit_tree(repo.own, before, {path: new for path, (_, new) in changes.items()})
    if not objects.changes(repo.own, onto, before):
        return Merge(after, [])
    tree, conflicts = merge_now(repo.own, onto, after, before)
    if not conflicts:
        return Merge(tree, [])
    # Where a file and a folder clash, git reports the file under its name, a tilde and a commit.
    named = sorted({path if path in changes or "~" not in path else path.rpartition("~")[0] for path in conflicts})
    return Merge(overlay_now(repo.own, tree, after, conflicts + named), named)


def _as_stored(repo: Repo, head: str, changes: dict[str, FileChange]) -> dict[str, FileChange]:
    """Snapshots hold exact bytes. Put both sides of a change through the user's line-ending rules and filters."""
    if not changes:
        return {}
    asked = ("text", "filter", "ident", "working-tree-encoding")
    records = split(repo.users("check-attr", "-z", "--stdin", *asked, stdin=join(changes)))
    rules = {(path, name): value for path, name, value in zip(*[iter(records)] * 3, strict=True)}
    with_crlf = _with_crlf(repo, (side.id for change in changes.values() for side in change if side.is_blob))
    converting = repo.users.using(**object_folders(repo.store.objects, repo.common_dir / "objects"))

    def stored(path: str, entry: TreeEntry) -> TreeEntry:
        if not entry.is_blob or entry.mode == SYMLINK:
            return entry
        if rules[path, "filter"] == "lfs" and not shutil.which("git-lfs"):
            return entry
        if all(rules[path, name] in ("unspecified", "unset") for name in asked[1:]):
            if entry.id not in with_crlf:
                return entry
            committed = repo.own("rev-parse", "--quiet", "--verify", f"{head}:{path}", ok=(0, 1))
            if rules[path, "text"] != "set" and _with_crlf(repo, committed.split()):
                return entry  # git leaves a file alone that was committed with CRLF
        command = " ".join(repo.config.get(f"filter.{rules[path, 'filter']}.{key}", "") for key in ("clean", "process"))
        if script := next((name for name in changes if name in command.replace("./", " ").split()), None):
            raise CrewError(f"The change edits {script}, which git would run as a filter. Review it, then commit it.")
        with scratch(repo.store.git_dir) as copy:
            with copy.open("wb") as file:
                for _, _, content in objects.stream_blobs(repo.own, [entry.id]):
                    file.writelines(content)
            return TreeEntry(entry.mode, converting("hash-object", "-w", f"--path={path}", "--", str(copy)))

    return {path: FileChange(stored(path, old), stored(path, new)) for path, (old, new) in changes.items()}


def _with_crlf(repo: Repo, ids: Iterable[str]) -> set[str]:
    found = set()
    for blob, _, content in objects.stream_blobs(repo.own, ids):
        last = b""
        for piece in content:
            if b"\r\n" in last + piece:
                found.add(blob)
            last = piece[-1:]
    return found


def _commit_as_user(repo: Repo, tree: str, parent: str | None, message: str) -> str:
    """Only here, and for their index, do objects pass from crew's store to the user's."""
    repo.store.export(objects.added(repo.own, parent, tree))
    parents = [parent] if parent else []
    git = repo.users.using("user.useConfigOnly=true", "i18n.commitEncoding=UTF-8")
    try:
        return objects.commit_tree(git, tree, parents, message)
    except GitError:  # they have no identity
        return objects.commit_tree(git.using(**IDENTITY), tree, parents, message)
