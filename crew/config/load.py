"""Everything that users configure, read once."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from crew import paths
from crew.config import documents, environment, layers
from crew.config import trust as trusting
from crew.config.definitions.agents import ALIASES as ALIASES
from crew.config.definitions.agents import Agent, AgentLayer, assemble, foreign_layers, ignored_files, read_layers
from crew.config.definitions.skills import Skills, read_skills
from crew.config.documents import Document
from crew.config.fields import Keys
from crew.config.instructions import Rule, read_instructions
from crew.config.mcp_servers import McpServers, read_servers
from crew.config.merging import Merged, leaves
from crew.config.references import settings_problems
from crew.config.settings import Settings
from crew.errors import Refused, suggest

_LIMITS = ("max_parallel", "max_attempts", "budget", "limits")

Layer = tuple[dict[str, Any], Document]


@dataclass
class _Cache:
    root: Path | None = None
    skills: Skills | None = None
    servers: McpServers | None = None


@dataclass(frozen=True)
class Config:
    root: Path
    settings: Settings
    agents: Mapping[str, Agent]
    instructions: str = ""
    """The user's and the project's, for every agent."""
    rules: tuple[Rule, ...] = ()
    """Instructions for some files only."""
    warnings: tuple[str, ...] = ()
    untrusted: tuple[Path, ...] = ()
    """The files that stop a run without --trust."""
    disabled_agents: tuple[str, ...] = ()
    sources: Mapping[Keys, str] = field(default_factory=dict)
    """Where each value that is no default was set. Agents' fields are under ("agents", name, field)."""
    accepted: Mapping[Path, str] = field(default_factory=dict)
    """The digests of the project files that this run trusts."""
    _cache: _Cache = field(default_factory=_Cache, repr=False, compare=False)
    """Copies with the same root share it, so no file that an agent writes comes into force during the run."""

    def __post_init__(self) -> None:
        if self._cache.root != self.root:
            object.__setattr__(self, "_cache", _Cache(self.root))

    @property
    def skills(self) -> Skills:
        self._cache.skills = self._cache.skills or read_skills(self.root, self.settings)
        return self._cache.skills

    @property
    def servers(self) -> McpServers:
        self._cache.servers = self._cache.servers or read_servers(self.root, self.settings, self.skills, self.trusts)
        return self._cache.servers

    def add_skills(self, names: Iterable[str]) -> None:
        """Add skills that the user has installed since the rest were read."""
        if new := set(names) - self.skills.active.keys() - self.skills.off.keys():
            found = read_skills(self.root, self.settings).active
            self.skills.active |= {name: skill for name, skill in found.items() if name in new}

    def check_agent_skills(self) -> None:
        """Refuse an agent that names a skill which it cannot have."""
        skills = self.skills
        for name, agent in self.agents.items():
            try:
                skills.given(agent.skills)
            except Refused as error:
                place = self.sources.get(("agents", name, "skills"), "config")
                raise Refused(f"{place}: agents.{name}.skills: {error}") from None

    def agent(self, name: str) -> Agent:
        name = name.strip().lower()
        meant = name if name in self.agents else ALIASES.get(name, name)
        if found := self.agents.get(meant):
            return found
        if meant in self.disabled_agents:
            place = self.sources["agents", meant, "disabled"]
            raise Refused(f"The agent '{meant}' is disabled in {place}. Enable it there, or use another.")
        raise Refused(f"There is no agent '{name}'. {suggest(name, self.agents)}")

    def trusts(self, path: Path) -> bool:
        """Whether a file of the project is trusted as it is now. Ask before starting an MCP server that it names."""
        content = trusting.digest(path)
        return self.accepted.get(path) == content or trusting.is_recorded(self.root, path, content)

    def files(self, kind: layers.Kind) -> dict[str, Path]:
        """The winning file of each name, less the project's that need trust and have none."""
        return {
            name: path
            for name, found in sorted(layers.find(kind, self.root).items())
            for path in found
            if kind == "skills" or layers.layer_of(path, kind) != "project" or self.trusts(path)
        }


def _layer(document: Document) -> Layer:
    return document.to(Settings).model_dump(exclude_unset=True), document


def _merge(stack: Iterable[Layer]) -> Merged:
    merged = Merged()
    for data, document in stack:
        merged.add(data, document)
    return merged


