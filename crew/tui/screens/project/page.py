"""The project's page: its tabs, its keys, and what its buttons do."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding

from crew.config.load import Config, load
from crew.errors import CrewError, Refused
from crew.journal import display
from crew.journal.request import Request
from crew.text import escape_unprintable
from crew.tui.dialogs import Ask
from crew.tui.screens.page import EditorPage, Page
from crew.tui.screens.project import build_tabs, chat_tabs, reference_tabs
from crew.tui.screens.project.rows import Row, TabData, Trigger, markdown, only
from crew.tui.screens.project.tab_view import ActionButton, TabView
from crew.tui.screens.review import Patch
from crew.tui.theme import one_line, spread
from crew.tui.widgets import bars
from crew.workflows.project import actions, app, configuring, docs, lifecycle
from crew.workflows.project.overview import Overview
from crew.workflows.project.store import Store, current, required

TABS: dict[str, Callable[[TabData], list[Row]]] = {
    "Interview": chat_tabs.interview,
    "CTO": chat_tabs.cto,
    "Plan": build_tabs.board,
    "Review": build_tabs.reviews,
    "Inbox": chat_tabs.inbox,
    "App": build_tabs.product,
    "Docs": reference_tabs.documents,
    "Skills": reference_tabs.skills,
    "Settings": reference_tabs.settings,
    "Activity": reference_tabs.activity,
}
POLL_SECONDS = 0.2
ROOM_FOR_TIMELINE = 160
RESUME = Trigger("Resume", "resume")


def _perform(root: Path, run: str, name: str, payload: dict[str, Any], confirmed: bool) -> actions.Done:
    with required(root) as store:
        if store.run != run:
            raise Refused("Another project was begun in this folder. Press esc, then open it with /project.")
        done = actions.perform(store, name, payload, confirmed=confirmed)
        if not actions.ACTIONS[name].aside:
            lifecycle.wake(store)
    return done


def _begin(root: Path, template: Request) -> None:
    with lifecycle.begin(load(root, template.settings, trust=template.trust), replace(template, agent=None)) as store:
        lifecycle.wake(store)


def _home(view: Overview) -> str:
    """The tab in which the user is needed, or has most to see."""
    if any(item.kind in ("question", "escalation") for item in view.inbox):
        return "Inbox"
    return {"interview": "Interview", "spec": "Interview", "done": "Review"}.get(view.project.stage, "Plan")


class TabBar(bars.Lines):
    def __init__(self, turn: Callable[[str], None]) -> None:
        super().__init__()
        self._turn = turn
        self.ends: dict[str, int] = {}

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if tab := next((tab for tab, end in self.ends.items() if event.x < end), None):
            self._turn(tab)


class Diff(Page):
    heading = "Project › Diff"

    def __init__(self, patch: str, summary: str) -> None:
        super().__init__()
        self._patch, self._texts = Patch(), (patch, markdown(summary))

    def body(self) -> ComposeResult:
        yield self._patch

    def on_mount(self) -> None:
        self.call_after_refresh(self._patch.show, *self._texts)


class ProjectPage(Page):
    DEFAULT_CSS = "ProjectPage TabBar { padding: 0; }"
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("left", "across(-1)", priority=True, show=False),
        Binding("right", "across(1)", "Tabs", priority=True, key_display="←→"),
        Binding("up", "down(-1)", priority=True, show=False),
        Binding("down", "down(1)", "Rows", priority=True, key_display="↑↓"),
        Binding("pageup", "page(-1)", priority=True, show=False),
        Binding("pagedown", "page(1)", "Scroll", priority=True, key_display="pgdn"),
        Binding("tab", "app.focus_next", "Buttons", priority=True),
        Binding("ctrl+q", "app.leave", "Quit", priority=True),
    ]
    heading = "Project"

    def __init__(self) -> None:
        super().__init__()
        self._tabs, self._status, self._view = TabBar(self.turn), bars.Lines(), TabView()
        self._store: Store | None = None
        self._loaded: Config | None = None
        self._tab = self._home = self._spec_draft = ""
        self._seen: object = None
        self._polled, self._busy = 0.0, asyncio.Lock()

    def body(self) -> ComposeResult:
        yield from (self._tabs, self._view, self._status)

    def on_unmount(self) -> None:
        if self._store:
            self._store.__exit__()

    def tick(self) -> None:
        if time.monotonic() - self._polled > POLL_SECONDS:
            self._poll()

    def _poll(self) -> None:
        crew, self._polled = self.crew, time.monotonic()
        store = self._store = self._store or current(crew.root)
        if store is None:
            return self._view.show("", reference_tabs.no_project())
        if not (feed := crew.session.feed) or feed.state.id != store.run:
            return crew.open(store.run)
        if not feed.state.started or feed.behind:
            return None
        view = Overview(store.read(), feed.state, app.status(store))
        if (home := _home(view)) != self._home and not self._view.editor.text:
            self._tab = home if self._tab == self._home else self._tab
            self._home = home
        if (seen := (self._tab, view.project, feed.version, view.app, crew.palette, self.size)) != self._seen:
            self._seen = seen
            beside = self.size.width >= ROOM_FOR_TIMELINE and self._tab != "Activity"
            self._view.show(
                self._tab, self._rows(store, view), reference_tabs.timeline(view.project) if beside else None
            )
        return self._draw_bars(view)

    def _rows(self, store: Store, view: Overview) -> list[Row]:
        try:
            self._loaded = self._loaded or store.config()
            rows = TABS[self._tab](TabData(view, self.crew.journal, configuring.configured(self._loaded, view.project)))
        except CrewError as error:
            return only(str(error))
        if view.ending[2] == "resume" and not self._busy.locked():
            return [replace(row, buttons=[RESUME, *row.buttons]) for row in rows]
        return rows

    def _draw_bars(self, view: Overview) -> None:
        palette, line = self.crew.palette, Text()
        for tab in TABS:
            count = f" {len(view.inbox)}" if tab == "Inbox" and view.inbox else ""
            style = palette.cursor + palette.primary if tab == self._tab else palette.warn if count else palette.muted
            pad = " " * (1 + (self.size.width >= 110))
            self._tabs.ends[tab] = line.append(f"{pad}{tab}{count}{pad}", style).cell_len
        self._tabs.set(line)
        status, reason, _ = view.ending
        working = [task.id for task in view.run.tasks.values() if task.status == "running"]
        said = reason or (view.run.answer if status == "done" else f"Running: {', '.join(working) or 'crew'}")
        left = palette.marked(status, one_line(said or "Done."))
        spent = f"{display.count(view.run.usage.tokens)} tokens"
        spent = (
            "scripted model" if self.crew.scripted else display.cost(view.run.usage) if view.run.usage.priced else spent
        )
        self._status.set(spread(left, Text(spent, palette.muted), self._status.room))

    def turn(self, tab: str) -> None:
        self._tab, self._seen = tab, None
        self._poll()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While something is typed, the arrows are the editor's."""
        return action not in ("across", "down") or not (self._view.editor.has_focus and self._view.editor.text)

    def action_across(self, by: int) -> None:
        if isinstance(self.focused, ActionButton):
            self.focus_next() if by > 0 else self.focus_previous()
        elif self._tab:
            self.turn([*TABS][([*TABS].index(self._tab) + by) % len(TABS)])

    def action_down(self, rows: int) -> None:
        self._view.move(rows)

    def action_page(self, pages: int) -> None:
        self._view.page(pages)

    def on_tab_view_chosen(self, event: TabView.Chosen) -> None:
        self.crew.attempt(self._take(event.trigger, event.text))

    async def _take(self, trigger: Trigger, text: str) -> None:
        if trigger.action.startswith(":"):
            return await self._page_action(trigger.action[1:], trigger.payload)
        if trigger.asks and not (text := await self.crew.ask(Ask(trigger.asks))):
            return None
        try:
            done = await self._act(trigger.action, trigger.filled(text))
        except CrewError:
            if text and not self._view.editor.text:
                self._view.editor.put(text)
            raise
        if done and trigger.action.startswith("skill"):
            self.crew.toast(done.text)
        return self.turn(trigger.then if done and trigger.then else self._tab)

    async def _act(self, name: str, payload: dict[str, Any]) -> actions.Done | None:
        """None if the user declines."""
        crew, run = self.crew, self._store.run if self._store else ""
        if name == "resume" and not await crew.ensure_trusted():
            return None
        async with self._busy:
            try:
                return await asyncio.to_thread(_perform, crew.root, run, name, payload, False)
            except actions.Unconfirmed as question:
                if await crew.confirm("Are you sure?", escape_unprintable(str(question)), "Yes"):
                    return await asyncio.to_thread(_perform, crew.root, run, name, payload, True)
                return None
            finally:
                crew.session.poll()

    async def _page_action(self, name: str, payload: dict[str, Any]) -> None:
        crew = self.crew
        if name == "begin" and await crew.ensure_trusted():
            await asyncio.to_thread(_begin, crew.root, crew.session.template)
        elif name == "watch":
            crew.go("crew")
            crew.toast("f4 goes back to the project.")
        elif name == "review":
            self.turn("Review")
            self._view.point(payload["phase"])
        elif name == "diff" and (done := await self._act("review-phase", payload)):
            patch = done.data["review"]["diff"]
            crew.push_screen(Diff(patch, done.text.removesuffix(patch)))
        elif name == "edit-spec":
            editor = EditorPage(self._spec_draft or docs.read(crew.root, docs.SPEC) or "# Title\n\n")
            editor.heading = "Project › Specification"
            await crew.push_screen_wait(editor)
            self._spec_draft = editor.area.text if editor.area.history.undo_stack or self._spec_draft else ""
            if editor.saved:
                await self._act("spec-written", {"text": editor.area.text})
                self._spec_draft = ""
