"""What a user does with a run that is not running: see its change, apply it, undo it."""

import io
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path
from typing import BinaryIO

from crew.engine.delivery.apply import Applier
from crew.engine.delivery.deliver import installs_needed
from crew.engine.delivery.revert import Span, only, reversal, save_copy, since_undo, spans_of, unlisted, without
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
from crew.workspace.open_files import refuse_in_use
from crew.workspace.snapshots import backups
from crew.workspace.snapshots.snapshot import snapshot, switch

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
        yield run, repo, Applier(run, repo)


async def span(repo: Repo, state: RunState) -> tuple[str, str] | None:
    """The two commits between which the run's change lies, as far as it has got."""
    delivered = state.delivered
    if delivered and state.status in {"done", "failed"}:
        return delivered.base, delivered.tip
    if "main" in state.tips:
        return state.bases["main"], state.tips["main"]
    if changes := list(dropwhile(lambda change: change.undo, reversed(state.changes)))[::-1]:
        return (await without(repo, changes[-1].after, changes)).base, changes[-1].after
    return (delivered.base, delivered.tip) if delivered else None


def is_finished(state: RunState) -> bool:
    """Whether nothing is wrong with the work itself. The run may still have failed to apply it."""
    return state.status == "done" or bool(state.delivered and state.delivered.accepted)


async def write_patch(root: Path, state: RunState, to: BinaryIO, *options: str) -> bool:
    """Returns whether the run changed anything. `options` are those of `git diff`."""
    repo = await open_repo(root)
    commits = await span(repo, state) if repo else None
    return await repo.write_patch(*commits, to, *options) if repo and commits else False


async def diff(root: Path, state: RunState, option: str = "-p") -> str:
    await write_patch(root, state, patch := io.BytesIO(), option)
    return patch.getvalue().decode(errors="replace")


async def apply(root: Path, run_id: str, *, commit: bool = False) -> FileChanges:
    """Merge the run's result into the user's files."""
    async with _reopened(root, run_id) as (run, repo, applier):
        if not (commits := await span(repo, run.state)) or not (files := await repo.changed(*commits)):
            raise Refused(f"Run {run_id} has no change to apply.")
        (base, tip), delivered = commits, run.state.delivered
        before, last = await snapshot(repo, repo.checkout), run.state.changes[-1:]
        after = await applier.apply(f"by-hand/{time.time()}", repo.checkout, base, tip)
        if isinstance(after, MergeRejection):
            branch = f" It is on branch {delivered.branch}, to merge by hand." if delivered and delivered.branch else ""
            raise CrewError(
                f"The result conflicts with your edits in: {listed(after.conflicts)}. Nothing was changed.{branch}"
            )
        report = FileChanges(list(await repo.changed(before, after)), applied=True)
        for undone in [(change.before, change.after) for change in last if change.undo]:
            if others := await unlisted(repo, [undone]):
                await _reverse(run, repo, report, [await only(repo, undone, others)], applier, exact=True)
                _UNDOING.set(run, None)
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
    async with _reopened(root, run_id) as (run, repo, applier):
        changes = list(run.state.changes)
        if not changes and not backups.kept(run.folder):
            raise Refused(f"Run {run_id} changed none of your files, so there is nothing to undo.{_other_run(run)}")
        if is_undoing(run.state):
            last, report = changes[-1], FileChanges([], applied=not changes[-1].undo)
            await _reverse(run, repo, report, [(last.after, last.before)], None, exact=last.exact)
        else:
            report = FileChanges([], applied=bool(changes) and changes[-1].undo)
            changes = [replace(changes[-1], undo=False)] if report.applied else list(since_undo(changes))
            exact = all(change.exact for change in changes)
            await _reverse(run, repo, report, await spans_of(repo, changes), applier, exact=exact)
        _swap_backups(run, root, report)
        report.notes += installs_needed(root, report.files)
        if run.state.delivered:
            run.emit(replace(run.state.delivered, applied=report.applied, at=time.time()))
        _UNDOING.set(run, None)
        return report


def is_undoing(state: RunState) -> bool:
    """Whether an undo was cut short."""
    return bool(state.changes) and state.memos.get(_UNDOING.name) == len(state.changes)


async def _reverse(
    run: RunLog, repo: Repo, report: FileChanges, spans: list[Span], applier: Applier | None, *, exact: bool
) -> None:
    """Take the spans back in the user's files. With no `applier`, that is recorded already."""
    plan = await reversal(repo, run.id, spans)
    if plan.conflicts:
        raise CrewError(
            f"The same lines were edited since, in: {listed(plan.conflicts)}. Nothing was changed. "
            f"`crew diff {run.id}` shows what the run did."
        )
    refuse_in_use(repo.root, await repo.changed(plan.now, plan.after))
    for path, commit in plan.left.items():
        copy = await save_copy(repo, commit, path, run.folder / "files")
        where = f" Its other version is in {copy}" if copy else ""
        report.notes.append(f"Left {path} as it is: git does not track it, and it was edited since.{where}")
    if applier:
        _UNDOING.set(run, len(run.state.changes) + 1)
        await applier.record(plan.now, plan.after, undo=not report.applied, exact=exact)
    await switch(repo, repo.checkout, plan.now, plan.after, exact=exact)
    report.files += await repo.changed(plan.now, plan.after)


def _swap_backups(run: RunLog, root: Path, report: FileChanges) -> None:
    for path, swapped in backups.swap(run.folder, root, undo=not report.applied):
        if swapped:
            report.files.append(path)
        else:
            report.notes.append(f"Left {path} as it is: git does not track it, and it was edited since.")


def _other_run(run: RunLog) -> str:
    other = next((name for name in run.journal.runs()[:20] if since_undo(run.journal.state(name).changes)), None)
    return f" The latest that did: crew undo {other}" if other else ""
