"""Agents: their files in layers, then the changes under `agents` in the settings."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from crew.config import documents, layers
from crew.config.definitions.markdown_agents import read_markdown
from crew.config.documents import Document
from crew.config.fields import Filled, Keys, Name, name_problem
from crew.config.merging import Merged
from crew.config.references import routing_problems
from crew.config.settings import AgentFile, Settings
from crew.errors import Refused, suggest

ALIASES = {"explore": "lookout", "build": "craftsman", "general": "cadet"}
READING_TOOLS = ("read", "grep", "glob", "bash")
WRITING_TOOLS = ("edit", "write")


class Agent(AgentFile):
    """An agent with all its layers applied."""

    name: Name
    prompt: Filled


AgentLayer = tuple[str, dict[str, Any], Document, Keys]
"""An agent's name, the fields that are set, and where."""


def read_layers(files: Iterable[Path], warnings: list[str]) -> Iterator[AgentLayer]:
    """What one layer's files say. Markdown that is no agent may be somebody's notes, so it only gets a warning."""
    seen: dict[str, Path] = {}
    for path in files:
        if path.suffix.lower() != ".md":
            document = documents.read(path)
        else:
            try:
                document = read_markdown(path, foreign=False)
            except Refused as error:
                warnings.append(str(error))
                continue
        fields = document.to(AgentFile).model_dump(exclude_unset=True)
        name = fields.pop("name", path.stem.lower())
        if seen.setdefault(name, path) != path:
            raise Refused(document.problem(("name",), f"'{name}' is also the agent in {seen[name]}. Rename one."))
        yield name, fields, document, ()


def foreign_layers(files: Iterable[tuple[str, str, Path]], own: set[str], warnings: list[str]) -> list[AgentLayer]:
    """Other tools' agents. One with the name of an agent in `own` gets its tool's name before it, and replaces none."""
    found: dict[str, AgentLayer] = {}
    folders: dict[str, Path] = {}
    for tool, place, path in files:
        try:
            document = read_markdown(path, foreign=True)
            fields = document.to(AgentFile).model_dump(exclude_unset=True)
            name, folder = fields.pop("name"), path.parents[place.count(":")]
            name = f"{tool}-{name}" if name in own else place.replace(":", "-") if folders.get(name) == folder else name
            if problem := name_problem(name):
                raise Refused(f"{path}: {problem}")
        except Refused as error:
            warnings.append(str(error))
        else:
            found[name], folders[name] = (name, fields, document, ()), folder
    return list(found.values())


def ignored_files(folder: Path) -> list[str]:
    """Warnings for files that look meant as agents and are not read."""
    return [
        f"{path} is not read: an agent is a NAME.yaml or NAME.md file. `crew agents cadet` prints an example."
        for path in layers.entries(folder)
        if path.suffix.lower() in (".json", ".toml", ".txt") and path.stem.lower() != "readme"
    ]


def _complete(name: str, fields: dict[str, Any]) -> Agent:
    writes = fields.get("writes", any(tool in WRITING_TOOLS for tool in fields.get("tools", ())))
    tools = fields.get("tools", [*READING_TOOLS, *(WRITING_TOOLS if writes else ())])
    fields = fields | {"name": name, "writes": writes, "tools": list(dict.fromkeys(tools))}
    return Agent.model_construct(**fields)


def assemble(stack: Iterable[AgentLayer], settings: Settings) -> tuple[dict[str, Agent], dict[str, Merged]]:
    """The agents, disabled ones included, and where each one's fields came from."""
    layered: dict[str, Merged] = {}
    for name, fields, document, within in stack:
        if name not in layered and "prompt" not in fields:
            name = ALIASES.get(name, name)
        layered.setdefault(name, Merged()).add(fields, document, within)

    agents, problems = {}, []
    for name, merged in sorted(layered.items()):
        if problem := name_problem(name):
            problems.append(merged.problem((), problem))
        elif "prompt" not in merged.data:
            hint = suggest(name, (other for other in layered if "prompt" in layered[other].data))
            message = f"There is no agent '{name}' to change. {hint} A new agent needs a `prompt`."
            problems.append(merged.problem((), message))
        else:
            agents[name] = agent = _complete(name, merged.data)
            problems += [
                merged.problem(*found) for found in routing_problems(settings, (), agent.model, agent.category)
            ]
    if problems:
        raise documents.refusal(problems)
    return agents, layered
