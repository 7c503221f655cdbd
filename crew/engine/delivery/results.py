"""What a user does with a run that is not running: see its change, apply it, undo it."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path

from crew.engine.delivery.apply import Applier, revert, since_undo
from crew.engine.delivery.deliver import installs_needed
from crew.engine.jobs import MergeRejection
from crew.engine.run import NEEDS_GIT
from crew.engine.run_log import Memo, RunLog
from crew.errors import CrewError, Refused
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.journal.workflows import WORKFLOWS
from crew.text import headline, listed
from crew.workspace.git.branches import commit_change
from crew.workspace.git.repo import Repo, open_repo
from crew.workspace.snapshots import backups
from crew.workspace.snapshots.snapshot import snapshot, switch
from crew.workspace.snapshots.write_tree import with_written

_UNDOING: Memo[int] = Memo("undoing")
"""While an undo is under way: how many changes the run has, with that one."""


@dataclass
class FileChanges:
    files: list[str]
    """Those that were written or removed."""
    applied: bool
    """Whether the run's work is now in the user's files."""
    notes: list[str] = field(default_factory=list)


@asynccontextmanager
async def _reopened(root: Path, run_id: str) -> AsyncIterator[tuple[RunLog, Repo, Applier]]:
    """Nothing here runs an agent or a command, so it needs neither valid settings nor trust."""
    journal = Journal(root)
    run = RunLog(journal, journal.state(run_id))
    if (workflow := WORKFLOWS[run.request.workflow]).standalone:
        raise Refused(f"A {run.request.workflow} applies its results itself. To take one back: crew {workflow.undo}")
    with journal.take_over(run_id):
        if not (repo := await open_repo(root)):
            raise Refused(NEEDS_GIT)
        applier = Applier(run, repo)
        await applier.recover()
        yield run, repo, applier


async def span(repo: Repo, state: RunState) -> tuple[str, str] | None:
    """The two commits between which the run's change lies, as far as it has got."""
    delivered = state.delivered
    if delivered and state.status in {"done", "failed"}:
        return delivered.base, delivered.tip
    if "main" in state.tips:
        return state.bases["main"], state.tips["main"]
    if changes := list(dropwhile(lambda change: change.undo, reversed(state.changes)))[::-1]:
        return await revert(repo, changes[-1].after, changes, lambda conflicts: None), changes[-1].after
    return (delivered.base, delivered.tip) if delivered else None


def is_finished(state: RunState) -> bool:
    """Whether nothing is wrong with the work itself. The run may still have failed to apply it."""
    return state.status == "done" or bool(state.delivered and state.delivered.accepted)


async def patch(root: Path, state: RunState, *options: str) -> bytes:
    """`options` are those of `git diff`."""
    repo = await open_repo(root)
    commits = await span(repo, state) if repo else None
    return await repo.patch(*commits, *options) if repo and commits else b""


async def diff(root: Path, state: RunState) -> str:
    return (await patch(root, state, "-p")).decode(errors="replace")


async def apply(root: Path, run_id: str, *, commit: bool = False) -> FileChanges:
    """Merge the run's result into the user's files."""
    async with _reopened(root, run_id) as (run, repo, applier):
        if not (commits := await span(repo, run.state)) or not (files := await repo.changed(*commits)):
            raise Refused(f"Run {run_id} has no change to apply.")
        (base, tip), delivered = commits, run.state.delivered
        before = await snapshot(repo, repo.checkout)
        after = await applier.apply(f"by-hand/{time.time()}", repo.checkout, base, tip)
        if isinstance(after, MergeRejection):
            branch = f" It is on branch {delivered.branch}, to merge by hand." if delivered and delivered.branch else ""
            raise CrewError(
                f"The result conflicts with your edits in: {listed(after.conflicts)}. Nothing was changed.{branch}"
            )
        report = FileChanges(list(await repo.changed(before, after)), applied=True)
        _swap_backups(run, root, report)
        result = delivered or ev.Delivered(base, tip, [], applied=True, verified=False)
        verified = result.verified and result.tip == tip and not await repo.changed(tip, after)
        if result.verified and not verified:
            report.notes.append("Your files differ from those that were checked. Run the checks again.")
        report.notes += installs_needed(root, report.files)
        run.emit(
            replace(result, base=base, tip=tip, files=list(files), applied=True, verified=verified, at=time.time())
        )
        if commit:
            report.notes.append(f"Committed as {(await commit_change(repo, base, tip, _title(run)))[:10]}.")
        return report


def _title(run: RunLog) -> str:
    published = run.state.published.get(run.state.delivered.branch or "") if run.state.delivered else None
    return (published and published.title) or headline(run.request.prompt, 72)


async def undo(root: Path, run_id: str) -> FileChanges:
    """Take back the run's changes, or its last undo. One that was cut short is finished instead."""

    def refuse(conflicts: list[str]) -> None:
        raise CrewError(
            f"The same lines were edited since, in: {listed(conflicts)}. Nothing was changed. "
            f"`crew diff {run_id}` shows what the run did."
        )

    async with _reopened(root, run_id) as (run, repo, applier):
        changes = run.state.changes
        if not changes and not backups.kept(run.folder):
            raise Refused(f"Run {run_id} changed none of your files, so there is nothing to undo.{_other_run(run)}")
        now = await snapshot(repo, repo.checkout)
        now = await with_written(repo, now, [(change.before, change.after) for change in since_undo(changes)])
        if changes and _UNDOING.get(run) == len(changes):
            last = changes[-1]
            redo = not last.undo
            after = await revert(repo, now, [ev.Changed(last.after, last.before)], refuse)
        else:
            redo = bool(changes) and changes[-1].undo
            after = await revert(repo, now, [replace(changes[-1], undo=False)] if redo else changes, refuse)
            _UNDOING.set(run, len(changes) + 1)
            await applier.record(now, after, undo=not redo)
        await switch(repo, repo.checkout, now, after)
        report = FileChanges(list(await repo.changed(now, after)), applied=redo)
        _swap_backups(run, root, report)
        report.notes += installs_needed(root, report.files)
        if run.state.delivered:
            run.emit(replace(run.state.delivered, applied=redo, at=time.time()))
        _UNDOING.set(run, None)
        return report


def _swap_backups(run: RunLog, root: Path, report: FileChanges) -> None:
    for path, swapped in backups.swap(run.folder, root, undo=not report.applied):
        if swapped:
            report.files.append(path)
        else:
            report.notes.append(f"Left {path} as it is: git does not track it, and it was edited since.")


def _other_run(run: RunLog) -> str:
    other = next((name for name in run.journal.runs()[:20] if since_undo(run.journal.state(name).changes)), None)
    return f" The latest that did: crew undo {other}" if other else ""
