"""The rules about paths that a policy makes, and that both sandboxes enforce."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

Access = Literal["write", "read", "hide"]
Rules = Mapping[Path, Access]
"""By real path. The longest that holds a file decides; with none, the file is read-only."""

TMP = Path("/tmp").resolve()


def in_order(rules: Rules) -> list[tuple[Path, Access]]:
    return sorted(rules.items(), key=lambda rule: len(rule[0].parts))
