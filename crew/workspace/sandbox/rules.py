"""The rules about paths that a policy makes, and that both sandboxes enforce."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TMP = Path("/tmp").resolve()
Access = Literal["write", "read", "hide"]


@dataclass(frozen=True)
class Bind:
    """Another file or folder is shown here."""

    source: Path
    writable: bool


@dataclass(frozen=True)
class Overlay:
    """`upper` is shown over `lower`, and takes all writes. Without `work`, writes last only as long as the command."""

    lower: Path
    upper: Path | None
    work: Path | None = None
    """An empty folder on the file system of `upper`, which no other mount uses."""


@dataclass(frozen=True)
class Link:
    target: Path


@dataclass(frozen=True)
class Scratch:
    """An empty folder is shown here. It takes writes, which last only as long as the command."""


Rule = Access | Bind | Overlay | Link | Scratch
Rules = Mapping[Path, Rule]
"""By real path. The longest that holds a file decides; with none, the file is read-only. macOS has only `Access`."""


def in_order(rules: Rules) -> list[tuple[Path, Rule]]:
    return sorted(rules.items(), key=lambda rule: len(rule[0].parts))


def access_at(rules: Rules, path: Path) -> Rule:
    return next((rules[above] for above in (path, *path.parents) if above in rules), "read")


def with_shown(rules: Rules, shown: Rules) -> dict[Path, Rule]:
    """Adds those of `shown` that would be hidden, and drops what hides a second time. Each rule costs a mount."""
    result: dict[Path, Rule] = {}
    hides: dict[tuple[str, ...], bool] = {}
    for path, rule in in_order({**shown, **rules}):
        above = (path.parts[:depth] for depth in range(len(path.parts) - 1, 0, -1))
        hidden = next((hides[parts] for parts in above if parts in hides), False)
        if (not hidden) if rule == "hide" else (hidden or path in rules):
            result[path], hides[path.parts] = rule, rule == "hide"
    return result
