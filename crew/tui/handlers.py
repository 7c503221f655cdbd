"""The actions that open no screen of their own. Each takes what was typed after its `/name`."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from crew.errors import Refused
from crew.journal.store import Control
from crew.tui.screens import pickers
from crew.tui.screens.dialogs import Ask, Choice
from crew.tui.screens.page import Crew
from crew.tui.setup import Setup
from crew.tui.theme import DARK, LIGHT


def crew(app: Crew, _: str) -> None:
    app.home.toggle_crew()


def new(app: Crew, _: str) -> None:
    if app.desk.live:
        app.tell("The run carries on. ctrl+l finds it again.")
    app.open(None)


async def runs(app: Crew, name: str) -> None:
    if not name:
        if not (states := await asyncio.to_thread(pickers.recent_runs, app.root)):
            raise Refused("This project has no runs yet.")
        name = await app.ask(pickers.runs(states, app.size.width, app.ink))
    if name:
        app.open(app.journal.find(name))


async def _setup(app: Crew) -> Setup:
    return app.setup or await app.survey()


async def agent(app: Crew, name: str) -> None:
    agents, template = (await _setup(app)).agents, app.desk.template
    picker = pickers.named("Who leads the next request", agents, template.agent or "captain", app.ink)
    if name := name.lower() or await app.ask(picker):
        if name not in agents:
            raise Refused(f"There is no agent '{name}'. f2 lists them.")
        app.desk.template = replace(template, agent=name)
        await app.survey()


async def model(app: Crew, name: str) -> None:
    template = app.desk.template
    models = {pickers.DEFAULT: "what the config says, or what is detected"} | (await _setup(app)).models
    current, hint = str(template.settings.get("model", pickers.DEFAULT)), "Type to filter, or name any provider/model"
    if name := name or await app.ask(pickers.named("Model", models, current, app.ink, hint)):
        settings = {key: value for key, value in template.settings.items() if key != "model"}
        app.desk.template = replace(template, settings=settings | ({} if name == pickers.DEFAULT else {"model": name}))
        if (problem := (await app.survey()).problem) and name != pickers.DEFAULT:
            app.desk.template = template
            await app.survey()
            raise Refused(problem)


async def attach(app: Crew, name: str) -> None:
    name = name or await app.ask(Ask("Attach", "The path of an image or PDF"))
    if name and not app.home.editor.attach(name.removeprefix("@")):
        raise Refused(f"There is no PNG, JPEG, GIF, WebP or PDF file at {name}.")


def _order(app: Crew, control: Control) -> None:
    if not app.desk.live:
        raise Refused("No run is at work.")
    app.desk.order(control)


def pause(app: Crew, _: str) -> None:
    _order(app, Control("pause"))


def stop(app: Crew, _: str) -> None:
    _order(app, Control("stop"))


async def interrupt(app: Crew, _: str) -> None:
    text = "Stop ends the agents' turns now. Pause lets them finish their tasks first. /resume carries on after either."
    choices = {"stop": "Stop now", "pause": "Pause", "": "Keep working"}
    if (choice := await app.ask(Choice("Stop the run?", text, choices))) and app.desk.live:
        (stop if choice == "stop" else pause)(app, "")


def resume(app: Crew, _: str) -> None:
    if not app.desk.feed or app.desk.feed.state.status in {"running", "done"}:
        raise Refused("There is no stopped or failed run here to resume. ctrl+l lists the others.")
    app.desk.resume()


async def trust(app: Crew, _: str) -> bool:
    """Exactly what was shown is trusted."""
    from crew.config import trust as trusting

    root = app.root
    files, text = trusting.pending(root)
    if not files:
        raise Refused("This project has nothing that still needs trust.")
    dialog = Choice(
        "Trust this project?", f"{trusting.WARNING}\n\n{text}", {"": "Not now", "trust": "Trust these files"}
    )
    if agreed := bool(await app.ask(dialog)):
        trusting.record(root, files)
        await app.survey()
    return agreed


def theme(app: Crew, _: str) -> None:
    app.theme = (LIGHT if app.current_theme.dark else DARK).name
    app.theme_file.write_text(app.theme)


async def quit(app: Crew, _: str) -> None:
    desk = app.desk
    if desk.live:
        text = "Detached, it carries on by itself, and `crew watch` brings you back. Stopped, it can be resumed."
        choices = {"detach": "Detach", "stop": "Stop the run", "": "Stay"}
        if app.scripted:
            text, choices = "The scripted model ends with the demo, so the run stops.", {"stop": "Stop", "": "Stay"}
        text += "\n\nYour queued messages are not sent. ↑ in the prompt brings them back." * bool(desk.held)
        if not (choice := await app.ask(Choice("A run is at work", text, choices))):
            return
        if choice == "stop":
            desk.held.clear()
            desk.order(Control("stop"))
            for _tenth in range(100):
                await asyncio.sleep(0.1 if desk.live else 0)
    app.exit()


DEEDS: dict[str, Callable[[Crew, str], object]] = {
    deed.__name__: deed
    for deed in (crew, new, runs, agent, model, attach, pause, stop, interrupt, resume, trust, theme, quit)
}
