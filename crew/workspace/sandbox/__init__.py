"""The OS sandbox. `policy` makes the rules; `bubblewrap` enforces them on Linux, `seatbelt` on macOS."""

import os
import subprocess
import sys
from collections.abc import Collection
from functools import cache
from pathlib import Path

from crew.workspace.sandbox import bubblewrap, seatbelt
from crew.workspace.sandbox.rules import Rules

MACOS = sys.platform == "darwin"
MOUNTS = not MACOS and not os.environ.get("CREW_TEST_NO_MOUNTS")
"""Whether the sandbox can show a folder at another path. The variable lets tests on Linux do without, as a Mac must."""


def prefix(rules: Rules, temp: Path | None, cwd: Path, closed_ports: Collection[int] | None = None) -> list[str]:
    """What to put before a command to confine it. `temp` is its private temp folder. Unless `closed_ports` is None, it
    reaches no other host, nor those ports of this one. On Linux, the reaper then gives it the rest of this one."""
    if MACOS:
        return seatbelt.prefix(rules, temp, closed_ports)
    return bubblewrap.prefix(rules, temp, cwd, own_network=closed_ports is not None)


@cache
def _probe(search_path: str | None) -> str | None:
    if not MACOS and not bubblewrap.find(search_path):
        return "bubblewrap is not installed. Install it, for example with `sudo apt install bubblewrap`."
    try:
        argv = [*prefix({}, None, Path("/")), "/bin/sh", "-c", ":"]
        trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The sandbox does not start: {error}"
    if trial.returncode == 0:
        return None
    fix = (
        "Start crew outside any other sandbox."
        if MACOS
        else "It needs user namespaces, which most containers and Ubuntu's AppArmor rules withhold: see docs/safety.md."
    )
    return f"The sandbox does not start ({trial.stderr.decode(errors='replace').strip()}). {fix}"


def problem() -> str | None:
    """Why no sandbox works here, and the fix."""
    return _probe(os.environ.get("PATH"))


def available() -> bool:
    return problem() is None
