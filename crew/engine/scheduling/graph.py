"""Runs a graph of tasks, giving each the results of those that it depends on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from crew.config.definitions.graph import dependencies_first
from crew.config.definitions.plans import Task
from crew.engine.agents import brief as views
from crew.engine.agents.delegation import has_shell
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.scheduling.scheduler import Scheduler
from crew.engine.scheduling.tasks import Goal, RunAttempt, Target, consult, perform
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import clip, sections
from crew.workspace.checkout import Checkout

RESULT_LIMIT = 20_000
ONE_PART = "Do your task, and of the requirements only those that fall within it. Other agents have the rest."


def may_write(run: Run, task: Task, parent: Job | None = None) -> bool:
    return run.config.agent(task.agent).writes and task.writes is not False and (not parent or parent.grants_writes)


def add_jobs(
    run: Run,
    key: str,
    tasks: Sequence[Task],
    parent: Job | None = None,
    sessions: Mapping[str, str] = {},
    after: Mapping[str, Sequence[str]] = {},
) -> dict[str, Job]:
    """Put the tasks in the journal. The jobs are by the plan's own ids, which may be taken in the run.

    `sessions` has the conversation of each task that continues one, and `after` the run's earlier tasks whose results
    it gets.
    """
    jobs: dict[str, Job] = {}
    for task in dependencies_first(tasks):
        agent, writes = run.config.agent(task.agent).name, may_write(run, task, parent)
        needs = [*after.get(task.id, ()), *(jobs[need].task for need in task.depends_on)]
        added = run.add_task(
            f"{key}/{task.id}",
            task.id,
            agent,
            task.prompt,
            writes=writes,
            depends_on=needs,
            parent=parent.task if parent else None,
            session=sessions.get(task.id),
        )
        jobs[task.id] = Job(
            added.id,
            agent,
            added.session,
            task.prompt,
            writes=writes,
            grants_writes=writes,
            shell=not parent or has_shell(run, parent),
            depth=parent.depth + 1 if parent else 0,
            model=task.model,
            category=task.category,
        )
    return jobs


def task_prompt(
    run: Run, task: Task, job: Job, goal: str = "", brief: ev.Briefed | None = None, checks: Sequence[str] = ()
) -> str:
    earlier = [run.state.tasks[need] for need in run.state.tasks[job.task].depends_on]
    results = [
        f"## {need.id}\n{clip(need.result or need.error or '', RESULT_LIMIT)}"
        + (f"\nChanged, and already in your files: {', '.join(need.files[:50])}" if need.files else "")
        for need in earlier
    ]
    facts = sections(
        files_you_are_expected_to_change="\n".join(task.files),
        command_that_must_pass=task.verify,
        checks_that_the_plan_adds="\n".join(checks),
        results_of_earlier_tasks="\n\n".join(results),
    )
    if not brief:
        return "\n\n".join(filter(None, [job.prompt, facts, sections(request_that_your_task_is_one_part_of=goal)]))
    own = sections(research=views.research(brief, task), your_task=job.prompt)
    return "\n\n".join(filter(None, [views.shared(run, brief, goal), own, facts, ONE_PART]))


async def run_graph(
    run: Run,
    tasks: Sequence[Task],
    jobs: dict[str, Job],
    place: Target | Checkout,
    prompt_for: Callable[[Task, Job], str],
    attempt: RunAttempt | None = None,
) -> None:
    """Work on a target, or for tasks that only read, in a checkout. Raises if any fails, once the rest are through."""

    async def work(task: Task, priority: int) -> bool:
        job = replace(jobs[task.id], prompt=prompt_for(task, jobs[task.id]))
        if isinstance(place, Checkout):
            return not (await consult(run, job, place)).error
        return await perform(
            run, job, place, Goal(task.verify, job.writes and bool(task.writes or task.files), priority, attempt)
        )

    scheduler = Scheduler(tasks, work)
    run.retries |= {job.task: partial(scheduler.retry, name) for name, job in jobs.items()}
    outcomes = await scheduler.run()
    for name, job in jobs.items():
        if name not in outcomes:
            run.emit(ev.TaskEnded(job.task, "skipped", error="A task that it depends on did not succeed."))
    if failed := [run.state.tasks[jobs[name].task] for name, succeeded in outcomes.items() if not succeeded]:
        raise CrewError("\n".join(f"Task {task.id} failed: {clip(task.error or '', 1500)}" for task in failed[:5]))


def results(run: Run, tasks: Sequence[Task], jobs: dict[str, Job]) -> str:
    """What the tasks that nothing depends on handed back."""
    needed = {need for task in tasks for need in task.depends_on}
    last = [run.state.tasks[jobs[task.id].task] for task in tasks if task.id not in needed]
    return last[0].result or "" if len(last) == 1 else "\n\n".join(f"{task.id}: {task.result}" for task in last)
