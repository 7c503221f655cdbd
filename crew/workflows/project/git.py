"""The project in git: its branch, a commit and a tag for each phase, and rollbacks."""

from functools import partial

from crew.engine.delivery.deliver import FailsAsApplied, deliver
from crew.engine.jobs import MergeRejection
from crew.engine.run import Run
from crew.engine.scheduling.plan_run import PlanRun
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import headline
from crew.workflows.project import docs, roles
from crew.workflows.project.state import Landing, Phase, Project
from crew.workflows.project.store import Store
from crew.workspace.git.branches import commit_change, publish
from crew.workspace.git.merge import merge, overlay
from crew.workspace.snapshots.snapshot import snapshot

LABEL = "crew/project"


async def prepare(run: Run, store: Store) -> None:
    """The project gets a branch of its own, except with --commit and in a repository that has no commit yet."""
    if store.read().branch:
        return

    async def unborn() -> bool:
        return not await run.repo.head()

    taken = await run.repo.git("for-each-ref", f"refs/heads/{LABEL}", f"refs/tags/{LABEL}")
    branch = label = f"{LABEL}-{run.id}" if taken else LABEL
    if await run.step("project/unborn", unborn) or run.request.commit:
        branch = await run.repo.git("branch", "--show-current") or branch
        if not await run.repo.head():
            nothing = await run.repo.commit(run.repo.own("mktree", stdin=b""), [], "Nothing")
            await commit_change(run.repo, nothing, await snapshot(run.repo, run.checkout), "Start the project")
    with store.change() as project:
        project.branch, project.label = branch, label


async def commit(run: Run, project: Project, key: str, change: tuple[str, str] | None, message: str) -> str:
    """Put any change that is in the user's files on the project's branch, with the project's documents as they are."""
    repo = run.repo

    async def find_parent() -> str:
        return repo.resolve(f"refs/heads/{project.branch}") or str(await repo.head())

    async def make() -> str:
        parent, now = await run.step(f"{key}/parent", find_parent), await snapshot(repo, run.checkout)
        base, tip = change or (parent, parent)
        ours = (f"{docs.FOLDER}/", *(f".crew/{name}" for name in roles.files(project)))
        documents = [path for path in await repo.changed(parent, now) if path.startswith(ours)]
        before = await repo.commit(await overlay(repo, base, parent, documents), [parent], "Before")
        after = await repo.commit(await overlay(repo, tip, now, documents), [before], "After")
        if not await repo.changed(before, after):
            return parent
        if await repo.git("branch", "--show-current") == project.branch:
            return await commit_change(repo, before, after, message)
        if await repo.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{project.branch}"):
            raise CrewError(f"Branch {project.branch} is checked out in another worktree. Leave it there, then retry.")
        now_at = repo.resolve(f"refs/heads/{project.branch}")
        published = await publish(repo, project.branch, parent, before, after, message, [parent])
        if published.branch != project.branch:
            run.warn(f"Branch {project.branch} moved to {str(now_at)[:10]}, so this commit is on {published.branch}.")
        if published.borrowed:
            run.warn(f"Branch {project.branch} includes your own edits in: {', '.join(published.borrowed[:10])}")
        return published.commit

    return await run.step(f"{key}/commit", make)


def _in_the_way(files: list[str]) -> CrewError:
    return CrewError(
        f"Your edits are in the way, in: {', '.join(files)}. Nothing was changed. Set them aside, then retry."
    )


async def land(store: Store, plan: PlanRun, phase: Phase) -> None:
    run, candidate, project = plan.run, plan.latest(), store.read()
    base, tip, verdicts = candidate.base, candidate.tip, {each.tree: each for each in run.state.verdicts.values()}
    # The user may have waived the step that would have brought this verdict back.
    candidate.verdict = candidate.verdict or verdicts.get(await run.repo.tree_of(tip))
    earlier = [verdicts.get(await run.repo.tree_of(landing.tip)) for landing in project.landings]
    candidate.earlier = [verdict for verdict in earlier if verdict]
    candidate.branch, failed = project.branch, False
    try:
        await deliver(run, candidate, since=project.landings[0].base if project.landings else base)
    except FailsAsApplied:
        failed = True
    assert candidate.verdict
    checks, evidence = candidate.verdict.checks, candidate.verdict.evidence
    made = await commit(run, project, phase.key, (base, tip), headline(phase.plan.title, 72))
    await run.repo.git("update-ref", f"refs/tags/{project.tag(phase.id)}", made)
    files = list(await run.repo.changed(base, tip))
    landing = Landing(phase=phase.id, base=base, tip=tip, commit=made, files=files, checks=checks, evidence=evidence)
    failing = ", ".join(command for command, passed in checks.items() if not passed)
    if failed and not phase.progress.waived:
        run.warn(f"With your edits, {project.name(phase).lower()} fails: {failing}")
    with store.change() as project:
        project.landings.append(landing)
        project.phase(phase.id).status = "done"
        how = f" These checks fail: {failing}." if failing else ""
        project.log(f"{project.name(phase)} is in your folder, tagged {project.tag(phase.id)}.{how}")


async def _reverted(run: Run, landings: list[Landing]) -> list[str]:
    """The user's tree now, and the same without these results."""
    now = then = await snapshot(run.repo, run.checkout)
    for landing in reversed(landings):
        merged = await merge(run.repo, then, landing.base, landing.tip)
        if merged.conflicts:
            raise _in_the_way(merged.conflicts)
        then = await run.repo.commit(merged.tree, [now], "Rolled back")
    return [now, then]


async def roll_back(run: Run, store: Store) -> None:
    """A rollback is a commit too, so what it discards stays in the branch's history, under a tag."""
    project = store.read()
    phase, number = project.phase(project.rollback or ""), project.counts["rollback"]
    key, discarded = f"rollback-{number}", project.since(phase)
    run.phase("rollback")
    try:
        now, then = await run.step(f"{key}/change", partial(_reverted, run, discarded))
        if isinstance(applied := await run.applier.apply(key, run.checkout, now, then), MergeRejection):
            raise _in_the_way(applied.conflicts)
    except CrewError as error:
        with store.change() as project:
            project.rollback = None
            project.escalate(phase, "rollback", f"It was not rolled back. {error}")
        return
    kept = project.tag(f"discarded/{number}")
    await run.repo.git("update-ref", f"refs/tags/{kept}", discarded[-1].commit)
    try:
        await commit(run, project, key, (now, then), headline(f"Roll back: {phase.plan.title}", 72))
    except CrewError as error:
        run.warn(f"The rollback is in your files. {error}")
    staying = project.landings[: -len(discarded)]
    for name in {landing.phase for landing in discarded}:
        earlier = [landing.commit for landing in staying if landing.phase == name]
        ref = f"refs/tags/{project.tag(name)}"
        await run.repo.git("update-ref", *((ref, earlier[-1]) if earlier else ("-d", ref)))
    start = project.landings[0].base
    files = list(await run.repo.changed(start, applied))
    run.emit(ev.Delivered(start, applied, files, bool(files), verified=False, branch=project.branch))
    with store.change() as project:
        project.landings, project.rollback = staying, None
        for other in project.phases:
            if other.status not in ("done", "skipped") or any(landing.phase == other.id for landing in discarded):
                project.restart(other)
                other.status = "done" if project.landed(other) else "pending"
        project.stage, project.phase(phase.id).autorun = "build", False
        project.log(f"{project.name(phase)} and all after it were rolled back. The tag {kept} keeps them.")
