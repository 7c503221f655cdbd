"""Attempts and checks on other machines.

Three things pass between a coordinator and a worker, each by its own way:

- That there is work, and who has it: a Temporal workflow with one activity (`cluster`). Its history holds only names.
- All that must last, the code and the conversation included: a chain of commits on a git remote (`logbook`).
- What the agent is doing, and how it is steered: workflow queries, which Temporal passes on and never stores (`relay`).
"""

from crew.engine.executor import LocalExecutor
from crew.engine.jobs import Executor
from crew.engine.run import ON_WORKERS, Run
from crew.errors import Refused
from crew.journal import events as ev


def executor_for(run: Run) -> Executor:
    """A run stays where it began, since that is where its unfinished work is."""
    remote, wanted = run.on_workers, run.settings.workers.temporal is not None
    if remote and not wanted:
        raise Refused(f"Run {run.id} began on workers. Set `workers` again to resume it, or start a new run.")
    if not wanted or (run.state.tasks and not remote):
        return LocalExecutor(run)
    check_settings(run.settings.workers.git_remote)
    from crew.engine.remote.coordinator.executor import RemoteExecutor

    executor = RemoteExecutor(run)
    run.emit(ev.Saved(ON_WORKERS, True))
    return executor


def check_settings(git_remote: str | None) -> None:
    from importlib.util import find_spec

    if not git_remote:
        raise Refused("Workers need `workers.git_remote`: a git repository that every machine can push to.")
    if not find_spec("temporalio"):
        raise Refused("Workers need the Temporal SDK. Install crew with its `temporal` extra: see docs/workers.md.")
