"""Takes any CLI through one turn."""

import asyncio
import re
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from crew import paths
from crew.errors import Stop
from crew.runners.base import Outcome, Route, Turn
from crew.runners.cli import server
from crew.runners.cli.calls import Calls, finish_interrupted
from crew.runners.cli.errors import failure
from crew.runners.cli.history import History
from crew.runners.cli.process import Job
from crew.runners.cli.program import Program
from crew.text import clip, mask
from crew.workspace.checkout import Checkout
from crew.workspace.shell.shell import Shell

TICK = 0.05
STRAYS = 5


async def drive(program: Program, route: Route, turn: Turn) -> Outcome:
    context, history = turn.context, History(turn, route.name)
    await finish_interrupted(turn, history)
    known = history.results
    while (submitted := history.submitted()) is None:
        for note in filter(str.strip, context.notes()):
            history.heard(note)
        if (answer := history.answer()) is not None:
            return Outcome(answer)
        context.guard()
        try:
            async with _job(program, route, turn, history) as job:
                outcome = await _watch(job, history)
        except OSError as error:
            return Outcome(error=f"It could not be started: {error}", fault="request")
        if outcome.submitted is not None:
            return outcome
        if outcome.error is None and not (outcome.text.strip() or history.begun):
            outcome = failure("The reply was empty.")
        if outcome.error is None:
            history.said(outcome.text, final=True)
        elif job.resumes and not job.is_open:
            history.session = None  # The CLI has lost it. The transcript serves.
        else:
            told = clip(mask(outcome.error), 1500).replace(" · Please run /login", "")
            if outcome.fault == "auth" and program.login:
                told = f"{told.rstrip('.')}. Sign in with `{program.login}`."
            return replace(outcome, error=told, progressed=history.results > known)
    return Outcome(submitted=submitted)


async def _no(command: str, outside: bool) -> bool:
    return False


@asynccontextmanager
async def _job(program: Program, route: Route, turn: Turn, history: History) -> AsyncIterator[Job]:
    home = paths.state_home() / "providers"
    folder = home / f"crew-{re.sub('[^a-z0-9]+', '-', route.name.lower())}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix="job-") as files:
        readable = [Path(files), Path(server.BRIDGE[-1]).parent, Path(sys.prefix), Path(sys.base_prefix)]
        place = Checkout(folder.resolve(), folder.resolve(), Path(files) / "shell")
        place.home.mkdir()
        async with Shell(place, turn.context.config.settings, writes=False, approve=_no, readable=readable) as shell:
            yield Job(program, route, turn, history, shell, Path(files))


async def _watch(job: Job, history: History) -> Outcome:
    """Lets the CLI work until it ends, or until crew ends it."""
    calls = Calls(job, history)
    async with server.serving(job.turn.tools, calls.make) as access:
        job.env["CREW_TOOLS"] = access
        talking = asyncio.ensure_future(job.program.talk(job))
        try:
            while not talking.done() and not _over(job, calls):
                await asyncio.wait([talking], timeout=TICK)
                job.speech.show(more=True)
                job.catch_up()
            outcome = calls.ending or _verdict(job, talking)
        finally:
            if calls.pending:
                job.cut_off()
            job.kill()
            for task in (talking, *job.readers):
                task.cancel()
            await asyncio.gather(talking, *job.readers, return_exceptions=True)
            job.catch_up()
            job.speech.show()
            job.meter.settle()
    if isinstance(outcome, Stop):
        raise outcome
    return outcome


def _over(job: Job, calls: Calls) -> bool:
    now, limit = time.monotonic(), job.turn.context.config.settings.limits.stall_seconds
    if job.doomed and now > job.doomed[0]:
        calls.end(job.doomed[1], at_once=True)
    elif not calls.running and now > job.active_at + limit:
        calls.end(failure(f"It stalled: nothing came for {limit:g} s (limits.stall_seconds)."), at_once=True)
    elif len(job.strays) >= STRAYS:
        calls.end(_strayed(job), at_once=True)
    return calls.ending is not None and now >= calls.deadline


def _strayed(job: Job) -> Outcome:
    return Outcome(
        error=f"The model called '{job.strays[-1]}', which was refused, and not crew's tools.", fault="agent"
    )


def _verdict(job: Job, talking: "asyncio.Future[Outcome | None]") -> Outcome:
    try:
        outcome = talking.result()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return Outcome(error=f"crew cannot read its output ({error!r}). Update both programs.", fault="request")
    if job.doomed and not (outcome and outcome.error):
        return job.doomed[1]
    if outcome is None:
        return failure(f"It exited with code {job.code} before it had finished. {job.complaint}")
    return _strayed(job) if outcome.error is None and job.strays and job.turn.context.writes else outcome
