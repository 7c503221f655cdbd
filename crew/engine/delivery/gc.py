"""Freeing what old runs hold, without losing work that was never applied."""

import shlex
import time
from collections.abc import Collection
from pathlib import Path

from crew.journal.state import RunState, TaskState
from crew.journal.store import Journal
from crew.workspace.disk import remove
from crew.workspace.git import repack
from crew.workspace.git.repo import Repo, open_repo
from crew.workspace.inplace.tree import remove_idle
from crew.workspace.sandbox.caches import package_caches
from crew.workspace.worktrees.pool import Pool


async def collect(root: Path, days: float, discard: Collection[str] = ()) -> list[str]:
    """Returns a line for each thing that was removed or kept. The runs in `discard` go, whatever they hold."""
    journal, repo = Journal(root), await open_repo(root)
    lines = await _free_worktrees(Pool(repo), journal, discard) if repo else []
    for run in journal.runs():
        if journal.is_live(run):
            lines.append(f"Kept run {run}, which is running.")
            continue
        state = journal.state(run)
        if repo and (run in discard or (state.delivered and state.delivered.applied)):
            lines += await _drop_branches(repo, state, every=run in discard)
        if run not in discard and time.time() - state.updated < days * 86400:
            continue
        if run not in discard and (reason := _worth_keeping(state)):
            lines.append(f"Kept run {run}, which {reason}. To remove it all the same: crew gc --discard {run}")
            continue
        with journal.take_over(run):
            if repo:
                await _forget(repo, run, saved_work=run in discard)
            journal.delete(run)
        lines.append(f"Removed run {run}.")
    if repo and (freed := await repack.free(repo.store) or 0) >= 100_000:
        lines.append(f"Freed {freed / 1e6:.1f} MB of snapshots.")
    if package_caches(root).exists() and not any(map(journal.is_live, journal.runs())):
        remove(package_caches(root))
        lines.append("Removed the project's package caches.")
    return lines


async def _free_worktrees(pool: Pool, journal: Journal, discard: Collection[str]) -> list[str]:
    removed = await pool.collect(journal.is_live)
    count = len(removed) + remove_idle(pool.repo.root)
    lines = [f"Removed {count} worktree{'s' * (count > 1)}."] if count else []
    for owner, ref in removed:
        if owner and owner.partition("/")[0] not in discard:
            if ref:
                show = shlex.join(["git", f"--git-dir={pool.repo.store.git_dir}", "show", ref])
                lines.append(f"Saved {owner}'s unfinished work, which `crew resume` restores. See it: {show}")
            if pool.aside(owner).exists():
                lines.append(f"Files of {owner} that no commit can take are in {pool.aside(owner)}")
    return lines


def _worth_keeping(state: RunState) -> str | None:
    result = state.delivered
    if state.request.standalone:
        return f"holds a {state.request.workflow}"
    if state.status == "waiting":
        return "waits for an answer"
    if result and result.applied:
        unfinished = state.status != "done" and any(t.parent and _is_unfinished(t) for t in state.tasks.values())
    else:
        unfinished = bool(result.files if result else state.tips) or any(map(_is_unfinished, state.tasks.values()))
    return f"has work that is not applied (see `crew diff {state.id}`)" if unfinished else None


def _is_unfinished(task: TaskState) -> bool:
    return bool(task.writes and task.started and task.status != "done")


async def _forget(repo: Repo, run: str, *, saved_work: bool) -> None:
    pool = Pool(repo)
    for owner in pool.held(run):
        await pool.release(owner)
    await repo.drop(run)
    if saved_work:
        await repo.drop(f"saved/{run}")
        remove(pool.aside(run))


async def _drop_branches(repo: Repo, state: RunState, *, every: bool) -> list[str]:
    """Only as crew left them: a branch that the user has checked out or added to is theirs."""
    lines = []
    for branch, commit in ((each.branch, each.commit) for each in state.published.values()):
        if every or (state.delivered and branch == state.delivered.branch):
            found = await repo.git("for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{branch}")
            if found.strip() == commit:
                await repo.git("update-ref", "-d", f"refs/heads/{branch}", commit)
                lines.append(f"Removed branch {branch}, which was at {commit[:10]}.")
    return lines
