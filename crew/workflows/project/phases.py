"""One phase: its steps as a plan for the engine, then checks and QA, then its landing.

This is replayed from the top after a restart, and after the user resolves an escalation.
"""

from collections.abc import Sequence
from contextlib import aclosing

from crew.config.definitions.plans import Task
from crew.config.settings import Check
from crew.engine.run import Run
from crew.engine.scheduling.plan_run import PlanRun, start_plan
from crew.engine.verify.accept import raise_unless_accepted
from crew.errors import CrewError
from crew.text import bullets, clip, mask
from crew.workflows.project import docs, git, qa
from crew.workflows.project.next_actions import due_work
from crew.workflows.project.state import Phase, Project, QaRound, Status, Trouble
from crew.workflows.project.steps import Steps
from crew.workflows.project.store import Store

STEPS = "steps"
FIX = (
    "QA ran the software and saw this fail. Reproduce it, fix its cause, and add a test that would have caught it.\n\n"
)


class PhaseWork:
    def __init__(self, store: Store, build: PlanRun, name: str) -> None:
        self.store, self.build, self.run, self.name = store, build, build.run, name
        self.doing: Trouble = "step"
        self.left: dict[str, list[str]] = {}
        """The steps that failed, and those that they held up."""

    @property
    def phase(self) -> Phase:
        return self.store.read().phase(self.name)

    def at(self, status: Status) -> None:
        with self.store.change() as project:
            project.phase(self.name).status = status

    async def all(self) -> None:
        plan, progress = self.phase.plan, self.phase.progress
        if "step" not in progress.waived:
            if not progress.qa_only:
                await self.work(STEPS, [Task(**step.model_dump()) for step in plan.steps])
            await self.prove()
        self.doing = "landing"
        self.at("landing")
        await git.land(self.store, self.build, self.phase)

    async def work(self, group: str, tasks: Sequence[Task]) -> None:
        self.doing, phase = "step", self.phase
        names = {t.id: phase.step_name(group, t.id) for t in tasks if f"{group}/{t.id}" not in phase.progress.skipped}
        renamed = [
            task.model_copy(
                update={"id": names[task.id], "depends_on": [names[n] for n in task.depends_on if n in names]}
            )
            for task in tasks
            if task.id in names
        ]
        try:
            await self.build.work(group, renamed)
        except CrewError:
            state = self.run.state
            ended = {
                f"{group}/{step}": state.tasks[state.task_ids[f"{phase.key}/{group}/{n}"]] for step, n in names.items()
            }
            for kind, status in (("failed", "failed"), ("blocked", "skipped")):
                self.left[kind] = [step for step, task in ended.items() if task.status == status]
            raise

    async def prove(self) -> None:
        """Until the checks and QA both pass."""
        while True:
            progress = self.phase.progress
            last, number = progress.rounds[-1] if progress.rounds else None, len(progress.rounds)
            if last and (not last.verdict.failures or "qa" in progress.waived):
                return
            if last and not last.retest:
                self.doing = "qa"
                if number - progress.rounds_from > self.run.settings.project.qa_rounds:
                    failures = bullets([f"{failure.owner}: {failure.text}" for failure in last.verdict.failures])
                    raise CrewError(f"QA still finds failures in round {number}.\n{failures}")
                self.at("building")
                await self.work(f"qa-{number}", self.fixes(last))
            if "checks" not in progress.waived:
                self.doing = "checks"
                raise_unless_accepted(await self.build.fix_until_checked(f"{number}.{progress.resolved}"))
            if "qa" in progress.waived:
                return
            self.doing = "qa"
            self.at("qa")
            await qa.test(self.store, self.build, self.phase)

    def fixes(self, last: QaRound) -> list[Task]:
        """One task for each owner."""
        team, owned = self.store.read().team, dict[str, list[str]]()
        for failure in last.verdict.failures:
            builders = [step.agent for step in self.phase.plan.steps if step.agent in team] or [*team]
            owned.setdefault(failure.owner if failure.owner in team else builders[-1], []).append(failure.text)
        return [Task(id=f"fix-qa-{name}", agent=name, prompt=FIX + "\n\n".join(texts)) for name, texts in owned.items()]


def _goal(project: Project, phase: Phase) -> str:
    accepted = f" It is accepted when:\n{bullets(phase.plan.acceptance)}" if phase.plan.acceptance else ""
    return f"One phase of {project.title}, which {docs.FOLDER}/{docs.SPEC} specifies: {phase.plan.title}.{accepted}"


def _earlier_checks(project: Project) -> list[str]:
    """Those of the built phases, less any that the user accepted as failing."""
    failing = {command for landing in project.landings[-1:] for command, passed in landing.checks.items() if not passed}
    return [
        run for phase in project.phases if phase.status == "done" for run in phase.plan.checks if run not in failing
    ]


async def build(run: Run, store: Store) -> None:
    with store.change() as project:
        if due_work(project).get("main") != "phase" or not (phase := project.current):
            return None
        if phase.status == "pending":
            # The manager puts the phase's set-up in force, and then comes back here.
            phase.status = "building"
            return project.log(f"{project.name(phase)} started.")
    run.phase(project.name(phase).lower())
    # Unfinished work stays with the project, and needs no branch of its own.
    async with aclosing(await start_plan(run, phase.key, phase.plan.title, _goal(project, phase))) as begun:
        begun.attempt, work = Steps(store, begun).attempt, PhaseWork(store, begun, phase.id)
        begun.checks.add((Check(run=command) for command in _earlier_checks(project)), goals=True)
        begun.checks.add((Check(run=command) for command in phase.plan.checks), goals=True)
        try:
            await work.all()
        except CrewError as error:
            with store.change() as project:
                project.phase(phase.id).status = "stuck"
                project.escalate(phase, work.doing, mask(clip(str(error), 6000)), **work.left)
