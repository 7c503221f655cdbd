"""Drives a run from its request to its last event, however it ends."""

import asyncio
import importlib
import signal
import sqlite3
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from crew.config.definitions.agents import WRITING_TOOLS
from crew.config.load import Config
from crew.engine import controls
from crew.engine.agents import memory_hooks
from crew.engine.concurrency import cancel
from crew.engine.executor import LocalExecutor
from crew.engine.jobs import Executor
from crew.engine.remote import check_settings
from crew.engine.run import Run
from crew.errors import CrewError, Refused, Stop, explain
from crew.journal import database
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.state import fold
from crew.journal.store import Journal
from crew.journal.workflows import WORKFLOWS
from crew.text import headline, mask
from crew.workflows.tools import TOOLS
from crew.workspace.git.repo import open_repo

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def open_run(journal: Journal, run_id: str, config: Config) -> Run:
    """The caller must hold the run's lock."""
    state, repo = fold(run_id, journal.read(run_id, detail=False)[0]), asyncio.run(open_repo(config.root))
    return Run(journal, state, config, repo, TOOLS, executor_for)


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


def log_events(run: Run, path: Path) -> None:
    """Write the run's events to a file as JSON Lines. A resumed run adds to it."""
    try:
        file = path.open("a" if run.state.tasks else "w", buffering=1)
    except OSError as error:
        raise Refused(f"Cannot write events to {path}: {error.strerror}. Name another file.") from None
    run.listeners.append(lambda event: print(event.line(run.id), file=file))


async def drive(run: Run, request: Request) -> None:
    """Afterwards `run.state` says how it ended."""
    loop = asyncio.get_running_loop()
    run.listeners.append(lambda event: memory_hooks.after_task(run, event))
    working = asyncio.ensure_future(_work(run, request, lambda: halt(3, "Stopped on request.")))
    halted: list[ev.RunEnded] = []

    def halt(exit_code: int, reason: str) -> None:
        halted.append(ev.RunEnded("stopped", exit_code, reason))
        working.cancel()

    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            loop.add_signal_handler(number, halt, 130, "Interrupted.")
    if seconds := run.settings.budget.seconds:
        loop.call_later(seconds, halt, 3, f"The time limit of {seconds:g} s is up.")
    try:
        ending = await working
    except asyncio.CancelledError:
        ending = replace(halted[0], at=time.time())
    except Stop as stop:
        ending = ev.RunEnded(stop.status, 3, str(stop))
    except CrewError as error:
        refused = isinstance(error, Refused) and not run.state.usage.tokens
        ending = ev.RunEnded("refused", 2, mask(str(error))) if refused else ev.RunEnded("failed", 1, mask(str(error)))
    except Exception as error:
        ending = _after_fault(run, error)
    try:
        memory_hooks.after_run(run, ending.status)
        while database.repairs:
            run.warn(database.repairs.pop(0))
        run.emit(ending)
    except sqlite3.DatabaseError:
        run.state.apply(ending)


def _after_fault(run: Run, error: Exception) -> ev.RunEnded:
    if database.is_damage(error) and (done := database.repair_opened()):
        return ev.RunEnded("stopped", 3, " ".join(done))
    if isinstance(error, OSError | sqlite3.OperationalError):
        return ev.RunEnded("stopped", 3, mask(explain(error)))
    return ev.RunEnded("failed", 1, _report_bug(run, error))


def _report_bug(run: Run, error: Exception) -> str:
    log = run.folder / "crash.txt"
    with suppress(OSError):
        log.write_text(mask("".join(traceback.format_exception(error))))
    return mask(f"crew hit a fault of its own ({type(error).__name__}: {error}). The details are in {log}.")


async def _work(run: Run, request: Request, halt: Callable[[], None]) -> ev.RunEnded:
    branch = None
    if run.has_repo:
        branch = run.state.branch or await run.repo.git("branch", "--show-current")
    stored = asdict(replace(request, prompt=mask(request.prompt)))
    run.emit(ev.RunStarted(stored, run.settings.budget.model_dump(), branch, run.executor.remote))
    controls.apply_controls(run, halt)
    listening = asyncio.ensure_future(controls.listen(run, halt))
    try:
        async with run.cleanup:
            answer = await _until_answered(run)
    finally:
        await cancel([listening])
    for owner in run.pool.held(run.id) if run.has_repo else []:
        task = owner.removeprefix(f"{run.id}/")
        await run.executor.release(task, save=run.state.tasks[task].status != "done")
    if not (run.state.delivered and run.state.delivered.files):
        _warn_of_refused_writes(run)
    if request.require_verified and not (run.state.delivered and run.state.delivered.verified):
        return ev.RunEnded("failed", 1, "The result is not verified, and --require-verified is set.", answer)
    return ev.RunEnded("done", 0, answer=answer)


def _warn_of_refused_writes(run: Run) -> None:
    if not any(task.writes for task in run.state.tasks.values()):
        return
    writes = {call.call for call in run.journal.of_kind(run.id, ev.ToolCalled) if call.tool.lower() in WRITING_TOOLS}
    results = [each for each in run.journal.of_kind(run.id, ev.ToolReturned) if each.call in writes] if writes else []
    if results and all(each.error for each in results):
        run.warn(f"No file was changed: every write was refused. The last: {headline(results[-1].output, 300)}")


async def _until_answered(run: Run) -> str:
    workflow = importlib.import_module(f"crew.workflows.{WORKFLOWS[run.request.workflow].module}")
    while True:
        answers = len(run.state.answers)
        try:
            return str(await workflow.work(run))
        except Stop as stop:
            # An answer may have come while other tasks were still running.
            if stop.status != "waiting" or run.request.standalone or len(run.state.answers) == answers:
                raise
