"""Starting or resuming a run for a command, and ending the process as the run ends."""

import asyncio
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from crew.cli import common
from crew.cli.flags import Flags
from crew.cli.output import summary
from crew.config import trust
from crew.config.load import Config, load
from crew.errors import Refused
from crew.journal import locks
from crew.journal.request import Request
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.workflows import launch

PROMPT_LIMIT = 2_000_000


def read_prompt(words: list[str]) -> str:
    """The arguments as one text, or for `-`, stdin."""
    if words == ["-"]:
        prompt = sys.stdin.buffer.read(PROMPT_LIMIT + 1).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    else:
        prompt = " ".join(words).encode(errors="replace").decode()
    if len(prompt) > PROMPT_LIMIT:
        raise Refused("The request is over 2 MB. Save it in the project, and name the file in a shorter request.")
    if not prompt.strip():
        raise Refused('The request is empty. Say what to do, as in: crew run "fix the failing test"')
    return prompt.strip()


def prepare(flags: Flags, request: Request | None = None) -> tuple[Config, Request]:
    """Lay the flags over a request, which is new unless given, and read the config for it."""
    root = common.root()
    request = _with_flags(request or Request("", folder="/".join(Path.cwd().resolve().relative_to(root).parts)), flags)
    if request.commit and not request.apply:
        raise Refused("--commit and --no-apply exclude each other. --no-apply leaves a commit on a branch of its own.")
    if flags.tui and (flags.json or flags.background or not common.at_terminal()):
        raise Refused("--tui needs a terminal, and goes with neither --json nor --background.")
    if flags.summary and (flags.background or not flags.summary.parent.is_dir()):
        raise Refused("--summary needs a file in a folder that exists, and does not go with --background.")
    try:
        return load(root, request.settings, trust=request.trust), request
    except trust.Untrusted:
        if flags.no_input or not common.at_terminal():
            raise
        common.ask_trust(False, common.tell)
        return load(root, request.settings), request


def _with_flags(request: Request, flags: Flags) -> Request:
    limits = {"usd": flags.budget, "tokens": flags.max_tokens, "seconds": flags.timeout}
    layer: dict[str, Any] = {
        "model": flags.model,
        "max_parallel": flags.max_parallel,
        "budget": request.settings.get("budget", {}) | {key: n for key, n in limits.items() if n is not None},
        "permissions": {"shell": "allow"} if flags.allow_shell else None,
    }
    if not all(command.strip() for command in flags.check or []):
        raise Refused("--check needs a command, as in: --check 'pytest -q'")
    return replace(
        request,
        settings=request.settings | {key: value for key, value in layer.items() if value},
        checks=list(dict.fromkeys([*request.checks, *(flags.check or [])])),
        apply=request.apply and not flags.no_apply,
        commit=request.commit or flags.commit,
        baseline=flags.baseline or request.baseline,
        require_verified=request.require_verified or flags.require_verified,
        no_input=request.no_input or flags.no_input,
        wait_for_quota=request.wait_for_quota or flags.wait_for_quota,
        approve_plan=flags.tui,
        trust=flags.trust,
    )


def start(flags: Flags, config: Config, request: Request, run_id: str | None = None) -> NoReturn:
    """Run it to its end, or resume `run_id`, and exit with its code."""
    conclude(flags, execute(flags, config, request, run_id))


def execute(flags: Flags, config: Config, request: Request, run_id: str | None = None) -> RunState:
    journal = Journal(config.root)
    name = run_id or journal.create()
    try:
        state = (_detached if flags.background or flags.tui else _here)(flags, config, request, journal, name)
    except Refused:
        if not run_id:
            journal.delete(name)
        raise
    if state.status == "refused" and not run_id:
        journal.delete(name)
        state.id = ""
    return state


def conclude(flags: Flags, state: RunState) -> NoReturn:
    if flags.summary:
        flags.summary.write_text(summary.markdown(state), encoding="utf-8")
    if flags.json:
        common.show_json(state.report())
    elif state.status == "running":
        common.show(state.id)
    elif state.answer:
        common.show(state.answer.strip())
    common.tell(f"crew: {state.reason}" if state.status == "refused" else summary.closing(state))
    sys.exit(state.exit_code or 0)


def _here(flags: Flags, config: Config, request: Request, journal: Journal, name: str) -> RunState:
    from crew.cli.output.progress import showing
    from crew.workflows.driver import drive, log_events, open_run

    with ExitStack() as held:
        held.enter_context(journal.take_over(name))
        run = open_run(journal, name, config)
        if common.at_terminal():
            held.enter_context(locks.attend(run.folder))
        if flags.events:
            log_events(run, flags.events)

        async def main() -> None:
            async with showing(run):
                await drive(run, request)

        asyncio.run(main())
    return run.state


def _detached(flags: Flags, config: Config, request: Request, journal: Journal, name: str) -> RunState:
    with locks.attend(journal.run_folder(name)) if flags.tui else ExitStack():
        launch.detach(journal, config.root, request, name, flags.events)
        launched = journal.state(name).updated
        # A refusal comes before the first task, and belongs in this terminal.
        while (state := journal.state(name)).status == "running" and not (state.tasks and state.updated > launched):
            time.sleep(0.05)
        if flags.tui and state.status != "refused":
            from crew.tui.app import watch

            watch(config.root, name)
    return journal.state(name)
