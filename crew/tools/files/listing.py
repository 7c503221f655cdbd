"""The files under a folder as git sees them: tracked or new, but not ignored, installed or secret."""

import asyncio
import os
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew.tools.core.base import ToolError
from crew.tools.core.context import Context
from crew.workspace.checkout import DEPENDENCY_FOLDERS
from crew.workspace.git.command import Git
from crew.workspace.secrets import is_secret
from crew.workspace.worktrees.worktree import read_record

TIMEOUT = 60
_LONGEST_LINE = 1 << 27


async def git(folder: Path, *args: str, lines: int | None = None) -> bytes:
    """The output of a git command that only reads, and runs nothing that the repository's settings name."""
    return (await run_search(folder, *Git(folder).using("protocol.allow=never").argv(*args), lines=lines))[0]


async def run_search(folder: Path, *argv: str, lines: int | None = None) -> tuple[bytes, str]:
    """A search program's output and warnings. With `lines`, it is ended once it has printed that many."""
    process = await asyncio.create_subprocess_exec(
        *argv,
        cwd=folder,
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=_LONGEST_LINE,
    )
    assert process.stdout and process.stderr
    errors = asyncio.create_task(process.stderr.read())
    try:
        async with asyncio.timeout(TIMEOUT):
            if lines is None:
                output = await process.stdout.read()
            else:
                taken: list[bytes] = []
                async for line in process.stdout:
                    taken.append(line)
                    if len(taken) == lines:
                        return b"".join(taken), ""
                output = b"".join(taken)
            stderr = (await errors).decode(errors="replace").strip().removeprefix("fatal: ")[:500]
            if await process.wait() not in (0, 1):
                raise ToolError(stderr)
            return output, stderr
    except TimeoutError:
        raise ToolError(f"The search took over {TIMEOUT} s. Narrow the path or simplify the pattern.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)  # process.kill() may reap it behind asyncio's back.
            await process.stdout.read()
            await process.wait()
        await errors


async def is_tracked(root: Path, name: str) -> bool:
    return (root / ".git").exists() and bool(await git(root, "ls-files", "--", f":(literal){name}"))


@dataclass(frozen=True)
class Scope:
    """What one search covers."""

    top: Path
    specs: list[str]
    """git pathspecs, from `top`."""
    blank: Path
    """An empty git dir, with which a folder is listed as if nothing in it were tracked."""
    in_repository: bool
    submodules: Sequence[str] = ()
    """Those of a worktree, each with a final slash: they have files there, but no git dir."""
    _real: dict[str, bool] = field(default_factory=dict)

    def contains(self, name: str) -> bool:
        """False where a symlink has taken a tracked folder's place: git follows it."""
        folder = os.path.dirname(name)
        if folder not in self._real:
            self._real[folder] = Path(os.path.realpath(self.top / folder)) == self.top / folder
        return self._real[folder]

    async def tracked(self) -> list[str]:
        if not self.in_repository:
            return []
        return _names(await git(self.top, "ls-files", "-z", "--recurse-submodules", "--", *self.specs))

    async def untracked(self, inner: str = "") -> list[str]:
        """With the files of repositories that merely lie in this one. `inner` is such a repository."""
        place: tuple[str, ...] = ()
        if inner or not self.in_repository:
            if not (self.blank / "HEAD").exists():
                for name in ("objects", "refs"):
                    (self.blank / name).mkdir(parents=True, exist_ok=True)
                (self.blank / "HEAD").write_text("ref: refs/heads/main\n")
            place = (f"--git-dir={self.blank}", "--work-tree=.")
        specs = [spec for each in self.specs if (spec := _from_within(inner, each))]
        specs += {spec.partition("**/")[0] + "**/" for spec in specs if "**/" in spec}  # These match only repositories.
        skipped = [f"--exclude={name}" for name in DEPENDENCY_FOLDERS]
        command = (*place, "ls-files", "-z", "--others", "--exclude-standard", *skipped, "--", *specs)
        found: list[str] = []
        names = _names(await git(self.top / inner, *command)) if specs else []
        for name in names if inner else [*names, *self.submodules]:
            if name.endswith("/"):
                found += await self.untracked(inner + name)
            elif not is_secret(f"{self.top}/{inner}{name}"):
                found.append(inner + name)
        return found

    async def files(self) -> list[str]:
        """Paths from `top`, sorted. A tracked file may have been deleted."""
        tracked, untracked = await asyncio.gather(self.tracked(), self.untracked())
        return sorted({*tracked, *untracked})


async def scope(context: Context, root: Path, folder: Path, pattern: str = "") -> Scope:
    """The files under `folder` that match a glob. A folder that git leaves out is searched when it is named."""
    blank = context.checkout.home / "blank.git"
    if folder.is_relative_to(root) and (root / ".git").exists() and not await _is_excluded(root, folder):
        filled = [] if context.checkout.is_users else list(read_record(context.checkout.home).submodules)
        outer = [f"{name}/" for name in filled if not any(name.startswith(f"{other}/") for other in filled)]
        outer = [name for name in outer if (root / name).is_dir() and (root / name).resolve() == root / name]
        if not any(folder.is_relative_to(root / name) for name in outer):
            return Scope(root, _pathspecs(folder.relative_to(root), pattern), blank, True, outer)
    return Scope(folder, _pathspecs(Path(), pattern), blank, False)


async def _is_excluded(root: Path, folder: Path) -> bool:
    """Whether the folder is ignored, installed, or within another repository."""
    if folder == root:
        return False
    name = folder.relative_to(root)
    if any(
        place.name in DEPENDENCY_FOLDERS or (root / place / ".git").exists() for place in (name, *name.parents[:-1])
    ):
        return True
    return bool(await git(root, "check-ignore", "--", f"./{name}"))


def _pathspecs(folder: Path, pattern: str) -> list[str]:
    """A pattern without a slash matches at any depth."""
    import bracex

    if pattern.startswith("!"):
        raise ToolError("A glob cannot leave files out. Name those to search, as in `*.{py,md}`.")
    prefix = "".join(re.sub(r"([*?\[\\])", r"\\\1", part) + "/" for part in folder.parts)
    try:
        expanded = bracex.expand(pattern, keep_escapes=True, limit=200)
    except bracex.ExpansionLimitException:
        raise ToolError("The glob has over 200 alternatives. Use a simpler one.") from None
    globs = [glob if "/" in glob else f"**/{glob}" for glob in expanded or [pattern or "*"]]
    if any(".." in glob.split("/") or glob.startswith("/") for glob in globs):
        raise ToolError("A glob cannot leave the folder that is searched. Name the folder in `path`.")
    # Brackets are as likely to be a folder's name, as in app/[lang], as a choice of characters.
    globs += [re.sub(r"(?<!\\)\[", r"\\[", glob) for glob in globs if "[" in glob]
    return [f":(glob){prefix}{glob.removeprefix('./')}" for glob in globs]


def _from_within(inner: str, spec: str) -> str | None:
    """A pathspec as seen from an inner folder, or None if it names nothing there."""
    glob = spec.removeprefix(":(glob)")
    if glob.startswith(inner):
        return f":(glob){glob.removeprefix(inner)}"
    above, deep, rest = glob.partition("**")
    return f":(glob)**{rest}" if deep and inner.startswith(above) else None


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
