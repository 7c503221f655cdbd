"""The main screen: the conversation, the crew beside it, and the prompt."""

import time

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Static

from crew.journal import display
from crew.tui.actions import ACTIONS
from crew.tui.feed import Feed
from crew.tui.history import PromptHistory
from crew.tui.screens.page import Page
from crew.tui.transcript.view import Transcript
from crew.tui.widgets import bars
from crew.tui.widgets.board import Board
from crew.tui.widgets.panes import Panes
from crew.tui.widgets.prompt import Editor, Prompt, PromptEditor
from crew.tui.widgets.welcome import welcome

SIDE_BY_SIDE = 130
"""From this width, the crew has room beside the conversation."""


class Chat(Transcript):
    FOCUS_ON_CLICK = False


class Home(Page, inherit_bindings=False):
    DEFAULT_CSS = """
    Home #middle { height: 1fr; }
    Home #talk { width: 2fr; padding-top: 1; }
    Home #crew { width: 3fr; display: none; }
    Home #progress { background: $surface; }
    Home #greeting { align: center middle; padding: 0 1; }
    Home #greeting Static { width: auto; max-width: 100%; }
    """
    AUTO_FOCUS = "PromptEditor"
    BINDINGS = [
        *Screen.BINDINGS,
        Binding("escape", "back", "Prompt", show=False),
        Binding("pageup", "page(-1)", priority=True, show=False),
        Binding("pagedown", "page(1)", priority=True, show=False),
        *(
            Binding(action.key, f"app.go('{action.name}')", action.title, show=action.shown, priority=True)
            for action in ACTIONS.values()
            if action.key
        ),
        Binding("ctrl+p", "palette", "More", priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        app = self.crew
        self.editor = PromptEditor(app.root, PromptHistory(app.journal.folder), app.slash_commands)
        self._chat, self._board, self._panes = Chat(), Board(), Panes()
        self._welcome, self._status = Static(), bars.Lines()
        self._progress = bars.Lines(id="progress", clicked=self.toggle_crew)
        self._waiting = bars.Lines(clicked=lambda: app.go("inbox"))
        self._greeting = Vertical(self._welcome, id="greeting")
        self._talk = Vertical(self._greeting, self._chat, id="talk")
        self._side = Vertical(self._board, self._panes, id="crew")
        self._crew_only = self._crews_turn = self._boards_turn = False
        self._welcomed: object = None
        self._moment: object = None

    def body(self) -> ComposeResult:
        yield Horizontal(self._talk, self._side, id="middle")
        yield self._progress
        yield self._waiting
        yield Prompt(self.editor)
        yield self._status

    def tick(self) -> None:
        app, feed = self.crew, self.crew.session.feed
        if self._chat.shown is not app.session.chat:
            self._chat.show(app.session.chat)
        self._chat.display = bool(app.session.chat.entries)
        self._greeting.display = not self._chat.display
        if self._greeting.display and (welcomed := (app.setup, app.palette)) != self._welcomed:
            self._welcomed = welcomed
            self._welcome.update(welcome(*welcomed))
        has_crew = feed is not None and len(feed.state.tasks) > bool(feed.lead)
        self._crew_only = self._crew_only and has_crew
        self._side.display = self._crew_only or (has_crew and self.app.size.width >= SIDE_BY_SIDE)
        self._talk.display = not self._crew_only
        if self.focused not in self.focus_chain:
            self.editor.focus()
        # The two sides take turns, so that a key never waits for both to be drawn.
        self._crews_turn = not self._crews_turn
        if feed and self._side.display and self._crews_turn:
            self._show_crew(feed)
        else:
            self._chat.sync()
        self._show_bars(feed)

    def _show_crew(self, feed: Feed) -> None:
        height = self._side.size.height
        moment = int(time.monotonic() * 4), feed, self._board.size, self._board.has_focus
        self._boards_turn = moment != self._moment and not self._boards_turn
        if self._boards_turn:
            self._moment = moment
            roomy = self._board.has_focus and not feed.live
            self._board.follow(feed, max(height * 2 // 3 if roomy or height < 24 else height * 2 // 5, 9))
        else:
            self._panes.follow(feed)

    def _show_bars(self, feed: Feed | None) -> None:
        app, session, palette = self.crew, self.crew.session, self.crew.palette
        state, lead = (feed.state, feed.lead) if feed else (None, None)
        most = 3 if self.app.size.height < 32 else 7
        self.heading = display.run_title(state, 200) if state else ""
        todos = [] if self._crew_only else bars.todos(lead, most, palette)
        self._progress.set(
            *todos, *(bars.running_tasks(feed, most + 1, palette) if feed and not self._side.display else [])
        )
        queued = [*session.unread(), *(draft.text for draft in session.queued)]
        self._waiting.set(*bars.waiting(state, queued, self.editor.attachments, self._waiting.room, palette))
        who = lead.agent if lead and session.live else session.template.agent or "captain"
        model = (lead.model if lead and session.live else None) or (app.setup.model if app.setup else "")
        self._status.set(bars.status(who, model, state, lead, self._status.room, palette))
        self.editor.has_waiting = bool(session.queued)
        in_project = feed is not None and feed.state.request.standalone
        working = f"{'f4 for the project' if in_project else 'Add a message'}, or ctrl+c to stop"
        self.editor.placeholder = working if session.live else "What next?" if feed else "What should the crew do?"

    def toggle_crew(self) -> None:
        self._crew_only, wanted = not self._crew_only, not self._crew_only
        self.redraw()
        (self._board if self._crew_only else self.editor).focus()
        if wanted and not self._crew_only:
            self.crew.toast("No other agent has been called on yet.")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """The footer has no room for the palette's key beside those of a task. The key still works."""
        return action != "palette" or self.editor.has_focus

    def action_palette(self) -> None:
        self.app.action_command_palette()

    def action_back(self) -> None:
        self._crew_only = False
        self._chat.action_end()
        self.editor.focus()

    def action_page(self, pages: int) -> None:
        if self._board.has_focus:
            self._board.action_move(pages * 10)
        else:
            self._chat.action_page(pages)

    def on_editor_sent(self, event: Editor.Sent) -> None:
        self._chat.action_end()
        self.crew.typed(event.text)

    def on_prompt_editor_recall_queued(self) -> None:
        if draft := self.crew.session.take_waiting():
            self.editor.restore(draft)

    def on_paste(self, event: events.Paste) -> None:
        self.editor.focus().paste(event.text)
