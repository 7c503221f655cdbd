"""One SDK client for each provider, shared by all agents. Only the SDK in use is imported."""

import os
import ssl
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from typing import Any

import httpx2
import pydantic_ai
from pydantic_ai.exceptions import DeprecatedModelWarning, UnsupportedSettingWarning
from pydantic_ai.messages import ModelMessage, ThinkingPart
from pydantic_ai.models import Model

from crew import proxies
from crew.errors import Refused
from crew.runners import catalog, rate_limits
from crew.runners.api import clouds
from crew.runners.api.batching import batched
from crew.runners.api.call_deltas import separated
from crew.runners.api.sse_compat import normalized
from crew.runners.api.transport import Filter, FilteringClient
from crew.runners.base import Route

NO_KEY = "none"
"""Given no key, an SDK would send the one in its vendor's environment variable."""
FILTERS: dict[str, list[Filter]] = {
    "openai-compatible": [batched, normalized, separated],
    "openrouter": [batched, separated],
    "ollama": [batched, separated],
    "google": [],
    "vertex": [],
    "bedrock": [],
}

# The banner, and the version check that it starts, belong to pydantic-ai's Agent, which is never run.
pydantic_ai.BANNER_ENABLED = False
for _category in (DeprecatedModelWarning, UnsupportedSettingWarning):
    warnings.filterwarnings("ignore", category=_category)


@dataclass
class ProviderClient:
    http: httpx2.AsyncClient
    models: dict[tuple[str | None, str | None], Model] = field(default_factory=dict)
    software: str = ""
    """The Server header of its last response."""

    async def record_server(self, response: httpx2.Response) -> None:
        self.software = response.headers.get("server", "").lower()


_clients = rate_limits.per_event_loop(dict[str, ProviderClient])


def client(route: Route) -> ProviderClient:
    clients = _clients()
    if route.name not in clients:
        proxies.prepare_variables()
        http = FilteringClient(
            verify=_certificates(),
            timeout=httpx2.Timeout(3600, connect=15),  # the loop notices a stall sooner
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100, keepalive_expiry=30),
        )
        http.filters = FILTERS.get(route.provider.type or "", [batched])
        clients[route.name] = made = ProviderClient(http)
        http.event_hooks["response"].append(made.record_server)
        if route.provider.type in ("openai-compatible", "openrouter", "ollama", "azure"):
            http.event_hooks["request"].append(partial(_strip_openai_headers, route))
        http.event_hooks["request"].append(partial(_add_headers, route))
    return clients[route.name]


async def _add_headers(route: Route, request: httpx2.Request) -> None:
    request.headers.update(route.provider.headers)


async def _strip_openai_headers(route: Route, request: httpx2.Request) -> None:
    """OpenAI's SDK sends what the user has set for OpenAI to any server."""
    custom = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    for name, _, value in custom:
        if value.strip() and request.headers.get(name.strip()) == value.strip():
            del request.headers[name.strip()]
            request.headers.setdefault("authorization", f"Bearer {catalog.api_key(route) or NO_KEY}")
    for name in ("openai-organization", "openai-project"):
        request.headers.pop(name, None)


def model(route: Route, messages: Sequence[ModelMessage]) -> Model:
    thoughts = (part.id for message in messages for part in message.parts if isinstance(part, ThinkingPart))
    thinking_field = next((name for name in thoughts if name in ("reasoning", "reasoning_content")), None)
    shared, key = client(route), (route.model, thinking_field)
    if key not in shared.models:
        shared.models[key] = _connect(route, shared.http, thinking_field)
    return shared.models[key]


def warm(route: Route) -> None:
    kind = catalog.wire(route)
    import_module(f"pydantic_ai.models.{'openai' if kind == 'openai-compatible' else kind}")
    with suppress(Refused):  # The first request reports it.
        _certificates()


@cache
def _certificates() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        name = "SSL_CERT_FILE" if os.environ.get("SSL_CERT_FILE") else "SSL_CERT_DIR"
        raise Refused(
            f"The certificates that {name} names cannot be loaded from {os.environ.get(name)}: {error.strerror}. "
            "Correct that variable, or unset it."
        ) from None


def _connect(route: Route, http: httpx2.AsyncClient, thinking_field: str | None) -> Model:
    if catalog.wire(route) == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicStaleThinkingBlockWarning

        warnings.filterwarnings("ignore", category=AnthropicStaleThinkingBlockWarning)
    if route.provider.type in ("bedrock", "vertex", "azure"):
        return clouds.connect(route, http, NO_KEY)
    name = str(route.model)
    options: dict[str, Any] = {
        "api_key": catalog.api_key(route) or NO_KEY,
        "base_url": route.provider.base_url,
        "http_client": http,
    }
    from pydantic_ai.profiles.openai import OpenAIModelProfile

    # Otherwise half a reply passes for a whole one, and totals that each chunk repeats are added up.
    profile = OpenAIModelProfile(
        openai_chat_streaming_requires_finish_reason=True, openai_chat_streaming_repeats_usage_totals=True
    )
    match route.provider.type:
        case "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            return AnthropicModel(name, provider=AnthropicProvider(**options))
        case "openai":
            from pydantic_ai.models.openai import OpenAIResponsesModel
            from pydantic_ai.providers.openai import OpenAIProvider

            return OpenAIResponsesModel(name, provider=OpenAIProvider(**options))
        case "google":
            from pydantic_ai.models.google import GoogleModel
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleModel(name, provider=GoogleProvider(**options))
        case "openrouter":
            from pydantic_ai.models.openrouter import OpenRouterModel
            from pydantic_ai.providers.openrouter import OpenRouterProvider

            return OpenRouterModel(name, provider=OpenRouterProvider(**options), profile=profile)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    ollama = route.provider.type == "ollama"
    provider = OllamaProvider(**options) if ollama else OpenAICompatibleProvider(route.name, **options)
    # Left to find the field by itself, pydantic-ai rewrites earlier messages, which spoils the cache.
    if thinking_field:
        profile.update({"openai_chat_thinking_field": thinking_field, "openai_chat_send_back_thinking_parts": "field"})
    return OpenAIChatModel(name, provider=provider, profile=profile)
