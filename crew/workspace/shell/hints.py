"""How a command's surroundings differ from the user's shell, with the setting that cures it. These calls block."""

import os
import re
import stat
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from crew.text import listed
from crew.workspace.git.command import Git, GitError

_NOT_RUN_HERE = (".github", ".gitlab-ci.yml", ".circleci", ".crew", ".mcp.json", "*.md", "*.rst")


@cache
def mentioned(origin: Path, names: frozenset[str]) -> list[str]:
    """Those of the variables that the project's files mention."""
    if not names or not (origin / ".git").exists():
        return []
    patterns = [part for name in sorted(names) for part in ("-e", name)]
    with suppress(GitError):
        skipped = (f":(exclude){path}" for path in _NOT_RUN_HERE)
        found = Git(origin)("grep", "-IhowF", "--untracked", *patterns, "--", *skipped, ok=(0, 1))
        return sorted(names.intersection(found.split()))
    return []


def withheld(origin: Path, names: frozenset[str]) -> list[str]:
    """`names` are the variables that commands do not get."""
    if not (found := mentioned(origin, names)):
        return []
    return [
        f"Commands do not get these variables, which look secret and which the project mentions: "
        f"{listed(found)}. Name any that its tests need in workspace.env."
    ]


def hidden_sockets(output: str, allowed: Collection[Path]) -> list[str]:
    """Sockets in the real /tmp that a failed command names."""
    hints = []
    for name in sorted({name.rstrip(".") for name in re.findall(r"(?<![\w.-])/tmp/[\w./@-]+", output[-100_000:])}):
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(name).st_mode) and not any(map(Path(name).resolve().is_relative_to, allowed)):
                hints.append(
                    f"The sandbox has its own /tmp, so {name} is hidden. To use it, add it to permissions.write."
                )
    return hints
