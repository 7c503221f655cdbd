"""A task's checkpoints: a chain of commits on the git remote, which any worker can carry on from.

Each commit's message is one entry, as a line of JSON. Its first parent is the entry before, and its other parents are
the commits that the entry names, so that they travel with it. A push names the commit that it expects to replace, so a
worker that has lost its task can add nothing more.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from crew.errors import CrewError
from crew.journal.migrations.checkpoints import FORMAT, upgrade_checkpoints
from crew.text import mask
from crew.workspace.git import objects
from crew.workspace.git.command import Git, GitError, split, threaded
from crew.workspace.git.repo import Repo

Entry = dict[str, Any]
"""The coordinator's have an `order`. A worker's have its `news`, `rows` and `worktrees`, and at last an `ending`."""

_TRANSPORT = ("GIT_SSH", "GIT_ASKPASS", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_CONFIG_")
_TRANSPORT_SETTING = re.compile(r"(remote|url|https?|credential|ssh|protocol|transfer)\.|core\.(ssh|askpass|gitproxy)")


class Unreachable(CrewError):
    """The git remote did not do what was asked."""


class Superseded(CrewError):
    """Somebody else has the task now."""


def log_name(subject: str) -> str:
    return hashlib.sha256(subject.encode(errors="replace")).hexdigest()[:16]


class Checkpoints:
    def __init__(self, repo: Repo, remote: str, run: str) -> None:
        self._repo, self._remote = repo, remote
        self._there, self._here = f"refs/crew/remote/{run}", f"refs/crew/{run}/remote"

    @threaded
    def write(self, previous: str | None, entry: Entry, named: Iterable[str]) -> str:
        """The commit of a new entry. Of `named`, the commits and trees that this repository has are kept with it."""
        git = self._repo.own
        parents = [previous or self._root]
        asked = "".join(f"{name}\n" for name in dict.fromkeys(named)).encode()
        for line in git("cat-file", "--batch-check", stdin=asked).splitlines() if asked else ():
            name, kind, *_ = line.split()
            if kind in ("commit", "tree"):
                parents.append(name if kind == "commit" else objects.commit_tree(git, name, [], "Files"))
        return objects.commit_tree(git, self._nothing, parents, json.dumps(entry | {"format": FORMAT}))

    @threaded
    def push(self, log: str, commit: str, replacing: str | None = None) -> None:
        ref = f"{self._there}/{log}"
        self._push([f"{commit}:{ref}"], f"--force-with-lease={ref}:{replacing}" if replacing else "--force")

    @threaded
    def fetch(self, log: str) -> tuple[list[str], list[Entry]]:
        """The log's commits and their entries, oldest first."""
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune", "--refmap=")
        self._transfer("fetch", *options, "--", self._remote, f"+{self._there}/{log}:{self._here}/{log}")
        listing = ("--first-parent", "--min-parents=1", "--reverse", "--no-commit-header", "--format=%H %s")
        lines = self._repo.own("rev-list", *listing, "--encoding=UTF-8", f"{self._here}/{log}", "--").split("\n")
        pairs = [line.split(" ", 1) for line in lines]
        upgrade_checkpoints(entries := [json.loads(entry) for _, entry in pairs])
        return [commit for commit, _ in pairs], entries

    @threaded
    def refs(self) -> list[str]:
        """The run's, on the remote."""
        return self._transfer("ls-remote", "--", self._remote, f"{self._there}/*").split()[1::2]

    @threaded
    def remove(self, refs: list[str]) -> None:
        for start in range(0, len(refs), 500):
            self._push([f":{ref}" for ref in refs[start : start + 500]])

    @cached_property
    def _git(self) -> Git:
        """crew's objects and refs, with the user's ways to reach a remote."""
        own = self._repo.own
        given = {name: value for name, value in os.environ.items() if name.startswith(_TRANSPORT)}
        git = Git(own.cwd, {name: value for name, value in own.env.items() if not name.startswith(_TRANSPORT)} | given)
        seen, theirs = (split(each("config", "--list", "-z")) for each in (git, self._repo.users))
        settings = [record for record in theirs if record not in seen and _TRANSPORT_SETTING.match(record)]
        settings = [record for record in settings if not re.match(r"remote\..*\.(fetch|promisor|partial)", record)]
        first, passed = int(os.environ.get("GIT_CONFIG_COUNT") or 0), dict[str, str]()
        for number, (key, has_value, value) in enumerate((record.partition("\n") for record in settings), first):
            passed |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value if has_value else "true"}
        # Unpacking would skip the objects that the user has, and may yet prune.
        fixed = ("http.lowSpeedLimit=1", "http.lowSpeedTime=60", "fetch.unpackLimit=1")
        return git.using(*fixed, GIT_CONFIG_COUNT=str(first + len(settings)), **passed)

    @cached_property
    def _nothing(self) -> str:
        return self._repo.own("mktree", stdin=b"")

    @cached_property
    def _root(self) -> str:
        return objects.commit_tree(self._repo.own, self._nothing, [], "A task's log")

    def _push(self, refspecs: list[str], *options: str) -> None:
        plain = ("-q", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        self._transfer("push", *plain, *options, "--", self._remote, *refspecs)

    def _transfer(self, *args: str) -> str:
        try:
            return self._git(*args)
        except GitError as error:
            if "(stale info)" in str(error):
                raise Superseded("Another worker has taken the task over.") from None
            hint = "\nRun `git fetch --unshallow`, or use a remote that has the history." * ("shallow" in str(error))
            raise Unreachable(mask(f"`workers.git_remote` ({self._remote}) cannot be used. {error}{hint}")) from None
