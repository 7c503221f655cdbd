"""Agent files."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from crew.config.fields import AnyCaseEffort, Filled, Models, Name, Names, Section, Word

ALIASES = {"explore": "lookout", "build": "craftsman", "general": "cadet"}
READING_TOOLS = ("read", "grep", "glob", "bash")
WRITING_TOOLS = ("edit", "write")


class AgentFile(Section):
    """A new agent, or the fields to change of an agent with the same name."""

    name: Name = ""
    """What plans and other agents call it. Unset: the file's name."""
    description: Word = ""
    """What other agents see when they choose whom to ask."""
    category: Name | None = None
    """The kind of work that it does, which picks its model."""
    model: Models = []
    """Its model or fallback chain. Comes before `category`."""
    effort: AnyCaseEffort | None = None
    """How hard its model thinks. Unset: as its category says."""
    writes: bool = False
    """Whether it may change files. Unset: only if `tools` names edit or write."""
    tools: Names = []
    """What it may call. Unset: read, grep, glob and bash, and for a writer also edit and write."""
    skills: Names = []
    """Skills that it always has in its prompt."""
    prompt: Filled = ""
    """Its system prompt. A new agent needs one."""
    listed: bool = True
    """Whether other agents are told of it. One that is not can still be used by name."""
    disabled: bool = False
    """Remove the agent."""


class Agent(AgentFile):
    """An agent with all its layers applied."""

    name: Name
    prompt: Filled
