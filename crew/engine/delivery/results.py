"""What a user does with a run that is not at work: see its change, apply it, undo it."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path

from crew.config.load import Config
from crew.config.settings import Settings
from crew.engine.delivery.apply import Recorder, apply_change, record, revert, standing
from crew.engine.delivery.deliver import ACCEPTED, TITLE, installs_needed
from crew.engine.jobs import MergeRejection
from crew.engine.run import Run
from crew.errors import CrewError, Refused
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.text import headline, listed
from crew.workspace.git.branches import commit_change
from crew.workspace.git.repo import Repo, open_repo
from crew.workspace.snapshots import backups
from crew.workspace.snapshots.snapshot import snapshot, switch

UNDOING = "undoing"
"""While an undo is under way: how many changes the run has, with that one."""


@dataclass
class Report:
    files: list[str]
    """Those that were written or removed."""
    applied: bool
    """Whether the run's work is now in the user's files."""
    notes: list[str] = field(default_factory=list)


@asynccontextmanager
async def _reopened(root: Path, run_id: str) -> AsyncIterator[Run]:
    journal = Journal(root)
    state = journal.state(run_id)
    if state.request.workflow == "project":
        raise Refused("A project applies each phase itself. To take one back: crew project action rollback-phase")
    with journal.take_over(run_id):
        # Nothing here runs an agent or a command, so it needs neither valid settings nor trust.
        run = Run(journal, state, Config(root, Settings(), {}))
        run.found_repo = await open_repo(root)
        await run.one(Recorder).recover()
        yield run


async def span(repo: Repo, state: RunState) -> tuple[str, str] | None:
    """The two commits between which the run's change lies, as far as it has got."""
    delivered = state.delivered
    if delivered and state.status in {"done", "failed"}:
        return delivered.base, delivered.tip
    if "main" in state.tips:
        return state.saved["main/base"], state.tips["main"]
    if changes := list(dropwhile(lambda change: change.undo, reversed(state.changes)))[::-1]:
        return await revert(repo, changes[-1].after, changes, lambda conflicts: None), changes[-1].after
    return (delivered.base, delivered.tip) if delivered else None


def is_finished(state: RunState) -> bool:
    """Whether nothing is wrong with the work itself. The run may still have failed to apply it."""
    return state.status == "done" or bool(state.delivered and state.delivered.tip == state.saved.get(ACCEPTED))


async def patch(root: Path, state: RunState, *options: str) -> bytes:
    """`options` are those of `git diff`."""
    repo = await open_repo(root)
    commits = await span(repo, state) if repo else None
    return await repo.patch(*commits, *options) if repo and commits else b""


async def diff(root: Path, state: RunState) -> str:
    return (await patch(root, state, "-p")).decode(errors="replace")


async def apply(root: Path, run_id: str, *, commit: bool = False) -> Report:
    """Merge the run's result into the user's files."""
    async with _reopened(root, run_id) as run:
        if not (commits := await span(run.repo, run.state)) or not (files := await run.repo.changed(*commits)):
            raise Refused(f"Run {run_id} has no change to apply.")
        (base, tip), delivered = commits, run.state.delivered
        before = await snapshot(run.repo, run.checkout)
        after = await apply_change(run, f"by-hand/{time.time()}", run.checkout, base, tip)
        if isinstance(after, MergeRejection):
            branch = f" It is on branch {delivered.branch}, to merge by hand." if delivered and delivered.branch else ""
            raise CrewError(
                f"The result conflicts with your edits in: {listed(after.conflicts)}. Nothing was changed.{branch}"
            )
        report = Report(list(await run.repo.changed(before, after)), applied=True)
        _swap_originals(run, report)
        result = delivered or ev.Delivered(base, tip, [], applied=True, verified=False)
        verified = result.verified and result.tip == tip and not await run.repo.changed(tip, after)
        if result.verified and not verified:
            report.notes.append("Your files differ from those that were checked. Run the checks again.")
        report.notes += installs_needed(run, report.files)
        run.emit(
            replace(result, base=base, tip=tip, files=list(files), applied=True, verified=verified, at=time.time())
        )
        if commit:
            report.notes.append(f"Committed as {(await commit_change(run.repo, base, tip, _title(run)))[:10]}.")
        return report


def _title(run: Run) -> str:
    return str(run.state.saved.get(TITLE) or headline(run.request.prompt, 72))


async def undo(root: Path, run_id: str) -> Report:
    """Take back the run's changes, or its last undo. One that was cut short is finished instead."""

    def refuse(conflicts: list[str]) -> None:
        raise CrewError(
            f"The same lines were edited since, in: {listed(conflicts)}. Nothing was changed. "
            f"`crew diff {run_id}` shows what the run did."
        )

    async with _reopened(root, run_id) as run:
        changes = run.state.changes
        if not changes and not backups.kept(run.folder):
            raise Refused(f"Run {run_id} changed none of your files, so there is nothing to undo.{_other_run(run)}")
        now = await snapshot(run.repo, run.checkout)
        if changes and run.state.saved.get(UNDOING) == len(changes):
            last = changes[-1]
            redo = not last.undo
            after = await revert(run.repo, now, [ev.Changed(last.after, last.before)], refuse)
        else:
            redo = bool(changes) and changes[-1].undo
            after = await revert(run.repo, now, [replace(changes[-1], undo=False)] if redo else changes, refuse)
            run.emit(ev.Saved(UNDOING, len(changes) + 1))
            await record(run, now, after, undo=not redo)
        await switch(run.repo, run.checkout, now, after)
        report = Report(list(await run.repo.changed(now, after)), applied=redo)
        _swap_originals(run, report)
        report.notes += installs_needed(run, report.files)
        if run.state.delivered:
            run.emit(replace(run.state.delivered, applied=redo, at=time.time()))
        run.emit(ev.Saved(UNDOING, None))
        return report


def _swap_originals(run: Run, report: Report) -> None:
    for path, swapped in backups.swap(run.folder, run.config.root, undo=not report.applied):
        if swapped:
            report.files.append(path)
        else:
            report.notes.append(f"Left {path} as it is: git does not track it, and it was edited since.")


def _other_run(run: Run) -> str:
    other = next((name for name in run.journal.runs()[:20] if standing(run.journal.state(name).changes)), None)
    return f" The latest that did: crew undo {other}" if other else ""
