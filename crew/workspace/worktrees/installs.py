"""What in a manifest bears on installed packages, and the commands that install them."""

import hashlib
import json
import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crew.workspace.worktrees.python_env import local_installs, pip_install, venv_in
from crew.workspace.worktrees.toolchains import TOOLCHAINS, Toolchain, toolchain_of

_SAMPLES = re.compile(r"(^|/)_*(fixtures?|testdata|tests?|examples?|samples?|templates?|docs?|vendor)_*/")
_NODE_KEYS = re.compile(r".*[dD]ependencies|name|bin|workspaces|overrides|resolutions|pnpm")


def _inside(folder: Path, command: str) -> str:
    return f"cd {shlex.quote(f'./{folder}')} && {command}" if folder.name else command


def relock_command(lock_path: str) -> str:
    """Brings a lock file in line with its manifest. One with conflict markers is made anew."""
    path, toolchain = Path(lock_path), toolchain_of(lock_path)
    assert toolchain
    unmerged = f"if grep -qs '^<<<<<<< ' {path.name}; then rm {path.name}; fi"
    return _inside(path.parent, f"{unmerged} && {toolchain.relock}")


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _data(path: Path, *keys: str) -> dict[str, Any]:
    """A table of a manifest. Empty if it is missing or broken."""
    try:
        data: Any = (json.loads if path.suffix == ".json" else tomllib.loads)(_text(path))
        for key in keys:
            data = data[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _wanted(path: Path) -> dict[str, list[str]]:
    """A pyproject.toml's requirements, by the option of `uv sync` that selects them."""
    lists = {"": _data(path, "project").get("dependencies")}
    for option, keys in (("--extra", ("project", "optional-dependencies")), ("--group", ("dependency-groups",))):
        lists |= {f" {option} {shlex.quote(name)}": items for name, items in _data(path, *keys).items()}
    return {key: [x for x in items if isinstance(x, str)] for key, items in lists.items() if isinstance(items, list)}


def _entry_points(path: Path) -> list[Any]:
    return [_data(path, "project", key) for key in ("scripts", "gui-scripts", "entry-points")]


def digest(path: Path) -> str:
    """Changes when the manifest needs installing again, which a new script or lint rule does not. Empty if it has
    conflict markers, and so cannot be installed yet."""
    part: Any = _text(path)
    if re.search(r"^<<<<<<< ", part, re.MULTILINE):
        return ""
    if path.name == "package.json":
        part = {key: value for key, value in _data(path).items() if _NODE_KEYS.fullmatch(key)}
    elif path.name == "pyproject.toml":
        part = [_wanted(path), _entry_points(path), _data(path, "tool", "uv"), _data(path, "tool", "poetry")]
    return hashlib.sha256(json.dumps(part, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _locked_by(folder: Path, packages: str) -> Toolchain | None:
    family = (toolchain for toolchain in TOOLCHAINS if toolchain.packages == packages)
    return next((toolchain for toolchain in family if any((folder / lock).exists() for lock in toolchain.locks)), None)


def _node_project(root: Path, manifest: Path) -> tuple[Path, str]:
    """Where a package is installed from, which for a workspace's member is its top, and with which program."""
    for folder in manifest.parents:
        here = root / folder
        locked = _locked_by(here, "node")
        if (here / "pnpm-workspace.yaml").exists():
            return folder, "pnpm"
        if "workspaces" in _data(here / "package.json") or (locked and folder == manifest.parent):
            return folder, locked.name if locked else "npm"
    return manifest.parent, "npm"


def _python_project(root: Path, manifest: Path) -> tuple[Path, Toolchain | None]:
    """The nearest folder with a lock file or an environment, and the toolchain of that lock file."""
    for folder in manifest.parents:
        locked = _locked_by(root / folder, "python")
        if locked or venv_in(root / folder):
            return folder, locked if manifest.suffix != ".txt" else None
    return Path(), None


def _installable(root: Path, changed: Iterable[str]) -> list[tuple[Path, Toolchain]]:
    """Not the manifests of fixtures and examples, unless they have packages installed beside them."""

    def counts(path: Path) -> bool:
        beside = root / path.parent
        return not _SAMPLES.search(str(path)) or bool(venv_in(beside) or (beside / "node_modules").exists())

    found = [(Path(path), toolchain) for path in sorted(changed) if (toolchain := toolchain_of(path))]
    return [(path, toolchain) for path, toolchain in found if (root / path).is_file() and counts(path)]


def install_commands(root: Path, changed: Iterable[str]) -> list[str]:
    """What the user should run, at the top of their tree, after these files changed."""
    commands = []
    for path, toolchain in _installable(root, changed):
        if toolchain.packages == "node":
            folder, tool = _node_project(root, path)
            commands.append(_inside(folder, f"{tool} install"))
        elif toolchain.packages == "python":
            folder, locked = _python_project(root, path)
            venv, file = venv_in(root / folder), path.relative_to(folder)
            pip = "uv pip" if venv and not (venv / "bin/pip").exists() else "pip"
            what = ["-r", str(file)] if path.suffix == ".txt" else ["-e", str(file.parent / "_")[:-1] or "."]
            command = _sync(root / folder, locked) if locked else f"{pip} install {shlex.join(what)}"
            commands.append(_inside(folder, command))
        elif toolchain.install:
            commands.append(_inside(path.parent, toolchain.install))
    return list(dict.fromkeys(commands))


def _sync(folder: Path, toolchain: Toolchain) -> str:
    members = toolchain.name == "uv" and _data(folder / "pyproject.toml", "tool", "uv", "workspace")
    return toolchain.install + " --all-packages" * bool(members)


def _node_install(root: Path, manifest: Path) -> str:
    folder, tool = _node_project(root, manifest)
    unlocked = not _locked_by(root / folder, "node")
    commands = {
        "npm": "npm install --no-audit --no-fund" + " --no-package-lock" * unlocked,
        # pnpm skips a build script that nobody approved, and would then exit 1 with everything installed.
        "pnpm": "CI=true pnpm install --no-frozen-lockfile --config.strict-dep-builds=false"
        + " --no-lockfile" * unlocked,
        "yarn": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
        "bun": "bun install",
    }
    return _inside(folder, commands[tool])


def _python_install(root: Path, origin: Path, manifest: Path, extra: Path) -> str | None:
    folder, locked = _python_project(root, manifest)
    venv, new, old = venv_in(root / folder), root / manifest, origin / manifest
    had = {item for items in _wanted(old).values() for item in items}
    added = {key: fresh for key, items in _wanted(new).items() if (fresh := [x for x in items if x not in had])}
    if locked and locked.name == "uv":
        return _inside(folder, f"{_sync(root / folder, locked)} -q{''.join(added)}")
    if locked:
        return _inside(folder, f"{locked.relock} && {locked.install}")
    what = [item for items in added.values() for item in items]
    if manifest.suffix == ".txt":
        what = ["-r", str(new)]
    elif venv and (manifest.name.startswith("setup.") or _entry_points(new) != _entry_points(old)):
        what += ["-e", str(new.parent)] * (True in local_installs(origin / venv.relative_to(root)).values())
    if not what:
        return None
    target = [] if venv else ["--upgrade", "--target", str(extra)]
    return _inside(folder, pip_install(venv, [*target, *what]))


def worktree_installs(root: Path, origin: Path, changed: Iterable[str], extra: Path) -> list[str]:
    """The commands that bring a worktree's copy of the user's packages in line with its changed manifests.

    Where a Python project has no environment of its own, new packages go to `extra`.
    """
    commands = [
        _node_install(root, path) if toolchain.packages == "node" else _python_install(root, origin, path, extra)
        for path, toolchain in _installable(root, changed)
        if toolchain.packages
    ]
    return list(dict.fromkeys(filter(None, commands)))
