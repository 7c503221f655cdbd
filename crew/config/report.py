"""The settings as they may be shown: each with its source, and without secrets."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crew import paths
from crew.config.definitions.agents import Agent
from crew.config.documents import dotted
from crew.config.load import Config
from crew.config.merging import leaves
from crew.text import MASK, mask

_SECRET_FLAG = r"--?[\w-]*(?:key|token|secret|password|auth|header)"
_SECRET_PARTS = re.compile(rf"(://)[^/\s@]+(?=@)|([?&][\w-]+=|(?<!\S){_SECRET_FLAG}[= ])(?!\$)[^\s&]+", re.IGNORECASE)
_NO_SECRET = re.compile(r"(\w+ )?\$\{\w+\}|\d{0,3}|true|false")


def masked(value: Any, key: str = "") -> Any:
    """Any value under `env` or `headers` may be a key, whatever it looks like, so none is shown."""
    if isinstance(value, dict) and key in ("env", "headers"):
        return {name: text if _NO_SECRET.fullmatch(str(text)) else MASK for name, text in value.items()}
    if isinstance(value, dict):
        return {name: masked(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        flags = [re.fullmatch(_SECRET_FLAG, str(item), re.IGNORECASE) for item in value]
        return [MASK if index and flags[index - 1] else masked(item) for index, item in enumerate(value)]
    if isinstance(value, str):
        if re.search(r"(?:\Bkey|token|secret|password)$", key, re.IGNORECASE):
            return MASK
        return mask(_SECRET_PARTS.sub(lambda part: (part[1] or part[2]) + MASK, value))
    return value


def shown_settings(config: Config) -> dict[str, Any]:
    data = config.settings.model_dump(mode="json", exclude={"agents"})
    changes = {name: fields.model_dump(exclude_unset=True) for name, fields in config.settings.agents.items()}
    return {name: masked(value) for name, value in (data | {"agents": changes}).items()}


def rows(config: Config) -> Iterator[tuple[str, Any, str]]:
    """Each setting's name, value and source."""
    for keys, value in leaves(shown_settings(config)):
        if source := config.sources.get(keys):
            yield dotted(keys), value, source
        elif value not in (None, [], {}) or len(keys) < 3:
            yield dotted(keys), value, "default"


def short_source(config: Config, source: str) -> str:
    """A source for a table: a file of the project is named from its top, and marked if it has no effect yet."""
    mark = " (not trusted)" if any(f"{source}:".startswith(f"{path}:") for path in config.untrusted) else ""
    return source.removeprefix(f"{config.root}/") + mark


def warnings(config: Config) -> list[str]:
    """For a listing that shows the project's files although they may not be trusted."""
    names = ", ".join(str(path.relative_to(config.root)) for path in config.untrusted)
    note = f"Not trusted: {names}. This shows what applies after `crew trust`; until then, runs here need --trust."
    return [*config.warnings, note] if names else [*config.warnings]


def agent_facts(config: Config, agent: Agent) -> dict[str, Any]:
    """An agent's fields, and the files that set them."""
    places = (place for keys, place in config.sources.items() if keys[:2] == ("agents", agent.name))
    files = (re.sub(r":\d+$", "", place) for place in places)
    sources = ["built-in" if Path(file).is_relative_to(paths.builtin("agents")) else file for file in files]
    return agent.model_dump(exclude={"disabled"}) | {
        "sources": sorted(set(sources), key=lambda s: (s != "built-in", s))
    }
