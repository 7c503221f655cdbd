"""Reading and building trees in the object store. These calls block."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from crew.workspace.disk import scratch
from crew.workspace.git.command import BIG_FILE, Git, GitError, join, lines, split

EXECUTABLE, SYMLINK, SUBMODULE, FOLDER, NOTHING = "100755", "120000", "160000", "040000", "000000"

_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_trees: dict[str, str] = {}
"""The tree of each commit that this process has made or looked up. An id always names the same object."""
_last_difference: dict[tuple[str, str], list[tuple[str, "FileChange"]]] = {}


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


def _parse(raw: str | bytes) -> Iterator[tuple[str, FileChange]]:
    records = split(raw)
    for header, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        yield path, FileChange(TreeEntry(old_mode, old), TreeEntry(new_mode, new))


def parse_changes(raw: str | bytes) -> dict[str, FileChange]:
    """Read git's `--raw -z` format."""
    return dict(_parse(raw))


def tree_of(git: Git, name: str) -> str:
    tree = _trees.get(name) or git("rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}")
    if _ID.fullmatch(name):
        _trees[name] = _trees[tree] = tree
    return tree


def remember_tree(commit: str, tree: str) -> None:
    _trees[commit] = _trees[tree] = tree


def parent_of(git: Git, commit: str) -> str | None:
    return git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{commit}^", ok=(0, 1)) or None


def files(git: Git, commit: str) -> set[str]:
    return set(split(git("ls-tree", "-r", "-z", "--name-only", commit)))


def _difference(git: Git, a: str, b: str) -> list[tuple[str, FileChange]]:
    """The files and folders that differ."""
    key = _trees.get(a, a), _trees.get(b, b)
    if key[0] == key[1]:
        return []
    if (found := _last_difference.get(key)) is None:
        found = list(_parse(git("diff-tree", "-r", "-t", "-z", "--no-renames", "--ignore-submodules=none", a, b, "--")))
        if _ID.fullmatch(a) and _ID.fullmatch(b):
            _last_difference.clear()
            _last_difference[key] = found
    return found


def changes(git: Git, a: str, b: str) -> dict[str, FileChange]:
    return {path: change for path, change in _difference(git, a, b) if FOLDER not in (change.old.mode, change.new.mode)}


def added(git: Git, a: str | None, b: str) -> set[str]:
    """The trees and blobs that `b` has in other places than `a`, which may be nothing."""
    if a and tree_of(git, a) == tree_of(git, b):
        return set()
    entries = (new for _, (_, new) in _difference(git, a or git("mktree", stdin=b""), b))
    return {tree_of(git, b), *(entry.id for entry in entries if entry.mode not in (NOTHING, SUBMODULE))}


def present(git: Git, ids: Collection[str]) -> dict[str, str]:
    """The kind of each of these objects that exists."""
    rows = git("cat-file", "--buffer", "--batch-check", stdin=lines(ids)).splitlines() if ids else []
    return {name: kind for name, kind, *size in map(str.split, rows) if size}


def index_entries(git: Git) -> dict[str, tuple[str, TreeEntry]]:
    """Each path's tag, as `git ls-files -v` gives it, and its entry."""
    found = {}
    for record in split(git("ls-files", "-z", "--stage", "-v")):
        header, _, path = record.partition("\t")
        tag, mode, blob, _ = header.split()
        found[path] = tag, TreeEntry(mode, blob)
    return found


def stream_blobs(git: Git, ids: Iterable[str]) -> Iterator[tuple[str, int, Iterator[bytes]]]:
    """Each blob's id, size and content. The content can be read only until the next blob is asked for."""
    if not (wanted := list(dict.fromkeys(ids))):
        return
    with git.stream("cat-file", "--buffer", "--batch=%(objectsize)", stdin=lines(wanted)) as output:

        def pieces(left: int) -> Iterator[bytes]:
            while left:
                if not (piece := output.read(min(left, 2**20))):
                    raise GitError("git cat-file ended in the middle of a file.")
                left -= len(piece)
                yield piece

        for blob in wanted:
            if not (size := output.readline().strip()).isdigit():
                raise GitError(f"The object {blob} is missing from the repository.")
            yield blob, int(size), (content := pieces(int(size)))
            for _ in content:
                pass
            output.read(1)


def read_blobs(git: Git, ids: Iterable[str]) -> dict[str, bytes]:
    """Big files are left out."""
    return {blob: b"".join(content) for blob, size, content in stream_blobs(git, ids) if size <= BIG_FILE}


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
        remember_tree(commit, tree)
    return commit
