"""Whether a run uses workers. The Temporal SDK is imported only if it does."""

from crew.engine.executor import LocalExecutor
from crew.engine.jobs import Executor
from crew.engine.run import Run
from crew.errors import Refused


def executor_for(run: Run) -> Executor:
    """A run stays where it began, since that is where its unfinished work is."""
    remote, wanted = run.state.on_workers, run.settings.workers.temporal is not None
    if remote and not wanted:
        raise Refused(f"Run {run.id} began on workers. Set `workers` again to resume it, or start a new run.")
    if not wanted or (run.state.tasks and not remote):
        return LocalExecutor(run)
    check_settings(run.settings.workers.git_remote)
    from crew.engine.remote.coordinator.executor import RemoteExecutor

    return RemoteExecutor(run)


def check_settings(git_remote: str | None) -> None:
    from importlib.util import find_spec

    if not git_remote:
        raise Refused("Workers need `workers.git_remote`: a git repository that every machine can push to.")
    if not find_spec("temporalio"):
        raise Refused("Workers need the Temporal SDK. Install crew with its `temporal` extra: see docs/workers.md.")
