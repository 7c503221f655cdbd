"""From what the user typed to the workflow that handles it. This module is light to import."""

import os
import re
from dataclasses import replace

from crew.config.definitions import commands, teams
from crew.config.definitions.plans import Plan
from crew.config.load import Config
from crew.errors import Refused
from crew.journal import sessions
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.text import headline, mask

ULTRAWORK = re.compile(r"(?<![\w/.-])(ultrawork|ulw)(?![\w/-]|\.\w)", re.IGNORECASE)
LOOP_OPTION = re.compile(r"""(?<!\S)--(until|max-iterations)(?:[= ]\s*(?:"([^"]*)"|'([^']*)'|(\S+))|$)""")
STOP = "stop"
"""No workflow has this name: for a Request with it, the caller stops the run that is running."""
ROUNDS = 25


def from_text(config: Config, request: Request, text: str) -> Request:
    """`request` with the workflow and the prompt for what the user typed, which may be a `/command`."""
    if not (call := commands.called(config, text)):
        return for_prompt(request, text)
    command, arguments = call
    front = command.front
    request = replace(
        request,
        agent=request.agent or front.agent,
        category=request.category or front.category,
        params=request.params | {"title": headline(mask(text), 200)},
    )
    if front.continues and not request.session:
        request = continuing(Journal(config.root), request)
    match front.workflow:
        case "stop":
            return replace(request, workflow=STOP, prompt=text)
        case "team" if "relay" in config.agents and len(arguments.split()) > 1 and not os.path.exists(arguments):
            return replace(request, workflow="lead", agent="relay", prompt=f"Start this work: {arguments}")
        case "team":
            return for_plan(request, _plan_named(config, command.expand(arguments)))
        case "loop":
            options = _loop_options(arguments)
            if not re.fullmatch(r"0*[1-9]\d{0,8}", rounds := options.get("max-iterations", str(ROUNDS))):
                raise Refused(f"--max-iterations needs a whole number above 0, not '{rounds}'.")
            goal = command.expand(LOOP_OPTION.sub("", arguments).strip())
            return for_loop(request, goal, options.get("until"), int(rounds))
    request = for_prompt(request, command.expand(arguments))
    if not front.writes:
        return replace(request, workflow="lead", params=request.params | {"read_only": True})
    return replace(request, workflow=front.workflow or request.workflow)


def _loop_options(arguments: str) -> dict[str, str]:
    options = {}
    for found in LOOP_OPTION.finditer(arguments):
        rest = arguments[found.end() :]
        bounded = rest[:1].strip() == "" and not found[4]
        if found[1] == "until" and not bounded and LOOP_OPTION.sub("", rest).strip():
            raise Refused("It is unclear where the command ends. Put it in quotes, as in: --until 'pytest -q'")
        options[found[1]] = found[2] or found[3] or found[4] or ""
    return options


def for_prompt(request: Request, prompt: str) -> Request:
    return replace(request, prompt=prompt, workflow="ultrawork" if ULTRAWORK.search(prompt) else "lead")


def for_plan(request: Request, plan: Plan, name: str = "") -> Request:
    params = request.params | {"plan": teams.as_data(plan)}
    return replace(request, workflow="team", prompt=plan.plan_id or name, params=params, session=None)


def for_loop(request: Request, goal: str, until: str | None, rounds: int) -> Request:
    if until is not None and not until.strip():
        raise Refused("--until needs a command, as in: --until 'pytest -q'")
    params = request.params | {"until": until, "rounds": rounds}
    return replace(request, workflow="loop", prompt=goal, params=params, session=None)


def continuing(journal: Journal, request: Request, name: str | None = None) -> Request:
    """`request` as the next words of a conversation: the one named, or else the latest of a lead."""
    session = sessions.find(journal, name) if name is not None else sessions.latest(journal)
    return replace(request, session=session.id)


def _plan_named(config: Config, name: str) -> Plan:
    saved = list(teams.saved_teams(config))
    if name or len(saved) == 1:
        return teams.find_plan(config, name or saved[0])
    if saved:
        raise Refused(f"Name the plan to run: one of {', '.join(saved)}.")
    raise Refused("There is no saved plan. Write one with `crew plan`, and save it with `crew team create`.")


def title(prompt: str) -> str:
    """The request without the word that chose the workflow."""
    return ULTRAWORK.sub("", prompt).strip(" \t\r\n:,") or prompt


def heading(request: Request) -> str:
    """What to call the run's change: for a command, what was typed and not its whole template."""
    return str(request.params.get("title") or title(request.prompt))
