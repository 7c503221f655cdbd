"""Which of a project's files the user has agreed to. The record holds a digest of each, in the user's state folder."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from crew import identity, paths
from crew.config import documents, layers
from crew.errors import Refused
from crew.text import escape_unprintable, mask

SKILL_FOLDERS = (".crew/skills", ".agents/skills", ".claude/skills")


WARNING = "These files can run commands as you, and choose where your keys and code are sent."


class Untrusted(Refused):
    def __init__(self, files: list[Path]) -> None:
        listing = "".join(f"\n  {path}" for path in files)
        super().__init__(
            f"These project files can run commands or change where requests go, and are new or changed:{listing}\n"
            "Run `crew trust` to look at them and trust them, or pass --trust for one run."
        )
        self.files = files


def gating(root: Path) -> list[Path]:
    """The files that stop a run until they are trusted."""
    folder = root / ".crew"
    kinds: tuple[layers.Kind, ...] = ("agents", "commands", "teams")
    found = [path for kind in kinds for path in layers.in_folder(kind, folder / kind).values()]
    return [config, *found] if (config := layers.config_file(folder)) else found


def foreign(root: Path) -> list[Path]:
    """Other tools' agents and commands. They were not written for crew, so without trust they are only left out."""
    return [path for *_, path in (*layers.foreign("agents", root), *layers.foreign("commands", root))]


def covered(root: Path) -> list[Path]:
    """All that trust applies to: also the files that name MCP servers, which just stay off without it."""
    skills = [path for folder in SKILL_FOLDERS for path in layers.in_folder("skills", root / folder).values()]
    beside = [skill.with_name(name) for skill in skills for name in ("mcp.json", ".mcp.json")]
    servers = [*filter(_names_servers, skills), *filter(Path.is_file, [*beside, root / ".mcp.json"])]
    return [*gating(root), *foreign(root), *servers]


def _names_servers(skill: Path) -> bool:
    try:
        return "mcp" in str(documents.read_front_matter(skill)[0].data).lower()
    except Refused:
        return True


def digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def digests(files: Iterable[Path]) -> dict[Path, str]:
    return {path: digest(path) for path in files}


def _entry(root: Path, path: Path) -> Path:
    # One small file for each trusted file, so that two processes never rewrite the same record.
    name = hashlib.sha256(os.fsencode(path.relative_to(root))).hexdigest()
    return paths.project_state(root.resolve()) / identity.TRUST / name


def is_recorded(root: Path, path: Path, content: str) -> bool:
    """Whether the user trusts the file when it has this digest."""
    entry = _entry(root, path)
    return entry.exists() and entry.read_text() == content


def write_atomically(path: Path, content: bytes) -> None:
    staged = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(content)
        staged.replace(path)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}. Check its folder and permissions.") from None


def pending(root: Path) -> tuple[dict[Path, str], str]:
    """The digests of the files that lack trust, and the text to show before they are given to `record`."""
    files, parts = {}, []
    for path, known in digests(covered(root)).items():
        if is_recorded(root, path, known):
            continue
        if path.resolve().is_relative_to(root):
            content = documents.read_bytes(path)  # digested again, in case it has changed since
            files[path], text = hashlib.sha256(content).hexdigest(), content.decode("utf-8-sig", "replace")
        else:
            files[path], text = known, f"(a link to {path.resolve()}, outside the project: read it there)"
        parts.append("\n  ".join(["--- " + str(path.relative_to(root)).replace("\n", "\\n"), *mask(text).splitlines()]))
    return files, escape_unprintable("\n\n".join(parts))


def record(root: Path, files: Mapping[Path, str]) -> None:
    """Trust these files while they have these digests."""
    for path, content in files.items():
        write_atomically(_entry(root, path), content.encode())


def revoke(root: Path) -> None:
    if (folder := _entry(root, root).parent).exists():
        shutil.rmtree(folder)


def write_trusted(root: Path, name: str, text: str) -> Path:
    """Write `.crew/<name>` for the user and trust that file, and no other. `text` must hold nothing untrusted."""
    path = Path(os.path.normpath(root / ".crew" / name))
    if not path.parent.resolve().is_relative_to(root.resolve() / ".crew"):
        raise Refused(f"{path} leads out of the project's .crew folder. Use a plain name, and no link in its place.")
    content = text.encode()
    write_atomically(path, content)
    record(root, {path: hashlib.sha256(content).hexdigest()})
    return path
