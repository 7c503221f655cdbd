"""Commands: Markdown prompt templates, called as `/name arguments`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator

from crew.config import documents, layers
from crew.config.fields import Name, Section, Text, fold, lower, name_problem
from crew.config.load import Config
from crew.config.references import routing_problems
from crew.errors import Refused, suggest

CALL = re.compile(r"/(\w[\w.-]*)(?:\s+(.*))?", re.DOTALL)
PLACEHOLDER = re.compile(r"\$(\$(?=ARGUMENTS|[1-9])|ARGUMENTS\b|[1-9](?!\d|[.,]\d))")
WORD = re.compile(r"""'([^']*)'(?!\S)|"([^"]*)"(?!\S)|(\S+)""")
FOREIGN_KEYS = {"allowedtools", "model", "name", "subtask", "disablemodelinvocation"}
"""Those of other tools' commands, so that their files can be copied as they are."""

Workflow = Literal["lead", "ultrawork", "loop", "team", "stop"]


def _hint(value: Any) -> Any:
    """YAML reads the usual `[file]` as a list."""
    return " ".join(f"[{item}]" for item in value) if isinstance(value, list) else value


class FrontMatter(Section):
    description: Text = ""
    """What lists of commands show."""
    argument_hint: Annotated[Text, BeforeValidator(_hint)] = ""
    """Its arguments. Unless the hint starts with `[`, the command is refused without any."""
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
    def _without_foreign(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if fold(k) not in FOREIGN_KEYS} if isinstance(data, dict) else data


@dataclass(frozen=True)
class Command:
    name: str
    layer: str
    front: FrontMatter
    template: str

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.front.argument_hint}".strip()

    def expand(self, arguments: str) -> str:
        """The prompt. Arguments that the template has no place for follow it."""
        if not arguments and self.front.argument_hint and not self.front.argument_hint.startswith("["):
            raise Refused(f"/{self.name} needs arguments: {self.usage}")
        words = ["".join(word) for word in WORD.findall(arguments)]
        values = {"$": "$", "ARGUMENTS": arguments} | {str(n): word for n, word in enumerate(words, 1)}
        used = set(PLACEHOLDER.findall(self.template))
        text = PLACEHOLDER.sub(lambda found: values.get(found[1], ""), self.template)
        placed = "ARGUMENTS" in used or all(str(n + 1) in used for n in range(len(words)))
        return (text if placed else f"{text}\n\n{arguments}").strip()


def _read(config: Config, name: str, path: Path) -> Command:
    document, template = documents.read_front_matter(path)
    front = document.to(FrontMatter)
    problems = [document.problem(*found) for found in routing_problems(config.settings, (), [], front.category)]
    if problem := name_problem(name):
        problems.append(f"{path}: {problem}")
    if not template and front.workflow not in ("team", "stop"):
        problems.append(f"{path}: The command has no prompt. Write one below its front matter.")
    if not front.writes and front.workflow not in (None, "lead"):
        problems.append(document.problem(("writes",), f"The {front.workflow} workflow writes. Remove one of the two."))
    if problems:
        raise documents.refusal(problems)
    return Command(name, layers.layer_of(path, "commands"), front, template)


def load_command(config: Config, name: str) -> Command:
    files = config.files("commands")
    if not (path := files.get(name.lower())):
        raise Refused(f"There is no command /{name}. {suggest(name, files)} If it is plain text, put a word before it.")
    return _read(config, name.lower(), path)


def list_commands(config: Config) -> tuple[list[Command], list[str]]:
    """The commands, and what is wrong with the files that are left out."""
    commands, problems = [], []
    for name, path in config.files("commands").items():
        try:
            commands.append(_read(config, name, path))
        except Refused as error:
            problems.append(str(error))
    return commands, problems
