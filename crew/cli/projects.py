"""What `crew project start` and `action` do: change the project, drive it to its next gate, and print its status."""

import json
import shlex
import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NoReturn

from crew.cli import common, work
from crew.cli.flags import Flags
from crew.cli.output import summary
from crew.cli.output.project_text import status_text
from crew.config.load import Config
from crew.errors import Refused
from crew.journal import locks
from crew.journal.request import Request
from crew.workflows.project import actions, lifecycle
from crew.workflows.project.overview import overview
from crew.workflows.project.store import Store, current, required

EXIT_CODES = {"running": 0, "done": 0, "failed": 1, "refused": 2, "stopped": 3, "waiting": 3}


def _prepare(flags: Flags, store: Store | None) -> tuple[Config, Request]:
    if flags.no_apply:
        raise Refused("A project lands each phase in your folder, so --no-apply does not go with it.")
    config, request = work.prepare(flags, store.journal.state(store.run).request if store else None)
    return config, replace(request, approve_plan=False)


def _opens_tui(flags: Flags) -> bool:
    plain = flags.json or flags.background or flags.no_input or flags.summary
    return flags.tui or (common.at_terminal() and sys.stdout.isatty() and not plain)


def start(flags: Flags, brief: str | None, *, new: bool = False, yes: bool = False) -> NoReturn:
    text = "" if brief is None else work.read_prompt([brief])
    if text:
        actions.parse("brief", {"text": text})
    store = current(common.root())
    config, request = _prepare(flags, None if new else store)
    if store and new:
        if store.read().stage != "done":
            common.confirm("This folder's project is not finished, and cannot be taken up again. Begin another?", yes)
        if folder := lifecycle.put_aside(store):
            common.tell(f"The earlier project's documents are in {folder}.")
    if store is None or new:
        store = lifecycle.begin(config, request, text)
        request = store.journal.state(store.run).request
    elif text and store.read().stage == "interview" and not store.read().chats["ceo"]:
        actions.perform(store, "brief", {"text": text})
    elif text:
        common.tell("This folder has a project already, so the brief is not used. To begin another, add --new.")
    _continue(replace(flags, tui=_opens_tui(flags)), store, config, request)


def list_actions(as_json: bool) -> None:
    found = actions.ACTIONS.values()
    data = [{"type": each.name, "keys": each.keys, "does": each.help} for each in found]
    common.show_list(as_json, data, ("type", "keys", "does"), ((each.name, each.usage, each.help) for each in found))


def _decoded(payload: str | None) -> Any:
    try:
        given = json.loads(work.read_prompt([payload])) if payload else {}
    except (ValueError, RecursionError) as error:
        raise Refused(f"""The payload is not JSON ({error}). Write it as: '{{"text": "…"}}'""") from None
    if not isinstance(given, dict):
        raise Refused("""The payload must be one JSON object, as in: '{"text": "…"}'""")
    return given


def _perform(store: Store, name: str, given: Any, yes: bool) -> actions.Done:
    try:
        return actions.perform(store, name, given, confirmed=yes)
    except actions.Unconfirmed as question:
        common.confirm(str(question), yes=False)
        return actions.perform(store, name, given, confirmed=True)


def act(flags: Flags, name: str, payload: str | None, *, yes: bool) -> NoReturn:
    action, given = actions.ACTIONS[actions.find(name)], _decoded(payload)
    store = required(common.root())
    if action.aside:
        done = _perform(store, name, given, yes)
        if flags.json:
            common.show_json(overview(store).report() | {"result": done.text} | done.data)
        else:
            common.show(done.text)
        sys.exit(0)
    config, request = _prepare(flags, store)
    done = _perform(store, name, given, yes)
    common.tell(done.text)
    _continue(flags, store, config, request, {"result": done.text} | done.data)


def _drive(flags: Flags, store: Store, config: Config, request: Request) -> bool:
    """Whether this command was the driver. One is also started just to record new flags, or to check the set-up."""
    state = store.journal.state(store.run)
    if not lifecycle.needed(store, anyway=request != state.request or not state.tasks or state.status == "refused"):
        if request.settings != state.request.settings:
            common.tell("The project is running, so the flags are not used. `update-config` changes its settings.")
        return False
    try:
        work.execute(flags, config, request, store.run)
    except Refused:
        if not store.journal.is_live(store.run):
            raise
        return False  # another command got there first
    return True


def _continue(
    flags: Flags, store: Store, config: Config, request: Request, more: dict[str, Any] | None = None
) -> NoReturn:
    with locks.attend(store.folder) if flags.tui else ExitStack():
        drove = _drive(replace(flags, tui=False, background=flags.background or flags.tui), store, config, request)
        if flags.tui and store.journal.state(store.run).status != "refused":
            from crew.tui.app import watch

            watch(store.root, store.run)
    view = overview(store)
    if flags.summary:
        flags.summary.write_text(summary.markdown(view.run), encoding="utf-8")
    status, reason, _ = view.ending
    if flags.json:
        common.show_json(view.report() | (more or {}))
    elif status != "refused":
        common.show(status_text(view))
    if status == "refused":
        common.tell(f"crew: {reason}")
    sys.exit(130 if drove and view.run.exit_code == 130 else EXIT_CODES[status])


def demo(given: Flags) -> NoReturn:
    """At a terminal the user is the customer. Without one, the script plays that part too."""
    from crew.demo import project_script
    from crew.demo.environment import demo_project

    flags = Flags(json=given.json, tui=_opens_tui(given))
    with demo_project(1.0 if flags.tui else 0.05, project_script.build_script, "jot", sample=None) as folder:
        common.tell(f"The model in this demo is scripted. The worktrees, checks, QA and commits are real.\nIn {folder}")
        config, request = _prepare(flags, None)
        store = lifecycle.begin(config, replace(request, params={"scripted": True}))
        request = store.journal.state(store.run).request
        for name, payload in project_script.CUSTOMER[: 1 if flags.tui else None]:
            common.tell(f"\n$ crew project action {name} {shlex.quote(json.dumps(payload)) * bool(payload)}".rstrip())
            actions.perform(store, name, payload, confirmed=True)
            if (
                not flags.tui
                and _drive(flags, store, config, request)
                and store.journal.state(store.run).status not in ("waiting", "done")
            ):
                break
        try:
            _continue(flags, store, config, request)
        finally:
            actions.perform(store, "app-stop")
            if store.journal.is_live(store.run):
                actions.perform(store, "stop")
            common.tell(
                f"\nThat was a scripted model. To look around:\n  cd {shlex.quote(str(folder))}; git log --stat"
            )
