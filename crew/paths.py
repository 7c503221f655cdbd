"""Where crew keeps things."""

import os
from pathlib import Path

from crew import identity


def _base(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "crew"


def config_home() -> Path:
    return _base("XDG_CONFIG_HOME", ".config")


def cache_home() -> Path:
    return _base("XDG_CACHE_HOME", ".cache")


def state_home() -> Path:
    """The user's private state folder, made on first use."""
    folder = _base("XDG_STATE_HOME", ".local/state")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def project_root(start: Path) -> Path:
    """The top of the repository that holds `start`, or `start` outside one."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)


def project_state(root: Path) -> Path:
    """One project's journal, memory and worktrees."""
    state = state_home()
    folder = state / "projects" / identity.state_name(root, state)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def builtin(kind: str) -> Path:
    """The shipped `agents`, `skills` or `commands`: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).parent
    return package / "builtin" / kind if (package / "builtin").is_dir() else package.parent / kind
