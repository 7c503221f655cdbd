"""crew's own object store, which borrows from the user's. These calls block.

git writes no object that it can borrow, and the user's `git gc` knows nothing of crew's commits. So each commit gets a
copy of whatever it adds to its parents, and a parent that is the user's gets a ref in their repository. The rest of a
commit is then reachable from that ref.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, lines

BORROWED = "GIT_ALTERNATE_OBJECT_DIRECTORIES"


def object_folders(own: Path, borrowed: Path) -> dict[str, str]:
    """The variables with which git writes to one folder and reads from both."""
    quoted = str(borrowed).replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_OBJECT_DIRECTORY": str(own), BORROWED: f'"{quoted}"'}


def write_ref(git: Git, git_dir: Path, ref: str, *command: str) -> None:
    """Run a command that writes one of crew's refs. git waits for the ref's lock, so one that stays is stale."""
    try:
        git(*command)
    except GitError:
        lock = git_dir / f"{ref}.lock"
        if ".." in ref or not ref.startswith(("refs/crew/", "refs/heads/crew/")) or not lock.is_file():
            raise
        lock.unlink(missing_ok=True)
        git(*command)


def list_refs(git: Git, *patterns: str) -> dict[str, str]:
    rows = git("for-each-ref", "--format=%(refname) %(objectname)", *patterns).splitlines()
    return dict(row.rsplit(" ", 1) for row in rows)


def delete_refs(git: Git, refs: Collection[str]) -> None:
    if refs:
        git("update-ref", "--stdin", stdin=lines(f"delete {ref}" for ref in refs))


@dataclass(frozen=True)
class Store:
    state: Path
    """The project's state folder."""
    common_dir: Path
    own: Git
    users: Git
    _safe: set[str] = field(default_factory=set)
    """Commits of the user's that are known to have their ref."""

    @property
    def git_dir(self) -> Path:
        return self.state / "git"

    @property
    def objects(self) -> Path:
        return self.state / "objects"

    @property
    def bases(self) -> str:
        """Where the user's repository has its refs. Each of their worktrees has a store, and so a place, of its own."""
        return f"refs/crew/base/{self.state.name.rpartition('-')[2]}"

    def alone(self, folder: Path | None = None) -> Git:
        """git that sees only crew's objects, or only those in `folder`."""
        env = {name: value for name, value in self.own.env.items() if name != BORROWED}
        return replace(self.own, env=env).using(GIT_OBJECT_DIRECTORY=folder or self.objects)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit that stays whole whatever the user does to their branches, their index and their objects."""
        self.hold(parents)
        commit = objects.commit_tree(self.own, tree, parents, message)
        self.complete(parents[0] if parents else None, commit)
        return commit

    def complete(self, parent: str | None, commit: str) -> None:
        """Copy what the commit adds to its parent, where that is only borrowed."""
        if borrowed := self._lacking(objects.added(self.own, parent, commit)):
            self._copy(objects.present(self.own, borrowed), self.objects)

    def hold(self, commits: Iterable[str]) -> None:
        """Give a ref to those that are the user's."""
        for commit in self._lacking(set(commits) - self._safe):
            ref = f"{self.bases}/{commit}"
            if not (self.common_dir / ref).exists():
                write_ref(self.users, self.common_dir, ref, "update-ref", ref, commit)
            self._safe.add(commit)

    def keep(self, ref: str, commit: str) -> None:
        self.hold([commit])
        write_ref(self.own, self.git_dir, ref, "update-ref", ref, commit)

    def export(self, ids: Collection[str]) -> None:
        """Copy exactly these objects into the user's repository."""
        self._copy(objects.present(self.alone(), ids), self.common_dir / "objects")

    def _lacking(self, ids: Iterable[str]) -> set[str]:
        unsure = {name for name in ids if not os.path.exists(f"{self.objects}/{name[:2]}/{name[2:]}")}
        return unsure - objects.present(self.alone(), unsure).keys()

    def _copy(self, ids: Collection[str], folder: Path) -> None:
        if not ids:
            return
        with self.own.stream("pack-objects", "-q", "--window=0", "--stdout", stdin=lines(ids)) as pack:
            self.alone(folder).start("unpack-objects", "-q", stdin=pack)()
