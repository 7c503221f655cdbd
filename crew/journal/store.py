"""One project's runs: their events, and the controls that any process may send them."""

import json
import logging
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal, NamedTuple, TypeVar

from crew import paths
from crew.errors import Refused
from crew.journal import locks
from crew.journal.database import connect
from crew.journal.events import KINDS, Answered, Changed, Event, RunEnded, RunStarted
from crew.journal.mend import mend
from crew.journal.migrations import MIGRATIONS
from crew.journal.state import RunState, fold

E = TypeVar("E", bound=Event)


class Control(NamedTuple):
    kind: Literal["pause", "stop", "send", "answer", "cancel", "retry"]
    target: str = ""
    """A task, or for an answer the question."""
    text: str = ""


class Journal:
    has_started_run = False
    """Whether this process has."""

    def __init__(self, root: Path) -> None:
        self.folder = paths.project_state(root)
        self.db = connect(self.folder / "journal.db", MIGRATIONS, mend)

    def create(self) -> str:
        run = f"{time.strftime('%y%m%d')}-{secrets.token_hex(3)}"
        self.db.execute("INSERT INTO runs VALUES (?, ?)", (run, time.time()))
        return run

    def delete(self, run: str) -> None:
        self.db.execute("DELETE FROM runs WHERE id = ?", (run,))
        shutil.rmtree(self.run_folder(run))

    def run_folder(self, run: str) -> Path:
        folder = self.folder / "runs" / run
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def runs(self) -> list[str]:
        """Newest first."""
        started = "SELECT id FROM runs WHERE EXISTS (SELECT 1 FROM events WHERE run = id) ORDER BY started DESC"
        return [run for (run,) in self.db.execute(started)]

    def find(self, name: str | None = None) -> str:
        """The run whose id holds `name`, or the latest."""
        runs = self.runs()
        if not runs:
            raise Refused('This project has no runs yet. Start one with: crew run "your request"')
        if not name or name == "latest":
            return runs[0]
        found = [run for run in runs if name.strip().lower().removeprefix("crew/").removeprefix("crew-") in run]
        if len(found) != 1:
            raise Refused(f"{'Several runs match' if found else 'No run matches'} '{name}'. `crew status` lists them.")
        return found[0]

    def append(self, run: str, event: Event) -> None:
        if not event.detail:
            logging.getLogger(__name__).debug("run %s %s %s", run, event.kind, vars(event))
        # An intent to change the user's files must reach the disk before the files do.
        durable = isinstance(event, Changed | RunEnded)
        if durable:
            self.db.execute("PRAGMA synchronous = FULL")
        self.db.execute(
            "INSERT INTO events (run, kind, detail, data) VALUES (?, ?, ?, ?)",
            (run, event.kind, event.detail, json.dumps(vars(event))),
        )
        if durable:
            self.db.execute("PRAGMA synchronous = NORMAL")
        Journal.has_started_run |= isinstance(event, RunStarted)

    def read(self, run: str, after: int = 0, *, detail: bool = True, limit: int = -1) -> tuple[list[Event], int]:
        """The events past position `after`, and the position to go on from."""
        rows = self.db.execute(
            "SELECT seq, kind, data FROM events WHERE run = ? AND seq > ? AND detail <= ? ORDER BY seq LIMIT ?",
            (run, after, detail, limit),
        ).fetchall()
        fields = json.loads(f"[{','.join(row[2] for row in rows)}]")
        return [KINDS[row[1]](**data) for row, data in zip(rows, fields, strict=True)], rows[-1][0] if rows else after

    def of_kind(self, run: str, *kinds: type[E]) -> list[E]:
        sql = "SELECT kind, data FROM events WHERE run = ? AND kind IN (SELECT value FROM json_each(?)) ORDER BY seq"
        named = {kind.kind: kind for kind in kinds}
        return [named[kind](**json.loads(data)) for kind, data in self.db.execute(sql, (run, json.dumps([*named])))]

    def facts(self) -> Iterator[str]:
        """As JSON, every event that the state of any run is folded from."""
        return (data for (data,) in self.db.execute("SELECT data FROM events WHERE NOT detail"))

    def stream(self, run: str, *, follow: bool = False) -> Iterator[Event]:
        """Every event, and with `follow` those still to come."""
        position = 0
        while True:
            live = follow and self.is_live(run)
            events, position = self.read(run, position, limit=2000)
            yield from events
            if not events and not live:
                return
            if not events:
                time.sleep(0.1)

    def take_over(self, run: str) -> IO[str]:
        """Be the run's only driver until the file is closed. Controls meant for its last driver are dropped."""
        lock = locks.drive(self.run_folder(run))
        if lock is None:
            raise Refused(f"Run {run} is running in another process. Follow it with `crew watch`, or `crew stop` it.")
        self.db.execute("DELETE FROM controls WHERE run = ? AND kind NOT IN ('send', 'answer')", (run,))
        return lock

    def is_live(self, run: str) -> bool:
        return locks.is_held(self.run_folder(run) / locks.DRIVER)

    def state(self, run: str) -> RunState:
        live = self.is_live(run)
        state = fold(run, self.read(run, detail=False)[0])
        if state.status == "running" and not live and not self.is_live(run):
            state.mark_dead()
        for _, (kind, question, text) in self.controls(run) if state.questions else ():
            if kind == "answer" and question in state.questions:  # the driver journals it, perhaps only at a resume
                state.apply(Answered(question, text, at=state.updated))
        if state.status == "waiting" and state.answers and not state.questions:
            state.reason = "Its questions are answered. `crew resume` goes on."
        return state

    def send(self, run: str, control: Control) -> None:
        self.db.execute("INSERT INTO controls (run, kind, target, text) VALUES (?, ?, ?, ?)", (run, *control))

    def controls(self, run: str) -> list[tuple[int, Control]]:
        """Those not yet acted on, each with its number for `acknowledge`."""
        rows = self.db.execute("SELECT seq, kind, target, text FROM controls WHERE run = ? ORDER BY seq", (run,))
        return [(seq, Control(*control)) for seq, *control in rows]

    def acknowledge(self, control: int) -> None:
        self.db.execute("DELETE FROM controls WHERE seq = ?", (control,))
