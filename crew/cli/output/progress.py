"""Showing a run while it works, and taking the user's answers."""

import asyncio
import os
import sys
import termios
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from crew.cli import common
from crew.cli.output import lines
from crew.engine.concurrency import cancel
from crew.engine.run import POLL_SECONDS, Run
from crew.journal import events as ev
from crew.journal.store import Control


@asynccontextmanager
async def showing(run: Run) -> AsyncIterator[None]:
    helpers = []
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from crew.cli.output.table import show_live

        helpers.append(asyncio.ensure_future(show_live(run)))
    else:
        run.listeners.append(partial(_print_line, {}))
    if common.at_terminal():
        helpers.append(asyncio.ensure_future(_take_answers(run)))
    try:
        yield
    finally:
        await cancel(helpers)


def _print_line(last: dict[str, str], event: ev.Event) -> None:
    """`last` has each task's latest line. A lead's attempt and its end are each journalled twice."""
    task, text = getattr(event, "task", None) or "", lines.line(event)
    if text and not (isinstance(event, ev.TaskMoved | ev.TaskEnded) and last.get(task) == text):
        last[task] = text
        with suppress(OSError):  # whoever read the progress has gone, which is no reason to end the work
            common.tell(text)


async def _take_answers(run: Run) -> None:
    """One question at a time. One that is answered from another terminal goes away."""
    loop, typed = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    while True:
        await asyncio.sleep(POLL_SECONDS)
        if not (asked := next(iter(run.state.questions.values()), None)):
            continue
        await asyncio.sleep(POLL_SECONDS * 2)  # for the table to make way
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        common.tell(f"\n{lines.question(asked)}")
        loop.add_reader(sys.stdin, lambda: typed.put_nowait(os.read(sys.stdin.fileno(), 65536)))
        try:
            prompt = True
            while asked.id in run.state.questions:
                if prompt:
                    print("> ", end="", file=sys.stderr, flush=True)
                await asyncio.sleep(POLL_SECONDS)
                answer = None if typed.empty() else typed.get_nowait().decode(errors="replace").strip()
                prompt = answer == ""
                if answer:
                    run.journal.send(run.id, Control("answer", asked.id, answer))
        finally:
            loop.remove_reader(sys.stdin)
