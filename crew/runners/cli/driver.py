"""Takes any CLI through one turn."""

import asyncio
import logging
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
from crew.runners import rate_limits
from crew.runners.base import Outcome, Route, Turn
from crew.runners.cli import program_for, server
from crew.runners.cli.calls import CallHandler
from crew.runners.cli.errors import failure
from crew.runners.cli.process import CliProcess, CliProgram
from crew.runners.history import ConversationHistory
from crew.runners.tool_calls import recover_calls
from crew.text import clip, mask
from crew.workspace.checkout import Checkout
from crew.workspace.shell.shell import Shell

log = logging.getLogger(__name__)

TICK = 0.05
MAX_REFUSED_CALLS = 5


async def run(route: Route, turn: Turn, history: ConversationHistory) -> Outcome:
    await recover_calls(turn, history)
    async with rate_limits.Slot(route) as slot:
        outcome = await _drive(program_for(route.provider), route, turn, history, slot)
        rate_limits.report(route, outcome)
        return outcome


async def _drive(
    program: CliProgram, route: Route, turn: Turn, history: ConversationHistory, slot: rate_limits.Slot
) -> Outcome:
    context, resume = turn.context, True
    while history.submitted is None:
        history.add_notes(context.notes())
        if (last := history.steps[-1]).kind == "reply" and not (last.calls or last.truncated):
            return Outcome(history.answer)
        context.guard()
        try:
            async with _process(program, route, turn, history, resume) as process:
                outcome = await _supervise(process, CallHandler(process, history, slot))
        except OSError as error:
            return Outcome(error=f"It could not be started: {error}", error_kind="request")
        if outcome.submitted is not None:
            return outcome
        if outcome.error is None and not (outcome.text.strip() or history.replies):
            outcome = failure("The reply was empty.")
        resume = outcome.error is None
        if outcome.error is None:
            history.add_reply(outcome.text, session={route.name: process.session})
        elif (
            process.is_open or not process.resumes
        ):  # Otherwise the CLI has lost the session, and gets the transcript next.
            message = clip(mask(outcome.error), 1500).replace(" · Please run /login", "")
            if outcome.error_kind == "auth" and program.login:
                message = f"{message.rstrip('.')}. Sign in with `{program.login}`."
            return replace(outcome, error=message)
    return Outcome(submitted=history.submitted)


async def _deny(command: str, outside: bool) -> bool:
    return False


@asynccontextmanager
async def _process(
    program: CliProgram, route: Route, turn: Turn, history: ConversationHistory, resume: bool
) -> AsyncIterator[CliProcess]:
    home = paths.state_home() / "providers"
    folder = home / f"crew-{re.sub('[^a-z0-9]+', '-', route.name.lower())}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix="process-") as files:
        readable = [Path(files), Path(server.BRIDGE[-1]).parent, Path(sys.prefix), Path(sys.base_prefix)]
        place = Checkout(folder.resolve(), folder.resolve(), Path(files) / "shell")
        place.home.mkdir()
        async with Shell(place, turn.context.config.settings, writes=False, approve=_deny, readable=readable) as shell:
            yield CliProcess(program, route, turn, history, shell, Path(files), resume)


async def _supervise(process: CliProcess, calls: CallHandler) -> Outcome:
    """Lets the CLI work until it ends, or until crew ends it."""
    outcome: Outcome | Stop | None = None
    async with server.serving(process.turn.tools, calls.make) as access:
        process.env["CREW_TOOLS"] = access
        session = asyncio.ensure_future(process.program.run_session(process))
        try:
            while not session.done() and not _should_end(process, calls):
                await asyncio.wait([session], timeout=TICK)
                process.text.flush(more=True)
                process.read_session_files()
            outcome = calls.ending or _outcome(process, session)
        finally:
            if calls.pending:
                process.kill_children()
            process.kill()
            for task in (session, *process.readers):
                task.cancel()
            await asyncio.gather(session, *process.readers, return_exceptions=True)
            process.read_session_files()
            process.text.flush()
            process.meter.reconcile_cost()
            seconds = time.monotonic() - process.started_at
            log.debug(
                "%s: %s: %r after %.3f s", process.turn.context.task, process.route, outcome or "cancelled", seconds
            )
    if isinstance(outcome, Stop):
        raise outcome
    return outcome


def _should_end(process: CliProcess, calls: CallHandler) -> bool:
    now, limit = time.monotonic(), process.turn.context.config.settings.limits.stall_seconds
    if process.pending_failure and now > process.pending_failure[0]:
        calls.end(process.pending_failure[1], at_once=True)
    elif not calls.running and now > process.active_at + limit:
        calls.end(failure(f"It stalled: nothing came for {limit:g} s (limits.stall_seconds)."), at_once=True)
    elif len(process.refused_calls) >= MAX_REFUSED_CALLS:
        calls.end(_used_own_tool(process), at_once=True)
    return calls.ending is not None and now >= calls.deadline


def _used_own_tool(process: CliProcess) -> Outcome:
    return Outcome(
        error=f"The model called '{process.refused_calls[-1]}', which was refused, and not crew's tools.",
        error_kind="agent",
    )


def _outcome(process: CliProcess, session: "asyncio.Future[Outcome | None]") -> Outcome:
    try:
        outcome = session.result()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return Outcome(error=f"crew cannot read its output ({error!r}). Update both programs.", error_kind="request")
    if process.pending_failure and not (outcome and outcome.error):
        return process.pending_failure[1]
    if outcome is None:
        return failure(f"It exited with code {process.code} before it had finished. {process.stderr_tail}")
    return (
        _used_own_tool(process)
        if outcome.error is None and process.refused_calls and process.turn.context.writes
        else outcome
    )
