"""Commands: Markdown prompt templates, called as `/name arguments`."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator

from crew.config import documents, layers
from crew.config.definitions.skills import Skill
from crew.config.documents import Document
from crew.config.fields import Name, Section, Text, fold, keys_of, lower, name_problem
from crew.config.load import Config
from crew.config.references import routing_problems
from crew.errors import Refused, suggest
from crew.text import headline

CALL = re.compile(r"/(\w[\w.-]*(?:[:/]\w[\w.-]*)*)(?:\s+(.*))?", re.DOTALL)
PLACEHOLDER = re.compile(r"\$(\$(?=ARGUMENTS|[1-9])|ARGUMENTS\b|[1-9](?![^\W_]|[.,]\d))")
INLINE_COMMAND = re.compile(r"(?<!\S)!`[^`\n]+`")
WORD = re.compile(r"""'([^']*)'(?!\S)|"([^"]*)"(?!\S)|(\S+)""")
SHARED_KEYS = ("description", "argumenthint", "agent")
"""Those that mean the same in other tools' commands."""

Workflow = Literal["lead", "ultrawork", "loop", "team", "stop"]


def _hint(value: Any) -> Any:
    """YAML reads the usual `[file]` as a list."""
    return " ".join(f"[{item}]" for item in value) if isinstance(value, list) else value


class FrontMatter(Section):
    description: Text = ""
    """What lists of commands show."""
    argument_hint: Annotated[Text, BeforeValidator(_hint)] = ""
    """Its arguments. Unless the hint starts with `[` or says "optional", the command is refused without any."""
    agent: Name | None = None
    """The agent that leads."""
    category: Name | None = None
    """The kind of model that leads."""
    workflow: Annotated[Workflow | None, BeforeValidator(lower)] = None
    """What handles it. Unset: as for any request."""
    writes: bool = True
    """False: the lead and its delegates are read-only."""
    continues: bool = False
    """It goes on with the latest conversation."""

    @model_validator(mode="before")
    @classmethod
    def _without_unknown(cls, data: Any) -> Any:
        """Unknown keys are other tools', unless they look like a slip: `write: false` must not be passed over."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if get_close_matches(fold(key), keys_of(cls), cutoff=0.8)}


@dataclass(frozen=True)
class Command:
    name: str
    layer: str
    front: FrontMatter
    template: str
    foreign: bool = False
    """Written for another tool, or a skill: its hint binds nobody, and a `$1` with no word for it is its own text."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.front.argument_hint}".strip()

    def expand(self, arguments: str) -> str:
        """The prompt. Arguments that the template has no place for follow it."""
        hint = self.front.argument_hint
        if not (arguments or self.foreign) and hint and not re.search(r"^\[|\boptional", hint, re.IGNORECASE):
            raise Refused(f"/{self.name} needs arguments: {self.usage}")
        words = ["".join(word) for word in WORD.findall(arguments)]
        values = {"$": "$", "ARGUMENTS": arguments} | {str(n): word for n, word in enumerate(words, 1)}
        used = set(PLACEHOLDER.findall(self.template))
        text = PLACEHOLDER.sub(lambda found: values.get(found[1], found[0] * self.foreign), self.template)
        if INLINE_COMMAND.search(self.template):
            text += "\n\nEach !`command` above stands for its output. Run those first."
        placed = "ARGUMENTS" in used or all(str(n + 1) in used for n in range(len(words)))
        return (text if placed else f"{text}\n\n{arguments}").strip()


def _shared(config: Config, document: Document) -> FrontMatter:
    """What crew takes from another tool's front matter. opencode's `plan` agent is one that only reads."""
    given = document.data if isinstance(document.data, dict) else {}
    data = {fold(key): value for key, value in given.items() if fold(key) in SHARED_KEYS}
    agent = str(data.pop("agent", "")).lower()
    data |= {"agent": agent} if agent in config.agents else {"writes": agent not in ("plan", "explore")}
    return replace(document, data=data).to(FrontMatter)


def _from_skill(skill: Skill) -> Command:
    front = FrontMatter(description=headline(skill.description, 100), argument_hint="[REQUEST]")
    # A skill's `$1` belongs to its shell examples.
    text = PLACEHOLDER.sub(lambda found: "$" * found[1].isdigit() + found[0], skill.text)
    if "mcp" in str(skill.front.data).lower() or any(skill.file.parent.glob("*mcp.json")):
        text += "\n\nLoad this skill with `skill` to learn where its tools are."
    return Command(skill.name, f"{skill.layer} skill", front, text, foreign=True)


def _read(config: Config, name: str, path: Path) -> Command:
    document, template = documents.read_front_matter(path)
    foreign = layers.is_foreign(path, "commands", config.root)
    front = _shared(config, document) if foreign else document.to(FrontMatter)
    problems = [document.problem(*found) for found in routing_problems(config.settings, (), [], front.category)]
    if problem := name_problem(name.replace(":", "-")):
        problems.append(f"{path}: {problem}")
    if not template and front.workflow not in ("team", "stop"):
        problems.append(f"{path}: The command has no prompt. Write one below its front matter.")
    if not front.writes and front.workflow not in (None, "lead"):
        problems.append(document.problem(("writes",), f"The {front.workflow} workflow writes. Remove one of the two."))
    if problems:
        raise documents.refusal(problems)
    return Command(name, layers.layer_of(path, "commands"), front, template, foreign)


def called(config: Config, text: str) -> tuple[Command, str] | None:
    """The command that the text calls, and its arguments. `/a/b` is a path, unless there is a command `a:b`."""
    if not (call := CALL.fullmatch(text.strip())):
        return None
    name = call[1].lower().replace("/", ":")
    if "/" in call[1] and name not in layers.find("commands", config.root):
        return None
    return load_command(config, name), (call[2] or "").strip()


def load_command(config: Config, name: str) -> Command:
    """A command, or else a skill, or else the only command of that name in a subfolder."""
    files, name = config.files("commands"), name.lower()
    if name in files:
        return _read(config, name, files[name])
    if (skill := config.skills.active.get(name)) and skill.is_command:
        return _from_skill(skill)
    if len(inner := [other for other in files if other.endswith(f":{name}")]) == 1:
        return _read(config, inner[0], files[inner[0]])
    if untrusted := layers.find("commands", config.root).get(name):
        raise Refused(f"/{name} is {untrusted[-1]}, which is not trusted. Run `crew trust`, or pass --trust.")
    remedy = suggest(name, inner or [*files, *config.skills.active])
    raise Refused(f"There is no command /{name}. {remedy} If it is plain text, put a word before it.")


def list_commands(config: Config) -> tuple[list[Command], list[str]]:
    """The commands, and what is wrong with the files that are left out."""
    commands, problems = [], []
    for name, path in config.files("commands").items():
        try:
            commands.append(_read(config, name, path))
        except Refused as error:
            problems.append(str(error))
    taken = {command.name for command in commands}
    skills = (skill for name, skill in config.skills.active.items() if skill.is_command and name not in taken)
    return [*commands, *map(_from_skill, skills)], problems
