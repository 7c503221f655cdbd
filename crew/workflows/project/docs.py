"""The project's documents in .crew/project. The files are the truth, so the user may edit them."""

import difflib
from collections.abc import Mapping
from pathlib import Path

from crew.config import documents, trust
from crew.errors import Refused
from crew.text import mask

FOLDER = ".crew/project"
SPEC, PLAN, NOTES, RUN = "spec.md", "plan.md", "notes.md", "run.yaml"


def path(root: Path, name: str) -> Path:
    file = root / FOLDER / name
    if not file.resolve().is_relative_to(root.resolve() / FOLDER):
        raise Refused(f"{file} leads out of {FOLDER}. Put a plain file in the link's place.")
    return file


def read(root: Path, name: str) -> str:
    """Empty if there is none."""
    file = path(root, name)
    return documents.read_text(file).strip() if file.is_file() else ""


def listed(root: Path) -> list[str]:
    return sorted(file.name for file in (root / FOLDER).glob("*") if file.suffix in (".md", ".yaml"))


def write(root: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        if text.strip() != read(root, name):
            trust.write_trusted(root, f"project/{name}", f"{text.strip()}\n")


def diff(root: Path, texts: Mapping[str, str]) -> str:
    """What writing them would change."""
    lines: list[str] = []
    for name, text in texts.items():
        before, after = read(root, name).splitlines(), text.strip().splitlines()
        if changed := list(difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", lineterm="", n=2)):
            lines += [f"diff --git a/{name} b/{name}", *changed]
    return mask("\n".join(lines))
