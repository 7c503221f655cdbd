"""What a tool is: a typed function with a short description."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, create_model

from crew.tools.core.context import Context
from crew.tools.core.schemas import compact

Effect = Literal["none", "reads", "shell", "writes"]
BYTES_PER_TOKEN = 3
"""On the low side, as for code or Chinese, so that a cap in tokens holds."""


class ToolError(Exception):
    """A call that did not work. The message goes to the model and says what to do instead."""


@dataclass(frozen=True)
class Result:
    text: str
    error: bool = False
    diff: str | None = None
    """For people. The model does not get it."""
    media: list[Path] = field(default_factory=list)
    """Images and PDFs for the model to see."""
    changed: list[Path] = field(default_factory=list)
    submitted: Any = None
    """JSON. Anything but None ends the agent's turn, with this as its outcome."""


Function = Callable[..., Awaitable[str | Result]]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    function: Function
    """Takes the Context, then the model's arguments by name."""
    effect: Effect = "reads"
    """On the workspace. A read-only agent gets no tool that `writes`, and `shell` only in a read-only sandbox."""
    repeatable: bool = True
    """Whether a resumed run may make an interrupted call again."""
    rare: bool = False
    """Left out of the prompt until the agent asks for it."""
    max_tokens: int | None = 50_000
    """Longer output is cut, and saved whole to a file. None never cuts."""
    pages: int | None = None
    """For a tool that pages its own output: the most tokens of a page. Its function gets `room`, in bytes."""
    raw_schema: dict[str, Any] | None = None
    """For a tool whose arguments are not its function's signature. They are passed on unchecked."""
    group: str | None = None
    """A further name, which gives or disables all tools that share it."""
    alone: bool = False
    """Never runs beside another call of the same reply, whatever its effect."""
    behind: Sequence["Tool | LazyToolset"] = ()
    """What the gateway leads to."""
    works: Callable[[Any], bool] = lambda context: True
    """Whether it can work in this Context. If not, the model is not told of it, and a call says what is missing."""
    vendor: str | None = None
    """Only this maker's models are told of it. Any may call it."""
    lead_only: Sequence[str] = ()
    """Arguments of which only a lead that writes is told."""

    def permitted(self, context: Context) -> bool:
        return context.shell.usable if self.effect == "shell" else context.writes or self.effect != "writes"

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in parameters
            if not (self.pages and p.name == "room")
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.raw_schema or compact(self.arguments.model_json_schema())


class Offer(NamedTuple):
    """A tool as a model is told of it."""

    name: str
    description: str
    schema: dict[str, Any]


def offers(tools: Sequence[Tool], context: Context, vendor: str | None) -> list[Offer]:
    found = []
    for item in (item for item in tools if item.vendor in (None, vendor) and item.works(context)):
        schema = item.schema
        if item.lead_only and not (context.lead and context.writes):
            schema = schema | {"properties": {k: v for k, v in schema["properties"].items() if k not in item.lead_only}}
        found.append(Offer(item.name, item.description, schema))
    return found


@dataclass(frozen=True)
class LazyToolset:
    """Tools that cost something to list, such as an MCP server's. The gateway names them `toolset.tool`."""

    name: str
    load: Callable[[Context], Awaitable[Sequence[Tool]]]
    """Called for each use, so it caches what is costly. Raises ToolError."""
    hint: str = ""
    """A few words on what it is for. They are in every prompt, so they must not change during a run."""
    given: Literal["with source", "by name", "always"] = "with source"
    """What an agent's file must name for it: its source or itself, itself, or nothing."""
    listed: bool = True
    """False for one that the agent learns of in another way, such as from a skill."""
    read_only: bool = False
    """None of its tools changes anything, so calls may run at once, and again after a crash."""


@dataclass(frozen=True)
class ToolsetSource:
    """Offers toolsets. Like a Tool, it is found by the registry."""

    name: str
    """An agent's file names it for all of its toolsets, or `name:toolset` for one."""
    toolsets: Callable[[Context], Sequence[LazyToolset]]
    """Every toolset that this agent could be given. Quick: it connects to nothing."""


def tool(effect: Effect = "reads", **traits: Any) -> Callable[[Function], Tool]:
    """Makes a Tool of an async function. Its docstring is the description that the model reads."""

    def make(function: Function) -> Tool:
        return Tool(function.__name__, " ".join((function.__doc__ or "").split()), function, effect, **traits)

    return make
