"""What crew has to know about one CLI."""

import base64
import json
import mimetypes
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from crew.runners.base import Outcome, Route

if TYPE_CHECKING:
    from crew.runners.cli.process import Job

Billing = Literal["subscription", "api"]
Env = Mapping[str, str]
FOREVER_MS = 2**31 - 1
"""The longest time limit that JavaScript's timers take. A `delegate` call can last for hours."""


@dataclass(frozen=True)
class Program:
    talk: Callable[["Job"], Awaitable[Outcome | None]]
    """Starts it, reports to the job what it does, and returns how that ended. None if it never said."""
    signed_in: Callable[[Env], Billing | None]
    folders: Callable[[Env], list[Path]]
    """Its sign-in and its state: all that it may write."""
    package: str = ""
    login: str = ""
    variables: Sequence[str] = ()
    """Patterns for the variables that it gets from the user."""
    keys: Sequence[str] = ()
    """Patterns for those that would make it bill. A subscription does not get them."""
    confine: Callable[["Job"], tuple[list[str], dict[str, str]]] | None = None
    """The arguments and variables that switch its own tools off, if they also serve its ACP mode."""
    follow: Callable[["Job", str], None] | None = None
    """Has the job read each reply's usage from the file of a session, likewise."""
    set_up: str = ""
    """If two that start together would race to set up its state: what its log says once the first has."""
    redirected: Callable[[Env], bool] = lambda env: False
    """Whether the user has pointed it at a service that may not have its maker's models."""
    uses_keyring: Callable[[Env], bool] = lambda env: False
    """Whether its sign-in is in the desktop's keyring, which on Linux is reached over D-Bus."""
    pdf_results: bool = True
    """Whether it shows its model a PDF that a tool returns."""
    ends_itself: bool = False
    """It stops at a tool result that is marked as the last."""
    reports_late: bool = False
    """It tells a reply's usage only once it has the results of the reply's calls."""
    tame: bool = True
    """Whether crew knows how to switch its own tools off."""

    def is_key(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.keys)

    def withheld(self, route: Route) -> list[str]:
        """The user's keys that it is not given, so that it stays on its subscription."""
        return [name for name in sorted(os.environ) if route.billing != "api" and self.is_key(name)]

    def environment(self, route: Route) -> dict[str, str]:
        patterns = (*self.variables, *self.keys, "HOME", "XDG_*_HOME")
        env = {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}
        env |= route.provider.env
        if (variable := route.provider.api_key_env) and (key := os.environ.get(variable)):
            env |= dict.fromkeys([variable, *(name for name in self.keys[:1] if "*" not in name)], key)
        return {name: value for name, value in env.items() if route.billing == "api" or not self.is_key(name)}


def folder(env: Env, variable: str, default: str) -> Path:
    """The folder that a variable names, or else its default under the home folder."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home()) / default)


def xdg_folders(env: Env, name: str) -> list[Path]:
    """Where a program keeps its data, config, state and cache."""
    homes = {"DATA": ".local/share", "CONFIG": ".config", "STATE": ".local/state", "CACHE": ".cache"}
    return [folder(env, f"XDG_{kind}_HOME", default) / name for kind, default in homes.items()]


def session_bus() -> list[Path]:
    """The socket of the user's D-Bus session, if there is one."""
    named = re.search(r"unix:path=([^,;]+)", os.environ.get("DBUS_SESSION_BUS_ADDRESS", ""))
    path = Path(named[1]) if named else Path(os.environ.get("XDG_RUNTIME_DIR", "/")) / "bus"
    return [path] if path.is_socket() else []


def read(path: Path, parse: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    """A CLI's own file. If that is missing or broken it counts as empty: complaining is the CLI's job."""
    try:
        value = parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def read_commented(path: Path) -> dict[str, Any]:
    """As `read`, for JSON with comments and trailing commas."""
    extras = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)
    return read(path, lambda text: json.loads(extras.sub(r"\1", extras.sub(r"\1", text))))


def encoded(path: Path) -> tuple[str, str]:
    """An attachment's media type, and its bytes in base64."""
    return mimetypes.guess_type(path)[0] or "application/octet-stream", base64.b64encode(path.read_bytes()).decode()


def dig(value: Any, *keys: str) -> Any:
    """`value[a][b]`, or None where that leads nowhere."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
