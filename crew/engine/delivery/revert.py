"""Working out what the user's tree would be without a run's changes. No file of theirs is touched."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from crew.journal import events as ev
from crew.workspace.disk import file_status
from crew.workspace.git import objects
from crew.workspace.git.command import threaded
from crew.workspace.git.index_sync import MAX_NEW_FILE_BYTES, unrecorded
from crew.workspace.git.merge import merge, overlay
from crew.workspace.git.repo import Repo
from crew.workspace.snapshots.capture import capture
from crew.workspace.snapshots.snapshot import snapshot

Span = tuple[str, str]
"""The commits before and after a change."""


def since_undo(changes: Sequence[ev.Changed]) -> Sequence[ev.Changed]:
    """The changes since the last undo, which took back all before it."""
    return changes[max((number + 1 for number, change in enumerate(changes) if change.undo), default=0) :]


async def spans_of(repo: Repo, changes: Sequence[ev.Changed]) -> list[Span]:
    """The changes that stand, those joined between which nobody else changed their files."""
    spans: list[Span] = []
    for change in since_undo(changes):
        joined = spans and await repo.tree_of(spans[-1][1]) == await repo.tree_of(change.before)
        spans.append((spans.pop()[0] if joined else change.before, change.after))
    return spans


async def unlisted(repo: Repo, spans: Sequence[Span]) -> list[str]:
    """The changed files that no snapshot holds, such as ignored ones. They are undone, and are no part of a result."""
    paths = sorted({path for span in spans for path in await repo.changed(*span)})
    huge = [path for path in paths if (found := file_status(repo.root, path)) and found.st_size > MAX_NEW_FILE_BYTES]
    tracked = (await repo.git("ls-files", "-z", "--", *huge)).split("\0") if huge else []
    submodules = [path for path in paths if (repo.root / path / ".git").exists()]
    new_ones = [path for path in submodules if any(other.startswith(f"{path}/") for other in paths)]
    return sorted({*(await unrecorded(repo.root, paths) if paths else ()), *new_ones, *set(huge) - set(tracked)})


async def _with(repo: Repo, onto: str, source: str, paths: Collection[str]) -> str:
    """`onto`, with these files as in `source`."""
    return await repo.commit(await overlay(repo, onto, source, paths), [onto], "Part") if paths else onto


async def only(repo: Repo, span: Span, paths: Collection[str]) -> Span:
    return await _with(repo, span[1], span[0], paths), span[1]


@dataclass
class Without:
    base: str
    gone: list[str]
    """The files that have lost a change of the run's, as after `git stash`."""


async def without(repo: Repo, now: str, changes: Sequence[ev.Changed]) -> Without:
    """The snapshot `now` with the changes taken back. Where later edits are in the way, the old file is taken whole."""
    head, spans = await repo.head(), await spans_of(repo, changes)
    skipped, base, gone = await unlisted(repo, spans), now, set[str]()
    for before, after in reversed(spans):
        before = await _with(repo, before, after, skipped)
        if not (paths := await repo.changed(before, after)):
            continue
        merged = await merge(repo, base, before, after)
        tree = await overlay(repo, merged.tree, before, merged.conflicts) if merged.conflicts else merged.tree
        if absent := paths.keys() - await repo.changed(base, tree):
            again = await merge(repo, now, after, before)
            gone |= absent & (await repo.changed(now, again.tree)).keys() - set(again.conflicts)
        base = await repo.commit(tree, [head] if head else [], "The tree without the run's change")
    return Without(base, sorted(gone))


@dataclass
class Reversal:
    now: str
    """The user's files, with the unlisted ones that are concerned."""
    after: str
    conflicts: list[str]
    left: dict[str, str]
    """Unlisted files that were edited since and stay as they are, each with a commit that has its old version."""


async def reversal(repo: Repo, run: str, spans: Sequence[Span]) -> Reversal:
    """What an undo of the spans would do."""
    now, others = await snapshot(repo, repo.checkout), await unlisted(repo, spans)
    if present := [path for path in others if file_status(repo.root, path)]:
        (now,) = await capture(repo, f"{run}/undo", now, present, repo.root)
    result = Reversal(now, now, [], {})
    for before, after in reversed(spans):
        merged = await merge(repo, result.after, before, after)
        if conflicts := sorted(set(merged.conflicts) - set(others)):
            return Reversal(now, now, conflicts, {})
        changed = await repo.changed(before, after)
        result.left |= dict.fromkeys([*merged.conflicts, *(changed.keys() & result.left.keys())], before)
        tree = await overlay(repo, merged.tree, now, result.left) if result.left else merged.tree
        result.after = await repo.commit(tree, [now], "The tree without the run's change")
    return result


@threaded
def save_copy(repo: Repo, commit: str, path: str, folder: Path) -> Path | None:
    """Writes a file of the commit into `folder`, if it has that file."""
    entry = repo.own.using(GIT_LITERAL_PATHSPECS="1")("ls-tree", "-z", commit, "--", path).split()
    for _, _, content in objects.stream_blobs(repo.own, entry[2:3] if entry[1:2] == ["blob"] else []):
        (copy := folder / commit[:8] / path).parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as file:
            file.writelines(content)
        return copy
    return None
