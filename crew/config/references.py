"""What can only be checked once all layers are known: that names name something, and that entries are complete."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from crew.config.fields import Keys
from crew.config.settings import BUILTIN_PROVIDERS, CATEGORIES, CLI_PROVIDERS, PROVIDER_TYPES, Provider, Settings
from crew.errors import suggest

Problems = Iterator[tuple[Keys, str]]


def routing_problems(settings: Settings, at: Keys, model: Sequence[str], category: str | None = None) -> Problems:
    """For whatever has the fields `model` and `category`."""
    for index, name in enumerate(model):
        if problem := _unknown_provider(settings, name):
            yield (*at, "model", index), problem
    if category and category not in (known := {*CATEGORIES, *settings.categories}):
        yield (*at, "category"), f"There is no category '{category}'. {suggest(category, known)}"


def _unknown_provider(settings: Settings, model: str) -> str | None:
    provider, known = model.partition("/")[0], {*BUILTIN_PROVIDERS, *settings.providers}
    if provider in known:
        return None
    remedy = "Write provider/model, and add a provider of your own under `providers`."
    return f"There is no provider '{provider}'. {suggest(provider, known)} {remedy}"


def _provider_problems(name: str, provider: Provider) -> Problems:
    at = ("providers", name)
    if not re.fullmatch(r"[^/,\s]+", name):
        yield at, "A provider's name holds no slash, comma or space. Rename it."
    elif not provider.type and name not in BUILTIN_PROVIDERS:
        yield at, f"It is not built in, so it needs a `type`: one of {', '.join(PROVIDER_TYPES)}."
    elif provider.type and provider.type not in PROVIDER_TYPES:
        yield (*at, "type"), f"There is no provider type '{provider.type}'. {suggest(provider.type, PROVIDER_TYPES)}"
    elif provider.type == "openai-compatible" and not provider.base_url:
        yield at, "Add the server's `base_url`, such as http://127.0.0.1:8080/v1."
    elif provider.headers and (provider.type or name) in (*CLI_PROVIDERS, "acp"):
        yield (*at, "headers"), "A CLI makes its own requests. Give it headers through its own variables, under `env`."
    elif provider.type == "acp" and not provider.command:
        yield at, "Add the `command` that starts the agent, such as [goose, acp]."


def settings_problems(settings: Settings) -> Problems:
    for name, provider in settings.providers.items():
        yield from _provider_problems(name, provider)
    yield from routing_problems(settings, (), settings.model)
    for name, category in settings.categories.items():
        yield from routing_problems(settings, ("categories", name), category.model)
    for name in settings.models:
        if problem := _unknown_provider(settings, name):
            yield ("models", name), problem
    for name, server in settings.mcp.items():
        if server.command and server.url:
            yield ("mcp", name), "It has both a `command` and a `url`. Keep one."
    for index, path in enumerate(map(PurePosixPath, settings.workspace.copy_)):
        if path.is_absolute() or ".." in path.parts:
            yield ("workspace", "copy", index), "Write a path inside the project, relative to its top."
    if settings.workers.tls and bool(settings.workers.tls.cert) != bool(settings.workers.tls.key):
        yield ("workers", "tls"), "A client certificate needs both `cert` and `key`. Add the other."
