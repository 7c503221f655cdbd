"""Laying settings over one another while remembering where each value came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from crew.config.documents import Document
from crew.config.fields import Keys


@dataclass
class Merged:
    """Maps merge by key. Everything else is replaced."""

    data: dict[str, Any] = field(default_factory=dict)
    origins: dict[Keys, tuple[Document, Keys]] = field(default_factory=dict)

    def add(self, data: dict[str, Any], document: Document, within: Keys = ()) -> None:
        """`within` is where the data stands in its document."""

        def merge(low: dict[str, Any], high: dict[str, Any], above: Keys) -> None:
            for key, value in high.items():
                keys = (*above, key)
                self.origins[keys] = document, (*within, *keys)
                if not isinstance(value, dict):
                    low[key] = value
                    continue
                low[key] = low[key] if isinstance(low.get(key), dict) else {}
                merge(low[key], value, keys)

        self.origins[()] = document, within
        merge(self.data, data, ())

    def problem(self, keys: Keys, message: str) -> str:
        """The message, placed in the last document that set the value or one around it."""
        end = max(end for end in range(len(keys) + 1) if keys[:end] in self.origins)
        document, there = self.origins[keys[:end]]
        return document.problem((*there, *keys[end:]), message)

    def sources(self) -> dict[Keys, str]:
        return {keys: document.place(there) for keys, (document, there) in self.origins.items()}


def leaves(data: dict[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value
