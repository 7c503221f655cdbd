"""A plan's work from the snapshot of its caller's tree to the checked result in that tree."""

import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from crew.config.definitions.plans import Plan, Task
from crew.config.settings import Check
from crew.engine.delivery.apply import tell_left_out
from crew.engine.delivery.deliver import Outcome, deliver, keep_on_branch
from crew.engine.delivery.merge_queue import MergeQueue
from crew.engine.executor import describe
from crew.engine.jobs import CheckResult, Job
from crew.engine.run import Run
from crew.engine.scheduling.graph import add_jobs, may_write, results, run_graph
from crew.engine.verify.audit import Audit, audit
from crew.engine.verify.checks import Checks, configured
from crew.engine.verify.review import approve_weakened
from crew.errors import CrewError, Stop
from crew.text import clip
from crew.workspace.snapshots.snapshot import snapshot
from crew.workspace.worktrees.checkout import Checkout

FIX_CHECKS = (
    "All planned work is merged, but the result fails its checks. Find the cause and fix it. "
    "Do not delete, skip or weaken a test to get there.\n\n"
)


@dataclass
class PlanRun:
    run: Run
    outcome: Outcome
    checks: Checks
    queue: MergeQueue
    goal: str
    parent: Job | None
    verifies: dict[str, Check] = field(default_factory=dict)
    writers: list[Job] = field(default_factory=list)

    async def work(self, group: str, tasks: Sequence[Task]) -> str:
        """Run tasks on the tip. `group` names them among the build's others."""
        jobs = add_jobs(self.run, f"{self.outcome.key}/{group}", tasks, self.parent)
        return await self.work_on(tasks, jobs)

    async def work_on(self, tasks: Sequence[Task], jobs: dict[str, Job]) -> str:
        self.verifies |= {task.verify: Check(run=task.verify) for task in tasks if task.verify}
        self.writers += [job for job in jobs.values() if job.writes]
        await self.checks.stop_if_red()
        await run_graph(self.run, tasks, jobs, self.queue, self.goal)
        return results(self.run, tasks, jobs)

    async def fix(self, group: str, name: str, prompts: Sequence[str]) -> None:
        """Run one task for each prompt."""
        agent = "craftsman" if "craftsman" in self.run.config.agents else self.writers[0].agent
        # Where no agent of that name has a model, the one that did the work has.
        model = [] if self.run.settings.model or not self.writers else self.writers[0].model
        names = [name] if len(prompts) == 1 else [f"{name}-{number + 1}" for number in range(len(prompts))]
        await self.work(
            group, [Task(id=n, agent=agent, prompt=p, model=model) for n, p in zip(names, prompts, strict=True)]
        )

    async def settle(self, group: str = "") -> Audit:
        """Make every check pass on the tip, with fix tasks if need be, and see what the checks are worth."""
        run, outcome = self.run, self.outcome
        await self.checks.baseline()
        if not self.checks.all:
            self.checks.add(self.verifies.values(), goals=True, baseline=False)
        for number in itertools.count():
            key = f"{group}/fix/{run.state.failures}.{number}"
            problem = await run.step(f"{outcome.key}/{key}", self._problem)
            if not problem:
                break
            if number == run.settings.max_attempts or not self.writers:
                raise CrewError(f"The result fails its checks.\n{clip(problem, 3000)}")
            await self.fix(key, "fix-checks", [FIX_CHECKS + problem])
        await self._judge()
        found = await audit(run.repo, outcome.base, self.queue.head, self.checks)
        outcome.evidence = found.evidence
        return found

    async def finish(self) -> None:
        """Settle and deliver, for work that gets no review of its own."""
        found = await self.settle()
        await approve_weakened(
            self.run, self.outcome.key, self.goal or self._prompts(), self.outcome.base, self.queue.head, found.weakened
        )
        await self.deliver()

    async def deliver(self) -> None:
        self.outcome.tip = self.queue.head
        await deliver(self.run, self.outcome, self.checks)

    def _prompts(self) -> str:
        return clip("\n\n".join(job.prompt for job in self.writers), 20_000)

    async def _judge(self) -> list[CheckResult]:
        self.outcome.tip = self.queue.head
        self.outcome.verdicts = await self.checks.on(self.queue.head, "final")
        return self.outcome.verdicts

    async def _problem(self) -> str:
        return describe(await self.checks.blocking(await self._judge()))


@asynccontextmanager
async def building(
    run: Run, key: str, title: str, *, goal: str = "", checkout: Checkout | None = None, parent: Job | None = None
) -> AsyncIterator[PlanRun]:
    """Begin a build, or find it again. `key` must be fit for a git ref. If it ends early, its work is on a branch."""
    tree = checkout or run.checkout

    async def start() -> str:
        commit = await snapshot(run.repo, tree)
        await run.repo.keep(f"{run.id}/{key}/base", commit)
        tell_left_out(run)
        return commit

    base = await run.step(f"{key}/base", start)
    checks = Checks(run, key, base)
    checks.add(configured(run))
    queue = MergeQueue(run, key, base, checks)
    outcome = Outcome(key, title, tree, base, base, nested=parent is not None)
    try:
        yield PlanRun(run, outcome, checks, queue, goal, parent)
    except (CrewError, Stop) as error:
        if outcome.tip != queue.head:
            outcome.tip, outcome.verdicts = queue.head, []
        branch = None if outcome.applied else await keep_on_branch(run, outcome)
        if branch and isinstance(error, CrewError):
            raise CrewError(f"{error}\nYour files are untouched. The work so far is on branch {branch}.") from None
        raise
    finally:
        await queue.close()
        await checks.close()


async def run_plan(run: Run, key: str, plan: Plan, checkout: Checkout | None = None, parent: Job | None = None) -> str:
    """Run a ready plan for the user, or for the agent `parent` in its checkout, and return its results."""
    jobs = add_jobs(run, key, plan.tasks, parent)
    checked = plan.checks or any(task.verify for task in plan.tasks) or (run.request.checks and not parent)
    if not checked and not any(may_write(run, task, parent) for task in plan.tasks):
        await run_graph(run, plan.tasks, jobs, checkout or run.checkout)
        return results(run, plan.tasks, jobs)
    async with building(run, key, plan.plan_id or plan.tasks[0].prompt, checkout=checkout, parent=parent) as build:
        build.checks.add(plan.checks)
        answer = await build.work_on(plan.tasks, jobs)
        await build.finish()
    return answer
