"""Which files an agent may read and write."""

import os
import unicodedata
from pathlib import Path

from crew import paths
from crew.tools.core.base import ToolError
from crew.tools.core.context import Context
from crew.tools.files.listing import is_tracked
from crew.workspace.secrets import is_secret
from crew.workspace.worktrees import mirror, provision

SKILL_FOLDERS = (".crew/skills", ".claude/skills", ".agents/skills")


def workspace(context: Context) -> Path:
    context.state.workspace = context.state.workspace or context.checkout.path.resolve()
    return context.state.workspace


def shown(context: Context, file: Path) -> str:
    """A resolved path as the agent should name it."""
    root, file = workspace(context), _own(context, file)
    return str(file.relative_to(root) if file.is_relative_to(root) else file)


async def readable(context: Context, path: str) -> Path:
    """The real file or folder behind `path`, or ToolError if the agent may not read it."""
    named, real = _locate(context, path)
    if not real.is_relative_to(workspace(context)):
        if not _is_shared(context, named, real):
            raise _outside(context, path)
    elif not context.checkout.is_users and not real.is_file():
        real = _from_the_user(context, path, real)
    if await _is_private(context, real):
        raise ToolError(f"{path} may hold secrets and git does not track it, so it is not read. Work without it.")
    return real


def _from_the_user(context: Context, path: str, real: Path) -> Path:
    """A worktree's installed packages may be overlaid on the user's, and it lacks their ignored skills."""
    checkout = context.shell.checkout
    users = checkout.origin / real.relative_to(checkout.path)
    if not real.exists() and _is_shared(context, users, users.resolve()):
        return users.resolve()
    if (found := mirror.beneath(checkout, provision.overlays(checkout), real)) == real:
        return real
    found = Path(os.path.realpath(found))
    if not found.is_relative_to(checkout.origin):
        raise _outside(context, path)
    return mirror.beneath(checkout, provision.overlays(checkout), checkout.own(found))


async def writable(context: Context, path: str) -> Path:
    """The real file behind `path`, or ToolError if the agent may not write it."""
    root = workspace(context)
    named, real = _locate(context, path)
    if not real.is_relative_to(root):
        raise _outside(context, path)
    if any(_is_protected(root, file) for file in (named, real) if file.is_relative_to(root)):
        raise ToolError(f"{path} cannot be written: agents never change .git or .crew/config.yaml.")
    if await _is_private(context, real):
        raise ToolError(f"{path} may hold secrets and git does not track it. Tell the user what to change in it.")
    return real


def _own(context: Context, path: Path) -> Path:
    """Commands may see the workspace at another path, and print that."""
    checkout = context.shell.checkout
    if not checkout.is_leads:
        return checkout.own(path)
    return checkout.origin / path.relative_to(checkout.path) if path.is_relative_to(checkout.path) else path


def _locate(context: Context, path: str) -> tuple[Path, Path]:
    """The path as it was named, and with its symlinks resolved."""
    if "\0" in path:
        raise ToolError("A path cannot hold a NUL character.")
    full = os.path.join(workspace(context), os.path.expanduser(path) if path.startswith("~/") else path)
    full = str(_own(context, Path(full)))
    real = os.path.realpath(_own(context, Path(os.path.realpath(full))))
    if real != os.path.realpath(real):  # At a symlink loop, realpath leaves the rest unresolved.
        raise ToolError(f"{path} leads through a loop of symlinks.")
    return Path(os.path.normpath(full)), Path(real)


def _outside(context: Context, path: str) -> ToolError:
    return ToolError(f"{path} is outside your workspace, {workspace(context)}. Use a path relative to that folder.")


def _is_shared(context: Context, named: Path, real: Path) -> bool:
    """Whether it is saved output, an attachment, or part of a skill."""
    origin = context.checkout.origin.resolve()
    folders = [context.scratch.resolve(), *(origin / folder for folder in SKILL_FOLDERS)]
    users = [paths.config_home() / "skills", *(Path.home() / folder for folder in SKILL_FOLDERS[1:])]
    for folder in (paths.builtin("skills"), *users):
        # The user may link a skill to anywhere. A repository may not.
        skill = named.relative_to(folder).parts[:1] if named.is_relative_to(folder) else ()
        folders.append(folder.joinpath(*skill).resolve())
    return any(real.is_relative_to(folder) for folder in folders)


async def _is_private(context: Context, real: Path) -> bool:
    root = workspace(context)
    name = shown(context, real)
    if not is_secret(name) or not real.is_file():
        return False
    return not (real.is_relative_to(root) and await is_tracked(root, name))


def _is_protected(root: Path, file: Path) -> bool:
    def folded(path: Path) -> Path:
        """As the most lenient file system would take it."""
        visible = "".join(c for c in str(path) if unicodedata.category(c) != "Cf").casefold()
        return Path(*(part.rstrip(". ") for part in Path(visible).parts))

    name = folded(file.relative_to(root))
    targets = (Path(os.path.realpath(root / guarded)) for guarded in (".git", ".crew/config.yaml"))
    return (
        ".git" in name.parts
        or name == Path(".crew/config.yaml")
        or any(folded(file).is_relative_to(folded(target)) for target in targets)
    )
