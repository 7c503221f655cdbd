"""The only launcher of git. It ignores the caller's GIT_* variables, and turns off hooks and other helper programs."""

import asyncio
import contextlib
import functools
import logging
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from crew.errors import CrewError
from crew.workspace.programs import writable_last

P = ParamSpec("P")
T = TypeVar("T")

TIMEOUT = 1800
BIG_FILE = 32 * 2**20
"""A larger file is streamed, and counts as binary."""
_log = logging.getLogger(__name__)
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
    f"core.bigFileThreshold={BIG_FILE}",
    "core.packedGitWindowSize=32m",
    "core.packedGitLimit=256m",
)
# These say who the user is and where git and its settings are, not which repository is meant.
_INHERITED = re.compile(r"GIT_(EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_|VALUE_)|AUTHOR|COMMITTER)")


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

    def argv(self, *args: str) -> list[str]:
        """The command line, for a caller that streams the output. It does not carry `env`."""
        stray = [name for name in os.environ if name.startswith("GIT_") and not _INHERITED.match(name)]
        unset = [f"-u{name}" for name in stray if name not in self.env]  # GitPython can only add variables
        settings = [part for setting in (*ALWAYS, *self.settings) for part in ("-c", setting)]
        git = ["git", "--no-optional-locks", "-C", str(self.cwd), *settings, *args]
        return ["env", *unset, "GIT_TERMINAL_PROMPT=0", *git] if unset else git

    def _launch(self, args: tuple[str, ...], stdin: int | IO[bytes] | None) -> Any:
        from git.cmd import Git as Command

        execute: Any = Command().execute
        return execute(
            self.argv(*args),
            env={"GIT_TERMINAL_PROMPT": "0", **self.env},
            istream=stdin,
            as_process=True,
            pass_fds=self.locks,
            start_new_session=True,  # Ctrl-C must not cut a write short
        )

    def start(
        self, *args: str, stdin: bytes | IO[bytes] | None = None, ok: tuple[int, ...] = (0,)
    ) -> Callable[[], bytes]:
        """Start a command. The function that is returned waits for its output."""
        began = time.monotonic()
        running = self._launch(args, subprocess.PIPE if isinstance(stdin, bytes) else stdin)

        def finish() -> bytes:
            try:
                output, errors = running.proc.communicate(stdin if isinstance(stdin, bytes) else None, timeout=TIMEOUT)
            except subprocess.TimeoutExpired:
                running.proc.kill()
                raise GitError(f"git {args[0]} did not end within {TIMEOUT} s in {self.cwd}.") from None
            code = running.proc.returncode
            _log.debug("exit %d, %.3f s, in %s: git %s", code, time.monotonic() - began, self.cwd, args)
            if code not in ok:
                raise _failure(args, errors)
            return bytes(output)

        return finish

    @contextlib.contextmanager
    def stream(self, *args: str, stdin: bytes) -> Iterator[IO[bytes]]:
        """The output of a command that may give more than fits in memory."""
        with tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            running = self._launch(args, given)
        try:
            yield running.proc.stdout
        finally:
            running.proc.stdout.close()
            errors = running.proc.stderr.read()
            if running.proc.wait() not in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE):
                raise _failure(args, errors)

    def __call__(self, *args: str, stdin: bytes | None = None, ok: tuple[int, ...] = (0,)) -> str:
        """A command's output without its last newline. Names that are not UTF-8 survive, as in `os.listdir`."""
        return os.fsdecode(self.start(*args, stdin=stdin, ok=ok)()).removesuffix("\n")


def _failure(args: tuple[str, ...], errors: bytes) -> GitError:
    return GitError(f"git {args[0]} failed: {errors.decode(errors='replace').strip()[-2000:]}")


def list_files(root: Path, *options: str) -> list[str]:
    """`git ls-files`; nothing outside a repository."""
    git = Git(root).using(GIT_LITERAL_PATHSPECS="1", PATH=writable_last(os.environ.get("PATH", os.defpath), root))
    return split(git("ls-files", "-z", *options, ok=(0, 128))) if shutil.which("git") else []


def split(output: str | bytes) -> list[str]:
    """The records of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def lines(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{record}\n" for record in records))


def join(records: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{record}\0" for record in records))
