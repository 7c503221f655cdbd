"""Starting a run in a process of its own, which outlives the terminal. This module is light to import."""

import os
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

from crew.gc_tuning import collect_rarely
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.text import mask


def detach(journal: Journal, root: Path, request: Request, run: str, events: Path | None = None) -> None:
    """Start a run made by `journal.create`, or resume one. From now on the journal shows it as live."""
    with journal.take_over(run) as lock, (journal.run_folder(run) / "process.log").open("ab") as log:
        journal.append(run, ev.RunStarted(asdict(replace(request, prompt=mask(request.prompt)))))
        command = [
            sys.executable,
            "-P",
            "-m",
            __name__,
            run,
            str(lock.fileno()),
            str(events.resolve() if events else ""),
        ]
        subprocess.Popen(
            command,
            cwd=root,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )


def _main(run_id: str, lock: str, events: str) -> None:
    import asyncio

    from crew.config.load import load
    from crew.errors import Refused
    from crew.workflows.driver import drive, log_events, open_run

    os.set_inheritable(int(lock), False)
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
    _main(*sys.argv[1:])
