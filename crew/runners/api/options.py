"""A request's settings. Some are refused by certain models or accounts, and are then left out."""

import re
from typing import Any, cast

from pydantic_ai.settings import ModelSettings

from crew.config.settings import Settings
from crew.runners import catalog, rate_limits
from crew.runners.base import Route

_OPTIONAL = {
    "thinking_summary": ("reasoning summaries", re.compile(r"reasoning.summar")),
    "openai_reasoning_effort": ("an effort", re.compile(r"support thinking|think value|reasoning value")),
}
_refused = rate_limits.per_event_loop(set[tuple[str, str]])


def for_request(route: Route, settings: Settings, summary: bool) -> ModelSettings:
    chosen: dict[str, Any] = {"max_retries": 0, "cache": not summary}
    if route.effort:
        chosen["thinking"] = effort = "low" if summary else route.effort
        if route.provider.type == "ollama":  # pydantic-ai sends it only for the few models that it knows to think
            chosen["openai_reasoning_effort"] = effort if effort in ("low", "medium") else "high"
    if limit := catalog.stated(settings, route).max_output_tokens:
        chosen["max_tokens"] = limit
    if catalog.wire(route) == "openai":
        # Without summaries, nothing at all comes while the model reasons.
        chosen |= {"openai_store": False, "thinking_summary": True}
    return cast(ModelSettings, {key: value for key, value in chosen.items() if (str(route), key) not in _refused()})


def drop_refused(route: Route, sent: ModelSettings, error: str) -> str | None:
    """If the error is about an optional setting, leaves that out from now on and says what it was."""
    for key, (what, pattern) in _OPTIONAL.items():
        if key in sent and pattern.search(error):
            _refused().add((str(route), key))
            return what
    return None
