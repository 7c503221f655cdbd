"""How many tokens a model really takes. A local server often serves far fewer than its model could."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import httpx2

from crew.config.settings import Settings
from crew.runners import catalog, rate_limits
from crew.runners.api import clients
from crew.runners.base import Route

ASSUMED = 128_000
OLLAMA_MINIMUM = 4096
"""What Ollama serves on a small machine, and all that is safe to assume if it does not say."""


@dataclass
class ServedWindow:
    tokens: int | None = None
    asked: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_served = rate_limits.per_event_loop(dict[str, ServedWindow])


def served(route: Route) -> ServedWindow:
    return _served().setdefault(str(route), ServedWindow())


async def window(settings: Settings, route: Route) -> int:
    state = served(route)
    if software := _software(route):
        async with state.lock:
            if not state.asked:
                with suppress(httpx2.TransportError):  # the request itself will report it
                    state.tokens = await _query_server(route, software) or state.tokens
                    state.asked = True
    stated = catalog.stated(settings, route).context_window
    if state.tokens:
        return min(state.tokens, stated or state.tokens)
    return catalog.window(settings, route) or (OLLAMA_MINIMUM if software == "ollama" and state.asked else ASSUMED)


def remedy(route: Route) -> str:
    return {
        "ollama": "Restart Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more",
        "llama.cpp": "Restart llama-server with --ctx-size 32768 or more for each slot",
    }.get(_software(route) or "", f"Raise the server's window or models.{route}.context_window")


def _software(route: Route) -> str | None:
    """Servers but Ollama reject what does not fit, so they are asked nothing until they have shown what they are."""
    compatible = route.provider.type == "openai-compatible"
    if route.provider.type == "ollama" or (compatible and urlsplit(route.provider.base_url).port == 11434):
        return "ollama" if route.billing == "local" or compatible else None
    return {"llama.cpp": "llama.cpp", "uvicorn": "vllm"}.get(clients.client(route).software) if compatible else None


async def _query_server(route: Route, software: str) -> int | None:
    root = str(route.provider.base_url).rstrip("/").removesuffix("/v1")
    headers = {"authorization": f"Bearer {key}"} if (key := catalog.api_key(route)) else {}

    async def fetch(path: str, body: Any = None) -> Any:
        http, method = clients.client(route).http, "POST" if body else "GET"
        return (await http.request(method, root + path, json=body, headers=headers, timeout=300 if body else 10)).json()

    def limit(slots: int) -> None:
        rate_limits.limiter(route).limit = route.provider.max_parallel or max(slots, 1)

    async def loaded() -> int | None:
        names = (str(route.model).lower(), f"{route.model}:latest".lower())
        running = (await fetch("/api/ps"))["models"]
        return next((int(item["context_length"]) for item in running if item["name"].lower() in names), None)

    with suppress(ValueError, LookupError, TypeError):  # it is not the server that it seemed
        if software == "vllm":
            listed = (await fetch("/v1/models"))["data"]
            return next((int(item["max_model_len"]) for item in listed if item["id"] == route.model), None)
        if software == "llama.cpp":
            props = await fetch("/props")
            limit(int(props["total_slots"]))
            return int(props["default_generation_settings"]["n_ctx"])
        limit(1)
        if tokens := await loaded():
            return tokens
        # Only a loaded model has a window. With no prompt, this loads it and generates nothing.
        if "error" in await fetch("/api/generate", {"model": route.model, "stream": False}):
            return ASSUMED  # the request itself will say what is wrong
        return await loaded()
    return None
