"""What the project offers a new request. Finding out is slow, so it is done in a thread after first paint."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from crew.errors import CrewError, Refused
from crew.journal.request import Request


class SlashCommand(NamedTuple):
    about: str
    stops: bool


@dataclass(frozen=True)
class Setup:
    model: str = ""
    """The one that the lead would get."""
    problem: str = ""
    """Why no request can run, with the remedy."""
    untrusted: tuple[Path, ...] = ()
    agents: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    """These two give a description for each name."""
    commands: dict[str, SlashCommand] = field(default_factory=dict)


def detect(root: Path, request: Request) -> Setup:
    from crew.config.definitions.commands import list_commands
    from crew.config.load import load
    from crew.runners import catalog
    from crew.runners.routing import router

    try:
        config = load(root, request.settings, trust=request.trust, lenient=True)
    except CrewError as error:
        return Setup(problem=str(error))
    settings, model, problem = config.settings, "", ""
    lead = config.agents.get(request.agent or "captain") or next(iter(config.agents.values()))
    try:
        routes = router.chain(config, lead, model=settings.model if "model" in request.settings else ())
        model = str(next((route for route in routes if not route.problem), routes[0]))
        problem = str(routes[0].problem) if all(route.problem for route in routes) else ""
    except CrewError as error:
        problem = str(error)
    named = [*settings.model, *settings.models, *(name for kind in settings.categories.values() for name in kind.model)]
    for provider in dict.fromkeys([*settings.providers, *catalog.TYPES]):
        kind = settings.providers[provider].type if provider in settings.providers else None
        named += [f"{provider}/{name}" for name in catalog.TYPES[kind or provider].models.values()] or [provider]
    models = {}
    for name in dict.fromkeys(named):
        try:
            route = router.chain(config, lead, model=[name])[0]
        except CrewError:
            continue
        if not route.problem:
            models[str(route)] = {"api": "billed by the token"}.get(route.billing, route.billing)
    agents = {name: agent.description for name, agent in config.agents.items()}
    commands = {
        command.name: SlashCommand(
            " · ".join(filter(None, [command.front.description, command.front.argument_hint])),
            command.front.workflow == "stop",
        )
        for command in list_commands(config)[0]
    }
    return Setup(
        model, problem.replace("--model", "/model"), () if request.trust else config.untrusted, agents, models, commands
    )


def project_files(root: Path) -> list[str]:
    from crew.workspace.git.command import Git, split

    try:
        return split(Git(root)("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"))
    except (CrewError, OSError):
        return []


def compose(root: Path, request: Request, text: str) -> Request:
    """The request for what the user typed. It raises what a run would be refused for in its config."""
    from crew.config.load import load
    from crew.workflows.requests import STOP, from_text

    request = from_text(load(root, request.settings, trust=request.trust), request, text)
    if request.workflow == STOP:
        raise Refused("No run is in progress.")
    return request
