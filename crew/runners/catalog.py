"""What is known of providers and models without asking them."""

import os
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crew.config.settings import ModelFacts, Settings
from crew.runners.base import Route

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True)
class ProviderType:
    cli: bool = False
    tells_cost: bool = False
    vendor: str | None = None
    keys: list[str] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    """By size."""


_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
TYPES = {name: ProviderType(**facts) for name, facts in _DATA["types"].items()}
CATEGORIES: dict[str, dict[str, Any]] = _DATA["categories"]
VENDORS: dict[str, list[str]] = _DATA["vendors"]


def is_cli(route: Route) -> bool:
    return TYPES[str(route.provider.type)].cli


def vendor(provider_type: str | None, model: str | None) -> str | None:
    """Who made the model."""
    by_model = (name for name, words in VENDORS.items() if any(word in (model or "").lower() for word in words))
    return next(by_model, TYPES[provider_type].vendor if provider_type in TYPES else None)


def wire(route: Route) -> str:
    """The type of provider whose API this one speaks."""
    kind = str(route.provider.type)
    on_vertex = "anthropic" if vendor(None, route.model) == "anthropic" else "google"
    return {"bedrock": "anthropic", "azure": "openai", "vertex": on_vertex}.get(kind, kind)


def api_key(route: Route) -> str:
    return os.environ.get(route.provider.api_key_env or "", "").strip()


def stated(settings: Settings, route: Route) -> ModelFacts:
    """What the user's `models:` says."""
    return settings.models.get(str(route)) or ModelFacts()


def window(settings: Settings, route: Route) -> int | None:
    if tokens := stated(settings, route).context_window:
        return tokens
    listed = _listing(route)
    return listed[1].context_window if listed else None


def price_step(settings: Settings, route: Route) -> int | None:
    """The size of input from which a request is charged at a higher rate. None if the user has set the window."""
    if stated(settings, route).context_window or not (listed := _listing(route)):
        return None
    tiers = getattr(listed[1].get_prices(datetime.now(UTC)).input_mtok, "tiers", [])
    return min((int(tier.start) for tier in tiers), default=None)


def has_price(settings: Settings, route: Route) -> bool:
    """A CLI's alias has one once a reply names the model behind it."""
    kind = TYPES[str(route.provider.type)]
    alias = kind.cli and route.model in kind.models.values()
    return kind.tells_cost or alias or cost(settings, route, 1, 1) is not None


def cost(
    settings: Settings, route: Route, input_tokens: int, output_tokens: int, cached: int = 0, written: int = 0
) -> float | None:
    """In dollars, or None without a price. The input includes what was read from and written to the cache."""
    facts = stated(settings, route)
    if facts.input_price is not None and facts.output_price is not None:
        cached_price = facts.input_price if facts.cached_price is None else facts.cached_price
        fresh = max(input_tokens - cached, 0)
        return (fresh * facts.input_price + cached * cached_price + output_tokens * facts.output_price) / 1e6
    if not (listed := _listing(route)):
        return None
    from genai_prices import Usage

    usage = Usage(
        input_tokens=max(input_tokens, cached + written),
        output_tokens=output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=written,
    )
    return float(listed[1].calc_price(usage, listed[0]).total_price)


def _listing(route: Route) -> "tuple[Provider, ModelInfo] | None":
    kind = TYPES[str(route.provider.type)].vendor if is_cli(route) else route.provider.type
    kind = {"bedrock": "aws", "vertex": "google"}.get(str(kind), kind)
    return _listed(kind, route.provider.base_url, route.model)


@cache
def _listed(kind: str | None, url: str | None, model: str | None) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    by_address = kind == "openai-compatible"
    if model and kind != "ollama":
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, None if by_address else kind, url)
    return None
