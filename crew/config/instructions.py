"""Instructions for agents: the user's, the project's, and those for some of its folders and files."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from crew import paths
from crew.config import documents, layers
from crew.config.fields import fold, listed
from crew.errors import Refused
from crew.text import clip

MAX_INSTRUCTIONS = 60_000
"""Characters of one file with all that it imports."""
MAX_IMPORT_DEPTH = 5
NAMES = ("agents.md", "claude.md")
_MARKDOWN = (".md", ".mdc", ".mdx", ".markdown")
_CODE_OR_IMPORT = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`|(?<![^\s(*])@((?:[^\s`*)\\]|\\ )+)", re.M | re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

Rule = tuple[list[str], str]
"""The globs of the files that it is for, and its text with a heading."""


@dataclass
class _Reader:
    """Reads each text once, and only Markdown within `top`: a repository must not get other files sent to a model."""

    top: Path
    seen: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    def allows(self, path: Path) -> bool:
        real = path.resolve()
        return real.is_relative_to(self.top.resolve()) and real.suffix.lower() in _MARKDOWN and real.is_file()

    def text(self, path: Path, body: str | None = None) -> str:
        """The file, or else this part of it, followed by the files that it imports."""
        if not self.allows(path):
            self.warnings.append(f"{path} is not used: it links to something other than Markdown of the project.")
            return ""
        text = "\n\n".join(self._with_imports(path, documents.read_text(path) if body is None else body, 0))
        if len(text) > MAX_INSTRUCTIONS:
            self.warnings.append(f"Agents get only {MAX_INSTRUCTIONS:,} characters of {path} and its imports.")
        return clip(text, MAX_INSTRUCTIONS)

    def _with_imports(self, path: Path, text: str, depth: int, heading: str = "") -> Iterator[str]:
        if not (text := text.strip()) or text in self.seen:
            return
        self.seen.add(text)
        yield heading + text
        for name in (
            found[2].replace("\\ ", " ").rstrip(".,;:") for found in _CODE_OR_IMPORT.finditer(text) if found[2]
        ):
            target = Path.home() / name[2:] if name.startswith("~/") else path.parent / name
            try:
                if self.allows(target) and depth < MAX_IMPORT_DEPTH:
                    yield from self._with_imports(target, documents.read_text(target), depth + 1, f"## @{name}\n")
                elif target.suffix.lower() in _MARKDOWN and target.is_file():
                    self.warnings.append(f"{path}: @{name} is not imported: it is outside the project, or too deep.")
            except Refused as error:
                self.warnings.append(str(error))
            except (OSError, ValueError, RuntimeError):  # Not every word after an @ is a possible path.
                continue

    def rules(self, folder: Path) -> Iterator[Rule]:
        for path in layers.markdown(folder):
            try:
                front, body = documents.read_front_matter(path) if self.allows(path) else (documents.Document({}), "")
            except Refused as error:
                self.warnings.append(str(error))
                continue
            data = {fold(key): value for key, value in front.data.items()} if isinstance(front.data, dict) else {}
            given = map(str, listed(data.get("paths") or data.get("globs")))
            globs = [glob.strip() for each in given for glob in re.split(r",(?![^{]*\})", each) if glob.strip()]
            if text := self.text(path, body):
                yield globs, f"# Instructions for {', '.join(globs)}\n{text}" if globs else text


def _named(folder: Path, *names: str) -> Path | None:
    """The first that is there, in a usual letter case. Listing the folder would slow each call in a large one."""
    stems = (name.removesuffix(".md").partition(".") for name in names)
    spellings = (
        f"{case(first)}{dot}{rest}{ending}"
        for first, dot, rest in stems
        for case in (str.upper, str.lower, str.title)
        for ending in (".md", ".MD")
    )
    return next((folder / name for name in spellings if os.path.isfile(os.path.join(folder, name))), None)


def _files_in(folder: Path) -> list[Path]:
    """AGENTS.md or else CLAUDE.md, and what Claude Code reads besides."""
    if not os.path.isdir(folder):
        return []
    files = _named(folder, *NAMES), _named(folder / ".claude", "claude.md"), _named(folder, "claude.local.md")
    return [path for path in files if path]


def read_instructions(root: Path) -> tuple[str, tuple[Rule, ...], list[str]]:
    """What every agent is told, the rules for some files only, and warnings."""
    home, user, project = Path.home(), _Reader(Path("/")), _Reader(root)
    places = [paths.config_home(), home / ".claude", paths.config_home().with_name("opencode"), home / ".codex"]
    own = next(filter(None, (_named(place, *NAMES) for place in places)), None)
    try:
        users = [user.text(own)] if own else []
    except Refused as error:
        users = []
        user.warnings.append(str(error))
    users_rules = list(user.rules(home / ".claude/rules"))
    project.seen = user.seen
    projects = [project.text(path) for path in _files_in(root)]
    rules = list(project.rules(root / ".claude/rules"))
    sections = {
        "The user's instructions": [*users, *(text for globs, text in users_rules if not globs)],
        "The project's instructions": [*projects, *(text for globs, text in rules if not globs)],
    }
    parts = [f"# {title}\n" + "\n\n".join(filter(None, texts)) for title, texts in sections.items() if any(texts)]
    scoped = tuple(rule for rule in (*users_rules, *rules) if rule[0])
    return "\n\n".join(parts), scoped, [*user.warnings, *project.warnings]


def for_paths(root: Path, names: Iterable[Path], rules: Sequence[Rule] = ()) -> list[str]:
    """The further instructions for these files or folders of the project, the outermost first."""
    sections: list[str] = []
    for name in dict.fromkeys(names):
        for folder in (*reversed(name.parents), name)[1:]:
            if folder.name in ("node_modules", ".venv", "venv", ".git", ".claude"):
                break
            sections += filter(None, (_nested(root, folder, path) for path in _files_in(root / folder)))
        sections += [text for globs, text in rules if any(_matches(glob, name) for glob in globs)]
    return list(dict.fromkeys(sections))


def _nested(root: Path, folder: Path, path: Path) -> str:
    try:
        text = _Reader(root).text(path)
    except Refused:
        text = "It cannot be loaded. Read it yourself."
    return text and f"# The project's instructions for {folder}/, from {path.name}\n{text}"


def _matches(glob: str, name: Path) -> bool:
    """One without a slash matches at any depth, and one for a folder matches all that is in it."""
    import bracex

    with suppress(bracex.ExpansionLimitException):
        for each in bracex.expand(glob.removeprefix("./").strip("/")):
            parts = re.split(r"(\*\*/|\*\*|\*|\?)", each if "/" in each else f"**/{each}")
            if re.fullmatch("".join(_WILDCARDS.get(p) or re.escape(p) for p in parts) + "(?:/.*)?", name.as_posix()):
                return True
    return False
