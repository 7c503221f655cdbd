"""A plan's work from the snapshot of its caller's tree to the checked result in that tree."""

import itertools
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from crew.config.definitions.plans import Plan, Task
from crew.config.settings import Check
from crew.engine.delivery.deliver import deliver, keep_on_branch
from crew.engine.delivery.merge_queue import MergeQueue
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.scheduling.graph import add_jobs, may_write, results, run_graph, task_prompt
from crew.engine.scheduling.tasks import RunAttempt
from crew.engine.verify.accept import Candidate, Reviewer, accept, raise_unless_accepted
from crew.engine.verify.checks import Checks, configured, warn_of_left_out
from crew.errors import CrewError, Stop
from crew.journal import events as ev
from crew.workspace.checkout import Checkout
from crew.workspace.snapshots.snapshot import snapshot

FIX_CHECKS = (
    "All planned work is merged, but the result fails its checks. Find the cause and fix it. "
    "Do not delete, skip or weaken a test to get there.\n\n"
)


@dataclass
class PlanRun:
    run: Run
    candidate: Candidate
    queue: MergeQueue
    parent: Job | None = None
    attempt: RunAttempt | None = None
    verifies: dict[str, str] = field(default_factory=dict)
    """By task."""
    writers: list[Job] = field(default_factory=list)

    @property
    def checks(self) -> Checks:
        return self.candidate.checks

    def latest(self) -> Candidate:
        """The candidate, with all that has been merged."""
        self.candidate.tip = self.queue.head
        return self.candidate

    async def work(self, group: str, tasks: Sequence[Task], sessions: Mapping[str, str] = {}) -> str:
        """Run tasks on the tip. `group` names them among the plan's others."""
        jobs = add_jobs(self.run, f"{self.candidate.key}/{group}", tasks, self.parent, sessions)
        return await self.work_on(tasks, jobs)

    def enlist(self, tasks: Sequence[Task], jobs: dict[str, Job]) -> None:
        self.verifies |= {jobs[task.id].task: task.verify for task in tasks if task.verify}
        enlisted = {job.task for job in self.writers}
        self.writers += [job for job in jobs.values() if job.writes and job.task not in enlisted]
        self.candidate.prompts = [job.prompt for job in self.writers]

    def own_checks(self) -> list[str]:
        """The commands that the plan has asked for, and not the user."""
        commands = dict.fromkeys([*(check.run for check in self.checks.all), *self._verifies()])
        return [command for command in commands if all(command != check.run for check in configured(self.run))]

    def drop_checks(self, commands: Sequence[str]) -> None:
        self.verifies = {task: command for task, command in self.verifies.items() if command not in commands}
        self.checks.drop(commands)

    def _verifies(self) -> list[str]:
        return [command for task, command in self.verifies.items() if not self.run.state.tasks[task].dropped]

    async def work_on(self, tasks: Sequence[Task], jobs: dict[str, Job]) -> str:
        self.enlist(tasks, jobs)
        await self.checks.stop_if_red()
        await run_graph(self.run, tasks, jobs, self.queue, self._prompt, self.attempt)
        return results(self.run, tasks, jobs)

    def _prompt(self, task: Task, job: Job) -> str:
        brief = self.run.state.briefs.get(self.candidate.key)
        if brief and any(other.session == job.session and other.task != job.task for other in self.writers):
            return job.prompt  # Its conversation has the brief.
        own = [check.run for check in self.checks.all if check not in configured(self.run) and check.when != "final"]
        return task_prompt(self.run, task, job, self.candidate.goal, brief, own if brief else ())

    @property
    def fixer(self) -> dict[str, Any]:
        """The agent and model for a fault that is no one task's."""
        agent = "craftsman" if "craftsman" in self.run.config.agents else self.writers[0].agent
        # Where no agent of that name has a model, the one that did the work has.
        return {"agent": agent, "model": [] if self.run.settings.model or not self.writers else self.writers[0].model}

    async def fix_until_checked(self, group: str = "", reviewer: Reviewer | None = None) -> ev.Verdict:
        """The verdict on the tip, once fix tasks have made its checks pass. Raises if they cannot."""
        run = self.run
        self.checks.add((Check(run=command, when="final") for command in self._verifies()), goals=True, baseline=False)
        for number in itertools.count():
            turn = f"{group}/fix/{run.state.failures}.{number}"
            if not (verdict := await accept(run, self.latest(), turn, reviewer)).problem:
                break
            if number == run.settings.max_attempts or not self.writers:
                raise_unless_accepted(verdict)
            await self.work(turn, [Task(id="fix-checks", prompt=FIX_CHECKS + verdict.problem, **self.fixer)])
        return verdict

    async def finish(self) -> None:
        """Accept and deliver, for work that gets no review of its own."""
        raise_unless_accepted(await self.fix_until_checked())
        await deliver(self.run, self.latest())

    async def aclose(self) -> None:
        await self.queue.aclose()
        await self.checks.aclose()


async def start_plan(
    run: Run, key: str, title: str, goal: str = "", checkout: Checkout | None = None, parent: Job | None = None
) -> PlanRun:
    """Begin a plan's run on a snapshot of the checkout, or find it again. `key` must be fit for a git ref."""
    checkout = checkout or run.checkout
    if key not in run.state.bases:
        base = await snapshot(run.repo, checkout)
        await run.repo.keep(f"{run.id}/{key}/base", base)
        warn_of_left_out(run)
        run.emit(ev.PlanStarted(key, base))
    base = run.state.bases[key]
    checks = Checks(run, key, base)
    checks.add(configured(run))
    candidate = Candidate(key, title, goal, checkout, checks, base, base, nested=parent is not None)
    return PlanRun(run, candidate, MergeQueue(run, key, base, checks), parent)


@asynccontextmanager
async def kept_on_failure(plan: PlanRun) -> AsyncIterator[PlanRun]:
    """If the block ends early, the work so far goes to a branch."""
    try:
        yield plan
    except (CrewError, Stop) as error:
        branch = None if plan.candidate.applied else await keep_on_branch(plan.run, plan.latest())
        if branch and isinstance(error, CrewError):
            raise CrewError(f"{error}\nYour files are untouched. The work so far is on branch {branch}.") from None
        raise
    finally:
        await plan.aclose()


async def run_plan(run: Run, key: str, plan: Plan, checkout: Checkout | None = None, parent: Job | None = None) -> str:
    """Run a ready plan for the user, or for the agent `parent` in its checkout, and return its results."""
    jobs = add_jobs(run, key, plan.tasks, parent)
    checked = plan.checks or any(task.verify for task in plan.tasks) or (run.request.checks and not parent)
    if not checked and not any(may_write(run, task, parent) for task in plan.tasks):
        await run_graph(run, plan.tasks, jobs, checkout or run.checkout, partial(task_prompt, run))
        return results(run, plan.tasks, jobs)
    started = await start_plan(run, key, plan.plan_id or plan.tasks[0].prompt, "", checkout, parent)
    async with kept_on_failure(started):
        started.checks.add(plan.checks)
        answer = await started.work_on(plan.tasks, jobs)
        await started.finish()
    return answer
