"""Which models an agent gets, and in what order. Nothing here imports an SDK, except `warm`."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.config.settings import BUILTIN_PROVIDERS, Effort, Provider, Settings
from crew.errors import Refused, suggest
from crew.journal.display import NO_PRICE
from crew.runners import catalog, cli
from crew.runners.base import Route
from crew.runners.catalog import CATEGORIES, TYPES, vendor
from crew.runners.routing.endpoints import api_route

NO_PROVIDER = (
    "No model provider was found. Do one of these:\n"
    "  - sign in to a coding CLI: claude, codex, copilot or opencode\n"
    "  - export ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY\n"
    "    or OPENROUTER_API_KEY\n"
    "  - name a local model: --model ollama/NAME\n"
    "To see crew work without one, run `crew demo`."
)
GIVE_PRICE = "Give it one in the config: models: {{{}: {{input_price: …, output_price: …}}}}"

_importing = threading.Lock()


def chain(
    config: Config,
    agent: Agent,
    *,
    model: Sequence[str] = (),
    category: str | None = None,
    avoid_vendor_of: Sequence[str] = (),
) -> list[Route]:
    """The routes to try, best first. They all come from one setting, so a fallback is always one that was asked for."""
    settings = config.settings
    task_models, task_effort = _category(settings, category)
    agent_models, agent_effort = _category(settings, agent.category)
    size = CATEGORIES.get((category or agent.category or "").lower(), {}).get("size", "medium")
    chosen = model or task_models or agent.model or agent_models
    names = chosen or settings.model
    routes = [named(settings, name, size) for name in dict.fromkeys(names)] or _detected(settings, size)
    if not chosen:
        routes = _others_first(settings, routes, avoid_vendor_of)
    return [replace(route, effort=task_effort or agent.effort or agent_effort) for route in routes]


def preflight(config: Config, routes: Sequence[Route], *, explicit_budget: bool) -> list[str]:
    """Warnings about a chain, or Refused, before anything is spent."""
    warnings = [f"{route} is skipped. {route.problem}" for route in routes if route.problem]
    usable = [route for route in routes if not route.problem]
    if warnings and not usable:
        raise Refused("\n".join(dict.fromkeys(f"{route} cannot be used. {route.problem}" for route in routes)))
    if explicit_budget and (problem := budget_problem(config.settings, usable)):
        raise Refused(problem)
    for route in _unpriced(config.settings, usable):
        warnings.append(f"{route} {NO_PRICE}, so only the token budget binds. {GIVE_PRICE.format(route)}")
    return list(dict.fromkeys(warnings))


def budget_problem(settings: Settings, routes: Sequence[Route]) -> str | None:
    """Why a budget in dollars would not bind this chain."""
    for route in _unpriced(settings, routes):
        return f"--budget cannot hold, because {route} {NO_PRICE}. {GIVE_PRICE.format(route)}"
    return None


def _unpriced(settings: Settings, routes: Sequence[Route]) -> list[Route]:
    billed = [route for route in routes if route.billing == "api" and not route.problem]
    return [route for route in billed if not catalog.has_price(settings, route)]


def warm(routes: Sequence[Route]) -> None:
    """Import what these routes need. It may run in a thread while other work goes on."""
    for route in routes:
        if not route.problem and not catalog.is_cli(route):
            with _importing:  # two threads in one package's circular imports would see half-made modules
                import_module("crew.runners.api.loop")
                import_module("crew.runners.api.clients").warm(route)


def _category(settings: Settings, name: str | None) -> tuple[list[str], Effort | None]:
    if not name:
        return [], None
    own, name = settings.categories, name.lower()
    if name not in own and name not in CATEGORIES:
        raise Refused(f"There is no category '{name}'. {suggest(name, {*own, *CATEGORIES})}")
    effort = CATEGORIES.get(name, {}).get("effort")
    return (own[name].model, own[name].effort or effort) if name in own else ([], effort)


def named(settings: Settings, text: str, size: str = "medium") -> Route:
    """The route for provider/model, or for a provider's default model of this size."""
    name, _, model = text.strip().partition("/")
    if (name := name.lower()) not in (known := provider_names(settings)):
        raise Refused(f"There is no provider '{name}'. A model is named provider/model. {suggest(name, known)}")
    provider = settings.providers.get(name) or Provider()
    provider = provider.model_copy(update={"type": provider.type or name})
    kind = TYPES[str(provider.type)]
    if kind.cli:
        try:
            route = cli.route_for(name, provider, size)
        except Refused as error:
            route = Route(name, provider, None, "subscription", problem=str(error))
        return replace(route, model=model, guessed=False) if model else route
    if not (model := model or kind.models.get(size, "")):
        described = [key.partition("/")[2] for key in settings.models if key.startswith(f"{name}/")]
        if len(described) != 1:
            raise Refused(f"{name} has no default model. Name one, as in {name}/MODEL.")
        model = described[0]
    return api_route(name, provider, model)


def _detected(settings: Settings, size: str) -> list[Route]:
    found: list[Route] = []
    own: list[Route] = []
    for name in provider_names(settings):
        with suppress(Refused):  # it has no default model
            if not (route := named(settings, name, size)).problem:
                (found if has_credentials(route) else own if name in settings.providers else []).append(route)
    # With a subscription, billed routes stay out of the chain: falling back to one would spend money unasked.
    subscriptions = [route for route in found if route.billing == "subscription"]
    # A model that needs no key may be local on purpose, so no other stands behind it.
    if routes := subscriptions or sorted(found, key=catalog.is_cli) or own[:1]:
        return routes
    raise Refused(NO_PROVIDER)


def provider_names(settings: Settings) -> list[str]:
    """The user's providers, then the built-in ones."""
    return list(dict.fromkeys([*settings.providers, *BUILTIN_PROVIDERS]))


def has_credentials(route: Route) -> bool:
    return bool(cli.signed_in(route.provider) if catalog.is_cli(route) else catalog.api_key(route))


def _vendor(settings: Settings, text: str) -> str | None:
    name, _, model = text.partition("/")
    return vendor(settings.providers.get(name, Provider()).type or name, model)


def _others_first(settings: Settings, routes: list[Route], writers: Sequence[str]) -> list[Route]:
    """Put first the routes that are known to be of another vendor than the writers, and are paid for the same way."""
    avoided = {_vendor(settings, writer) for writer in writers} - {None}
    if _vendor(settings, str(routes[0])) not in avoided:
        return routes
    others = [
        route
        for route in routes
        if _vendor(settings, str(route)) not in (None, *avoided) and route.billing == routes[0].billing
    ]
    return others + [route for route in routes if route not in others]
