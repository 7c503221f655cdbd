"""Manifests and lock files: what in them bears on installed packages, and the commands that install them."""

import hashlib
import json
import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_RELOCK = {
    "package-lock.json": "npm install --package-lock-only --ignore-scripts --no-audit --no-fund",
    "npm-shrinkwrap.json": "npm install --package-lock-only --ignore-scripts --no-audit --no-fund",
    "pnpm-lock.yaml": "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    "yarn.lock": "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
    "bun.lock": "bun install --lockfile-only",
    "uv.lock": "uv lock",
    "poetry.lock": "poetry lock",
    "pdm.lock": "pdm lock --update-reuse",
    "Pipfile.lock": "pipenv lock",
    "Cargo.lock": "cargo update --workspace",
    "go.sum": "go mod tidy",
    "Gemfile.lock": "bundle lock",
    "composer.lock": "composer update --minimal-changes --no-install",
}
LOCK_FILES = tuple(_RELOCK)

_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "package-lock.json": "npm"}
_NODE = {"package.json", "pnpm-workspace.yaml", "npm-shrinkwrap.json", *_NODE_LOCKS}
_PYTHON_LOCKS = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm install",
    "Pipfile.lock": "pipenv install --dev",
}
_PYTHON = {"pyproject.toml", "setup.py", "setup.cfg", "Pipfile", *_PYTHON_LOCKS}
_OTHERS = {"Gemfile": "bundle install", "composer.json": "composer install"}
_REQUIREMENTS = re.compile(r"(^|/)([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt$")
_SAMPLES = re.compile(r"(^|/)_*(fixtures?|testdata|tests?|examples?|samples?|templates?|docs?|vendor)_*/")
_NODE_KEYS = re.compile(r".*[dD]ependencies|name|bin|workspaces|overrides|resolutions|pnpm")
_PIP = "pip install -q --disable-pip-version-check"


