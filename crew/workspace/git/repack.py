"""Filling crew's object store with just what its runs need: to free it, and to take over from crew 0.1.0."""

import re
import shutil
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from crew.journal import locks
from crew.journal.store import Journal
from crew.workspace.disk import locked, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, lines, threaded
from crew.workspace.git.store import Store, delete_refs, list_refs

_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{40}(?:[0-9a-f]{24})?(?![0-9a-f])")


def prepare(store: Store) -> None:
    """Wait for a `crew gc` that is at work. The first time, take over what 0.1.0 kept in the user's repository."""
    with locked(store.state / "objects.lock"):
        if (done := store.objects / "info/crew").exists():
            return
        (store.objects / "pack").mkdir(parents=True, exist_ok=True)
        if any(store.state.glob("runs/*/*")):
            _take_over(store)
        write_whole(done, "1\n", durable=True)


def _take_over(store: Store) -> None:
    runs = {folder.name for folder in store.state.glob("runs/*")}  # Other worktrees' runs share these refs.
    found = list_refs(store.users, "refs/crew")
    refs = {ref: commit for ref, commit in found.items() if ref.replace("/saved/", "/", 1).split("/")[2] in runs}
    theirs = list_refs(store.users, "refs/heads", "refs/tags", "refs/remotes").values()
    if roots := _whole(store.own, {*refs.values(), *_mentioned(store, store.own)}, theirs):
        _pack(store, roots, theirs)
    kept = {ref: commit for ref, commit in refs.items() if commit in roots}
    store.hold(kept.values())
    store.own("update-ref", "--stdin", stdin=lines(f"update {ref} {commit}" for ref, commit in kept.items()))
    _forget_index(store)
    delete_refs(store.users, refs)


@threaded
def free(store: Store) -> int | None:
    """Remove what no ref and no run needs. Returns how many bytes that freed, or None while a run is running."""
    with locked(store.state / "objects.lock"):
        if any(map(locks.is_held, store.state.glob(f"runs/*/{locks.DRIVER}"))):
            return None
        before, old = _size(store), [*store.objects.glob("??/*"), *store.objects.glob("pack/*")]
        bases = list_refs(store.users, store.bases)
        wanted = {*list_refs(store.own).values(), *_mentioned(store, store.alone())}
        roots = _whole(store.own, wanted, bases.values())
        pack, needed = _pack(store, roots, bases.values()) if roots else ("", set())
        _forget_index(store)
        for file in old:
            if file.stem != f"pack-{pack}":
                file.unlink()
        for folder in store.objects.glob("tmp_*"):
            shutil.rmtree(folder, ignore_errors=True)
        delete_refs(store.own, [ref for ref, commit in list_refs(store.own).items() if commit not in roots])
        delete_refs(store.users, [ref for ref, commit in bases.items() if commit not in needed | roots])
        return max(before - _size(store), 0)


def _mentioned(store: Store, git: Git) -> set[str]:
    """The commits and trees that the journal and the worktrees' records name, of those that `git` sees."""
    records = (*store.state.glob("worktrees/*/home/record.json"), *store.state.glob("worktrees/collected/*.json"))
    ids = {name for record in records for name in _ID.findall(record.read_text())}
    with closing((journal := Journal(store.users.cwd)).db):
        ids.update(name for fact in journal.facts() for name in _ID.findall(fact))
    return {name for name, kind in objects.present(git, ids).items() if kind in ("commit", "tree")}


def _walk(git: Git, roots: Collection[str], theirs: Collection[str], *options: str) -> bytes:
    asked = lines([*roots, *(f"^{name}" for name in theirs)])
    return git.start("rev-list", "--missing=allow-any", *options, "--stdin", stdin=asked)()


def _whole(git: Git, roots: set[str], theirs: Collection[str]) -> set[str]:
    """Those of `roots` whose history is still there. One that is not must not stand in the others' way."""
    try:
        _walk(git, roots, theirs, "--quiet")
    except GitError as error:
        if not re.search("bad object|Could not read|Failed to traverse|unable to parse", str(error)):
            raise
        if len(listed := sorted(roots)) < 2:
            return set()
        return _whole(git, set(listed[::2]), theirs) | _whole(git, set(listed[1::2]), theirs)
    return roots


def _pack(store: Store, roots: set[str], theirs: Collection[str]) -> tuple[str, set[str]]:
    """Pack all that `roots` add to the user's history. Returns the pack's name, and the commits that it builds on."""
    walked = _walk(store.own, roots, theirs, "--boundary").decode().split()
    bases = {name[1:] for name in walked if name.startswith("-")}
    commits = {name for name, kind in objects.present(store.own, roots).items() if kind == "commit"}
    bases |= commits - set(walked)
    refs = lines(f"update {store.bases}/{base} {base}" for base in objects.present(store.users, bases))
    store.users("update-ref", "--stdin", stdin=refs)
    needed = _walk(store.own, roots, bases, "--objects")
    return store.own("pack-objects", "-q", str(store.objects / "pack/pack"), stdin=needed), bases


def _forget_index(store: Store) -> None:
    """It may name objects that no commit holds."""
    (store.state / "checkout/index").unlink(missing_ok=True)


def _size(store: Store) -> int:
    return sum(file.stat().st_size for file in Path(store.objects).glob("*/*"))
