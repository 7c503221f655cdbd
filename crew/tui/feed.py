"""Following one run in the journal."""

from collections.abc import Callable

from crew.journal import display, locks
from crew.journal import events as ev
from crew.journal.state import RunState, TaskState
from crew.journal.store import Journal
from crew.tui.transcript.entries import Log
from crew.tui.transcript.event_entries import ConversationBuilder, TranscriptBuilder

BATCH = 500
TAIL = 8000
"""The characters that a pane keeps. The zoomed view reads the rest from the journal."""
FINISHED_TAILS = 16


class Reader:
    """Hands a run's events to `take`, a batch at a time, so that a long run never holds up the keys."""

    def __init__(self, journal: Journal, run: str, take: Callable[[ev.Event], None]) -> None:
        self._journal, self._run, self._take = journal, run, take
        self._position = 0
        self.behind = True

    def read(self) -> bool:
        events, self._position = self._journal.read(self._run, self._position, limit=BATCH)
        for event in events:
            self._take(event)
        self.behind = len(events) == BATCH
        return bool(events)


class Feed:
    """A run's state and transcripts. While it is open, the run waits for answers."""

    def __init__(self, journal: Journal, run: str, chat: Log | None = None) -> None:
        self.state = RunState(run)
        self.chat = chat or Log()
        self.tails: dict[str, TranscriptBuilder] = {}
        """By task: those running, and the last few that were."""
        self.doing: dict[str, str] = {}
        self.version = 0
        """It changes with the state."""
        self._journal = journal
        self._conversation = ConversationBuilder(self.chat, self.state)
        self._reader = Reader(journal, run, self._take)
        self._attending = locks.attend(journal.run_folder(run))

    @property
    def behind(self) -> bool:
        return self._reader.behind

    @property
    def live(self) -> bool:
        return self.state.status == "running"

    @property
    def lead(self) -> TaskState | None:
        return self.state.tasks.get(self.state.task_ids.get("lead", ""))

    def poll(self) -> None:
        if not self._reader.read() and self.live and not self._journal.is_live(self.state.id):
            if self._reader.read():  # events written just before it ended
                return
            self.state.mark_dead()
            self._take(ev.RunEnded(self.state.status, 3, self.state.reason, at=self.state.updated))

    def close(self) -> None:
        self._attending.close()

    def _take(self, event: ev.Event) -> None:
        self.state.apply(event)
        self._conversation.apply(event)
        self.version += not event.detail
        task = getattr(event, "task", None)
        match event:
            case ev.TaskMoved() if event.task not in self.tails:
                self.tails[event.task] = TranscriptBuilder(Log(TAIL))
            case ev.ToolCalled():
                self.doing[event.task] = f"{event.tool} {display.subject(event)}"
            case ev.ToolReturned() if event.task in self.doing and self.state.tasks[event.task] is self.lead:
                self.doing[event.task] = "working"
            case ev.Said():
                self.doing[event.task] = "thinking" if event.thinking else "writing"
            case ev.TaskEnded():
                self.doing.pop(event.task, None)
                finished = [name for name in self.tails if self.state.tasks[name].status != "running"]
                for name in sorted(finished, key=lambda name: self.state.tasks[name].ended or 0)[:-FINISHED_TAILS]:
                    del self.tails[name]
            case ev.RunEnded():
                for builder in self.tails.values():
                    builder.apply(event)
        if task in self.tails:
            self.tails[task].apply(event)