def is_manifest(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in _NODE or name in _PYTHON or (name.endswith(".txt") and bool(_REQUIREMENTS.search(path)))


def _inside(folder: Path, command: str) -> str:
    return f"cd {shlex.quote(f'./{folder}')} && {command}" if folder.name else command


def relock_command(lock_path: str) -> str:
    """Brings a lock file in line with its manifest. One with conflict markers is made anew."""
    path = Path(lock_path)
    return _inside(path.parent, f"if grep -qs '^<<<<<<< ' {path.name}; then rm {path.name}; fi && {_RELOCK[path.name]}")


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


def venv_in(folder: Path) -> Path | None:
    return next((folder / n for n in (".venv", "venv", "env", ".env") if (folder / n / "pyvenv.cfg").is_file()), None)


def _node_project(root: Path, manifest: Path) -> tuple[Path, str]:
    """Where a package is installed from, which for a workspace's member is its top, and with which program."""
    for folder in manifest.parents:
        here = root / folder
        locked = next((tool for lock, tool in _NODE_LOCKS.items() if (here / lock).exists()), None)
        if (here / "pnpm-workspace.yaml").exists():
            return folder, "pnpm"
        if "workspaces" in _data(here / "package.json") or (locked and folder == manifest.parent):
            return folder, locked or "npm"
    return manifest.parent, "npm"


def _python_project(root: Path, manifest: Path) -> tuple[Path, str | None]:
    """The nearest folder with a lock file or an environment, and that lock file."""
    for folder in manifest.parents:
        lock = next((name for name in _PYTHON_LOCKS if (root / folder / name).exists()), None)
        if lock or venv_in(root / folder):
            return folder, lock if manifest.suffix != ".txt" else None
    return Path(), None


def _installable(root: Path, changed: Iterable[str]) -> list[Path]:
    """Not the manifests of fixtures and examples, unless they have packages installed beside them."""

    def counts(path: Path) -> bool:
        return not _SAMPLES.search(str(path)) or bool(
            venv_in(root / path.parent) or (root / path.parent / "node_modules").exists()
        )

    return [path for path in map(Path, sorted(changed)) if (root / path).is_file() and counts(path)]


def install_commands(root: Path, changed: Iterable[str]) -> list[str]:
    """What the user should run, at the top of their tree, after these files changed."""
    commands = []
    for path in _installable(root, changed):
        if path.name in _NODE:
            folder, tool = _node_project(root, path)
            commands.append(_inside(folder, f"{tool} install"))
        elif path.name in _OTHERS:
            commands.append(_inside(path.parent, _OTHERS[path.name]))
        elif is_manifest(str(path)):
            folder, lock = _python_project(root, path)
            venv, file = venv_in(root / folder), path.relative_to(folder)
            pip = "uv pip" if venv and not (venv / "bin/pip").exists() else "pip"
            what = ["-r", str(file)] if path.suffix == ".txt" else ["-e", str(file.parent / "_")[:-1] or "."]
            commands.append(_inside(folder, _PYTHON_LOCKS[lock] if lock else f"{pip} install {shlex.join(what)}"))
    return list(dict.fromkeys(commands))


def _node_install(root: Path, manifest: Path) -> str:
    folder, tool = _node_project(root, manifest)
    unlocked = not any((root / folder / lock).exists() for lock in (*_NODE_LOCKS, "npm-shrinkwrap.json"))
    commands = {
        "npm": "npm install --no-audit --no-fund" + " --no-package-lock" * unlocked,
        # pnpm skips a build script that nobody approved, and would then exit 1 with everything installed.
        "pnpm": "CI=true pnpm install --no-frozen-lockfile --config.strict-dep-builds=false"
        + " --no-lockfile" * unlocked,
        "yarn": _RELOCK["yarn.lock"],
        "bun": "bun install",
    }
    return _inside(folder, commands[tool])


def _python_install(root: Path, origin: Path, manifest: Path, extra: Path) -> str | None:
    folder, lock = _python_project(root, manifest)
    venv, new, old = venv_in(root / folder), root / manifest, origin / manifest
    had = {item for items in _wanted(old).values() for item in items}
    added = {key: fresh for key, items in _wanted(new).items() if (fresh := [x for x in items if x not in had])}
    if lock == "uv.lock":  # Inexact, so that the extras which the user chose stay.
        member = " --all-packages" * (manifest.parent != folder)
        return _inside(folder, f"uv sync -q --inexact{member}{''.join(added)}")
    if lock:
        own = "POETRY_VIRTUALENVS_IN_PROJECT=true PIPENV_VENV_IN_PROJECT=1"
        return _inside(folder, f"export {own} && {_RELOCK[lock]} && {_PYTHON_LOCKS[lock]}")
    what = [item for items in added.values() for item in items]
    if manifest.suffix == ".txt":
        what = ["-r", str(new)]
    elif venv and (manifest.name.startswith("setup.") or _entry_points(new) != _entry_points(old)):
        editable = any("editable" in _text(path) for path in venv.glob("lib/*/site-packages/*/direct_url.json"))
        what += ["-e", str(new.parent)] * editable
    if not what:
        return None
    if not venv:
        python, what = "python3", ["--upgrade", "--target", str(extra), *what]
    else:
        python = shlex.quote(str(venv / "bin/python"))
    with_pip, with_uv = f"{python} -m {_PIP}", f"uv pip install -q --python {python}"
    install = f'if {python} -c "import pip" 2>/dev/null; then {with_pip} "$@"; else {with_uv} "$@"; fi'
    return _inside(folder, f"set -- {shlex.join(what)} && {install}")


def worktree_installs(root: Path, origin: Path, changed: Iterable[str], extra: Path) -> list[str]:
    """The commands that bring a worktree's copy of the user's packages in line with its changed manifests.

    Where a Python project has no environment of its own, new packages go to `spare`.
    """
    commands = [
        _node_install(root, path) if path.name in _NODE else _python_install(root, origin, path, extra)
        for path in _installable(root, changed)
    ]
    return list(dict.fromkeys(filter(None, commands)))
