"""The user's files that worktrees lack. These calls block."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crew.errors import CrewError
from crew.workspace.checkout import Checkout
from crew.workspace.git.command import list_files
from crew.workspace.git.index_sync import is_generated
from crew.workspace.worktrees import copy_deps

_CACHE = re.compile(r"\.\w*cache|\.coverage|\.DS_Store|.*\.(log|py[co])")


def not_copied(origin: Path, paths: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Those of `paths` that the patterns of `workspace.copy` do not cover."""
    given: list[str] = []
    with suppress(CrewError, ValueError):
        given = copy_deps.matching(origin, patterns)
    return [path for path in paths if not any(map(Path(path).is_relative_to, given))]


def missed_by(checkout: Checkout, output: str) -> list[str]:
    """Ignored files that the user has and the worktree has not, and that a failed command names or may have read."""

    def suspect(name: str) -> bool:
        named = re.search(
            rf"(?<![\w.-]){re.escape(name)}(?![\w-])" if "." in name else rf"\b{re.escape(name)}/", output
        )
        return bool(named or name in (".env", ".env.test")) and not _CACHE.fullmatch(name)

    ignored = list_files(checkout.origin, "--others", "--ignored", "--exclude-standard", "--directory")
    return [
        path
        for path in ignored
        if suspect(Path(path).name)
        if not is_generated(checkout.origin, path.rstrip("/")) and not os.path.lexists(checkout.path / path)
    ]
