"""Handing a result over: the branch, the three-way apply, the commit, and the record of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from crew.engine.delivery.apply import apply_change
from crew.engine.executor import describe
from crew.engine.jobs import CheckResult, MergeRejection
from crew.engine.run import Run
from crew.engine.verify.checks import Checks
from crew.errors import CrewError
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.text import clip, headline
from crew.workspace.git.branches import commit_change, left_behind, publish
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.checkout import Checkout
from crew.workspace.worktrees.toolchains import install_commands

TITLE = "title"
HOLLOW = "hollow"
"""A tree whose checks count for nothing, since tests were silenced without approval."""
ACCEPTED = "accepted"
"""The tip that passed every check and review, whether or not it could be applied."""


@dataclass
class Outcome:
    key: str
    title: str
    checkout: Checkout
    base: str
    tip: str
    nested: bool = False
    """It goes to the agent that started it, and is not the run's own result."""
    verdicts: list[CheckResult] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    applied: bool = False
    branch: str | None = None


async def announce(run: Run, outcome: Outcome) -> None:
    if outcome.nested:
        return
    checks = {verdict.command: verdict.passed for verdict in outcome.verdicts}
    files = list(await run.repo.changed(outcome.base, outcome.tip))
    hollow = run.state.saved.get(HOLLOW) == await run.repo.tree_of(outcome.tip)
    verified = bool(checks) and all(checks.values()) and not hollow
    applied = outcome.applied and bool(files)
    run.emit(
        ev.Delivered(outcome.base, outcome.tip, files, applied, verified, outcome.branch, checks, outcome.evidence)
    )


async def keep_on_branch(run: Run, outcome: Outcome) -> str | None:
    repo = run.repo
    if await repo.changed(outcome.base, outcome.tip):
        name = f"crew/{run.id}-{outcome.key}" if outcome.nested else f"crew/{run.id}"
        # A worktree's snapshot descends from the user's uncommitted files, which a branch's history must not hold.
        head = await (repo.parent(outcome.base) if outcome.checkout.is_users else repo.head())
        title = headline(outcome.title, 72)
        if not outcome.nested:
            run.emit(ev.Saved(TITLE, title))
        published = await publish(repo, name, head, outcome.base, outcome.tip, title, branches(run.state).values())
        outcome.branch = published.branch
        run.emit(ev.Saved(f"branch/{outcome.branch}", published.commit))
        if published.borrowed:
            run.warn(f"Branch {outcome.branch} includes your uncommitted work in: {', '.join(published.borrowed[:10])}")
    await announce(run, outcome)
    return outcome.branch


def branches(state: RunState) -> dict[str, str]:
    """The branches that a run made, each with the commit that it left there."""
    return {key.removeprefix("branch/"): commit for key, commit in state.saved.items() if key.startswith("branch/")}


async def deliver(run: Run, outcome: Outcome, checks: Checks) -> None:
    if not outcome.nested:
        run.emit(ev.Saved(ACCEPTED, outcome.tip))
        if not await keep_on_branch(run, outcome):
            return
        if not run.request.apply:
            if outcome.verdicts and await run.repo.git("status", "--porcelain", "--ignore-submodules=dirty"):
                run.warn("The checks ran with your uncommitted edits, which the branch leaves out.")
            return
        if outcome.checkout.is_users and await left_behind(run.repo, outcome.base):
            raise CrewError(
                "You have switched to another branch since the run began. Switch back, or stay, and run `crew apply`."
            )
    applied = await apply_change(run, f"{outcome.key}/{outcome.tip}", outcome.checkout, outcome.base, outcome.tip)
    if isinstance(applied, MergeRejection):
        raise CrewError(f"The result conflicts with edits made meanwhile in: {', '.join(applied.conflicts)}.")
    outcome.applied = True
    if outcome.nested:
        return
    if checks.all and await run.repo.changed(outcome.tip, applied):
        run.emit(ev.Notice("Your files changed during the run, so the checks run again on the result as applied."))
        outcome.verdicts = []
        await announce(run, outcome)
        outcome.verdicts = await checks.on(await snapshot(run.repo, outcome.checkout), "final")
    await announce(run, outcome)
    for advice in installs_needed(run, await run.repo.changed(outcome.base, outcome.tip)):
        run.warn(advice)
    if failures := await checks.blocking(outcome.verdicts):
        raise CrewError(
            "The result is applied, but together with the edits that you made meanwhile it fails its checks. "
            f"`crew undo` takes it back.\n{clip(describe(failures), 3000)}"
        )
    await commit_if_asked(run, outcome)


def installs_needed(run: Run, files: Iterable[str]) -> list[str]:
    commands = install_commands(run.config.root, files)
    return [f"Dependencies changed. To install them in your tree, run: {command}" for command in commands]


async def commit_if_asked(run: Run, outcome: Outcome) -> None:
    if run.request.commit:
        commit = await run.step(
            f"committed/{outcome.key}",
            lambda: commit_change(run.repo, outcome.base, outcome.tip, headline(outcome.title, 72)),
        )
        run.emit(ev.Notice(f"Committed as {commit[:10]}."))
