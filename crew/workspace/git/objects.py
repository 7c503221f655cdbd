"""Reading and building trees in the object store. These calls block."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from crew.workspace.disk import scratch
from crew.workspace.git.command import Git, join, split

EXECUTABLE, SYMLINK, SUBMODULE, NOTHING = "100755", "120000", "160000", "000000"

_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_trees: dict[str, str] = {}
"""The tree of each commit that this process has made or looked up. An id always names the same object."""
_last_difference: dict[tuple[str, str], str] = {}


class TreeEntry(NamedTuple):
    mode: str
    id: str

    @property
    def is_blob(self) -> bool:
        return self.mode not in (NOTHING, SUBMODULE)

    def removed(self) -> "TreeEntry":
        return TreeEntry(NOTHING, "0" * len(self.id))


class FileChange(NamedTuple):
    old: TreeEntry
    new: TreeEntry


def parse_changes(raw: str | bytes) -> dict[str, FileChange]:
    """Read git's `--raw -z` format."""
    records = split(raw)
    found = {}
    for header, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        found[path] = FileChange(TreeEntry(old_mode, old), TreeEntry(new_mode, new))
    return found


def tree_of(git: Git, name: str) -> str:
    tree = _trees.get(name) or git("rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}")
    if _ID.fullmatch(name):
        _trees[name] = _trees[tree] = tree
    return tree


def changes(git: Git, a: str, b: str) -> dict[str, FileChange]:
    if _trees.get(a, a) == _trees.get(b, b):
        return {}
    if (raw := _last_difference.get((a, b))) is None:
        raw = git("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", a, b, "--")
        if _ID.fullmatch(a) and _ID.fullmatch(b):
            _last_difference.clear()
            _last_difference[a, b] = raw
    return parse_changes(raw)


def index_entries(git: Git) -> dict[str, tuple[str, TreeEntry]]:
    """Each path's tag, as `git ls-files -v` gives it, and its entry."""
    found = {}
    for record in split(git("ls-files", "-z", "--stage", "-v")):
        header, _, path = record.partition("\t")
        tag, mode, blob, _ = header.split()
        found[path] = tag, TreeEntry(mode, blob)
    return found


def read_blobs(git: Git, ids: Iterable[str]) -> dict[str, bytes]:
    wanted = list(set(ids))
    if not wanted:
        return {}
    stream = io.BytesIO(git.start("cat-file", "--batch=%(objectsize)", stdin="\n".join(wanted).encode())())
    found = {}
    for blob in wanted:
        size = stream.readline().strip()
        if not size.isdigit():
            git("cat-file", "blob", blob)  # fails, and says why
        found[blob] = stream.read(int(size))
        stream.read(1)
    return found


def set_entries(git: Git, entries: Mapping[str, TreeEntry]) -> None:
    """Put entries into the index. Those with the mode NOTHING are taken out."""
    if entries:
        lines = sorted(f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items())  # removals first
        git("update-index", "-z", "--index-info", stdin=join(lines))


def edit_tree(git: Git, tree: str, entries: Mapping[str, TreeEntry]) -> str:
    if not entries:
        return tree_of(git, tree)
    with scratch(Path(git.env["GIT_DIR"])) as index:
        git = git.using(GIT_INDEX_FILE=index)
        git("read-tree", tree)
        set_entries(git, entries)
        return git("write-tree", "--missing-ok")


def commit_tree(git: Git, tree: str, parents: Sequence[str], message: str) -> str:
    arguments = [part for parent in dict.fromkeys(parents) for part in ("-p", parent)]
    commit = git("commit-tree", tree, *arguments, stdin=f"{message.replace(chr(0), '')}\n".encode(errors="replace"))
    if _ID.fullmatch(tree):
        _trees[commit] = _trees[tree] = tree
    return commit
