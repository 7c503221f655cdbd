"""A `git commit` that runs as the user also runs their hooks, and many projects keep those among their files."""

import json
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crew.workspace.git.command import threaded
from crew.workspace.git.repo import Repo

_DEFINITIONS = (".husky/**/*", ".pre-commit-config.y*ml", "*lefthook*", ".lintstagedrc*", "lint-staged.config.*")
_SCRIPT = re.compile(r".*\.((ba|z)?sh|py|[cm]?[jt]s|rb|pl)")
MAX_HOOK_BYTES = 100_000


@dataclass(frozen=True)
class Period:
    """A time in which agents could write the project, and a commit of it from before they did."""

    start: float
    end: float
    before: str = "HEAD"


def _folder(repo: Repo) -> Path:
    named = repo.config.get("core.hookspath")
    return repo.root / os.path.expanduser(named) if named else repo.common_dir / "hooks"


def installed(repo: Repo) -> list[Path]:
    return [path for path in _folder(repo).glob("*") if path.suffix != ".sample"]


def _with_scripts(root: Path, files: list[Path]) -> tuple[set[Path], set[str]]:
    """The files, the project's scripts that they name, and all their words. What those scripts name is left out."""
    found, words = set(filter(os.path.isfile, files)), set[str]()
    for file in list(found):
        with suppress(OSError), file.open(errors="replace") as text:
            own = set(re.findall(r"[\w./:@-]+", re.sub(r"(?m)^\s*#.*", "", text.read(MAX_HOOK_BYTES))))
            words |= own
            for word in own:
                # What precedes a leading slash is as a rule `$(dirname "$0")` or the top of the project.
                tails = word, word.lstrip("/"), word.partition("/")[2]
                for path in (Path(os.path.normpath(base / tail)) for base in (root, file.parent) for tail in tails):
                    if os.path.isfile(path) and (_SCRIPT.fullmatch(word) or os.access(path, os.X_OK)):
                        found.add(path)
    return found, words


def _commands(manifest: str, words: Collection[str]) -> object:
    """What hooks with these words take from a package.json."""
    with suppress(ValueError, AttributeError, RecursionError):
        data = json.loads(manifest.removeprefix("\ufeff"))
        return data.get("lint-staged"), {name: run for name, run in data.get("scripts", {}).items() if name in words}
    return None, {}


@threaded
def unreviewed(repo: Repo, periods: Sequence[Period], incoming: Collection[str]) -> list[str]:
    """The project's files that say what hooks do, and that an agent may have written: those last changed in one of the
    periods, ignored or committed since as they may be, and those among `incoming`, which the command may bring in."""
    root, hooks = repo.root, installed(repo)
    folder = Path(os.path.realpath(_folder(repo)))
    found = {name for name in incoming if (root / name).parent == folder}
    if not hooks:
        return sorted(found)
    files, words = _with_scripts(root, [*hooks, *(path for pattern in _DEFINITIONS for path in root.glob(pattern))])
    manifest = root / "package.json"
    for place in {manifest, *files, *(Path(os.path.realpath(file)) for file in files)}:
        if not place.is_file() or not place.is_relative_to(root) or place.is_relative_to(repo.common_dir):
            continue
        name, changed = str(place.relative_to(root)), place.lstat().st_ctime
        during = [period for period in periods if period.start <= changed <= period.end]
        if place == manifest:
            now = _commands(manifest.read_text(errors="replace"), words)
            commits = (repo.resolve("HEAD") if period.before == "HEAD" else period.before for period in during)
            olds = (repo.own("cat-file", "blob", f"{commit}:{name}", ok=(0, 128)) for commit in commits)
            if any(_commands(old, words) != now for old in olds):
                found.add(name)
        elif during or name in incoming:
            found.add(name)
    return sorted(found)
