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
from crew.runners import catalog, rate_limits
from crew.runners.base import Outcome, Route, Turn, failed
from crew.runners.cli import program_for, server
from crew.runners.cli.calls import CallHandler
from crew.runners.cli.errors import classify
from crew.runners.cli.process import CliProcess
from crew.runners.history import History
from crew.runners.tool_calls import recover_calls
from crew.text import clip, mask
from crew.tools.core.base import offers
from crew.workspace.checkout import Checkout
from crew.workspace.shell.shell import Shell

TICK = 0.05
MAX_REFUSED_CALLS = 5


async def run(route: Route, turn: Turn, history: History) -> Outcome:
    await recover_calls(turn, history)
    async with rate_limits.Slot(route) as slot:
        outcome = await _drive(route, turn, history, slot)
        rate_limits.report(route, outcome)
        return outcome


async def _drive(route: Route, turn: Turn, history: History, slot: rate_limits.Slot) -> Outcome:
    context, resume = turn.context, True
    while history.submitted is None:
        history.add_notes(context.notes())
        if (last := history.steps[-1]).kind == "reply" and not (last.calls or last.truncated):
            return Outcome(history.answer)
        context.guard()
        try:
            async with _process(route, turn, history, resume) as cli:
                outcome = await _supervise(cli, CallHandler(cli, history, slot))
        except OSError as error:
            return failed("request", f"It could not be started: {error}")
        if outcome.submitted is not None:
            return outcome
        if outcome.error is None and not (outcome.text.strip() or history.replies):
            outcome = classify("The reply was empty.")
        resume = outcome.error is None
        if outcome.error is None:
            history.add_reply(outcome.text, session={route.name: cli.session})
        elif cli.is_open or not cli.resumes:  # Otherwise it has lost the session, and gets the transcript next.
            message = clip(mask(outcome.error), 1500).replace(" · Please run /login", "")
            if outcome.error_kind == "auth" and (login := cli.program.login):
                message = f"{message.rstrip('.')}. Sign in with `{login}`.{_by_key(route)}"
            return replace(outcome, error=message)
    return Outcome(submitted=history.submitted)


def _by_key(route: Route) -> str:
    """crew never moves from a subscription to a key unasked, so it says how to ask."""
    vendor = catalog.TYPES[str(route.provider.type)].vendor
    if route.billing != "subscription" or not vendor:
        return ""
    return f" To pay by key instead, export {catalog.TYPES[vendor].keys[0]} and pass `--model {vendor}`."


async def _deny(command: str, outside: bool) -> bool:
    return False


@asynccontextmanager
async def _process(route: Route, turn: Turn, history: History, resume: bool) -> AsyncIterator[CliProcess]:
    home = paths.state_home() / "providers"
    folder = home / f"crew-{re.sub('[^a-z0-9]+', '-', route.name.lower())}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix="process-") as files:
        readable = [Path(files), Path(server.BRIDGE[-1]).parent, Path(sys.prefix), Path(sys.base_prefix)]
        place = Checkout(folder.resolve(), folder.resolve(), Path(files) / "shell")
        place.home.mkdir()
        async with Shell(place, turn.context.config.settings, writes=False, approve=_deny, readable=readable) as shell:
            yield CliProcess(program_for(route.provider), route, turn, history, shell, Path(files), resume)


async def _supervise(cli: CliProcess, calls: CallHandler) -> Outcome:
    """Lets the CLI work until it ends, or until crew ends it."""
    outcome: Outcome | Stop | None = None
    offered = offers(cli.turn.tools, cli.turn.context, catalog.vendor(cli.route.provider.type, cli.route.model))
    async with server.serving(cli.turn.tools, offered, calls.make, cli.tools_connected) as access:
        cli.env["CREW_TOOLS"] = access
        session = asyncio.ensure_future(cli.program.run_session(cli))
        try:
            while not session.done() and not _should_end(cli, calls):
                await asyncio.wait([session], timeout=TICK)
                cli.text.flush(more=True)
                cli.read_session_files()
            outcome = calls.ending or _outcome(cli, session)
        finally:
            if calls.pending:
                cli.kill_children()
            cli.kill()
            for task in (session, *cli.readers):
                task.cancel()
            await asyncio.gather(session, *cli.readers, return_exceptions=True)
            cli.read_session_files()
            cli.text.flush()
            cli.meter.reconcile_cost()
            cli.log_elapsed(outcome or "cancelled")
    if isinstance(outcome, Stop):
        raise outcome
    return outcome


def _should_end(cli: CliProcess, calls: CallHandler) -> bool:
    now, limit = time.monotonic(), cli.turn.context.config.settings.limits.stall_seconds
    if cli.pending_failure and now > cli.pending_failure[0]:
        calls.end(cli.pending_failure[1], at_once=True)
    elif not calls.running and now > cli.active_at + limit:
        calls.end(classify(f"It stalled: nothing came for {limit:g} s (limits.stall_seconds)."), at_once=True)
    elif len(cli.refused_calls) >= MAX_REFUSED_CALLS:
        calls.end(_used_own_tool(cli), at_once=True)
    return calls.ending is not None and now >= calls.deadline


def _used_own_tool(cli: CliProcess) -> Outcome:
    return failed("agent", f"The model called '{cli.refused_calls[-1]}', which was refused, and not crew's tools.")


def _outcome(cli: CliProcess, session: "asyncio.Future[Outcome | None]") -> Outcome:
    try:
        outcome = session.result()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return failed("request", f"crew cannot read its output ({error!r}). Update both programs.")
    if cli.pending_failure and not (outcome and outcome.error):
        return cli.pending_failure[1]
    if outcome is None:
        return classify(f"It exited with code {cli.code} before it had finished. {cli.stderr_tail}")
    if outcome.error is None and cli.turn.tools and not cli.has_tools:
        return failed("request", "It never connected to crew's tools. Does it ignore or forbid MCP servers?")
    used_own_tool = outcome.error is None and cli.refused_calls and cli.turn.context.writes
    return _used_own_tool(cli) if used_own_tool else outcome
