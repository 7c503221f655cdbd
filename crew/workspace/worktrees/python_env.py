"""Python environments: finding them, and making them run a worktree's code. These calls block."""

import base64
import hashlib
import json
import os
import shlex
import sys
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

LIST_IMPORT_ROOTS = """
import os, sys
roots = list(sys.path)
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        roots += map(os.path.dirname, getattr(module, "MAPPING", {}).values())
print("", *roots, sep="\\n")
"""


def venv_in(folder: Path) -> Path | None:
    return next((folder / n for n in (".venv", "venv", "env", ".env") if (folder / n / "pyvenv.cfg").is_file()), None)


def pip_install(venv: Path | None, arguments: Iterable[str]) -> str:
    """A command that uses pip where the environment has it, and else uv."""
    python = shlex.quote(str(venv / "bin/python")) if venv else "python3"
    pip, uv = f"{python} -m pip install -q --disable-pip-version-check", f"uv pip install -q --python {python}"
    install = f'if {python} -c "import pip" 2>/dev/null; then {pip} "$@"; else {uv} "$@"; fi'
    return f"set -- {shlex.join(arguments)} && {install}"


def local_installs(venv: Path) -> dict[Path, bool]:
    """The folders that were installed in an environment, and whether as editable."""
    found = {}
    for record in venv.glob("lib/*/site-packages/*/direct_url.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            facts = json.loads(record.read_bytes())
            found[Path(unquote(facts["url"].removeprefix("file://")))] = bool(facts["dir_info"].get("editable"))
    return found


def poetry_home() -> Path:
    """The folder of Poetry's environments, by its variables, its config file or its default."""
    if sys.platform == "darwin":
        config, cache = Path.home() / "Library/Application Support", Path.home() / "Library/Caches"
    else:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder, path = str(cache / "pypoetry"), "{cache-dir}/virtualenvs"
    with suppress(OSError, ValueError, AttributeError):
        file = Path(os.environ.get("POETRY_CONFIG_DIR") or config / "pypoetry") / "config.toml"
        settings = tomllib.loads(file.read_text("utf-8-sig"))
        folder, path = settings.get("cache-dir", folder), settings.get("virtualenvs", {}).get("path", path)
    path = os.environ.get("POETRY_VIRTUALENVS_PATH") or str(path)
    return Path(os.path.expanduser(path.replace("{cache-dir}", os.environ.get("POETRY_CACHE_DIR") or str(folder))))


def poetry_environments(origin: Path, manifests: Iterable[str]) -> dict[str, Path]:
    """The environments that Poetry keeps for the user's tree, by the `.venv` that each stands for."""
    found = {}
    for folder in (Path(path).parent for path in manifests if Path(path).name == "poetry.lock"):
        digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(origin / folder)).digest()).decode()[:8]
        made = sorted(poetry_home().glob(f"*-{digest}-py*/pyvenv.cfg"), key=os.path.getmtime)
        if made and not venv_in(origin / folder):
            venv = made[-1].parent
            with suppress(OSError, ValueError, LookupError, TypeError):  # `poetry env use` chose one.
                name = venv.name.rpartition("-py")[0]
                minor = tomllib.loads(venv.with_name("envs.toml").read_text())[name]["minor"]
                venv = next((file.parent for file in made if file.parent.name == f"{name}-py{minor}"), venv)
            found[str(folder / ".venv")] = venv.resolve()
    return found


def drop_stale_bytecode(root: Path, folders: Iterable[str]) -> None:
    """Python trusts bytecode after an edit of the same size within the same second. This does not."""
    for folder in folders:
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    source = os.stat(f"{root}/{folder}/../{entry.name.partition('.')[0]}.py")
                    # Bytecode is written a moment after its source is read, hence the margin.
                    if entry.name.endswith(".pyc") and source.st_ctime + 1 >= entry.stat().st_mtime:
                        os.unlink(entry)
