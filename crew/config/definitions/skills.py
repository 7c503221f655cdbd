"""Skills in the Agent Skills format: a folder with a SKILL.md, and perhaps files that it refers to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from crew import paths
from crew.config import documents, layers
from crew.config.documents import Document
from crew.config.fields import fold, name_problem, spelled
from crew.config.settings import Settings
from crew.config.trust import SKILL_FOLDERS
from crew.errors import Refused, suggest
from crew.text import headline

Layer = Literal["built-in", "user", "project"]
DEFAULT_BROWSER = "playwright"
LONGEST_BODY = 200_000


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    file: Path
    layer: Layer
    front: Document
    """Its front matter, with folded keys."""

    @property
    def drives_browser(self) -> bool:
        metadata = self.front.data.get("metadata")
        return isinstance(metadata, dict) and _is_true(metadata.get("browser"))

    @property
    def is_command(self) -> bool:
        """Whether the user can call it as `/name`."""
        return _is_true(self.front.data.get("userinvocable", True))

    @property
    def text(self) -> str:
        """As an agent is given it."""
        has_files = any(file != self.file and not file.name.startswith(".") for file in self.file.parent.iterdir())
        files = f"\n\nThe files that this skill names are in {self.file.parent}." * has_files
        return f"# Skill: {self.name}\n\n{self.body}{files}"

    @property
    def offered(self) -> bool:
        """Whether agents are told of it. One that is not can still be asked for by name."""
        metadata = self.front.data.get("metadata")
        drives_crew = isinstance(metadata, dict) and _is_true(metadata.get("outside"))
        return not (drives_crew or _is_true(self.front.data.get("disablemodelinvocation")))


@dataclass
class Skills:
    active: dict[str, Skill] = field(default_factory=dict)
    off: dict[str, tuple[Skill, str]] = field(default_factory=dict)
    """With the reason."""
    broken: dict[str, str] = field(default_factory=dict)
    """Why each cannot be read. Other tools share these folders, so a broken skill stops nothing until it is needed."""

    def get(self, name: str) -> Skill:
        name = name.strip().lower()
        if name in self.active:
            return self.active[name]
        if name in self.off:
            raise Refused(f"The skill '{name}' is off: {self.off[name][1]}.")
        raise Refused(self.broken.get(name) or f"There is no skill '{name}'. {suggest(name, self.active)}")

    def given(self, names: list[str]) -> list[Skill]:
        """The skills that an agent's file names. Any browser skill stands for the active one."""
        browser = [skill for skill in self.active.values() if skill.drives_browser]
        found: list[Skill] = []
        for name in names:
            found += [self.get(name)] if name not in self.off else browser * self.off[name][0].drives_browser
        return list({skill.name: skill for skill in found}.values())


def _is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes")


def parse(text: str, file: Path, layer: Layer) -> Skill:
    """The folder gives the name, as the format demands. Keys that only other tools know are ignored."""
    head, text = documents.split_front_matter(text, file)
    front = documents.parse(documents.quote_prose(head), str(file))
    data = front.data
    if not isinstance(data, dict):
        raise Refused(f"{file}:2: Write the front matter as `key: value` lines, such as `description: …`.")
    if not (body := text.strip()):
        raise Refused(f"{file}: The skill has no instructions. Write them below the front matter.")
    if len(body) > LONGEST_BODY:
        raise Refused(f"{file}: It is over {LONGEST_BODY:,} characters. Move the details into files beside it.")
    if problem := name_problem(file.parent.name):
        raise Refused(f"{file.parent}: {problem}")
    data = {fold(key): value for key, value in data.items()}
    description = headline(str(spelled(data.get("description") or body.lstrip("# ").partition("\n")[0])), 1024)
    return Skill(file.parent.name.lower(), description, body, file, layer, Document(data, str(file), front.lines))


def folders(root: Path) -> list[tuple[Layer, Path]]:
    """Later ones win."""
    shared = SKILL_FOLDERS[1:]
    places: list[tuple[Layer, Path]] = [("built-in", paths.builtin("skills"))]
    places += [("user", Path.home() / name) for name in shared]
    places.append(("user", paths.config_home() / "skills"))
    own = {folder for _, folder in places}
    return places + [("project", root / name) for name in (*shared, SKILL_FOLDERS[0]) if root / name not in own]


def read_all(root: Path) -> Skills:
    """Every skill, whatever the settings switch off."""
    skills = Skills()
    for layer, folder in folders(root):
        for name, file in layers.in_folder("skills", folder).items():
            try:
                real = file.resolve()
                if layer == "project" and not (real.is_relative_to(root.resolve()) and real.suffix.lower() == ".md"):
                    raise Refused(f"{file} is not used: it links to something other than Markdown in the project.")
                skills.active[name] = parse(documents.read_text(file), file, layer)
            except Refused as error:
                skills.broken[name] = str(error)
    return skills


def read_skills(root: Path, settings: Settings) -> Skills:
    skills = read_all(root)
    browser = settings.browser.skill or DEFAULT_BROWSER
    if settings.browser.skill:
        skills.get(browser)
    for name, skill in sorted(skills.active.items()):
        del skills.active[name]
        if f"skill:{name}" in settings.disabled_tools:
            skills.off[name] = skill, "disabled_tools names it"
        elif skill.drives_browser and name != browser:
            skills.off[name] = skill, f"browser.skill is {browser}"
        else:
            skills.active[name] = skill
    return skills
