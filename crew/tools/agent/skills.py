"""Skills cost a prompt one line each, until an agent loads one."""

from crew.config.definitions.agents import Agent
from crew.config.definitions.skills import Skill
from crew.config.load import Config
from crew.config.mcp_servers import Server
from crew.text import headline, listed
from crew.tools.core.base import tool
from crew.tools.core.context import Context

LISTING = 6000
"""The characters of a prompt that the descriptions share, as long as each gets `SHORTEST`."""
SHORTEST, LONGEST = 120, 400
MOST_DESCRIBED, MOST_NAMED = 80, 50
"""More descriptions would double every request, so the agent is told to ask for them."""


@tool("none", works=lambda context: bool(_loadable(context.config, context.agent)))
async def skill(context: Context, name: str = "") -> str:
    """Load a skill's instructions. Without `name`, list all skills."""
    if not name.strip():
        return _lines(_loadable(context.config, context.agent), 1024) or "There are no more skills."
    return _instructions(context.config, context.agent, context.config.skills.get(name))


def _loadable(config: Config, agent: Agent) -> list[Skill]:
    skills = config.skills
    has = {given.name for given in skills.given(agent.skills)}
    return [found for found in skills.active.values() if found.offered and found.name not in has]


def _lines(skills: list[Skill], width: int) -> str:
    return "\n".join(f"- {found.name}: {headline(found.description, width)}" for found in skills)


def _instructions(config: Config, agent: Agent, skill: Skill) -> str:
    parts = [skill.text]
    for server in config.servers.by_name.values():
        if skill.name in server.skills:
            why = disabled_reason(config, agent, server)
            parts.append(f"Its MCP server is {f'off: {why}' if why else f'the group {server.name} in `tools`'}.")
    return "\n\n".join(parts)


def disabled_reason(config: Config, agent: Agent, server: Server) -> str | None:
    settings = config.settings
    if server.untrusted:
        return "the user has not run `crew trust`"
    if server.spec.disabled or {"mcp", f"mcp:{server.name}"} & set(settings.disabled_tools):
        return "config disables it"
    # A skill's program, such as a browser that runs scripts, can do whatever a command can.
    has_shell = "bash" in agent.tools and "bash" not in settings.disabled_tools and settings.permissions.shell != "deny"
    return "you may not run programs" if server.tier == "skill" and server.spec.command and not has_shell else None


def can_load(config: Config, agent: Agent) -> bool:
    return "skill" in agent.tools and "skill" not in config.settings.disabled_tools


def skill_sections(config: Config, agent: Agent) -> list[str]:
    """For a system prompt: the agent's own skills in full, and a list of those that it can load."""
    if not agent.skills and not can_load(config, agent):
        return []
    sections = [_instructions(config, agent, given) for given in config.skills.given(agent.skills)]
    if can_load(config, agent) and (others := _loadable(config, agent)):
        listing = _lines(others, min(max(LISTING // len(others), SHORTEST), LONGEST))
        if len(others) > MOST_DESCRIBED:
            names = listed((found.name for found in others), MOST_NAMED)
            listing = f"{names}\nBefore you start, call it with no name to learn what each is for."
        sections.append(f"# Skills\nBefore work that one of these covers, load it with `skill`.\n{listing}")
    return sections
