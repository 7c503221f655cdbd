"""A folder's instructions, given with the result of the first call that works there."""

import os
from collections.abc import Iterable
from pathlib import Path

from crew.config import instructions
from crew.text import mask
from crew.tools.core.context import Context
from crew.tools.files.access import workspace


def new_instructions(context: Context, paths: Iterable[str | Path]) -> str:
    """Those for these paths that the conversation does not hold, or has lost to a compaction."""
    root = workspace(context)
    places = [Path(os.path.normpath(root / path)) for path in paths]
    # Commands may print the project's own path for a worktree's file.
    names = [p.relative_to(top) for p in places for top in (root, context.checkout.origin) if p.is_relative_to(top)]
    if not (sections := [mask(section) for section in instructions.for_paths(root, names, context.config.rules)]):
        return ""
    rows = context.conversation.messages()
    since = max((number for number, row in enumerate(rows) if row.role == "compaction"), default=0)
    held = [row.text for row in (*rows[:1], *rows[since:])]  # The first is the end of the system prompt.
    return "".join(f"\n\n{section}" for section in sections if not any(section in text for text in held))
