"""CREW_* variables. Each is named after a setting's path: CREW_MAX_PARALLEL, CREW_BUDGET_USD."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, get_origin

from pydantic import BaseModel

from crew.config import documents
from crew.config.documents import Document
from crew.config.fields import Keys
from crew.config.settings import Settings


def _settings(model: type[BaseModel], above: Keys = ()) -> Iterator[Keys]:
    for name, field in model.model_fields.items():
        keys = (*above, field.alias or name)
        inner = documents.section_in(field.annotation)
        if inner is None or inner is not field.annotation:
            yield keys
        if inner and get_origin(field.annotation) not in (dict, list):
            yield from _settings(inner, keys)


def variables() -> dict[str, Keys]:
    named = {"_".join(["CREW", *map(str, keys)]).upper(): keys for keys in _settings(Settings)}
    return named | {"CREW_BUDGET": ("budget", "usd")}


def _value(name: str, text: str) -> Any:
    # A shell test, `[ -f x ]`, is a command and not a list.
    if text.lower() in ("true", "false") or (text[0] in "[{" and not text.startswith(("[ -", "[[ "))):
        return documents.parse(text, f"${name}").data
    return text


def read() -> tuple[list[Document], list[str]]:
    """A layer for each variable that is a setting, and a warning for each that is nearly one. Others are not ours."""
    known = variables()
    found, warnings = [], []
    for name in sorted(name for name in os.environ if name.startswith("CREW_") and os.environ[name].strip()):
        if keys := known.get(name.replace("__", "_")):
            data = _value(name, os.environ[name].strip())
            for key in reversed(keys):
                data = {key: data}
            found.append(Document(data, f"${name}"))
        elif near := get_close_matches(name, known, n=1, cutoff=0.92):
            warnings.append(f"${name} is no setting. Did you mean {near[0]}?")
    return found, warnings
