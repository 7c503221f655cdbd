"""The user's repository, and crew's own store beside it.

crew works through a git dir of its own that borrows the user's objects and has none of their settings. There no filter,
driver or line-ending rule exists, so commits hold the exact bytes of files and no `.gitattributes` can start a program.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from crew.errors import Refused
from crew.paths import project_state
from crew.workspace.checkout import Checkout, users_checkout
from crew.workspace.disk import point, write_whole
from crew.workspace.git import objects, repack
from crew.workspace.git.command import ALWAYS, Git, GitError, split, threaded
from crew.workspace.git.store import Store, delete_refs, list_refs, object_folders
from crew.workspace.programs import distrust

IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "crew"), ("EMAIL", "crew@localhost"))
}
LARGE_FILES = 256 * 2**20
"""How many bytes of unchanged Git LFS files a snapshot takes in. The rest stay pointers."""
_EXACT_BYTES = "* -text -eol -filter -ident -working-tree-encoding !diff !conflict-marker-size\n"
_FILE_SYSTEM_SETTINGS = ("core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode")


@dataclass(frozen=True)
class Repo:
    root: Path
    checkout: Checkout
    git_dir: Path
    common_dir: Path
    """Where the objects and refs are: not `git_dir` if the user's tree is a linked worktree."""
    object_format: str
    config: Mapping[str, str]
    users: Git
    """git with the user's git dir and settings: for their refs and their index. It cannot see crew's objects."""
    own: Git
    """git with crew's git dir: for everything else."""
    store: Store

    @property
    def git_folders(self) -> list[str]:
        """The git dirs that lie among the user's files under another name than `.git`."""
        inside = (folder for folder in (self.common_dir, self.git_dir) if self.root in folder.parents)
        return [str(path) for folder in inside if ".git" not in (path := folder.relative_to(self.root)).parts]

    @property
    def is_partial(self) -> bool:
        return any(key.endswith(".promisor") or key == "extensions.partialclone" for key in self.config)

    def git_in(self, checkout: Checkout) -> Git:
        """crew's git for a checkout's files, whatever its `.git` says."""
        git = Git(checkout.path, self.own.env, self.own.settings)
        git = git.using(GIT_WORK_TREE=checkout.path, GIT_INDEX_FILE=checkout.home / "index")
        if not checkout.is_users:
            return git
        disk = [f"{key}={self.config[key]}" for key in _FILE_SYSTEM_SETTINGS if key in self.config]
        return git.using(*disk, "core.sparseCheckout=true")  # a file that is there counts, even if marked as skipped

    def make_git_dir(self, folder: Path, head: str = "ref: refs/heads/none", stores: Sequence[Path] = ()) -> None:
        """A git dir that can read this repository's objects, and that converts nothing.

        With `stores`, other paths to those objects, it works where the repository itself is out of sight.
        """
        write_whole(folder / "HEAD", f"{head}\n")
        write_whole(folder / "info/attributes", _EXACT_BYTES)
        borrowed = stores or (self.store.objects, self.common_dir / "objects")
        write_whole(folder / "objects/info/alternates", "".join(f"{path}\n" for path in borrowed))
        write_whole(
            folder / "config",
            f"[core]\nrepositoryFormatVersion = 1\nignoreCase = {(folder / 'head').exists()}\n"
            f"precomposeUnicode = {sys.platform == 'darwin'}\n[extensions]\nobjectFormat = {self.object_format}\n",
        )
        (folder / "refs").mkdir(exist_ok=True)
        for name in ("info/exclude", "shallow"):
            if not stores:
                point(folder / name, self.common_dir / name)
            elif (self.common_dir / name).is_file():
                shutil.copyfile(self.common_dir / name, folder / name)

    def resolve(self, name: str) -> str | None:
        return self.users("rev-parse", "--quiet", "--verify", "--end-of-options", name, ok=(0, 1)) or None

    @threaded
    def git(self, *args: str) -> str:
        """Run a command in the user's repository, which has no snapshots."""
        plain = ("--no-ext-diff", "--no-textconv") if args[0] in ("diff", "log", "show") else ()
        return self.users(args[0], *plain, *args[1:])

    @threaded
    def head(self) -> str | None:
        return self.resolve("HEAD")

    @threaded
    def parent(self, commit: str) -> str | None:
        return objects.parent_of(self.own, commit)

    @threaded
    def tree_of(self, commit: str) -> str:
        return objects.tree_of(self.own, commit)

    @threaded
    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        return self.store.commit(tree, parents, message)

    @threaded
    def keep(self, name: str, commit: str) -> None:
        self.store.keep(f"refs/crew/{name}", commit)

    @threaded
    def drop(self, prefix: str) -> None:
        delete_refs(self.own, list_refs(self.own, f"refs/crew/{prefix}"))

    @threaded
    def files(self, commit: str) -> set[str]:
        return objects.files(self.own, commit)

    @threaded
    def changed(self, a: str, b: str) -> dict[str, str]:
        return {
            path: "A" if old.mode == objects.NOTHING else "D" if new.mode == objects.NOTHING else "M"
            for path, (old, new) in objects.changes(self.own, a, b).items()
        }

    @threaded
    def diff(self, a: str, b: str, *paths: str) -> str:
        git = self.own.using(GIT_LITERAL_PATHSPECS="1")
        return git.start("diff-tree", "-p", "-M", a, b, "--", *paths)().decode(errors="replace")

    @threaded
    def write_patch(self, a: str, b: str, to: BinaryIO, *options: str) -> bool:
        """Returns whether there is any."""
        with self.own.stream("diff-tree", "-r", "-M", *options, a, b, "--", stdin=b"") as patch:
            first = patch.read(1)
            with suppress(BrokenPipeError):
                to.write(first)
                shutil.copyfileobj(patch, to)
        return bool(first)

    @threaded
    def texts(self, a: str, b: str, paths: Sequence[str]) -> dict[str, tuple[str, str]]:
        """What each of these changed files holds in `a` and in `b`. A missing file is empty."""
        changes = objects.changes(self.own, a, b)
        blobs = objects.read_blobs(self.own, (side.id for path in paths for side in changes[path] if side.is_blob))

        def text(side: objects.TreeEntry) -> str:
            return blobs.get(side.id, b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")

        return {path: (text(changes[path].old), text(changes[path].new)) for path in paths}

    @threaded
    def warnings(self) -> list[str]:
        """What agents will find missing or different in their worktrees."""
        found = []
        if (self.root / ".gitmodules").exists():
            for path, (_, entry) in objects.index_entries(self.users).items():
                if entry.mode == objects.SUBMODULE and not self.submodule_objects(path, entry.id):
                    found.append(f"Submodule {path} will be empty for agents. Run `git submodule update --init`.")
        if lfs := split(self.users("ls-files", "-z", ":(attr:filter=lfs)")):
            sizes = [file.stat().st_size for name in lfs if (file := self.root / name).is_file()]
            if not shutil.which("git-lfs"):
                found.append(
                    "This repository uses Git LFS, and git-lfs is not installed: agents may see pointers in place of "
                    "its files. Install it and run `git lfs pull`."
                )
            elif sum(sizes) > LARGE_FILES:
                found.append(
                    "Agents will see the largest Git LFS files as pointers. List any that tests need in workspace.copy."
                )
        return found

    def submodule_objects(self, path: str, commit: str) -> str | None:
        """The object folder of the user's copy of a submodule, if it has the commit."""
        try:
            git_dir = self.root / self.own("rev-parse", "--resolve-git-dir", str(self.root / path / ".git"))
            self.store.alone(git_dir / "objects")("cat-file", "-e", commit)
        except GitError:
            return None
        return str(git_dir / "objects")


@threaded
def open_repo(root: Path) -> Repo | None:
    """The repository whose top is `root`, or None if there is none."""
    distrust(root)
    if not (root / ".git").exists():
        return None
    if not shutil.which("git"):
        raise Refused("crew needs git 2.38 or newer, and found none. Install git.")
    git = Git(root)
    version = git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (2, 38):
        raise Refused(f"crew needs git 2.38 or newer to merge, and found {version}. Upgrade git.")
    try:
        asked = ("--git-dir", "--git-common-dir", "--show-object-format", "--is-bare-repository")
        facts = git("rev-parse", "--path-format=absolute", *asked)
    except GitError as error:
        raise Refused(f"The repository at {root} cannot be opened. {error}") from None
    git_dir, common_dir, object_format, bare = facts.split("\n")
    if bare == "true":
        raise Refused(f"{root} holds a bare repository, which has no files. Run crew in one of its worktrees.")
    users = git.using(GIT_DIR=git_dir, GIT_WORK_TREE=root)
    # The listing ends with the settings that crew itself passes.
    records = (record.partition("\n") for record in split(users("config", "--list", "-z"))[: -len(ALWAYS)])
    config = {key: value if has_value else "true" for key, has_value, value in records}
    state = project_state(root)
    own = git.using(
        *(f"{key}={config[key]}" for key in ("core.excludesfile", "core.sharedrepository") if key in config),
        "core.splitIndex=false",
        "merge.directoryRenames=false",
        GIT_DIR=state / "git",
        GIT_WORK_TREE=root,
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
        **object_folders(state / "objects", Path(common_dir, "objects")),
        **IDENTITY,
    )
    store = Store(state, Path(common_dir), own, users)
    repo = Repo(root, users_checkout(root), Path(git_dir), Path(common_dir), object_format, config, users, own, store)
    repo.make_git_dir(store.git_dir)
    repack.prepare(store)
    return repo
