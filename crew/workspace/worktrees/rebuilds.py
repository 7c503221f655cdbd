"""Builds that a check needs and does not run, so that it would test the user's binaries. These calls block."""

import filecmp
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from crew.workspace.checkout import Checkout
from crew.workspace.worktrees.python_env import pip_install, venv_in
from crew.workspace.worktrees.tree_scan import TreeScan

_COMPILES = re.compile(r"ext[_-]modules|rust_extensions|maturin|scikit.build")


def before(check: str, checkout: Checkout, scan: TreeScan) -> list[str]:
    return [*_for_ctest(check, checkout), *_extension_modules(checkout.path, checkout.origin, scan)]


def _for_ctest(check: str, checkout: Checkout) -> list[str]:
    words = re.findall(r"[\w./-]+", check)
    if "ctest" not in words or {"cmake", "make", "ninja"}.intersection(words):
        return []
    folders = [word for word in dict.fromkeys(words) if os.path.isfile(checkout.origin / word / "CMakeCache.txt")]
    return [f"cmake --build {folder}" for folder in folders if (checkout.path / folder).is_dir()]


def _extension_modules(root: Path, origin: Path, scan: TreeScan) -> list[str]:
    def differs(path: str) -> bool:
        return not (origin / path).is_file() or not filecmp.cmp(root / path, origin / path)

    commands = []
    manifests = [Path(path) for path in scan.manifests if Path(path).name in ("setup.py", "pyproject.toml")]
    for folder in dict.fromkeys(manifest.parent for manifest in manifests if scan.extensions):
        own = [root / manifest for manifest in manifests if manifest.parent == folder]
        with suppress(OSError):
            built = [path for path in scan.extensions if Path(path).is_relative_to(folder)]
            if not built or not any(_COMPILES.search(file.read_text(errors="replace")) for file in own):
                continue
            when = max(os.path.getmtime(root / path) for path in built)
            sources = (path for path in scan.native if Path(path).is_relative_to(folder))
            newer = [path for path in sources if os.path.getmtime(root / path) > when]
            if newer and any(map(differs, [*newer, *built])):
                venv = venv_in(root / folder) or venv_in(root)
                python = shlex.quote(str(venv / "bin/python")) if venv else "python3"
                ways = [f"{python} setup.py -q build_ext --inplace --force"] * (root / folder / "setup.py").exists()
                ways += [f"{{ {pip_install(venv, ['--no-deps', '--force-reinstall', '-e', '.'])}; }}"] * bool(venv)
                commands += [f"cd {shlex.quote(f'./{folder}')} && {{ {' || '.join(ways)}; }}"] * bool(ways)
    return commands
