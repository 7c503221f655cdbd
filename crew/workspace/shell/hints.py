"""How a command's surroundings differ from the user's shell, with the setting that cures it. These calls block."""

import os
import re
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path

from crew.text import listed
from crew.workspace.git.command import Git, GitError
from crew.workspace.sandbox import visible
from crew.workspace.sandbox.policy import Policy
from crew.workspace.sandbox.rules import Rule, Scratch

_NOT_RUN_HERE = (".github", ".gitlab-ci.yml", ".circleci", ".crew", ".mcp.json", "*.md", "*.rst")
_NOT_FOUND = re.compile(
    r"no such file|not (be )?(found|exist|permitted)|can(no|')t (find|open|read|access)|ENOENT|EPERM", re.I
)
_NOT_WRITTEN = re.compile(r"read-only file system|not permitted|EROFS|EPERM", re.IGNORECASE)
_NO_ROUTE = re.compile(
    r"network is unreachable|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|failure in name resolution|could ?n.t resolve host"
    r"|nodename nor servname|could not translate host name|UnknownHostException",
    re.IGNORECASE,
)
MAX_HINTS = 3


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


def _first_missing(path: Path) -> Path:
    return next((above for above in (path, *path.parents) if os.path.exists(above.parent)), path)


def _granting(path: Path) -> str:
    return f"{'' if os.path.exists(path) else 'create it and '}add it to permissions.write"


def _outside(text: str, policy: Policy) -> list[tuple[Path, Path, Rule]]:
    """The paths outside the project that a text names, each with its real path and its rule."""
    found = {}
    for named in sorted(visible.references(policy.seen, text))[:200]:
        with suppress(OSError, ValueError):
            if not (path := visible.real(named)).is_relative_to(policy.seen) and not visible.is_too_wide(path):
                found[named] = path
    access = policy.access(found.values()) if found else {}
    return [(named, path, access[path]) for named, path in found.items()]


def paths(command: str, output: str, policy: Policy, writes: bool) -> list[str]:
    """The paths that a failed command names, and that the sandbox kept it from."""
    hints, lines = {}, output[-50_000:].splitlines()
    unwritten = "\n".join(filter(_NOT_WRITTEN.search, lines))
    unfound = "\n".join(filter(_NOT_FOUND.search, lines))
    text = re.sub(r"\.(?=\s|$)", "", "\n".join([command, *lines]))
    for named, path, access in _outside(text, policy):
        with suppress(OSError, ValueError):
            name = re.compile(rf"(?<![\w.-]){re.escape(named.name)}(?![\w-])")
            hidden = os.path.exists(path) and access in ("hide", Scratch())
            if hidden and stat.S_ISSOCK(path.stat().st_mode):
                hints[path] = f"The sandbox hides the socket {named}. To use it, add it to permissions.write."
            elif hidden and name.search(unfound):
                hints[path] = f"The sandbox hides {named}. To let commands read it, add it to permissions.read."
            elif ".git" in path.parts or (path.is_file() and os.access(path, os.X_OK)):  # The program that complains.
                continue
            elif writes and access in ("read", "hide") and name.search(unwritten):
                folder = path if os.path.exists(path) else _first_missing(path)
                hints[folder] = f"The sandbox keeps {folder} read-only. To let commands write it, {_granting(folder)}."
    return list(hints.values())[:MAX_HINTS]


def dropped(command: str, policy: Policy) -> list[str]:
    """For a command that succeeded, and that names a place in the home folder where its writes did not last."""
    text = re.sub(r"""\$\{?HOME\}?"?/""", "~/", command)
    named = _outside(text, policy) if any(mark in text for mark in ("~/", "../", str(Path.home()))) else []
    return [
        f"Commands have a home folder of their own: {path} is not the user's, and nothing written there is kept. "
        f"To keep it, {_granting(path)}."
        for _, path, access in named
        if access == Scratch()
    ][:1]


def network(output: str, writes: bool) -> list[str]:
    if not _NO_ROUTE.search(output[-50_000:]):
        return []
    if not writes:
        return ["A read-only agent's commands reach only local services, whatever permissions.network says."]
    return [
        "In the sandbox, other hosts are reached only through the proxy in HTTPS_PROXY. For a program that cannot use "
        "one, set permissions.network to open."
    ]


def refused_connections(output: str) -> list[str]:
    """Those of the hints after a command's output that say it failed on a socket or a host."""
    kinds = "hides the socket|refused a connection" if re.search(r"\b403\b", output) else "hides the socket"
    return list(dict.fromkeys(re.findall(rf"(?m)^\[(The sandbox (?:{kinds}) .*)\]$", output)))
