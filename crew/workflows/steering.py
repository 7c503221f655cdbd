"""The user's notes to the lead while a plan is being built, and the changes to the plan that follow from them."""

import asyncio
from collections.abc import Sequence
from functools import partial

from crew.config.definitions.plans import Task
from crew.engine.agents import brief
from crew.engine.agents.ask import ask_agent
from crew.engine.agents.followups import late_notes, notes_so_far
from crew.engine.agents.tools.planning import CHANGES, Changes
from crew.engine.concurrency import cancel, together
from crew.engine.jobs import Job
from crew.engine.run import POLL_SECONDS
from crew.engine.scheduling.graph import add_jobs
from crew.engine.scheduling.plan_run import PlanRun
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import bullets, clip, headline, sections

STEER = """\
The user sent this while the plan below is being built. Every builder and reviewer is given their words, but only you \
can change the tasks. If they want something added, done differently or left out, call `amend_plan` now: tell an \
unfinished task what to do differently, drop one that is no longer wanted, and add a task for new work or for a change \
to finished work. The result must pass the plan's checks, so drop any that would demand what the user no longer wants. \
Your folder has none of the new code yet. If they only ask something, answer it."""


class Steering:
    def __init__(self, plan: PlanRun, lead: Job) -> None:
        self._plan, self._lead, self._run = plan, lead, plan.run
        self._count = 0
        self._groups: list[asyncio.Future[None]] = []

    async def build(self, tasks: Sequence[Task]) -> None:
        """The tasks, if any, and all that the lead adds until none is left."""
        if tasks:
            self._start("plan", tasks)
        if self._run.state.notes_closed and self._lead.lead:
            self._run.emit(ev.NotesClosed(False))
        await self._until_built()

    async def has_late_notes(self) -> bool:
        """Whether any came after the build, for the next one to act on. If not, the lead takes no more."""
        return self._lead.lead and bool(await late_notes(self._run, self._lead.task, f"steer/{self._count}"))

    async def _until_built(self) -> None:
        try:
            while True:
                # A loop's notes go to its next round.
                if self._lead.lead and (text := notes_so_far(self._run, self._lead.task, f"steer/{self._count}")):
                    await self._amend(text)
                elif running := [group for group in self._groups if not group.done()]:
                    await asyncio.wait(running, timeout=POLL_SECONDS)
                else:
                    await together(*self._groups)
                    return
        finally:
            await cancel(self._groups)

    async def _amend(self, text: str) -> None:
        run, turn = self._run, f"steer/{self._count}"
        self._count += 1
        tasks = [run.state.tasks[job.task] for job in self._plan.writers]
        checks = self._plan.own_checks()
        facts = sections(the_user_says=text, tasks=brief.reports(tasks), checks_of_the_plan=bullets(checks))
        if not CHANGES.get(run, turn):
            CHANGES.set(run, Changes(add=[], change=[], drop=[], checks=checks, drop_checks=[]), turn)
        said = await ask_agent(run, self._lead, turn, f"{STEER}\n\n{facts}")
        changes = CHANGES.get(run, turn)
        assert changes
        await run.step(turn, partial(self._apply, said.text, changes))
        self._plan.drop_checks(changes["drop_checks"])
        if added := [Task(**task) for task in changes["add"]]:
            self._start(turn, added)

    async def _apply(self, said: str, changes: Changes) -> None:
        run, tasks = self._run, self._run.state.tasks
        if said:
            run.emit(ev.Notice(f"{self._lead.task}: {clip(said, 2000)}", task=self._lead.task))
        if checks := changes["drop_checks"]:
            run.warn(f"After your note, these checks of the plan no longer run:\n{bullets(checks)}")
        for task, text in changes["change"]:
            run.emit(ev.NoteSent(task, f"From {self._lead.task}, for the user: {text}"))
        for task in changes["drop"]:
            if tasks[task].status == "done" or tasks[task].stage == "merging" or task in run.state.landed:
                run.warn(f"{task} had finished before it could be dropped.")
                continue
            run.emit(ev.TaskDropped(task))
            if working := run.working.get(task):
                working.cancel()
        for task in {*changes["drop"], *(task for task, _ in changes["change"])} & run.retries.keys():
            run.retries[task]()  # One that has failed would otherwise fail the run.

    def _start(self, group: str, tasks: Sequence[Task]) -> None:
        run, plan, own = self._run, self._plan, {task.id for task in tasks}
        new = not any(key.startswith(f"{plan.candidate.key}/{group}/") for key in run.state.task_ids)
        earlier = {need for task in tasks for need in task.depends_on if need not in own}
        inside = [task.model_copy(update={"depends_on": [n for n in task.depends_on if n in own]}) for task in tasks]
        after = {task.id: [need for need in task.depends_on if need in earlier] for task in tasks}
        jobs = add_jobs(run, f"{plan.candidate.key}/{group}", inside, after=after)
        if new:
            run.emit(ev.Notice(f"{'The plan' if group == 'plan' else 'Added to the plan'}:\n{outline(tasks)}"))
        before = list(self._groups)

        async def work() -> None:
            while any(run.state.tasks[need].status != "done" and not run.state.tasks[need].dropped for need in earlier):
                if all(each.done() for each in before):
                    await together(*before)
                    raise CrewError(f"The tasks that were added need {', '.join(earlier)}, which did not finish.")
                await asyncio.sleep(POLL_SECONDS)
            await plan.work_on(inside, jobs)

        plan.enlist(inside, jobs)
        self._groups.append(asyncio.ensure_future(work()))


def outline(tasks: Sequence[Task]) -> str:
    return bullets(
        f"{task.id} ({task.agent}{', after ' + ', '.join(task.depends_on) if task.depends_on else ''}): "
        + headline(task.prompt, 100)
        for task in tasks
    )
