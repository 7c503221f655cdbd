"""Workers' events on their way into the run's journal. Each comes live and again in a checkpoint, and enters once."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from crew.engine.remote.protocol import JOIN, RemoteEvent
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.journal import events as ev

_RECEIVED: Memo[int] = Memo("heard")
"""By worker's attempt, the number of its last event that is in the journal."""


class EventIngest:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.last_seen = 0.0
        """When a worker last gave a sign of life."""
        self._taken: dict[str, int] = {}
        self._delegates: dict[str, asyncio.Future[None]] = {}
        """Placeholders in `run.working`, through which the user cancels a delegate."""

    def take(self, root: str, events: Iterable[RemoteEvent], *, late: bool = False) -> None:
        """Of a worker that is `late`, because it has lost its task, only the spending counts.

        Call it in a transaction, so that no spending is counted twice after a crash.
        """
        run, marks = self._run, {}
        for attempt_id, number, kind, fields in events:
            if number <= self._taken.get(attempt_id, _RECEIVED.get(run, attempt_id) or 0):
                continue
            self._taken[attempt_id] = number
            # The worker's clock is not this machine's.
            event = ev.KINDS[kind](**fields | {"at": time.time()})
            if isinstance(event, ev.Spent):
                event.task = event.task if event.task in run.state.tasks else root
                run.emit(event)
            elif not late and not self._is_known(event):
                run.emit(event)
                self._follow(event)
            if not event.detail or attempt_id in marks:
                marks[attempt_id] = number
        for attempt_id, number in marks.items():
            _RECEIVED.set(run, number, attempt_id)

    def count_notes(self, root: str, read: Mapping[str, int]) -> None:
        """Notes that an agent has read are kept aside, for the worker that may have to go back to before them."""
        run = self._run
        for task, count in read.items():
            aside = run.state.tasks[root].held_notes
            if (more := count - len(aside.get(task, []))) > 0:
                notes = [*aside.get(task, []), *run.state.tasks[task].notes[:more]]
                run.emit(ev.NotesHeld(root, aside | {task: notes}))
                run.emit(ev.NotesRead(task, more))

    def cancelled(self, root: str) -> list[str]:
        return [task for task, mark in self._delegates.items() if task.startswith(root + JOIN) and mark.cancelled()]

    def close(self, root: str, read: Mapping[str, int], *, finished: bool) -> None:
        """The task's order is over. `read` counts the notes that the checkpoints have."""
        run = self._run
        self.count_notes(root, read)
        if root and (aside := run.state.tasks[root].held_notes):
            for task, notes in aside.items():
                for note in notes[read.get(task, 0) :]:
                    run.emit(ev.NoteSent(task, note))
            run.emit(ev.NotesHeld(root, {}))
        for task in [task for task in self._delegates if task.startswith(root + JOIN)]:
            del self._delegates[task], run.working[task]
            if finished:
                run.emit(ev.TaskEnded(task, "failed", error="It was lost with its worker."))

    def _is_known(self, event: ev.Event) -> bool:
        state = self._run.state
        if isinstance(event, ev.Asked):
            return event.id in state.answers
        return isinstance(event, ev.Notice) and event.warning and event.text in state.warnings

    def _follow(self, event: ev.Event) -> None:
        if isinstance(event, ev.TaskMoved) and JOIN in event.task and event.task not in self._delegates:
            self._delegates[event.task] = self._run.working[event.task] = asyncio.get_running_loop().create_future()
        elif isinstance(event, ev.TaskEnded) and event.task in self._delegates:
            del self._delegates[event.task], self._run.working[event.task]
