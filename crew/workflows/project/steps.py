"""What a step of a project can do that a plain task cannot: hand over to a fresh conversation, and report a bug.

Both happen within one of the engine's attempts, in the step's worktree, so nothing half done is ever merged.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from crew.config.definitions.plans import Task
from crew.engine.jobs import Attempt, AttemptResult
from crew.engine.run_log import Memo
from crew.engine.scheduling.plan_run import PlanRun
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import bullets, clip, mask, sections
from crew.workflows.project import board, docs
from crew.workflows.project.state import BoardMessage
from crew.workflows.project.store import Store
from crew.workspace.git.merge import merge

MOST_BREAKS = 8
BUG_FIX = "fix-bug"
GO_ON = "This step is partly done, and that work is in your files. Finish it, starting from the handoff note."
FIX = """\
{sender} is blocked by a fault in your part of the project. Reproduce it, fix its cause, and add a test for it. If it is
no fault, change nothing and say what they should do instead.

{text}"""
_SESSIONS: Memo[str] = Memo("session")


class Steps:
    def __init__(self, store: Store, plan: PlanRun) -> None:
        self.store, self.plan, self._run = store, plan, plan.run

    async def attempt(self, attempt: Attempt) -> AttemptResult:
        run, job = self._run, attempt.job
        first = await run.step(f"brief/{job.task}", partial(self._brief, attempt))
        tools = ["handoff", "post_message", *([] if job.task.startswith(BUG_FIX) else ["report_bug"])]
        prompt = first["prompt"] if first["turn"] == job.turn else job.prompt
        session = _SESSIONS.get(run, job.task) or job.session
        attempt = replace(attempt, job=replace(job, prompt=prompt, session=session, tools=[*job.tools, *tools]))
        for number in range(MOST_BREAKS + 1):
            turn = f"{job.turn}-{number}" if number else job.turn
            attempt, key = replace(attempt, job=replace(attempt.job, turn=turn)), f"{job.task}/{turn}"
            saved = run.state.tasks[job.task].turns.get(f"{turn}/break")
            work = AttemptResult.of(saved) if saved else await run.executor.attempt(attempt)
            if work.error or not work.submitted:
                return work
            if not saved:
                run.emit(work.as_event(job.task, f"{turn}/break"))
            if number < MOST_BREAKS:
                go_on = partial(self._hand_over, first["task"]) if "handoff" in work.submitted else self._have_fixed
                then = await run.step(f"after/{key}", partial(go_on, attempt, work, key))
                attempt = replace(attempt, job=replace(attempt.job, **then["job"]), **then["attempt"])
        return AttemptResult(
            error=f"It broke off {MOST_BREAKS + 1} times, for handoffs or bug reports, and is not finished."
        )

    async def _brief(self, attempt: Attempt) -> dict[str, str]:
        job = attempt.job
        return {"turn": job.turn, "task": job.prompt, "prompt": f"{job.prompt}\n\n{self._surroundings(job.task)}"}

    def _surroundings(self, task: str) -> str:
        project, root = self.store.read(), self.store.root
        return sections(
            conventions=docs.read(root, "conventions.md"),
            contracts=docs.read(root, "contracts.md"),
            standing_notes=docs.read(root, docs.NOTES),
            team=bullets([f"{n}: {a.description}" for n, a in self._run.config.agents.items() if n in project.team]),
            messages_for_you=bullets(board.unread(self._run, project, task, afresh=True)),
        )

    async def _hand_over(self, task: str, attempt: Attempt, work: AttemptResult, key: str) -> dict[str, Any]:
        run, job, note = self._run, attempt.job, mask(work.submitted["handoff"])
        session = f"{run.state.tasks[job.task].session}-{job.turn}"
        _SESSIONS.set(run, session, job.task)
        run.emit(ev.Notice(f"{job.task} ended as partial, and goes on in a fresh conversation.", task=job.task))
        with self.store.change() as project:
            project.log(f"Step {job.task} ended as partial. Its handoff note: {note}")
        state = sections(handoff_note=note, changed_so_far=clip(bullets(work.files), 4000), failing_now=work.problem)
        parts = [task, self._surroundings(job.task), GO_ON, state]
        return {"job": {"session": session, "prompt": "\n\n".join(parts)}, "attempt": {"tree": None}}

    async def _have_fixed(self, attempt: Attempt, work: AttemptResult, key: str) -> dict[str, Any]:
        run, job, owner, text = self._run, attempt.job, work.submitted["to"], mask(work.submitted["bug"])
        with self.store.change() as project:
            project.post(BoardMessage(key=f"bug/{key}", sender=job.agent, to=owner, text=text, bug=True))
        run.emit(ev.TaskMoved(job.task, "waiting"))
        async with run.limiter.lend(job.task):
            try:
                fix = Task(id=BUG_FIX, agent=owner, prompt=FIX.format(sender=job.agent, text=text))
                reply = await self.plan.work(f"bug/{key}", [fix])
                prompt = f"{owner} has dealt with your report, and any fix is now in your files."
            except CrewError as error:
                reply, prompt = str(error), f"{owner} could not fix it. Fix it yourself, or work around it and say so."
        run.emit(ev.TaskMoved(job.task, "working"))
        assert work.commit
        tip = self.plan.queue.head
        merged = await merge(run.repo, tip, work.commit)
        facts = sections(their_reply=clip(reply, 8000), resolve_the_conflict_markers_in=bullets(merged.conflicts))
        return {
            "job": {"session": job.session, "prompt": f"{prompt} Go on with your step.\n\n{facts}"},
            "attempt": {"base": tip, "tree": merged.tree, "conflicts": merged.conflicts},
        }
