"""The actions that open no screen of their own. Each takes what was typed after its `/name`."""

import asyncio
from dataclasses import replace
from typing import cast

from crew.errors import Refused
from crew.journal.store import Control
from crew.tui.base_app import BaseApp
from crew.tui.dialogs import Ask, Choice
from crew.tui.screens import pickers
from crew.tui.screens.home import Home
from crew.tui.setup import Setup
from crew.tui.theme import DARK, LIGHT


def crew(app: BaseApp, _: str) -> None:
    cast(Home, app.screen_stack[0]).toggle_crew()


def new(app: BaseApp, _: str) -> None:
    if app.session.live:
        app.toast("The run carries on. ctrl+l finds it again.")
    app.open(None)


async def runs(app: BaseApp, name: str) -> None:
    if not name:
        if not (states := await asyncio.to_thread(pickers.recent_runs, app.root)):
            raise Refused("This project has no runs yet.")
        name = await app.ask(pickers.runs(states, app.size.width, app.palette))
    if name:
        app.open(app.journal.find(name))


async def _setup(app: BaseApp) -> Setup:
    return app.setup or await app.refresh_setup()


async def agent(app: BaseApp, name: str) -> None:
    agents, template = (await _setup(app)).agents, app.session.template
    picker = pickers.named("Who leads the next request", agents, template.agent or "captain", app.palette)
    if name := name.lower() or await app.ask(picker):
        if name not in agents:
            raise Refused(f"There is no agent '{name}'. f2 lists them.")
        app.session.template = replace(template, agent=name)
        await app.refresh_setup()


async def model(app: BaseApp, name: str) -> None:
    template = app.session.template
    models = {pickers.DEFAULT: "what the config says, or what is detected"} | (await _setup(app)).models
    current, hint = str(template.settings.get("model", pickers.DEFAULT)), "Type to filter, or name any provider/model"
    if name := name or await app.ask(pickers.named("Model", models, current, app.palette, hint)):
        settings = {key: value for key, value in template.settings.items() if key != "model"}
        app.session.template = replace(
            template, settings=settings | ({} if name == pickers.DEFAULT else {"model": name})
        )
        if (problem := (await app.refresh_setup()).problem) and name != pickers.DEFAULT:
            app.session.template = template
            await app.refresh_setup()
            raise Refused(problem)


async def attach(app: BaseApp, name: str) -> None:
    name = name or await app.ask(Ask("Attach", "The path of an image or PDF"))
    if name and not app.editor.attach(name.removeprefix("@")):
        raise Refused(f"There is no PNG, JPEG, GIF, WebP or PDF file at {name}.")


def _send(app: BaseApp, control: Control) -> None:
    if not app.session.live:
        raise Refused("No run is in progress.")
    app.session.send(control)


def pause(app: BaseApp, _: str) -> None:
    _send(app, Control("pause"))


def stop(app: BaseApp, _: str) -> None:
    _send(app, Control("stop"))


async def interrupt(app: BaseApp, _: str) -> None:
    text = "Stop ends the agents' turns now. Pause lets them finish their tasks first. /resume carries on after either."
    choices = {"stop": "Stop now", "pause": "Pause", "": "Keep working"}
    if (choice := await app.ask(Choice("Stop the run?", text, choices))) and app.session.live:
        (stop if choice == "stop" else pause)(app, "")


def resume(app: BaseApp, _: str) -> None:
    if not app.session.feed or app.session.feed.state.status in {"running", "done"}:
        raise Refused("There is no stopped or failed run here to resume. ctrl+l lists the others.")
    app.session.resume()


async def trust(app: BaseApp, _: str) -> None:
    await app.ask_trust()


def theme(app: BaseApp, _: str) -> None:
    app.theme = (LIGHT if app.current_theme.dark else DARK).name
    app.theme_file.write_text(app.theme)


async def quit(app: BaseApp, _: str) -> None:
    session = app.session
    if session.live:
        text = "Detached, it carries on by itself, and `crew watch` brings you back. Stopped, it can be resumed."
        choices = {"detach": "Detach", "stop": "Stop the run", "": "Stay"}
        if app.scripted:
            text, choices = "The scripted model ends with the demo, so the run stops.", {"stop": "Stop", "": "Stay"}
        text += "\n\nYour queued messages are not sent. ↑ in the prompt brings them back." * bool(session.queued)
        if not (choice := await app.ask(Choice("A run is in progress", text, choices))):
            return
        if choice == "stop":
            session.queued.clear()
            session.send(Control("stop"))
            for _tenth in range(100):
                await asyncio.sleep(0.1 if session.live else 0)
    app.exit()
