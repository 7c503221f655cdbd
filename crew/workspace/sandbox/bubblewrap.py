"""The Linux sandbox."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from crew.workspace.disk import remove
from crew.workspace.sandbox.rules import TMP, Bind, Link, Overlay, Rules, Scratch, in_order


@cache
def find(search_path: str | None) -> str | None:
    """Found once, and never by a child's PATH, which holds folders that an agent writes."""
    return shutil.which("bwrap", path=search_path)


def prefix(rules: Rules, temp: Path | None, cwd: Path, *, own_network: bool = False) -> list[str]:
    program = find(os.environ.get("PATH")) or "/usr/bin/bwrap"
    argv = [program, "--unshare-pid", "--unshare-ipc", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    argv += ["--unshare-net"] if own_network else []
    if os.geteuid() == 0:  # Root could otherwise undo the mounts. It still needs to work on files that others own.
        argv += ["--cap-drop", "ALL"]
        argv += [word for name in ("CHOWN", "DAC_OVERRIDE", "FOWNER") for word in ("--cap-add", f"CAP_{name}")]
    if temp:
        argv += ["--bind", str(temp), str(TMP)]
    sealed = []
    for path, rule in in_order(rules):
        if isinstance(rule, Bind):
            argv += ["--bind-try" if rule.writable else "--ro-bind-try", str(rule.source), str(path)]
        elif isinstance(rule, Link):
            argv += ["--symlink", str(rule.target), str(path)]
        elif isinstance(rule, Overlay) and rule.work:
            argv += ["--overlay-src", str(rule.lower), "--overlay", str(rule.upper), str(rule.work), str(path)]
        elif isinstance(rule, Overlay):
            argv += [word for layer in (rule.lower, rule.upper) if layer for word in ("--overlay-src", str(layer))]
            argv += ["--tmp-overlay", str(path)]
        elif isinstance(rule, Scratch):
            argv += ["--tmpfs", str(path)]
        elif rule != "hide":
            argv += ["--bind-try" if rule == "write" else "--ro-bind-try", str(path), str(path)]
        elif os.path.isdir(path):
            argv += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]
        elif os.path.exists(path):
            argv += ["--ro-bind", os.devnull, str(path)]
    return [*argv, *sealed, "--chdir", str(cwd), "--"]


@cache
def can_overlay(folder: Path) -> bool:
    """Whether an overlay can keep its writes here. That takes bubblewrap 0.11, Linux 5.11 and a local file system."""
    with suppress(OSError, subprocess.TimeoutExpired):
        trial = Path(tempfile.mkdtemp(prefix=".overlay-", dir=folder))
        try:
            for layer in (layers := [trial / name for name in ("lower", "upper", "work")]):
                layer.mkdir()
            argv = [*prefix({layers[0]: Overlay(*layers)}, None, layers[0]), "/bin/sh", "-c", ": > made"]
            return not subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=20).returncode
        finally:
            remove(trial)
    return False
