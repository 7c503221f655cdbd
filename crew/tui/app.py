"""The app. It shows the journal and sends controls; every run is a process of its own."""

import asyncio
import gc
import importlib
import inspect
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from textual import events
from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import ModalScreen, Screen

from crew.errors import CrewError
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.tui import handlers, task_handlers
from crew.tui.actions import ACTIONS
from crew.tui.base_app import BaseApp
from crew.tui.screens.home import Home
from crew.tui.screens.page import Page
from crew.tui.widgets.steering import Steer

TICK_SECONDS = 0.025
IDLE_TICK_SECONDS = 0.1
KEY_SECONDS = 0.04


class CrewApp(BaseApp):
    TITLE = "crew"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]
    BINDINGS = [
        Binding("ctrl+q", "leave", "Quit", show=False, priority=True),
        Binding("ctrl+c", "interrupt", "Stop", show=False),
    ]

    def __init__(self, root: Path, run: str | None = None, template: Request | None = None, scripted: bool = False):
        super().__init__(root, template, scripted)
        self._first_run = run
        self._last_key = 0.0
        self._asked: set[str] = set()

    def get_default_screen(self) -> Screen[Any]:
        self.home = Home()
        self.editor = self.home.editor
        return self.home

    def on_mount(self) -> None:
        self.open(self._first_run)
        self.run_worker(self._follow())

    def on_ready(self) -> None:
        self.run_worker(self.refresh_setup())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self._last_key = time.monotonic()
        await super().on_event(event)

    def on_unmount(self) -> None:
        self.session.close()

    async def _follow(self) -> None:
        drawn = 0.0
        while self.is_running:
            self.session.poll()
            now = time.monotonic()
            # A key is drawn in a frame of its own, unless keys come so fast that nothing else ever would be.
            if not self.session.behind and (now - self._last_key > KEY_SECONDS or now - drawn > 5 * KEY_SECONDS):
                drawn = now
                self._submit_queued()
                self._ring_bell()
                page = next((screen for screen in reversed(self.screen_stack) if isinstance(screen, Page)), None)
                if page and page.is_mounted and page.is_running:
                    page.redraw()
            pause = TICK_SECONDS if self.session.live else IDLE_TICK_SECONDS
            await asyncio.sleep(0.001 if self.session.behind else pause)

    def _submit_queued(self) -> None:
        """What waited for a run becomes the next request. After a bad ending the user gets it back instead."""
        feed = self.session.feed
        if feed and not feed.live and not self._starting and (draft := self.session.take_waiting()):
            if feed.state.status == "done":
                self.submit(draft)
            else:
                self.editor.restore(draft)

    def _ring_bell(self) -> None:
        questions = set(self.session.feed.state.questions) if self.session.feed else set()
        if questions - self._asked:
            self.bell()
        self._asked = questions

    def go(self, name: str, argument: str = "") -> None:
        if name in ACTIONS and (screen := ACTIONS[name].screen):
            module, _, kind = screen.partition(":")
            made = getattr(importlib.import_module(f"crew.tui.screens.{module}"), kind)
            if not any(isinstance(open_one, made) for open_one in self.screen_stack):
                self.push_screen(made())
        else:
            self.attempt(self._do(name, argument))

    async def _do(self, name: str, argument: str) -> None:
        if name in {"crew", "new", "runs", "attach"}:
            while len(self.screen_stack) > 1:
                await self.pop_screen()
        if inspect.isawaitable(doing := getattr(handlers, name)(self, argument)):
            await doing

    def on_steer(self, event: Steer) -> None:
        if event.task:
            self.attempt(getattr(task_handlers, event.how)(self, event.task))

    def action_go(self, name: str) -> None:
        self.go(name)

    def action_leave(self) -> None:
        if isinstance(self.screen, ModalScreen):
            self.screen.dismiss(None)
        self.go("quit")

    def action_interrupt(self) -> None:
        if isinstance(self.screen, ModalScreen):
            self.screen.dismiss(None)
        elif self.screen is self.home and self.editor.text:
            self.editor.clear()
        elif self.session.live:
            self.go("interrupt")
        elif self.screen is self.home:
            self.exit()
        else:
            self.pop_screen()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, action in ACTIONS.items():
            ways = " or ".join(filter(None, [action.key, f"/{name}"]))
            yield SystemCommand(action.title, f"{action.help} ({ways})", partial(self.go, name))


def show(app: CrewApp) -> None:
    gc.freeze()
    gc.set_threshold(10_000)  # drawing makes much short-lived garbage, and each collection holds up the keys
    app.run()
    if app.return_code:
        raise CrewError("The app ended on an internal error. Any run carries on: `crew status` lists them.")


def watch(root: Path, run: str) -> None:
    """Open a run that this command has just started. Later requests get the flags that it got."""
    request = Journal(root).state(run).request
    template = replace(request, workflow="", prompt="", params={})
    show(CrewApp(root, run, template, scripted="scripted" in request.params))
