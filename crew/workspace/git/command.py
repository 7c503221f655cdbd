"""Running git: off the event loop, deaf to the caller's GIT_* variables, and with nothing on that starts a program."""

import asyncio
import contextlib
import functools
import os
import subprocess
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from crew.errors import CrewError

P = ParamSpec("P")
T = TypeVar("T")

TIME_LIMIT = 1800
_THREADS = ThreadPoolExecutor(64, thread_name_prefix="git")
ALWAYS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "color.ui=false",
    "core.fsync=loose-object,reference",
    "core.fsyncMethod=batch",
    "core.filesRefLockTimeout=2000",
)
# These say who the user is and where git and its settings are, not which repository is meant.
_KEPT = (
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_KEY_",
    "GIT_CONFIG_VALUE_",
    "GIT_AUTHOR",
    "GIT_COMMITTER",
)


class GitError(CrewError):
    """A git command failed."""


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make a blocking step async. Once started it ends before a cancellation goes on, so none is left half done."""

    @functools.wraps(function)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        work = asyncio.wrap_future(_THREADS.submit(function, *args, **kwargs))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                await asyncio.shield(work)
            raise
        except OSError as error:
            raise CrewError(f"{error}. Put that right, then try again.") from error

    return run


@dataclass(frozen=True)
class Git:
    """Where and how to run git. Its calls block."""

    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    locks: tuple[int, ...] = ()
    """Lock files that git inherits: if crew is killed, they stay held until git has ended too."""

    def using(self, *settings: str, **env: str | Path) -> "Git":
        added = {name: str(value) for name, value in env.items()}
        return replace(self, env={**self.env, **added}, settings=self.settings + settings)

    def holding(self, lock: int) -> "Git":
        return replace(self, locks=(*self.locks, lock))

    def start(self, *args: str, stdin: bytes | None = None, ok: tuple[int, ...] = (0,)) -> Callable[[], bytes]:
        """Start a command. The function that is returned waits for its output."""
        from git.cmd import Git as Command

        env = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **self.env}
        stray = [name for name in os.environ if name.startswith("GIT_") and not name.startswith(_KEPT)]
        stray = [name for name in stray if name not in env]
        unset = ["env", *(f"-u{name}" for name in stray)] if stray else []  # GitPython can only add variables
        settings = [part for setting in (*ALWAYS, *self.settings) for part in ("-c", setting)]
        execute: Any = Command().execute
        running = execute(
            [*unset, "git", "-C", str(self.cwd), *settings, *args],
            env=env,
            istream=None if stdin is None else subprocess.PIPE,
            as_process=True,
            pass_fds=self.locks,
            start_new_session=True,  # Ctrl-C must not cut a write short
        )

        def finish() -> bytes:
            try:
                output, errors = running.proc.communicate(stdin, timeout=TIME_LIMIT)
            except subprocess.TimeoutExpired:
                running.proc.kill()
                raise GitError(f"git {args[0]} did not end within {TIME_LIMIT} s in {self.cwd}.") from None
            if running.proc.returncode not in ok:
                raise GitError(f"git {args[0]} failed: {errors.decode(errors='replace').strip()[-2000:]}")
            return bytes(output)

        return finish

    def __call__(self, *args: str, stdin: bytes | None = None, ok: tuple[int, ...] = (0,)) -> str:
        """A command's output without its last newline. Names that are not UTF-8 survive, as in `os.listdir`."""
        return os.fsdecode(self.start(*args, stdin=stdin, ok=ok)()).removesuffix("\n")


def split(output: str | bytes) -> list[str]:
    """The records of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{record}\0" for record in records))
