"""Which tools there are, and which of them an agent gets."""

import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from crew.config.load import Config
from crew.errors import Refused, suggest
from crew.tools.core import programs
from crew.tools.core.base import LazyToolset, Tool, ToolsetSource
from crew.tools.core.context import Context
from crew.tools.core.gateway import gateway
from crew.tools.files.media import has_spotter
from crew.tools.lsp.catalog import languages

MODULES = (
    "agent.memory",
    "agent.reporting",
    "agent.skills",
    "bash",
    "files.cells",
    "files.patch",
    "files.read",
    "files.write",
    "lsp.symbols",
    "mcp.toolsets",
    "search.find",
    "search.ranked",
    "search.structure",
    "web.fetch",
)


@cache
def builtin() -> tuple[Tool | ToolsetSource, ...]:
    """Everything that the modules of this package offer. They import what is heavy only when it is called."""
    found: dict[str, Tool | ToolsetSource] = {}
    for module in MODULES:
        values = vars(importlib.import_module(f"crew.tools.{module}")).values()
        found |= {value.name: value for value in values if isinstance(value, Tool | ToolsetSource)}
    return tuple(found.values())


def tools_for(context: Context, extra: Sequence[Tool] = ()) -> list[Tool]:
    """The agent's tools, by name, with the rare ones behind one gateway. `extra` are those of upper layers."""
    wanted = {name.lower() for name in context.agent.tools}
    disabled = {name.lower() for name in context.config.settings.disabled_tools}
    disabled |= set() if context.config.settings.memory.enabled else {"memory"}
    if not has_spotter(context):
        disabled.add("look_at")

    def given(*names: str | None) -> bool:
        return not wanted.isdisjoint(names) and disabled.isdisjoint(names)

    shown: list[Tool] = []
    behind: list[Tool | LazyToolset] = []
    for name, item in sorted({item.name: item for item in (*builtin(), *extra)}.items()):
        if isinstance(item, ToolsetSource):
            for toolset in item.toolsets(context):
                names = (f"{name}:{toolset.name.lower()}", name)
                asked = toolset.given == "always" or not wanted.isdisjoint(
                    names[: 1 if toolset.given == "by name" else 2]
                )
                behind += [toolset] if asked and disabled.isdisjoint(names) else []
        elif given(name, item.group) and item.permitted(context):
            (behind if item.rare else shown).append(item)
    return [*shown, gateway(context, behind)] if behind else shown


def check_names(config: Config, extra_names: Iterable[str]) -> None:
    """Refuse a tool or skill that is unknown, in an agent or in `disabled_tools`."""
    config.check_agent_skills()
    sources = {item.name for item in builtin() if isinstance(item, ToolsetSource)}
    groups = {item.group for item in builtin() if isinstance(item, Tool) and item.group}
    known = {*extra_names, *groups, *(item.name for item in builtin())}
    lists: dict[tuple[str, ...], list[str]] = {("disabled_tools",): config.settings.disabled_tools}
    lists |= {("agents", name, "tools"): agent.tools for name, agent in config.agents.items()}
    problems = [
        f"{config.sources.get(key, 'config')}: {'.'.join(key)}: there is no tool '{name}'. {suggest(name, known)}"
        for key, names in lists.items()
        for name in names
        if name.lower() not in known
        and name.lower().partition(":")[0] not in sources
        # A server's tool or a skill may be switched off in a project that lacks it.
        and not (key == ("disabled_tools",) and ("." in name or name.startswith("skill:")))
    ]
    if problems:
        raise Refused("\n".join(problems))


def optional_programs(config: Config) -> Iterator[programs.OptionalProgram]:
    """For `crew doctor`. It starts nothing."""
    yield programs.ast_grep()
    for language in languages(config.settings):
        path = next((command[0] for command in language.installed(config.root)), None)
        yield programs.OptionalProgram(f"{language.name} language server", path, language.hint)
    yield programs.browser(config.settings)
    for name, server in sorted(config.servers.by_name.items()):
        if server.on and (line := server.spec.command) and "${" not in line:
            program, argv = programs.command(os.path.expanduser(line), config.root)
            yield programs.OptionalProgram(f"{name} MCP server", argv[0] if argv else None, programs.hint(program))
