"""The conversation that is open: its runs, and the user's messages on their way to one."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from crew.journal import sessions
from crew.journal.request import Request
from crew.journal.state import RunState, fold
from crew.journal.store import Control, Journal
from crew.tui.feed import Feed
from crew.tui.transcript.entries import Log
from crew.workflows import launch

EARLIER_RUNS = 20
"""How much of a conversation is shown again when it is opened."""


@dataclass(frozen=True)
class Draft:
    text: str
    attachments: list[str] = field(default_factory=list)


def initial_state(journal: Journal, run: str) -> RunState:
    """A run as it began: enough for its request and its conversation."""
    return fold(run, journal.read(run, detail=False, limit=30)[0])


def earlier_runs(journal: Journal, run: str) -> list[str]:
    """Those that came before it in its conversation, oldest first."""
    session, found, runs = initial_state(journal, run).request.session, list[str](), journal.runs()
    for older in runs[runs.index(run) + 1 :] if session else []:
        if (state := initial_state(journal, older)).session == session:
            found.insert(0, older)
            if not state.request.session or len(found) == EARLIER_RUNS:
                break
    return found


class ChatSession:
    def __init__(self, root: Path, journal: Journal, template: Request) -> None:
        self.root, self.journal = root, journal
        self.template = template
        """What each new request starts from."""
        self.feed: Feed | None = None
        self.chat = Log()
        self.queued: list[Draft] = []
        """Messages that wait for the run to end."""
        self._sent: list[str] = []
        self._replaying: list[Feed] = []
        self._conversation: str | None = None

    @property
    def live(self) -> bool:
        return self.feed is not None and self.feed.live

    @property
    def behind(self) -> bool:
        return self.feed is not None and self.feed.behind

    def open(self, run: str | None) -> None:
        """Switch to a run and its conversation, or to a new one."""
        self.close()
        self.chat, self.feed, self._conversation, self._sent = Log(), None, None, []
        if run:
            self._replaying = [Feed(self.journal, older, self.chat) for older in earlier_runs(self.journal, run)]
            self.feed = Feed(self.journal, run, self.chat)

    def close(self) -> None:
        for feed in filter(None, [*self._replaying, self.feed]):
            feed.close()
        self._replaying = []

    def poll(self) -> None:
        if self._replaying:
            self._replaying[0].poll()
            if not self._replaying[0].behind:
                self._replaying.pop(0).close()
        elif self.feed:
            self.feed.poll()
            self._conversation = self.feed.state.session or self.feed.state.request.session or self._conversation

    def request(self, draft: Draft) -> Request:
        return replace(self.template, session=self._conversation, attachments=draft.attachments, approve_plan=True)

    def start(self, request: Request) -> None:
        run = self.journal.create()
        launch.detach(self.journal, self.root, request, run)
        self.close()
        self.feed, self._sent = Feed(self.journal, run, self.chat), []
        self.poll()

    def resume(self) -> None:
        assert self.feed
        request = self.feed.state.request
        settings = request.settings | self.template.settings
        request = replace(request, settings=settings, trust=self.template.trust, approve_plan=True)
        launch.detach(self.journal, self.root, request, self.feed.state.id)
        self.poll()

    def send(self, control: Control) -> None:
        assert self.feed
        self.journal.send(self.feed.state.id, control)

    def queue(self, draft: Draft) -> None:
        """A running lead reads the message before its next step. Anything else becomes the next request."""
        from crew.workflows.requests import ULTRAWORK

        assert self.feed
        state = self.feed.state
        is_request = draft.attachments or draft.text.startswith("/") or ULTRAWORK.search(draft.text)
        if not is_request and not self.queued and sessions.send_to_lead(self.journal, state.id, draft.text):
            self._sent.append(draft.text)
        else:
            self.queued.append(draft)

    def unread(self) -> list[str]:
        """Messages sent from here that the lead has not read."""
        if not (self._sent and self.feed and (lead := self.feed.lead)):
            return []
        controls = (control for _, control in self.journal.controls(self.feed.state.id))
        count = len(lead.notes) + sum(control.kind == "send" and control.target == lead.id for control in controls)
        return self._sent[-count:] if count else []

    def take_waiting(self) -> Draft | None:
        """As one message, all that waits and can still be taken back."""
        drafts, self.queued = self.queued, []
        if not self.live and self._sent and self._conversation:
            drafts, self._sent = [*map(Draft, sessions.take_unread(self.journal, self._conversation)), *drafts], []
        attachments = [file for draft in drafts for file in draft.attachments]
        return Draft("\n\n".join(draft.text for draft in drafts), attachments) if drafts else None
