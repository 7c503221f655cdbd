"""Merging in the object store. No folder is touched."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, split, threaded
from crew.workspace.git.repo import Repo


class Merge(NamedTuple):
    tree: str
    conflicts: list[str]
    """If there are any, the tree holds conflict markers, except where a file is binary or one side removed it."""


def merge_now(git: Git, ours: str, theirs: str, base: str | None) -> Merge:
    if base:
        start, mine, other = (objects.tree_of(git, side) for side in (base, ours, theirs))
        if start in (mine, other) or mine == other:
            return Merge(other if start == mine else mine, [])
        # git 2.38 cannot be told a base, so the sides get it as their parent.
        base = objects.commit_tree(git, start, [], "Base")
        ours, theirs = (objects.commit_tree(git, tree, [base], "Side") for tree in (mine, other))
    options = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
    records = split(git("merge-tree", *options, ours, theirs, ok=(0, 1)))
    if not records:
        raise GitError(f"git cannot merge {ours} and {theirs}: one of them is not in the repository.")
    return Merge(records[0], sorted(set(records[1:])))


def overlay_now(git: Git, onto: str, source: str, paths: Iterable[str]) -> str:
    wanted = set(paths)
    entries = {path: new for path, (_, new) in objects.changes(git, onto, source).items() if path in wanted}
    return objects.edit_tree(git, onto, entries)


@threaded
def merge(repo: Repo, ours: str, theirs: str, base: str | None = None) -> Merge:
    """Merge two commits. Without `base`, git finds it from their parents."""
    return merge_now(repo.own, ours, theirs, base)


@threaded
def overlay(repo: Repo, onto: str, source: str, paths: Iterable[str]) -> str:
    """The tree of `onto`, with the files at `paths` as in `source`, or removed if it lacks them."""
    return overlay_now(repo.own, onto, source, paths)


@threaded
def unresolved(repo: Repo, commit: str, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that still hold conflict markers."""
    if not (wanted := list(paths)):
        return []
    git = repo.own.using(GIT_LITERAL_PATHSPECS="1")
    found = git("grep", "-z", "-l", "-E", "^(<{7,8}|>{7,8}) ", commit, "--", *wanted, ok=(0, 1))
    return [record.removeprefix(f"{commit}:") for record in split(found)]


@threaded
def with_files(repo: Repo, onto: str, texts: Mapping[str, str]) -> str:
    """The tree of `onto`, with these texts in those of the files that it has. Links stay."""
    git, entries = repo.own.using(GIT_LITERAL_PATHSPECS="1"), {}
    blobs = {text: git("hash-object", "-w", "--stdin", stdin=text.encode()) for text in set(texts.values())}
    for record in split(git("ls-tree", "-rz", onto)) if texts else ():
        header, _, path = record.partition("\t")
        if path in texts and header.startswith("100"):
            entries[path] = objects.TreeEntry(header.split()[0], blobs[texts[path]])
    return objects.edit_tree(repo.own, onto, entries)
