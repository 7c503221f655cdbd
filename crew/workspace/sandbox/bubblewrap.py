"""The Linux sandbox."""

import os
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from crew.workspace.sandbox.rules import TMP, Rules, in_order


@cache
def find(search_path: str | None) -> str | None:
    """Found once, and never by a child's PATH, which holds folders that an agent writes."""
    return shutil.which("bwrap", path=search_path)


def prefix(rules: Rules, temp: Path | None, cwd: Path, swaps: Mapping[Path, Path]) -> list[str]:
    program = find(os.environ.get("PATH")) or "/usr/bin/bwrap"
    argv = [program, "--unshare-pid", "--unshare-ipc", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:  # Root could otherwise undo the mounts. It still needs to work on files that others own.
        argv += ["--cap-drop", "ALL"]
        argv += [word for name in ("CHOWN", "DAC_OVERRIDE", "FOWNER") for word in ("--cap-add", f"CAP_{name}")]
    if temp:
        argv += ["--bind", str(temp), str(TMP)]
    sealed = []
    for path, access in in_order(rules):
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


def offline(argv: list[str]) -> list[str]:
    """A command that `prefix` confines, with a loopback of its own and no other network."""
    return [argv[0], "--unshare-net", *argv[1:]]
