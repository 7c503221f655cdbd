"""Turns rules about paths into a command line for the OS sandbox: bubblewrap on Linux, Seatbelt on macOS."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

Access = Literal["write", "read", "hide"]
Rules = Mapping[Path, Access]
"""By real path. The longest that holds a file decides; with none, the file is read-only."""

MACOS = sys.platform == "darwin"
TMP = Path("/tmp").resolve()


def _in_order(rules: Rules) -> list[tuple[Path, Access]]:
    return sorted(rules.items(), key=lambda rule: len(rule[0].parts))


def bubblewrap(program: str, rules: Rules, temp: Path | None, cwd: Path, swaps: Mapping[Path, Path]) -> list[str]:
    argv = [program, "--unshare-pid", "--unshare-ipc", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:  # Root could otherwise undo the mounts. It still needs to work on files that others own.
        argv += ["--cap-drop", "ALL"]
        argv += [word for name in ("CHOWN", "DAC_OVERRIDE", "FOWNER") for word in ("--cap-add", f"CAP_{name}")]
    if temp:
        argv += ["--bind", str(temp), str(TMP)]
    sealed = []
    for path, access in _in_order(rules):
        if access != "hide":
            argv += ["--bind-try" if access == "write" else "--ro-bind-try", str(path), str(path)]
        elif os.path.isdir(path):
            argv += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]
        elif os.path.exists(path):
            argv += ["--ro-bind", os.devnull, str(path)]
    for place, source in swaps.items():
        argv += ["--bind", str(source), str(place)]
    return [*argv, *sealed, "--chdir", str(cwd), "--"]


_PROFILE = """(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd")
  (regex #"^/dev/ttys[0-9]+$"))
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))"""
_CLAUSES = {
    "write": "(allow file-read* file-write* {0})\n(allow network-outbound (remote unix-socket {0}))",
    "read": "(allow file-read* {0})\n(deny file-write* {0})",
    "hide": "(deny file-read-data file-write* {0})\n(deny network-outbound (remote unix-socket {0}))",
}


def seatbelt(rules: Rules, temp: Path | None) -> list[str]:
    """Later clauses win. Paths are passed as parameters, so that none is ever read as part of the profile."""
    ordered = _in_order({**rules, temp: "write"} if temp else rules)
    clauses = [_CLAUSES[access].format(f'(subpath (param "P{n}"))') for n, (_, access) in enumerate(ordered)]
    parameters = [f"-DP{n}={path}" for n, (path, _) in enumerate(ordered)]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join([_PROFILE, *clauses]), *parameters, "--"]


@cache
def _bwrap(search_path: str | None) -> str | None:
    """Found once, and never by a child's PATH, which holds folders that an agent writes."""
    return shutil.which("bwrap", path=search_path)


def prefix(rules: Rules, temp: Path | None, cwd: Path, swaps: Mapping[Path, Path] = {}) -> list[str]:
    """What to put before a command to confine it. `temp` is its private temp folder.

    `swaps`, on Linux only, has places in which to show another folder, writable.
    """
    if MACOS:
        return seatbelt(rules, temp)
    return bubblewrap(_bwrap(os.environ.get("PATH")) or "/usr/bin/bwrap", rules, temp, cwd, swaps)


def offline(argv: list[str]) -> list[str]:
    """A command that `prefix` confines, with a loopback of its own and no other network. Linux only."""
    return [argv[0], "--unshare-net", *argv[1:]]


@cache
def _try(search_path: str | None) -> str | None:
    if not MACOS and not _bwrap(search_path):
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
    return _try(os.environ.get("PATH"))


def available() -> bool:
    return problem() is None
