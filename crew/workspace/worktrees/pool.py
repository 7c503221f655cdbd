"""The project's pool of worktrees, which several crew processes share.

A slot is taken while its record names an owner, which outlasts processes, or while someone holds its `.use` lock,
which does not. Slots are chosen under `pool.lock`, and set up outside it.
"""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path

from crew.paths import project_state
from crew.workspace.disk import locked, remove, try_lock, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git, threaded
from crew.workspace.git.repo import Repo
from crew.workspace.worktrees.checkout import Checkout
from crew.workspace.worktrees.worktree import (
    Record,
    commit_files,
    read_record,
    set_aside,
    settle,
    working_on,
    write_record,
)


class Pool:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.folder = project_state(repo.root) / "worktrees"
        (self.folder / "collected").mkdir(parents=True, exist_ok=True)

    @threaded
    def claim(self, owner: str, commit: str) -> Checkout:
        """The owner's worktree as it left it, or else a wiped one at `commit`."""
        with locked(self.folder / "pool.lock"):
            records = self._records()
            slot = _slot_of(owner, records)
            if slot is None:
                note = self._note(owner)
                was = json.loads(note.read_bytes()) if note.exists() else {}
                record = Record.new(was.get("base", commit), was.get("work", ""), owner=owner)
                slot = self._take(records, record, was.get("slot"))
                note.unlink(missing_ok=True)
        return self._ready(slot)

    def base(self, checkout: Checkout) -> str:
        return read_record(checkout.home).base

    @threaded
    def rebase(self, checkout: Checkout, commit: str, tree: str) -> None:
        """The base becomes `commit` and the files `tree`. Ignored files stay."""
        with working_on(self.repo, checkout) as git:
            record = read_record(checkout.home)
            record.base, record.pending = commit, tree
            write_record(checkout.home, record)
            settle(self.repo, checkout, git)

    @threaded
    def release(self, owner: str, *, save: bool = False) -> str | None:
        """Free the owner's worktree. With `save`, its work first goes to a ref, which is returned."""
        ref = None
        if (slot := _slot_of(owner, self._records())) is not None:
            checkout = self._checkout(slot)
            with working_on(self.repo, checkout) as git:
                record = read_record(checkout.home)
                if record.owner == owner:
                    ref = self._save(checkout, git, record)[0] if save else None
                    write_record(checkout.home, Record(base=record.base))
        if (note := self._note(owner)).exists():
            ref = ref or (json.loads(note.read_bytes())["ref"] if save else None)
            note.unlink(missing_ok=True)
        return ref

    def held(self, run: str) -> list[str]:
        """The run's owners, those whose worktree was collected included."""
        owners = {record.owner for record in self._records().values()}
        owners |= {json.loads(note.read_bytes())["owner"] for note in self.folder.glob("collected/*.json")}
        return sorted(owner for owner in owners if owner.startswith(f"{run}/"))

    def aside(self, owner: str) -> Path:
        """Where the files of an owner's that no commit can take are kept."""
        return self.folder.parent / "left-out" / _fit_for_a_ref(owner)

    def borrow(self, commit: str) -> AbstractAsyncContextManager[Checkout]:
        """A wiped worktree for one check."""
        return self._lend(commit, shared=False)

    def reading(self, commit: str) -> AbstractAsyncContextManager[Checkout]:
        """A worktree that all readers of `commit` share."""
        return self._lend(commit, shared=True)

    @threaded
    def collect(self, is_live: Callable[[str], bool]) -> list[tuple[str, str | None]]:
        """Remove every worktree that is not in use. Returns each one's owner, and the ref with its unlanded work."""
        removed = []
        for slot in self._records():
            checkout = self._checkout(slot)
            with locked(self.folder / "pool.lock"):
                record = read_record(checkout.home)
                if self._in_use(slot) or (record.owner and is_live(record.owner.partition("/")[0])):
                    continue
                with working_on(self.repo, checkout) as git:
                    ref, work = self._save(checkout, git, record) if record.owner else (None, "")
                    removed.append((record.owner, ref))
                    if record.owner:
                        note = {"owner": record.owner, "slot": slot, "base": record.base, "work": work, "ref": ref}
                        write_whole(self._note(record.owner), json.dumps(note), durable=True)
                    trash = self.folder / f"trash-{os.urandom(8).hex()}"
                    if checkout.home.parent.exists():
                        checkout.home.parent.rename(trash)
        with locked(self.folder / "collect.lock"):
            for trash in self.folder.glob("trash-*"):
                remove(trash)
        return removed

    @asynccontextmanager
    async def _lend(self, commit: str, *, shared: bool) -> AsyncIterator[Checkout]:
        with ExitStack() as stack:
            yield await self._use(stack, commit, shared)

    @threaded
    def _use(self, stack: ExitStack, commit: str, shared: bool) -> Checkout:
        with locked(self.folder / "pool.lock"):
            records = self._records()
            read = (slot for slot, record in records.items() if shared and record.shared and record.base == commit)
            slot = next(filter(self._in_use, read), None) or self._take(records, Record.new(commit, shared=shared))
            fcntl.flock(stack.enter_context((self.folder / f"{slot}.use").open("a")), fcntl.LOCK_SH)
        return self._ready(slot)

    def _take(self, records: dict[int, Record], record: Record, wanted: int | None = None) -> int:
        """Give a free slot this record: the one wanted, or one at the same commit, or the one that was set last."""

        def nearness(slot: int) -> tuple[bool, bool, float]:
            index = self._checkout(slot).home / "index"
            return slot == wanted, records[slot].base == record.base, index.stat().st_mtime if index.exists() else 0

        unowned = sorted((slot for slot in records if not records[slot].owner), key=nearness, reverse=True)
        unmade = (slot for slot in count(1) if slot not in records)
        free = (slot for slot in unowned if not self._in_use(slot))
        slot = wanted if wanted and wanted not in records else next(free, None) or next(unmade)
        with working_on(self.repo, checkout := self._checkout(slot)):
            write_record(checkout.home, record)
        return slot

    def _ready(self, slot: int) -> Checkout:
        with working_on(self.repo, checkout := self._checkout(slot)) as git:
            return self._checkout(slot, settle(self.repo, checkout, git).tenancy)

    def _save(self, checkout: Checkout, git: Git, record: Record) -> tuple[str | None, str]:
        """The ref and the commit of an owner's work, if there is any."""
        if record.pending:
            tree = objects.tree_of(git, record.pending)
            work = objects.commit_tree(git, tree, [record.base], "Snapshot")
        elif checkout.path.is_dir():
            work, left_out = commit_files(checkout, git, record, thorough=True)
            set_aside(checkout, left_out, self.aside(record.owner))
        else:
            return None, ""
        if not objects.changes(git, record.base, work):
            return None, ""
        ref = f"refs/crew/saved/{_fit_for_a_ref(record.owner)}-{work[:8]}"
        self.repo.write_ref(ref, "update-ref", ref, work)
        return ref, work

    def _in_use(self, slot: int) -> bool:
        with (self.folder / f"{slot}.use").open("a") as file:
            if not try_lock(file.fileno()):
                return True
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough while another thread is starting a process
            return False

    def _records(self) -> dict[int, Record]:
        return {int(path.name): read_record(path / "home") for path in self.folder.iterdir() if path.name.isdigit()}

    def _checkout(self, slot: int, tenancy: str = "") -> Checkout:
        folder = self.folder / str(slot)
        return Checkout(folder / "tree", self.repo.root, folder / "home", slot, tenancy)

    def _note(self, owner: str) -> Path:
        """Where `collect` says what became of an owner's worktree."""
        return self.folder / "collected" / f"{hashlib.sha256(os.fsencode(owner)).hexdigest()[:32]}.json"


def _fit_for_a_ref(owner: str) -> str:
    return re.sub(r"[^A-Za-z0-9_/-]", "-", owner)


def _slot_of(owner: str, records: dict[int, Record]) -> int | None:
    return next((slot for slot, record in records.items() if record.owner == owner), None)
