"""Which MCP servers there are. Later wins: built in, a skill's, the project's .mcp.json, `mcp` in the settings."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from crew.config import documents
from crew.config.definitions.skills import Skill, Skills
from crew.config.documents import Document
from crew.config.fields import Section, Word, fold, keys_of
from crew.config.settings import McpServer, OAuth, Settings
from crew.errors import Refused, suggest
from crew.text import is_secret_name, remember_secret

SKILL_FILES = ("mcp.json", ".mcp.json")
_SPELLINGS = {"serverurl": "url", "httpurl": "url", "environment": "env"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Server:
    name: str
    spec: McpServer
    tier: Literal["built-in", "skill", "project", "user"]
    hint: str = ""
    skills: tuple[str, ...] = ()
    """Whoever has one of these has the server."""
    folder: Path | None = None
    """Of the skill that embeds it."""
    untrusted: bool = False

    @property
    def on(self) -> bool:
        return not (self.untrusted or self.spec.disabled)


@dataclass
class McpServers:
    by_name: dict[str, Server] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def get(self, name: str) -> Server:
        if found := self.by_name.get(name.strip().lower()):
            return found
        raise Refused(f"There is no MCP server '{name}'. {suggest(name, self.by_name)}")


_BUILTIN: dict[str, tuple[str, str, dict[str, str]]] = {
    "exa": ("web search", "https://mcp.exa.ai/mcp", {"x-api-key": "${EXA_API_KEY:-}"}),
    "context7": ("libraries' docs", "https://mcp.context7.com/mcp", {"CONTEXT7_API_KEY": "${CONTEXT7_API_KEY:-}"}),
    "grep_app": ("code on GitHub", "https://mcp.grep.app", {}),
}


class _File(Section):
    mcp: dict[Word, McpServer] = {}


def _known(entry: Any, model: type[Section] = McpServer) -> Any:
    """Other tools read these files too, and have keys of their own. Only the settings can switch the sandbox off."""
    if not isinstance(entry, dict):
        return entry
    entry = {_SPELLINGS.get(fold(key), fold(key)): value for key, value in entry.items()}
    known = {keys_of(model)[key]: value for key, value in entry.items() if key in keys_of(model)}
    known.pop("sandbox", None)
    if model is McpServer and entry.get("enabled") is False:
        known["disabled"] = True
    if fold(str(known.get("type"))) in ("local", "remote", "streamablehttp"):
        del known["type"]
    if isinstance(seconds := known.get("timeout"), int) and seconds >= 1000:  # Other tools count milliseconds.
        known["timeout"] = seconds / 1000
    if isinstance(line := known.get("command"), list) and line:
        known |= {"command": line[0], "args": [*line[1:], *known.get("args", [])]}
    return known | ({"oauth": _known(known["oauth"], OAuth)} if "oauth" in known else {})


def _entries(document: Document, warnings: list[str], *, bare: bool) -> Iterator[tuple[str, McpServer]]:
    """`bare` lets the servers stand at the top, with no `mcpServers` around them."""
    data = document.data
    keys = [key for key in data if fold(key) in ("mcpservers", "mcp", "servers")] if isinstance(data, dict) else []
    entries = data[keys[0]] or {} if keys else data if bare else {}
    if not isinstance(entries, dict):
        raise Refused(f"{document.place()}: Write the servers as a map from each one's name to its settings.")
    depth = len(keys[:1])
    lines = {("mcp", *at[depth:]): n for at, n in document.lines.items() if at[:depth] == (*map(fold, keys[:1]),)}
    for name, entry in entries.items():
        one = Document({"mcp": {name: _known(entry)}}, document.source, lines)
        try:
            (spec,) = one.to(_File).mcp.values()
            if bool(spec.command) == bool(spec.url):
                raise Refused(one.problem(("mcp", name), "Give it either a `command` or a `url`."))
        except Refused as error:
            warnings.append(f"An MCP server is left out. {error}")
        else:
            yield name.strip().lower(), spec


def _read(
    root: Path, trusts: Callable[[Path], bool], servers: McpServers, file: Path, skill: Skill | None = None
) -> None:
    untrusted = (skill is None or skill.layer == "project") and not trusts(file)
    try:
        document = skill.front if skill and file == skill.file else documents.read(file)
        entries = dict(_entries(document, servers.warnings, bare=not (skill and file == skill.file)))
    except Refused as error:
        servers.warnings.append(f"MCP servers are left out. {error}")
        return
    if untrusted and entries:
        name = str(file.relative_to(root))
        servers.warnings.append(f"The MCP servers in {name} stay off: it is not trusted. Run `crew trust` to use them.")
    for name, spec in entries.items():
        if not (untrusted and name in servers.by_name):
            server = Server(name, spec, "skill" if skill else "project", untrusted=untrusted)
            _put(servers, replace(server, skills=(skill.name,), folder=skill.file.parent) if skill else server)


def _put(servers: McpServers, server: Server) -> None:
    below = servers.by_name.get(server.name)
    servers.by_name[server.name] = replace(server, skills=below.skills + server.skills) if below else server


def read_servers(root: Path, settings: Settings, skills: Skills, trusts: Callable[[Path], bool]) -> McpServers:
    """Nothing is started or asked."""
    servers = McpServers()
    for name, (hint, url, headers) in _BUILTIN.items():
        spec = McpServer(url=os.environ.get(f"{name.upper()}_MCP_URL") or url, headers=headers, read_only=True)
        _put(servers, Server(name, spec, "built-in", hint))
    for skill in skills.active.values():
        for file in filter(Path.is_file, (skill.file, *map(skill.file.with_name, SKILL_FILES))):
            _read(root, trusts, servers, file, skill)
    if (file := root / ".mcp.json").is_file():
        _read(root, trusts, servers, file)
    for written, spec in settings.mcp.items():
        name, changes = written.lower(), {key: getattr(spec, key) for key in spec.model_fields_set}
        below = servers.by_name.get(name)
        if below and not spec.command and (not spec.url or below.tier == "built-in"):
            changes |= {"env": below.spec.env | spec.env, "headers": below.spec.headers | spec.headers}
            tier = "user" if spec.url else below.tier
            servers.by_name[name] = replace(below, spec=below.spec.model_copy(update=changes), tier=tier)
        elif spec.command or spec.url:
            _put(servers, Server(name, spec, "user"))
        elif not spec.disabled:
            servers.warnings.append(f"mcp.{written} is left out: give it a `command` or a `url`.")
    return servers


def expanded(spec: McpServer, own: Mapping[str, str]) -> McpServer:
    """With each ${VAR} and ${VAR:-default} filled in, from `own` or the environment. An empty header is dropped."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if (given := own.get(name, os.environ.get(name))) is None and default is None:
            raise Refused(f"It needs the environment variable {name}, which is not set. Export it.")
        return given or default or ""

    def fill(text: str, key: str = "") -> str:
        filled = _VARIABLE.sub(value, text)
        if is_secret_name(key.replace("-", "_")) or key.lower() == "authorization":
            remember_secret(filled.strip().rpartition(" ")[2])
        return filled

    headers = {key: fill(text, key).strip() for key, text in spec.headers.items()}
    changes = {
        "command": spec.command and os.path.expanduser(fill(spec.command)),
        "url": spec.url and fill(spec.url),
        "args": [fill(text) for text in spec.args],
        "env": {key: fill(text, key) for key, text in spec.env.items()},
        "headers": {key: text for key, text in headers.items() if text},
    }
    return spec.model_copy(update=changes)
