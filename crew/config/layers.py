"""Where agents, skills, commands and saved plans are found: built in, the user's config folder, then .crew/.

Agents and commands are also found where Claude Code and opencode keep them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from crew import paths
from crew.errors import Refused

Kind = Literal["agents", "skills", "commands", "teams"]

YAML = (".yaml", ".yml")
_SUFFIXES = {"agents": YAML, "commands": (), "teams": (*YAML, ".json")}
MAX_DEPTH = 5


def entries(folder: Path) -> list[Path]:
    """What a folder holds, less hidden files such as editors' locks. A missing folder holds nothing."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Refused(f"{folder}: {error.strerror}. Check the folder and its permissions.") from None


def named(folder: Path, *names: str) -> Path | None:
    """The file with one of these names, in any letter case."""
    found = [path for path in entries(folder) if path.name.lower() in names and path.is_file()]
    if len(found) > 1:
        raise _twins(*found[:2])
    return found[0] if found else None


def markdown(folder: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    """Those in subfolders too, less any README."""
    for path in entries(folder):
        if path.suffix.lower() == ".md" and path.stem.lower() != "readme" and path.is_file():
            yield path
        elif depth and path.is_dir():
            yield from markdown(path, depth - 1)


def config_file(folder: Path) -> Path | None:
    return named(folder, "config.yaml", "config.yml")


def _twins(first: Path, second: Path) -> Refused:
    return Refused(f"{first} and {second} have the same name. Remove or rename one.")


def in_folder(kind: Kind, folder: Path) -> dict[str, Path]:
    """One layer's files by lower-case name. Markdown in a subfolder is named `folder:name`."""
    found: dict[str, Path] = {}
    for entry in entries(folder):
        if kind == "skills":
            name, path = entry.name, named(entry, "skill.md")
        else:
            name, path = entry.stem, entry if entry.suffix.lower() in _SUFFIXES[kind] and entry.is_file() else None
        if path and found.setdefault(name.lower(), path) != path:
            raise _twins(found[name.lower()], path)
    for path in markdown(folder) if kind in ("agents", "commands") else ():
        if found.setdefault(name := _name_in(folder, path), path) != path:
            raise _twins(found[name], path)
    return found


def _name_in(folder: Path, path: Path) -> str:
    return ":".join(path.relative_to(folder).with_suffix("").parts).lower().replace(" ", "-")


def foreign(kind: Kind, root: Path | None) -> list[tuple[str, str, Path]]:
    """The tool, name and path of other tools' files: a project's, or without `root` the user's. Later ones win."""
    if kind not in ("agents", "commands") or root == Path.home():
        return []
    claude, opencode = (root or Path.home()) / ".claude", root / ".opencode" if root else _opencode_home()
    folders = [("opencode", opencode / kind[:-1]), ("opencode", opencode / kind), ("claude", claude / kind)]
    return [(tool, _name_in(folder, path), path) for tool, folder in folders for path in markdown(folder)]


def _opencode_home() -> Path:
    return paths.config_home().with_name("opencode")


def is_foreign(path: Path, kind: Kind, root: Path) -> bool:
    return not any(path.is_relative_to(folder) for folder in _own_folders(kind, root))


def _own_folders(kind: Kind, root: Path) -> tuple[Path, ...]:
    return paths.builtin(kind), paths.config_home() / kind, root / ".crew" / kind


def find(kind: Kind, root: Path) -> dict[str, list[Path]]:
    """Each name's files, the winning one last, trusted or not. Runs use `Config.files`, which minds trust."""
    found: dict[str, list[Path]] = {}
    for folder in _own_folders(kind, root):
        for name, path in in_folder(kind, folder).items():
            found.setdefault(name, []).append(path)
    own = set(found)
    for tool, name, path in (*foreign(kind, None), *foreign(kind, root)):
        found.setdefault(f"{tool}:{name}" if name in own else name, []).append(path)
    return found


def layer_of(path: Path, kind: Kind) -> Literal["built-in", "user", "project"]:
    if path.is_relative_to(paths.builtin(kind)):
        return "built-in"
    users = paths.config_home() / kind, Path.home() / ".claude" / kind, _opencode_home()
    return "user" if any(path.is_relative_to(folder) for folder in users) else "project"