def _restrictions(project: dict[str, Any], below: Settings) -> tuple[dict[str, Any], bool]:
    """What an untrusted project may set, and whether that is all it asks for."""
    allowed: dict[str, Any] = {}
    complete = True
    for keys, value in leaves(project):
        if keys == ("disabled_tools",):  # added to the user's: replacing them would enable tools
            allowed["disabled_tools"] = list(dict.fromkeys([*below.disabled_tools, *value]))
        elif value == {} and len(keys) == 1:
            continue
        elif keys[0] in _LIMITS and value <= _limit(below, keys):
            section = allowed.setdefault(str(keys[0]), {}) if len(keys) > 1 else allowed
            section[str(keys[-1])] = value
        else:
            complete = False
    return allowed, complete


def _limit(settings: Any, keys: Keys) -> float:
    limit: float | None = reduce(getattr, map(str, keys), settings)
    return float("inf") if limit is None else limit


def _agent_changes(stack: Iterable[Layer]) -> Iterator[AgentLayer]:
    for data, document in stack:
        for name, fields in data.get("agents", {}).items():
            yield name, fields, document, ("agents", name)


def load(root: Path, flags: Mapping[str, Any] = {}, *, trust: bool = False, lenient: bool = False) -> Config:
    """Read every layer. `flags` is the top one.

    Project files that need trust and have none raise Untrusted, unless `trust` accepts them for this run or `lenient`
    leaves them out with a warning.
    """
    present = trusting.digests(trusting.covered(root))
    unknown = {path for path, content in present.items() if not trusting.is_recorded(root, path, content)}
    untrusted = [path for path in trusting.gating(root) if path in unknown]

    user = [_layer(documents.read(path))] if (path := layers.config_file(paths.config_home())) else []
    project = []
    if path := layers.config_file(root / ".crew"):
        data, document = _layer(documents.read(path))
        if path in unknown:
            allowed, harmless = _restrictions(data, Settings.model_validate(_merge(user).data))
            if harmless:
                untrusted.remove(path)
                unknown.remove(path)
            if harmless or (lenient and not trust):
                data = allowed
        project.append((data, document))
    variables, warnings = environment.read()
    above = [*map(_layer, variables), _layer(Document(dict(flags), "command line"))]

    merged = _merge([*user, *project, *above])
    settings = Settings.model_validate(merged.data)
    if problems := [merged.problem(*found) for found in settings_problems(settings)]:
        raise documents.refusal(problems)

    def files(folder: Path) -> Iterator[AgentLayer]:
        found = layers.in_folder("agents", folder).values()
        return read_layers((path for path in found if trust or not lenient or path not in untrusted), warnings)

    changes = [*files(paths.builtin("agents")), *files(paths.config_home() / "agents"), *_agent_changes(user)]
    changes += [*files(root / ".crew/agents"), *_agent_changes([*project, *above])]
    others = [*layers.foreign("agents", None), *layers.foreign("agents", root)]
    own = {name for name, fields, *_ in changes if "prompt" in fields}
    foreign = foreign_layers((found for found in others if trust or found[2] not in unknown), own, warnings)
    waiting = [] if trust else [path for path in trusting.foreign(root) if path in unknown]
    if waiting:
        folders = ", ".join(dict.fromkeys("/".join(path.relative_to(root).parts[:2]) for path in waiting))
        warnings.append(f"Not trusted, so left out: new or changed files in {folders}. Run `crew trust` to use them.")
        known = own | {name for name, *_ in foreign} | ALIASES.keys()
        changes = [change for change in changes if change[0] in known]  # The rest may be for an agent that is left out.
    agents, layered = assemble([*foreign, *changes], settings)

    if untrusted and not trust:
        if not lenient:
            raise trusting.Untrusted(untrusted)
        names = ", ".join(str(path.relative_to(root)) for path in untrusted)
        warnings.append(f"Not trusted, so left out: {names}. Run `crew trust` to use them.")
    warnings += [*ignored_files(paths.config_home() / "agents"), *ignored_files(root / ".crew/agents")]
    instructions, rules, notes = read_instructions(root)
    sources = merged.sources()
    for name, fields in layered.items():
        sources |= {("agents", name, *keys): place for keys, place in fields.sources().items()}
    return Config(
        root,
        settings,
        {name: agent for name, agent in agents.items() if not agent.disabled},
        instructions,
        rules,
        warnings=(*warnings, *notes),
        untrusted=tuple(untrusted),
        disabled_agents=tuple(name for name, agent in agents.items() if agent.disabled),
        sources=sources,
        accepted={path: content for path, content in present.items() if trust or path not in unknown},
    )
