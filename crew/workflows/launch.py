"""Starting a run in a process of its own, which outlives the terminal. This module is light to import."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from subprocess import DEVNULL
from typing import IO

from crew import debug_log
from crew.errors import Refused
from crew.gc_tuning import collect_rarely
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.text import mask


def spawn(module: str, root: Path, lock: IO[str], *args: str) -> None:
    """Run a module in a session of its own. It inherits the lock, and its output goes to process.log beside that."""
    argv = [sys.executable, "-P", "-m", module, str(lock.fileno()), str(debug_log.file or ""), *args]
    with Path(lock.name).with_name("process.log").open("ab") as log:
        subprocess.Popen(
            argv, cwd=root, stdin=DEVNULL, stdout=log, stderr=log, pass_fds=[lock.fileno()], start_new_session=True
        )


def spawned_args() -> list[str]:
    """The first call in a module that `spawn` runs."""
    lock, debug, *args = sys.argv[1:]
    os.set_inheritable(int(lock), False)
    with suppress(Refused):  # a log that has gone since is no reason to drop the work
        debug_log.enable(Path(debug) if debug else None)
    return args


def detach(journal: Journal, root: Path, request: Request, run: str, events: Path | None = None) -> None:
    """Start a run made by `journal.create`, or resume one. From now on the journal shows it as live."""
    with journal.take_over(run) as lock:
        journal.append(run, ev.RunStarted(asdict(replace(request, prompt=mask(request.prompt)))))
        spawn(__name__, root, lock, run, str(events.resolve() if events else ""))


def _main(run_id: str, events: str) -> None:
    import asyncio

    from crew.config.load import load
    from crew.workflows.driver import drive, log_events, open_run

    journal = Journal(Path.cwd())
    request = journal.state(run_id).request
    try:
        run = open_run(journal, run_id, load(Path.cwd(), request.settings, trust=request.trust))
    except Refused as error:
        journal.append(run_id, ev.RunEnded("refused", 2, mask(str(error))))
        return
    if events:
        log_events(run, Path(events))
    asyncio.run(drive(run, request))


if __name__ == "__main__":
    collect_rarely()
    _main(*spawned_args())
