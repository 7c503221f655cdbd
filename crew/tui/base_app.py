"""The state and services that screens use. `app` adds the screens, the keys and the redraw loop."""

import asyncio
import sqlite3
from collections.abc import Awaitable
from dataclasses import replace
from pathlib import Path
from typing import Any

from textual.app import App

from crew import paths
from crew.errors import CrewError, Refused, explain
from crew.journal import database
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.text import clip, mask
from crew.tui import setup
from crew.tui.actions import ACTIONS
from crew.tui.dialogs import Choice, Dialog
from crew.tui.session import ChatSession, Draft, initial_state
from crew.tui.theme import DARK, LIGHT, Palette, clean, palette_of
from crew.tui.widgets.prompt import PromptEditor


class BaseApp(App[None]):
    editor: PromptEditor

    def __init__(self, root: Path, template: Request | None, scripted: bool) -> None:
        """New requests start from `template`. `scripted` says that the model is the demo's."""
        super().__init__()
        self.root, self.journal, self.scripted = root, Journal(root), scripted
        self.session = ChatSession(root, self.journal, template or Request("", folder=_folder(root)))
        self.setup: setup.Setup | None = None
        self.theme_file = paths.state_home() / "theme"
        self._starting = False
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = LIGHT.name if self.theme_file.exists() and self.theme_file.read_text() == LIGHT.name else DARK.name
        self.animation_level = "none"

    @property
    def palette(self) -> Palette:
        return palette_of(self)

    def go(self, name: str, argument: str = "") -> None:
        """Take the action of this name."""
        raise NotImplementedError

    async def refresh_setup(self) -> "setup.Setup":
        template = self.session.template
        found = await asyncio.to_thread(setup.detect, self.root, template)
        if template is self.session.template:
            self.setup = found
        return found

    async def ask_trust(self) -> bool:
        """Show the files that lack trust, and trust exactly those if the user agrees."""
        from crew.config import trust

        files, text = trust.pending(self.root)
        if not files:
            raise Refused("This project has nothing that still needs trust.")
        if agreed := await self.confirm(
            "Trust this project?", f"{trust.WARNING}\n\n{text}", "Trust these files", "Not now"
        ):
            trust.record(self.root, files)
            await self.refresh_setup()
        return agreed

    async def ensure_trusted(self) -> bool:
        return not (await self.refresh_setup()).untrusted or await self.ask_trust()

    def toast(self, text: str, *, error: bool = False) -> None:
        severity: Any = "error" if error else "information"
        self.notify(clean(clip(mask(text), 1200)), severity=severity, timeout=12 if error else 4, markup=False)

    async def ask(self, dialog: Dialog) -> str:
        """What the user chose or typed, or "" if they closed it. Await it from work given to `attempt`."""
        answer: str | None = await self.push_screen_wait(dialog)
        return answer or ""

    async def confirm(self, title: str, text: str, yes: str, no: str = "Leave as is") -> bool:
        return bool(await self.ask(Choice(title, text, {"": no, "yes": yes})))

    def open(self, run: str | None) -> None:
        """Show a run and its conversation, or begin a new one."""
        if waiting := self.session.take_waiting():
            self.editor.restore(waiting)
        self.session.open(run)
        if run:
            request = initial_state(self.journal, run).request
            self.session.template = replace(self.session.template, agent=request.agent)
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
            self.submit(self.editor.draft(text))

    def submit(self, draft: Draft) -> None:
        if self.scripted and not self.session.live:
            self.toast("The demo's model knows only its script. Quit, and run `crew` in a project of your own.")
        elif self._starting:
            self.session.queued.append(draft)
        elif self.session.feed and self.session.live and self.session.feed.state.request.standalone:
            self.editor.restore(draft)
            self.toast("A project has no lead to read this. Press f4 to write to the CTO or the team.")
        elif self.session.live:
            self.session.queue(draft)
        else:
            self._starting = True
            self.attempt(self._start(draft))

    async def _start(self, draft: Draft) -> None:
        started = False
        try:
            if not await self.ensure_trusted():
                return
            if self.setup and self.setup.problem and not draft.text.startswith("/"):
                raise Refused(self.setup.problem)
            request = await asyncio.to_thread(setup.compose, self.root, self.session.request(draft), draft.text)
            self.session.start(request)
            started = True
        finally:
            self._starting = False
            if not started and self.is_running:
                for unsent in filter(None, [self.session.take_waiting(), draft]):
                    self.editor.restore(unsent)

    def attempt(self, work: Awaitable[object]) -> None:
        """Do it in the background, and tell the user if it fails."""

        async def guarded() -> None:
            try:
                await work
            except (CrewError, OSError, sqlite3.DatabaseError) as error:
                repairs = database.repair_opened() if database.is_damage(error) else []
                self.toast(" ".join(repairs) or explain(error), error=True)

        self.run_worker(guarded())


def _folder(root: Path) -> str:
    here = Path.cwd().resolve()
    return "/".join(here.relative_to(root).parts) if here.is_relative_to(root) else ""
