"""Putting a fetched skill in a folder of skills, with a record of the commit that it came from."""

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from crew import paths
from crew.config import layers
from crew.config.definitions import skills
from crew.config.fields import name_problem
from crew.config.mcp_servers import SKILL_FILES
from crew.errors import Refused
from crew.skills.sources import Fetched, Origin, fetch, origin_of
from crew.text import listed

PIN = ".crew-source.json"
VERSION = 1
_SCRIPT = re.compile(r"\.(sh|bash|zsh|fish|py|[cm]?[jt]s|rb|pl|php|lua|ps1|bat|cmd|exe)$", re.IGNORECASE)


class Pin(BaseModel):
    version: int = VERSION
    origin: Origin
    commit: str
    digest: str
    """Of the files as they were installed, to tell whether the user has edited them."""


def home(project: Path | None = None) -> Path:
    """Where skills are installed: for one project, or for the user."""
    folder = project / ".crew/skills" if project else paths.config_home() / "skills"
    if project and not folder.resolve().is_relative_to(project.resolve()):
        raise Refused(f"{folder} leads out of the project. Put a plain folder in the link's place.")
    return folder


def pin_of(folder: Path) -> Pin | None:
    """None for a skill that crew did not install."""
    if not (file := folder / PIN).is_file():
        return None
    try:
        pin = Pin.model_validate_json(file.read_bytes())
    except ValidationError:
        raise Refused(f"{file} is damaged. Remove the skill, and add it again.") from None
    if pin.version > VERSION:
        raise Refused(f"{file} was written by a newer crew. Update crew.")
    return pin


def _digest(files: Mapping[str, bytes]) -> str:
    """Line endings do not count: git converts them in a project's checkout."""
    parts = (os.fsencode(name) + b"\0" + data.replace(b"\r\n", b"\n") for name, data in sorted(files.items()))
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _counts(name: str) -> bool:
    return {PIN, "__pycache__", ".DS_Store"}.isdisjoint(name.split("/"))


def is_edited(folder: Path) -> bool:
    """Whether it holds anything that could not be fetched again."""
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    pin = pin_of(folder)
    return not pin or pin.digest != _digest({name: file.read_bytes() for name, file in files.items() if _counts(name)})


def name_of(fetched: Fetched) -> str:
    """Its folder's name, or for a repository that is one skill, the name in its front matter."""
    if fetched.origin.path != ".":
        return PurePosixPath(str(fetched.origin.path)).name.lower()
    repository = re.split("[/:]", fetched.origin.url.rstrip("/"))[-1].removesuffix(".git")
    return re.sub(r"[^\w.-]+", "-", str(_read(fetched, "skill").front.data.get("name") or repository)).lower()


def _read(fetched: Fetched, name: str) -> skills.Skill:
    file = next(file for file in fetched.files if file.lower() == "skill.md")
    text = re.sub(r"\r\n?", "\n", fetched.files[file].decode("utf-8-sig", "replace"))
    return skills.parse(text, Path(name, file), "user")


def scripts(fetched: Fetched) -> list[str]:
    files = fetched.files.items()
    return [name for name, data in files if name in fetched.executable or data[:2] == b"#!" or _SCRIPT.search(name)]


def servers(fetched: Fetched) -> str:
    """What it says of MCP servers, for the user to read first. Empty if it has none."""
    front = _read(fetched, "skill").front.data
    said = [str(front[key]) for key in ("mcp", "mcpservers") if front.get(key)]
    said += [data.decode(errors="replace") for name, data in fetched.files.items() if name.lower() in SKILL_FILES]
    return "\n".join(said)


def warnings(fetched: Fetched) -> list[str]:
    found = []
    if names := scripts(fetched):
        found.append(f"The skill holds scripts, which an agent may run. Read them first: {listed(names)}.")
    if fetched.links:
        found.append(f"Links and submodules were left out: {listed(fetched.links)}.")
    return found


def installed(name: str, into: Path) -> Path | None:
    return next((folder for folder in layers.entries(into) if folder.name.lower() == name.lower()), None)


def install(fetched: Fetched, into: Path, name: str, *, overwrite: bool = False) -> Path:
    """All or nothing. Returns the skill's folder."""
    if problem := name_problem(name):
        raise Refused(f"{problem} Give another with --name.")
    if (old := installed(name, into)) and not overwrite:
        raise Refused(f"{old} exists. Use `crew skills update {name}`, or add this one under another --name.")
    _read(fetched, name)
    files = {file: data for file, data in fetched.files.items() if _counts(file)}
    pin = Pin(origin=fetched.origin, commit=fetched.commit, digest=_digest(files))
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=into) as temp:
        for file, data in (files | {PIN: f"{pin.model_dump_json(indent=2)}\n".encode()}).items():
            path = Path(temp, "new", file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o755 if file in fetched.executable else 0o644)
        if old:
            old.rename(Path(temp, "old"))
        return Path(temp, "new").rename(old or into / name)


def add(source: str) -> tuple[Path, list[str]]:
    """Install with nobody to ask, and so never a skill with MCP servers. Returns its folder, and warnings."""
    fetched = fetch(origin_of(source))
    if servers(fetched):
        raise Refused(f"{source} starts MCP servers. Look at them and install it with `crew skills add {source}`.")
    return install(fetched, home(), name_of(fetched)), warnings(fetched)
