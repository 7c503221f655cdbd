"""The one step that hands a result over, for every workflow: the branch, the apply, the commit and the record."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from crew.engine.jobs import MergeRejection
from crew.engine.run import Run
from crew.engine.verify.accept import UNAPPROVED, Candidate, check, is_verified
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import clip, headline, listed
from crew.workspace.git.branches import commit_change, left_behind, publish
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.installs import install_commands

SWITCHED = "You have switched to another branch since the run began."


class FailsAsApplied(CrewError):
    """The result is in the user's files, and fails its checks there."""


async def deliver(run: Run, candidate: Candidate, *, since: str | None = None) -> None:
    """With `since`, the candidate is one of several results of a run that commits them itself, on `candidate.branch`.
    The run's record then covers all from that commit."""
    repo, own = run.repo, not candidate.nested and not since
    if own and not candidate.applied:
        if not await keep_on_branch(run, candidate):
            return
        if not run.request.apply:
            if candidate.checks.all and await repo.git("status", "--porcelain", "--ignore-submodules=dirty"):
                run.warn("The checks ran with your uncommitted edits, which the branch leaves out.")
            return
    if not candidate.applied:
        await _apply(run, candidate, "Switch back, or stay, and run `crew apply`." if own else "Switch back and retry.")
    if candidate.nested:
        return
    try:
        await _check_as_applied(run, candidate, since)
    finally:
        await report(run, candidate, since)
    changed = await repo.changed(candidate.base, candidate.tip)
    for advice in installs_needed(repo.root, changed):
        run.warn(advice)
    if candidate.verdict and candidate.verdict.problem:
        raise FailsAsApplied(
            "The result is applied, but together with the edits that you made meanwhile it fails its checks. "
            f"`crew undo` takes it back.\n{clip(candidate.verdict.problem, 3000)}"
        )
    if own and changed and run.request.commit:
        await _commit(run, candidate)


async def _apply(run: Run, candidate: Candidate, remedy: str) -> None:
    if not candidate.nested and await left_behind(run.repo, candidate.base):
        raise CrewError(f"{SWITCHED} {remedy}")
    undos = sum(change.undo for change in run.state.changes)  # After each, the result has to be applied anew.
    key = f"{candidate.key}/{candidate.tip}" + (f"/{undos}" if undos else "")
    applied = await run.applier.apply(key, candidate.checkout, candidate.base, candidate.tip)
    if isinstance(applied, MergeRejection):
        raise CrewError(f"The result conflicts with edits made meanwhile in: {', '.join(applied.conflicts)}.")
    candidate.applied = True


async def _check_as_applied(run: Run, candidate: Candidate, since: str | None) -> None:
    """The checks run again unless the user's files are those that were judged. An approval holds for the tip."""
    verdict, now = await _verdict_on_tip(run, candidate), await snapshot(run.repo, candidate.checkout)
    edited = [path for path in await run.repo.changed(candidate.tip, now) if not path.startswith(".crew/")]
    if verdict and not (edited and candidate.checks.all):
        return
    if edited:
        run.emit(ev.Notice("Your files changed during the run, so the checks run again on the result as applied."))
    candidate.verdict = None
    await report(run, candidate, since)
    again = await check(run, candidate, now if edited else candidate.tip)
    verdict = verdict or replace(again, tree=await run.repo.tree_of(candidate.tip))
    candidate.verdict = replace(verdict, checks=again.checks, tests=again.tests, problem=again.problem)


async def _commit(run: Run, candidate: Candidate) -> None:
    async def commit() -> str:
        if await run.repo.git("branch", "--show-current") != run.state.branch:
            raise CrewError(
                f"{SWITCHED} The result is in your files, and not committed. "
                "Switch back, or stay, and run `crew apply --commit`."
            )
        if candidate.gone:
            raise CrewError(f"Nothing was committed, because the change to {listed(candidate.gone)} is missing.")
        return await commit_change(run.repo, candidate.base, candidate.tip, headline(candidate.title, 72))

    run.emit(ev.Notice(f"Committed as {(await run.step(f'committed/{candidate.key}', commit))[:10]}."))


async def keep_on_branch(run: Run, candidate: Candidate) -> str | None:
    repo = run.repo
    if await repo.changed(candidate.base, candidate.tip):
        name = f"crew/{run.id}-{candidate.key}" if candidate.nested else f"crew/{run.id}"
        # A worktree's snapshot descends from the user's uncommitted files, which a branch's history must not hold.
        head = await (repo.parent(candidate.base) if candidate.checkout.is_users else repo.head())
        title, ours = headline(candidate.title, 72), [each.commit for each in run.state.published.values()]
        made = await publish(repo, name, head, candidate.base, candidate.tip, title, ours)
        candidate.branch = made.branch
        run.emit(ev.BranchPublished(made.branch, made.commit, title))
        if made.borrowed:
            run.warn(f"Branch {made.branch} includes your uncommitted work in: {listed(made.borrowed)}")
    await report(run, candidate)
    return candidate.branch


async def report(run: Run, candidate: Candidate, since: str | None = None) -> None:
    """Record the candidate as the run's result so far. Nothing else calls a result verified."""
    if candidate.nested:
        return
    base, verdict = since or candidate.base, await _verdict_on_tip(run, candidate)
    files = list(await run.repo.changed(base, candidate.tip))
    result = ev.Delivered(base, candidate.tip, files, candidate.applied and bool(files), False, candidate.branch)
    if verdict:
        judged = await run.repo.changed(candidate.base, candidate.tip) if candidate.earlier else {}
        left = {path for each in candidate.earlier for path in each.unchecked if path in files and path not in judged}
        verdict = replace(verdict, unchecked=sorted({*verdict.unchecked, *left}))
        # The user may have let an earlier result through that had lost tests.
        let_through = any(UNAPPROVED in each.findings for each in candidate.earlier)
        verified = is_verified(verdict) and not let_through and not candidate.gone
        found = {name: getattr(verdict, name) for name in ("accepted", "checks", "tests", "evidence", "unchecked")}
        result = replace(result, verified=verified, **found)
    run.emit(result)


async def _verdict_on_tip(run: Run, candidate: Candidate) -> ev.Verdict | None:
    verdict = candidate.verdict
    return verdict if verdict and verdict.tree == await run.repo.tree_of(candidate.tip) else None


def installs_needed(root: Path, files: Iterable[str]) -> list[str]:
    return [f"Dependencies changed. To install them in your tree, run: {run}" for run in install_commands(root, files)]
