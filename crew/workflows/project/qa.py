"""One round of QA, in a scratch worktree of the phase's result."""

from dataclasses import replace

from crew.engine.agents.ask import adviser, submission
from crew.engine.run_log import Memo
from crew.engine.scheduling.plan_run import PlanRun
from crew.errors import CrewError
from crew.journal import events as ev
from crew.journal.display import plural
from crew.text import bullets, clip, mask, sections
from crew.workflows.project import board, docs
from crew.workflows.project.schemas import QaVerdict
from crew.workflows.project.state import Phase, QaRound
from crew.workflows.project.store import Store

TEST = "Test this phase by running the software. Your folder holds it."
RAN_NOTHING = "You ran nothing, so that is no verdict. Run the software, then call `submit_qa` again."
ONLY_LOOKS = {"read", "grep", "glob", "code", "skill", "todo", "recall", "remember", "submit_qa"}
_RAN: Memo[bool] = Memo("ran")


async def test(store: Store, build: PlanRun, phase: Phase) -> None:
    run, rounds = build.run, phase.progress.rounds
    key = f"{phase.key}/qa/{len(rounds)}.{phase.progress.resolved}"
    job = replace(
        adviser(run, key, f"qa-{phase.id}", "qa", f"Test {phase.plan.title}"), writes=run.config.agent("qa").writes
    )

    def watch(event: ev.Event) -> None:
        called = isinstance(event, ev.ToolCalled) and event.task == job.task and event.tool.lower() not in ONLY_LOOKS
        if called and not _RAN.get(run, job.task):
            _RAN.set(run, True, job.task)

    checkout = await run.pool.claim(f"{run.id}/{job.task}", build.queue.head)
    run.listeners.append(watch)
    try:
        for turn, prompt in enumerate([await _prompt(store, build, phase, job.task), RAN_NOTHING]):
            verdict = QaVerdict(**await submission(run, job, str(turn), prompt, "submit_qa", checkout))
            if verdict.failures or _RAN.get(run, job.task):
                break
        else:
            raise CrewError("QA passed the phase without running anything, which does not count.")
    finally:
        run.listeners.remove(watch)
    await run.pool.release(f"{run.id}/{job.task}")
    with store.change() as project:
        project.phase(phase.id).progress.rounds.append(QaRound(verdict=verdict))
        found = f"found {plural(len(verdict.failures), 'failure')} in" if verdict.failures else "passed"
        project.log(f"QA {found} {project.name(phase).lower()}: {mask(verdict.summary)}")


async def _prompt(store: Store, build: PlanRun, phase: Phase, task: str) -> str:
    project, rounds = store.read(), phase.progress.rounds
    files = await build.run.repo.changed(build.candidate.base, build.queue.head)
    return f"{TEST}\n\n" + sections(
        phase=phase.plan.title,
        acceptance=bullets(phase.plan.acceptance),
        failures_of_the_last_round=bullets([failure.text for last in rounds[-1:] for failure in last.verdict.failures]),
        owners=bullets(
            [f"{step.agent}: {step.id} {' '.join(step.files)}" for p in project.phases for step in p.plan.steps]
        ),
        changed_files=clip(bullets(list(files)), 4000),
        earlier_phases=bullets([other.plan.title for other in project.phases if other.status == "done"]),
        not_built_yet=bullets([other.plan.title for other in project.phases if other.status in ("pending", "skipped")]),
        run_file=docs.read(store.root, docs.RUN),
        standing_notes=docs.read(store.root, docs.NOTES),
        messages_for_you=bullets(board.unread(build.run, project, task, afresh=True)),
        specification=docs.read(store.root, docs.SPEC),
    )
