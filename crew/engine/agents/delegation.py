"""Work that one agent starts for another, with never more rights than its own."""

from crew.config.syntax import dump_yaml
from crew.engine.jobs import AttemptResult, Job, MergeRejection
from crew.engine.run import Run
from crew.engine.scheduling.tasks import Goal, consult, perform
from crew.errors import Refused, Stop, suggest
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.conversations import Conversation
from crew.runners.routing.router import chain
from crew.tools.core.base import Result, ToolError
from crew.workspace.checkout import Checkout
from crew.workspace.snapshots.snapshot import snapshot


def admit(run: Run, parent: Job, count: int = 1) -> None:
    """Hold the caps on depth and on agents before `parent` starts `count` more."""
    limits = run.settings.limits
    if parent.depth >= limits.depth:
        raise ToolError(f"Delegation is {limits.depth} deep already, which is the limit. Do this work yourself.")
    if sum(task.parent is not None for task in run.state.tasks.values()) + count > limits.agents:
        raise Stop(f"The run reached its limit of {limits.agents} delegated agents. Raise `limits.agents` to go on.")


def has_shell(run: Run, job: Job) -> bool:
    agent = run.config.agent(job.agent)
    return job.shell and (agent.passes_rights or "bash" in agent.tools)


def child_job(
    run: Run, parent: Job, key: str, prompt: str, name: str | None, category: str | None, session: str | None
) -> Job:
    """Add the task that a tool call asks for, or find it again after a resume."""
    known = key in run.state.task_ids
    if not prompt.strip():
        raise ToolError("The prompt is empty. Say what the agent is to do.")
    if session and not known:
        owner = Conversation(run.journal, session).agent()
        if owner is None:
            ours = (task.session for task in run.state.tasks.values())
            raise ToolError(f"There is no session '{session}'. {suggest(session, ours)}")
        busy = (t.session == session and t.status in ("pending", "running") for t in run.state.tasks.values())
        if any(busy) or sessions.running_in(run.journal, session, run.id):
            raise ToolError(f"Session '{session}' is still running. Wait for its result first.")
        name = name or owner
    try:
        agent = run.config.agent(run.state.tasks[run.state.task_ids[key]].agent if known else name or "cadet")
        chain(run.config, agent, category=category)
    except Refused as error:
        raise ToolError(str(error)) from None
    if not known:
        admit(run, parent)
    writes = agent.writes and parent.writes
    task = run.add_task(key, agent.name, agent.name, prompt, writes=writes, parent=parent.task, session=session)
    return Job(
        task.id,
        agent.name,
        task.session,
        prompt,
        writes=writes,
        grants_writes=parent.writes if agent.passes_rights else writes,
        shell=has_shell(run, parent),
        depth=parent.depth + 1,
        category=category,
    )


class CallersTree:
    """Where a delegated writer's change lands: straight in the files of the agent that asked for it."""

    def __init__(self, run: Run, checkout: Checkout) -> None:
        self._run, self._checkout = run, checkout

    async def tip(self) -> str:
        return await snapshot(self._run.repo, self._checkout)

    async def land(self, task: str, work: AttemptResult) -> MergeRejection | None:
        assert work.base and work.commit
        applied = await self._run.applier.apply(f"{task}/{work.commit}", self._checkout, work.base, work.commit)
        return applied if isinstance(applied, MergeRejection) else None


async def run_child(run: Run, job: Job, checkout: Checkout) -> Result:
    task = run.state.tasks[job.task]
    if task.status not in {"done", "failed"}:
        if job.writes:
            await perform(run, job, CallersTree(run, checkout), Goal())
        else:
            await consult(run, job, checkout)
    if task.status == "failed":
        _abandon_delegates(run, task.id)
    return report(run, job.task)


def _abandon_delegates(run: Run, parent: str) -> None:
    for task in [task for task in run.state.tasks.values() if task.parent == parent]:
        if task.status in ("pending", "running"):
            run.emit(ev.TaskEnded(task.id, "failed", error=f"Cancelled, since {parent} has ended."))
            _abandon_delegates(run, task.id)


def report(run: Run, name: str) -> Result:
    """A delegate's outcome, as its parent reads it."""
    task = run.state.tasks[name]
    said = f"{task.result or ''}\n\n{submitted_text(run, name)}".strip()
    lines = [f"Failed: {task.error}" if task.error else said or "(no reply)"]
    if task.files:
        lines.append(f"Changed, and merged into your files: {', '.join(task.files)}")
    if run.config.agent(task.agent).writes and not task.writes:
        lines.append("It worked read-only, as you do, and changed nothing.")
    return Result("\n\n".join([*lines, f"session: {task.session}"]), error=task.status == "failed")


def submitted_text(run: Run, name: str) -> str:
    """A review or a plan that the task submitted, as text, for a caller who reads nothing else."""
    ended = run.state.tasks[name].turns.get("0")
    return dump_yaml(ended.submitted).strip() if ended and ended.submitted is not None else ""
