"""The user's notes to the lead while a plan is being built, and the changes to the plan that follow from them."""

import asyncio
from collections.abc import Sequence
from functools import partial

from crew.config.definitions.plans import Task
from crew.engine.agents import brief
from crew.engine.agents.ask import ask_agent
from crew.engine.agents.followups import late_notes, notes_so_far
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
to finished work. Your folder has none of the new code yet. If they only ask something, answer it."""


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

    async def finish(self) -> bool:
        """Acts on notes that came after the build, and says whether there were any. If not, the lead takes no more."""
        if not self._lead.lead or not await late_notes(self._run, self._lead.task, f"steer/{self._count}"):
            return False
        await self._until_built()
        return True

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
        facts = sections(the_user_says=text, tasks=brief.reports(tasks))
        said = await ask_agent(run, self._lead, turn, f"{STEER}\n\n{facts}")
        amended = said.submitted or {}
        await run.step(turn, partial(self._apply, said.text, amended.get("change", []), amended.get("drop", [])))
        if added := [Task(**task) for task in amended.get("add", [])]:
            self._start(turn, added)

    async def _apply(self, said: str, notes: list[list[str]], dropped: list[str]) -> None:
        run, tasks = self._run, self._run.state.tasks
        if said:
            run.emit(ev.Notice(f"{self._lead.task}: {clip(said, 2000)}", task=self._lead.task))
        for task, text in notes:
            run.emit(ev.NoteSent(task, f"From {self._lead.task}, for the user: {text}"))
        for task in dropped:
            if tasks[task].status == "done" or tasks[task].stage == "merging":
                run.warn(f"{task} had finished before it could be dropped.")
                continue
            run.emit(ev.TaskDropped(task))
            if working := run.working.get(task):
                working.cancel()

    def _start(self, group: str, tasks: Sequence[Task]) -> None:
        run, plan, own = self._run, self._plan, {task.id for task in tasks}
        new = not any(key.startswith(f"{plan.candidate.key}/{group}/") for key in run.state.task_ids)
        earlier = {need for task in tasks for need in task.depends_on if need not in own}
        inside = [task.model_copy(update={"depends_on": [n for n in task.depends_on if n in own]}) for task in tasks]
        jobs = add_jobs(run, f"{plan.candidate.key}/{group}", inside)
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
