"""The app. It shows the journal and sends controls; every run is a process of its own."""

import asyncio
import gc
import importlib
import inspect
import sqlite3
import time
from collections.abc import Awaitable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen, Screen

from crew import paths
from crew.errors import CrewError, Refused
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.text import clip, mask
from crew.tui import setup
from crew.tui.actions import ACTIONS
from crew.tui.screens.dialogs import Dialog
from crew.tui.screens.home import Home
from crew.tui.screens.page import Page
from crew.tui.session import Desk, Draft, opening
from crew.tui.theme import DARK, LIGHT, Palette, clean, ink_for

TICK_SECONDS = 0.025
IDLE_TICK_SECONDS = 0.1
KEY_SECONDS = 0.04


class CrewApp(App[None]):
    TITLE = "crew"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+q", "leave", "Quit", show=False, priority=True),
        Binding("ctrl+c", "interrupt", "Stop", show=False),
    ]

    def __init__(self, root: Path, run: str | None = None, template: Request | None = None, scripted: bool = False):
        """New requests start from `template`. `scripted` says that the model is the demo's."""
        super().__init__()
        self.root, self.journal, self.scripted = root, Journal(root), scripted
        self.desk = Desk(root, self.journal, template or Request("", folder=_folder(root)))
        self.setup: setup.Setup | None = None
        self.theme_file = paths.state_home() / "theme"
        self._first_run = run
        self._starting = False
        self._last_key = 0.0
        self._asked: set[str] = set()
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = LIGHT.name if self.theme_file.exists() and self.theme_file.read_text() == LIGHT.name else DARK.name
        self.animation_level = "none"

    @property
    def ink(self) -> Palette:
        return ink_for(self.current_theme.dark)

    def get_default_screen(self) -> Screen[Any]:
        self.home = Home()
        return self.home

    def on_mount(self) -> None:
        self.open(self._first_run)
        self.run_worker(self._follow())

    def on_ready(self) -> None:
        self.run_worker(self.survey())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self._last_key = time.monotonic()
        await super().on_event(event)

    def on_unmount(self) -> None:
        self.desk.close()

    async def survey(self) -> "setup.Setup":
        template = self.desk.template
        found = await asyncio.to_thread(setup.survey, self.root, template)
        if template is self.desk.template:
            self.setup = found
        return found

    async def _follow(self) -> None:
        drawn = 0.0
        while self.is_running:
            self.desk.poll()
            now = time.monotonic()
            # A key is drawn in a frame of its own, unless keys come so fast that nothing else ever would be.
            if not self.desk.behind and (now - self._last_key > KEY_SECONDS or now - drawn > 5 * KEY_SECONDS):
                drawn = now
                self._hand_on()
                self._ring()
                page = next((screen for screen in reversed(self.screen_stack) if isinstance(screen, Page)), None)
                if page and page.is_mounted and page.is_running:
                    page.redraw()
            await asyncio.sleep(0.001 if self.desk.behind else TICK_SECONDS if self.desk.live else IDLE_TICK_SECONDS)

    def _hand_on(self) -> None:
        """What waited for a run becomes the next request. After a bad ending the user gets it back instead."""
        feed = self.desk.feed
        if feed and not feed.live and not self._starting and (draft := self.desk.take_waiting()):
            if feed.state.status == "done":
                self.submit(draft)
            else:
                self.home.editor.give_back(draft)

    def _ring(self) -> None:
        questions = set(self.desk.feed.state.questions) if self.desk.feed else set()
        if questions - self._asked:
            self.bell()
        self._asked = questions

    def tell(self, text: str, *, error: bool = False) -> None:
        severity: Any = "error" if error else "information"
        self.notify(clean(clip(mask(text), 1200)), severity=severity, timeout=12 if error else 4, markup=False)

    async def ask(self, dialog: Dialog) -> str:
        """What the user chose or typed, or "" if they closed it. Await it from work given to `attempt`."""
        answer: str | None = await self.push_screen_wait(dialog)
        return answer or ""

    def open(self, run: str | None) -> None:
        """Show a run and its conversation, or begin a new one."""
        if waiting := self.desk.take_waiting():
            self.home.editor.give_back(waiting)
        self.desk.open(run)
        if run:
            request = opening(self.journal, run).request
            self.desk.template = replace(self.desk.template, agent=request.agent)
            if request.standalone:
                self.call_later(self.go, request.workflow)

    def slash_commands(self) -> dict[str, str]:
        own = {name: command.about for name, command in self.setup.commands.items()} if self.setup else {}
        return own | {name: action.help for name, action in ACTIONS.items() if name not in own}

    def typed(self, text: str) -> None:
        name, _, rest = text[1:].partition(" ")
        name = {"exit": "quit", "clear": "new"}.get(name.lower(), name.lower())
        command = self.setup.commands.get(name) if self.setup else None
        if text.startswith("/") and command and command.stops:
            self.go("stop")
        elif text.startswith("/") and name in ACTIONS and not command:
            self.go(name, rest.strip())
        else:
            self.submit(self.home.editor.draft(text))

    def submit(self, draft: Draft) -> None:
        if self.scripted and not self.desk.live:
            self.tell("The demo's model knows only its script. Quit, and run `crew` in a project of your own.")
        elif self._starting:
            self.desk.held.append(draft)
        elif self.desk.feed and self.desk.live and self.desk.feed.state.request.standalone:
            self.home.editor.give_back(draft)
            self.tell("A project has no lead to read this. Press f4 to write to the CTO or the team.")
        elif self.desk.live:
            self.desk.queue(draft)
        else:
            self._starting = True
            self.attempt(self._start(draft))

    async def _start(self, draft: Draft) -> None:
        from crew.tui import handlers

        started = False
        try:
            if (await self.survey()).untrusted and not await handlers.trust(self, ""):
                return
            if self.setup and self.setup.problem and not draft.text.startswith("/"):
                raise Refused(self.setup.problem)
            self.desk.start(await asyncio.to_thread(setup.compose, self.root, self.desk.request(draft), draft.text))
            started = True
        finally:
            self._starting = False
            if not started and self.is_running:
                for unsent in filter(None, [self.desk.take_waiting(), draft]):
                    self.home.editor.give_back(unsent)

    def resume(self) -> None:
        self.go("resume")

    def attempt(self, work: Awaitable[object]) -> None:
        """Do it in the background, and tell the user if it fails."""

        async def guarded() -> None:
            try:
                await work
            except (CrewError, OSError, sqlite3.OperationalError) as error:
                self.tell(str(error), error=True)

        self.run_worker(guarded())

    def go(self, name: str, argument: str = "") -> None:
        """Take the action of this name."""
        if name in ACTIONS and (screen := ACTIONS[name].screen):
            module, _, kind = screen.partition(":")
            made = getattr(importlib.import_module(module), kind)
            if not any(isinstance(open_one, made) for open_one in self.screen_stack):
                self.push_screen(made())
        else:
            self.attempt(self._do(name, argument))

    async def _do(self, name: str, argument: str) -> None:
        from crew.tui.handlers import DEEDS

        if name in {"crew", "new", "runs", "attach"}:
            while len(self.screen_stack) > 1:
                await self.pop_screen()
        if inspect.isawaitable(doing := DEEDS[name](self, argument)):
            await doing

    def action_go(self, name: str) -> None:
        self.go(name)

    def action_leave(self) -> None:
        if isinstance(self.screen, ModalScreen):
            self.screen.dismiss(None)
        self.go("quit")

    def action_interrupt(self) -> None:
        if isinstance(self.screen, ModalScreen):
            self.screen.dismiss(None)
        elif self.screen is self.home and self.home.editor.text:
            self.home.editor.clear()
        elif self.desk.live:
            self.go("interrupt")
        elif self.screen is self.home:
            self.exit()
        else:
            self.pop_screen()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, action in ACTIONS.items():
            ways = " or ".join(filter(None, [action.key, f"/{name}"]))
            yield SystemCommand(action.title, f"{action.help} ({ways})", partial(self.go, name))


def _folder(root: Path) -> str:
    here = Path.cwd().resolve()
    return "/".join(here.relative_to(root).parts) if here.is_relative_to(root) else ""


def show(app: CrewApp) -> None:
    gc.freeze()
    gc.set_threshold(10_000)  # drawing makes much short-lived garbage, and each collection holds up the keys
    app.run()
    if app.return_code:
        raise CrewError("The app ended on a fault of its own. Any run carries on: `crew status` lists them.")


def watch(root: Path, run: str) -> None:
    """Open a run that this command has just started. Later requests get the flags that it got."""
    request = Journal(root).state(run).request
    template = replace(request, workflow="", prompt="", params={})
    show(CrewApp(root, run, template, scripted="scripted" in request.params))
