"""Why a check that fails in crew would pass in the user's shell. Nothing here runs outside the sandbox."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.text import listed
from crew.workspace.checkout import Checkout
from crew.workspace.programs import users_path
from crew.workspace.shell import environment, hints
from crew.workspace.shell.shell import Shell
from crew.workspace.snapshots.snapshot import snapshot

MAX_PATHS = 40
_UNSET = re.compile(r"KeyError|\b(un|not )(set|bound|defined|found)|missing|required|must be", re.IGNORECASE)
_UNREADABLE = re.compile(r"No such file|not found|not exist|Permission denied|ENOENT|EACCES|not permitted", re.I)
_UNWRITABLE = re.compile(r"read-only file system|EROFS|Operation not permitted", re.IGNORECASE)
_PROGRAM = re.compile(r"([\w.+-]+): (?:command )?not found")
_QUOTED = re.compile(r"""(?<=['"`])[^'"`\n]{2,300}(?=['"`])""")
_WORD = re.compile(r"[\w.~@+/-]*[./][\w.@+/-]*\w")
_SET_UP = ("Setting up the worktree failed", "crew could not set up this worktree")


async def find_cause(
    run: Run, checkout: Checkout, result: CheckResult, output: str, again: Callable[[str], Awaitable[CheckResult]]
) -> str:
    """What in crew's environment made the check fail, and the cure. Empty if nothing is known to have.

    `again` runs another command in the check's place."""
    if output.startswith(_SET_UP):
        return f"{output.splitlines()[0]} See workspace.setup and workspace.copy."
    output = f"{output[-100_000:]}\n{result.output}"
    causes = await _variables(run, result, output, again)
    causes += hints.refused_connections(output)
    async with Shell(checkout, run.settings, writes=True, approve=_crews_own) as shell:
        causes += await _paths(run, shell, output)
    return " ".join(causes)


async def _crews_own(command: str, outside: bool) -> bool:
    return True


async def _variables(
    run: Run, result: CheckResult, output: str, again: Callable[[str], Awaitable[CheckResult]]
) -> list[str]:
    withheld = environment.withheld(environment.without_secrets(run.settings))
    complaints = {word for line in output.splitlines() if _UNSET.search(line) for word in re.findall(r"\w+", line)}
    names = sorted(withheld & complaints)
    if not names and (names := await asyncio.to_thread(hints.mentioned, run.config.root, withheld)):
        # With stand-in values, to see whether their absence is what it fails for.
        settings = " ".join(shlex.quote(f"{name}=placeholder") for name in names)
        other = await again(f"export {settings}\n{result.command}")
        if not other.passed and not 0 < len(other.failed) < len(result.failed):
            return []
    cure = f"Name what it needs in the config, as in `workspace: {{env: [{', '.join(names)}]}}`."
    return [f"Commands do not get {listed(names)}, since that looks secret. {cure}"] if names else []


def _named(output: str, error: re.Pattern[str], root: Path) -> list[Path]:
    lines = [line[:2000] for line in output.splitlines() if error.search(line)]
    names = [name for line in lines for name in (*_QUOTED.findall(line), *_WORD.findall(line))]
    names += [shutil.which(name, path=users_path()) or "" for line in lines for name in _PROGRAM.findall(line)]
    return list(dict.fromkeys(Path(os.path.normpath(root / os.path.expanduser(name))) for name in names if name))


async def _paths(run: Run, shell: Shell, output: str) -> list[str]:
    """Paths in the errors that the user can read or write, and a command cannot."""
    origin = shell.checkout.origin

    async def refused(test: str, paths: list[Path]) -> list[Path]:
        paths = paths[:MAX_PATHS]
        seen = [shell.seen_at / path.relative_to(origin) if path.is_relative_to(origin) else path for path in paths]
        script = "; ".join(
            f"p={shlex.quote(str(path))}; {test} || echo refused {number}" for number, path in enumerate(seen)
        )
        done = await shell.run(script, timeout=30, check=True) if paths else None
        return [paths[int(number)] for number in re.findall(r"(?m)^refused (\d+)$", done.output if done else "")]

    readable = [p for p in _named(output, _UNREADABLE, origin) if os.access(p, os.R_OK) and (p.is_file() or p.is_dir())]
    # A hidden file is a device in the sandbox.
    hidden = await refused('[ -r "$p" ] && [ -f "$p" -o -d "$p" ]', readable)
    wanted = {next(filter(os.path.exists, (p, *p.parents))): p for p in _named(output, _UNWRITABLE, origin)}
    writable = [p for p in wanted if os.access(p, os.W_OK) and not p.is_relative_to(origin)]
    locked = await refused('[ -w "$p" ]', writable) if shell.confined else []
    own = [str(path.relative_to(origin)) for path in hidden if path.is_relative_to(origin)]
    if own:  # One that the user's tree has gained since the base, as by the run's own work, is not for crew to supply.
        now = await run.repo.files(await snapshot(run.repo, run.checkout))
        own = [path for path in own if not any(f"{file}/".startswith(f"{path}/") for file in now)]
    causes = {
        "Worktrees lack {}. Name that in workspace.copy.": own,
        "The sandbox hides {}. Name that in permissions.read.": [
            str(p) for p in hidden if not p.is_relative_to(origin)
        ],
        "Commands cannot write {}. Make sure that it exists, and name it in permissions.write.": [
            str(wanted[p]) for p in locked
        ],
    }
    return [text.format(listed(paths)) for text, paths in causes.items() if paths]
