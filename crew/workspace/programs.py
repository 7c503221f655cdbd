"""Where programs are looked for. An activated `.venv/bin` is first on PATH, and an agent can put a `git` there."""

import os
from pathlib import Path

_as_given: dict[str, str] = {}


def writable_last(search_path: str, *workspaces: Path) -> str:
    def is_writable(entry: str) -> bool:
        return not os.path.isabs(entry) or any(map(Path(os.path.realpath(entry)).is_relative_to, workspaces))

    return os.pathsep.join(sorted(search_path.split(os.pathsep), key=is_writable))


def distrust(root: Path) -> None:
    """From now on, this process looks in the project last for the programs that it runs outside the sandbox."""
    given = users_path()
    if (safe := writable_last(given, root)) != given:
        _as_given[safe] = given
        os.environ["PATH"] = safe


def users_path() -> str:
    """PATH in the user's own order, for the project's commands."""
    current = os.environ.get("PATH", os.defpath)
    return _as_given.get(current, current)
