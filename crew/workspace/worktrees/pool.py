"""The project's pool of worktrees, which several crew processes share.

A worktree is taken while its record names an owner, which outlasts processes, or while someone holds its `.use` lock,
which does not. Worktrees are chosen under `pool.lock`, and set up outside it.
Checks have worktrees of their own, in which no agent ever works.
"""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from crew.paths import project_state
from crew.workspace.checkout import Checkout
from crew.workspace.disk import locked, remove, try_lock, write_whole
from crew.workspace.git import objects
from crew.workspace.git.command import Git, threaded
from crew.workspace.git.repo import Repo
from crew.workspace.git.store import delete_refs
from crew.workspace.worktrees.worktree import (
    WorktreeRecord,
    commit_files,
    locked_git,
    read_record,
    save_left_out,
    sync_files,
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
            number = _number_of(owner, records)
            if number is None:
                receipt = self._receipt(owner)
                was = json.loads(receipt.read_bytes()) if receipt.exists() else {}
                record = WorktreeRecord.new(was.get("base", commit), was.get("work", ""), owner=owner)
                number = self._assign(records, record, was.get("slot"))
                self._forget(owner)
            elif records[number].parked:
                self._set_parked(number, owner, "")
        return self._ready(number)

    @threaded
    def park(self, owner: str, commit: str) -> None:
        """All the owner's work is in `commit`. Until its next `claim`, which restores that, another may take over."""
        with locked(self.folder / "pool.lock"):
            number = _number_of(owner, self._records())
            if number is not None and not self.aside(owner).exists():
                self._set_parked(number, owner, commit)

    def base(self, checkout: Checkout) -> str:
        return read_record(checkout.home).base

    @threaded
    def rebase(self, checkout: Checkout, commit: str, tree: str) -> None:
        """The base becomes `commit` and the files `tree`. Ignored files stay."""
        with locked_git(self.repo, checkout) as git:
            record = read_record(checkout.home)
            record.base, record.pending = commit, tree
            write_record(checkout.home, record)
            sync_files(self.repo, checkout, git)

    @threaded
    def release(self, owner: str, *, save: bool = False) -> str | None:
        """Free the owner's worktree. With `save`, its work first goes to a ref, which is returned."""
        ref = None
        with ExitStack() as choosing:
            choosing.enter_context(locked(self.folder / "pool.lock"))  # If it is parked, another may be taking it over.
            if (number := _number_of(owner, self._records())) is not None:
                with locked_git(self.repo, checkout := self._checkout(number)) as git:
                    record = read_record(checkout.home)
                    if not record.parked:
                        choosing.close()
                    if record.owner == owner:
                        ref = self._save(checkout, git, record)[0] if save else None
                        write_record(checkout.home, WorktreeRecord(base=record.base))
        kept = self._forget(owner, keep_ref=save)
        return ref or (kept if save else None)

    def held(self, run: str) -> list[str]:
        """The run's owners, those whose worktree was collected included."""
        owners = {record.owner for record in self._records().values()}
        owners |= {json.loads(receipt.read_bytes())["owner"] for receipt in self.folder.glob("collected/*.json")}
        return sorted(owner for owner in owners if owner.startswith(f"{run}/"))

    def aside(self, owner: str) -> Path:
        """Where the files of an owner's that no commit can take are kept."""
        return self.folder.parent / "left-out" / _ref_safe(owner)

    def borrow(self, commit: str) -> AbstractAsyncContextManager[Checkout]:
        """A worktree for checks, with exactly the files of `commit`, and the build output of the last that it had."""
        return self._borrow(commit, shared=False)

    def reading(self, commit: str) -> AbstractAsyncContextManager[Checkout]:
        """A worktree that all readers of `commit` share."""
        return self._borrow(commit, shared=True)

    @threaded
    def collect(self, is_live: Callable[[str], bool]) -> list[tuple[str, str | None]]:
        """Remove every worktree that is not in use. Returns each one's owner, and the ref with its unlanded work."""
        removed = []
        for number in self._records():
            checkout = self._checkout(number)
            with locked(self.folder / "pool.lock"):
                record = read_record(checkout.home)
                if self._in_use(number) or (record.owner and is_live(record.owner.partition("/")[0])):
                    continue
                with locked_git(self.repo, checkout) as git:
                    ref, work = self._save(checkout, git, record) if record.owner else (None, "")
                    removed.append((record.owner, ref))
                    if record.owner:
                        self._write_receipt(number, record, work, ref)
                    trash = self.folder / f"trash-{os.urandom(8).hex()}"
                    if checkout.home.parent.exists():
                        checkout.home.parent.rename(trash)
        with locked(self.folder / "collect.lock"):
            for trash in self.folder.glob("trash-*"):
                remove(trash)
        return removed

    @asynccontextmanager
    async def _borrow(self, commit: str, *, shared: bool) -> AsyncIterator[Checkout]:
        with ExitStack() as stack:
            yield await self._acquire(stack, commit, shared)

    @threaded
    def _acquire(self, stack: ExitStack, commit: str, shared: bool) -> Checkout:
        with locked(self.folder / "pool.lock"):
            records = self._records()
            read = (number for number, record in records.items() if shared and record.shared and record.base == commit)
            number = next(filter(self._in_use, read), None) or self._assign(
                records, WorktreeRecord.new(commit, shared=shared, for_checks=not shared)
            )
            fcntl.flock(stack.enter_context((self.folder / f"{number}.use").open("a")), fcntl.LOCK_SH)
        return self._ready(number)

    def _assign(self, records: dict[int, WorktreeRecord], record: WorktreeRecord, wanted: int | None = None) -> int:
        """Give this record to a free worktree, preferably a near one, or else to a parked or a new one."""

        def nearness(number: int) -> tuple[bool, bool, float]:
            index = self._checkout(number).home / "index"
            return number == wanted, records[number].base == record.base, index.stat().st_mtime if index.exists() else 0

        alike = [number for number in records if records[number].for_checks == record.for_checks]
        alike.sort(key=nearness, reverse=True)
        free = (number for number in alike if not records[number].owner and not self._in_use(number))
        parked = (number for number in reversed(alike) if records[number].parked)
        unmade = (number for number in count(1) if number not in records)
        number = wanted if wanted and wanted not in records else next(chain(free, parked, unmade))
        with locked_git(self.repo, checkout := self._checkout(number)):
            if (last := records.get(number)) and last.parked:
                self._write_receipt(number, last, last.parked, self._keep(last.owner, last.parked))
            write_record(checkout.home, record)
        return number

    def _set_parked(self, number: int, owner: str, commit: str) -> None:
        with locked_git(self.repo, checkout := self._checkout(number)):
            record = read_record(checkout.home)
            if record.owner == owner and record.parked != commit:
                write_record(checkout.home, replace(record, parked=commit))

    def _write_receipt(self, number: int, record: WorktreeRecord, work: str, ref: str | None) -> None:
        receipt = {"owner": record.owner, "slot": number, "base": record.base, "work": work, "ref": ref}
        write_whole(self._receipt(record.owner), json.dumps(receipt | {"parked": work == record.parked}), durable=True)

    def _forget(self, owner: str, *, keep_ref: bool = False) -> str | None:
        """Removes the owner's receipt, and returns its ref. One that only held parked work goes with it."""
        if not (receipt := self._receipt(owner)).exists():
            return None
        was = json.loads(receipt.read_bytes())
        receipt.unlink(missing_ok=True)
        if was.get("parked") and was["ref"] and not keep_ref:
            delete_refs(self.repo.own, [was["ref"]])
        return str(was["ref"]) if was["ref"] else None

    def _keep(self, owner: str, work: str) -> str:
        ref = f"refs/crew/saved/{_ref_safe(owner)}-{work[:8]}"
        self.repo.store.keep(ref, work)
        return ref

    def _ready(self, number: int) -> Checkout:
        with locked_git(self.repo, checkout := self._checkout(number)) as git:
            return self._checkout(number, sync_files(self.repo, checkout, git).generation)

    def _save(self, checkout: Checkout, git: Git, record: WorktreeRecord) -> tuple[str | None, str]:
        """The ref and the commit of an owner's work, if there is any."""
        if record.pending:
            tree = objects.tree_of(git, record.pending)
            work = self.repo.store.commit(tree, [record.base], "Snapshot")
        elif checkout.path.is_dir():
            work, left_out = commit_files(self.repo, checkout, git, record, thorough=True)
            save_left_out(checkout, left_out, self.aside(record.owner))
        else:
            return None, ""
        if not objects.changes(git, record.base, work):
            return None, ""
        return self._keep(record.owner, work), work

    def _in_use(self, number: int) -> bool:
        with (self.folder / f"{number}.use").open("a") as file:
            if not try_lock(file.fileno()):
                return True
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough while another thread is starting a process
            return False

    def _records(self) -> dict[int, WorktreeRecord]:
        return {int(path.name): read_record(path / "home") for path in self.folder.iterdir() if path.name.isdigit()}

    def _checkout(self, number: int, generation: str = "") -> Checkout:
        folder = self.folder / str(number)
        return Checkout(folder / "tree", self.repo.root, folder / "home", number, generation)

    def _receipt(self, owner: str) -> Path:
        """Says what became of the work of an owner whose worktree was collected or taken over."""
        return self.folder / "collected" / f"{hashlib.sha256(os.fsencode(owner)).hexdigest()[:32]}.json"


def _ref_safe(owner: str) -> str:
    return re.sub(r"[^A-Za-z0-9_/-]", "-", owner)


def _number_of(owner: str, records: dict[int, WorktreeRecord]) -> int | None:
    return next((number for number, record in records.items() if record.owner == owner), None)
