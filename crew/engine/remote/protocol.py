"""What a coordinator and a worker tell each other: the order, the agent's events, and the controls sent back."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import crew
from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.config.settings import Settings
from crew.engine.run import Run
from crew.errors import Refused, Stop
from crew.journal import events as ev
from crew.journal.conversations import Conversation, Message
from crew.journal.store import Journal
from crew.text import clip, mask

JOIN = "+"
"""Between a task's id and its delegates' names. No id of a user's has it, so workers need not ask which are free."""

RemoteEvent = tuple[str, int, str, dict[str, Any]]
"""An event for the run's journal: the worker's attempt that it is from, its number there, its kind and its fields."""
Row = tuple[str, str, str, int, list[Any]]
"""A message: its session, task and agent, its place in the session, and itself."""

_PROJECTS = {
    "checks",
    "baseline",
    "workspace",
    "limits",
    "max_attempts",
    "max_parallel",
    "model",
    "models",
    "categories",
    "memory",
}
"""The settings that go with the work. All others are the worker's own."""
_WORKERS_OWN = (
    *(ev.Saved, ev.TurnEnded, ev.MergeRejected, ev.BackgroundStarted, ev.BackgroundRead, ev.BackgroundEnded),
    *(ev.NoteSent, ev.NotesRead, ev.Answered, ev.BaselineFailed),
    *(ev.PlanStarted, ev.TeamMoved, ev.Landed, ev.Verdict, ev.BranchPublished, ev.Changed, ev.Delivered),
)


@dataclass(frozen=True)
class Steering:
    notes: dict[str, list[str]]
    """By task, all that were unread when the order was given, and all since."""
    cancelled: list[str]
    answers: dict[str, str]
    attended: bool
    paused: bool
    halt: str | None
    """Why the budget allows no further request."""
    tokens: float
    usd: float
    """With `tokens`, the attempt's share of what is left: the most that it may spend before it is heard again."""
    delegates: int
    """How many the task and its delegates may start in all."""


def _is_under(task: str, root: str) -> bool:
    return task == root or task.startswith(root + JOIN)


def steering(run: Run, root: str, cancelled: Iterable[str] = ()) -> Steering:
    state, settings, halt = run.state, run.settings, None
    try:
        run.guard()
    except Stop as stop:
        halt = str(stop)
    others = sum(task.parent is not None and not task.id.startswith(root + JOIN) for task in state.tasks.values())
    read = state.tasks[root].held_notes if root else {}
    tasks = (task for task in state.tasks.values() if _is_under(task.id, root))
    return Steering(
        notes={task.id: notes for task in tasks if (notes := [*read.get(task.id, []), *task.notes])},
        cancelled=list(cancelled),
        answers=state.answers,
        attended=run.attended,
        paused=run.paused,
        halt=halt,
        tokens=(settings.budget.tokens - state.usage.tokens) / settings.max_parallel,
        usd=(settings.budget.usd - state.usage.billed_usd) / settings.max_parallel,
        delegates=settings.limits.agents - others,
    )


def order_context(run: Run) -> dict[str, Any]:
    """What every order of this run holds."""
    budget = {"budget": run.request.settings.get("budget", {})}
    request = replace(run.request, prompt="", params={}, settings=budget, attachments=[])
    return {
        "version": crew.__version__,
        "request": asdict(request),
        "settings": run.settings.model_dump(include=_PROJECTS, exclude_unset=True),
        "shell": run.settings.permissions.shell,
        "disabled_tools": run.settings.disabled_tools,
        "agents": {name: agent.model_dump(exclude_defaults=True) for name, agent in run.config.agents.items()},
        "files": str(run.folder / "files"),
        "instructions": mask(run.config.instructions),
        "rules": [(globs, mask(text)) for globs, text in run.config.rules],
    }


def config_under(order: dict[str, Any], own: Config, slots: int) -> Config:
    """The worker's config for one order. An order can narrow what the worker permits, and never widen it."""
    if order["version"] != crew.__version__:
        raise Refused(f"It has crew {crew.__version__} and the coordinator {order['version']}. Install the same.")
    theirs, ours = Settings.model_validate(order["settings"]), own.settings
    shell = max(ours.permissions.shell, order["shell"].replace("auto", "allow"), key="allow auto ask deny".index)
    changes = {name: getattr(theirs, name) for name in _PROJECTS} | {
        "max_parallel": min(slots, theirs.max_parallel),
        "model": theirs.model or ours.model,
        "models": theirs.models | ours.models,
        "categories": ours.categories | theirs.categories,
        "workspace": theirs.workspace.model_copy(update={"copy_": [], "env": ours.workspace.env}),
        "disabled_tools": [*ours.disabled_tools, *order["disabled_tools"]],
        "permissions": ours.permissions.model_copy(update={"shell": shell}),
    }
    agents = {name: Agent.model_construct(**fields) for name, fields in order["agents"].items()}
    told = {"instructions": order["instructions"], "rules": tuple(map(tuple, order.get("rules", ())))}
    return replace(own, settings=ours.model_copy(update=changes), agents=agents, **told)


def is_forwarded(event: ev.Event) -> bool:
    """Whether the run's journal wants it. The rest matters only to whichever worker carries the task on."""
    return not isinstance(event, _WORKERS_OWN)


def redacted(value: Any) -> Any:
    """An event's fields with no secret, and no text longer than anybody would read."""
    if isinstance(value, dict):
        return {key: redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value[:1000]]
    return clip(mask(value), 50_000) if isinstance(value, str) else value


def rows_of(run: Run, tasks: Iterable[str], known: dict[str, int]) -> list[Row]:
    """The tasks' messages, past the number that is `known` of each session."""
    sessions = {run.state.tasks[name].session: run.state.tasks[name] for name in tasks}
    return [
        (session, task.id, task.agent, place, list(message))
        for session, task in sessions.items()
        for place, message in enumerate(Conversation(run.journal, session).messages())
        if place >= known.get(session, 0)
    ]


def store_rows(journal: Journal, run: str, rows: Iterable[Row]) -> dict[str, int]:
    """Add those that the journal lacks. Returns how many each of their sessions has."""
    counts: dict[str, int] = {}
    for session, task, agent, place, message in rows:
        conversation = Conversation(journal, session)
        if session not in counts:
            conversation.claim(run, task, agent)
            counts[session] = len(conversation.messages())
        if place == counts[session]:
            conversation.append(Message(*message))
            counts[session] += 1
    return counts


def notes_received(entries: list[dict[str, Any]]) -> dict[str, int]:
    """By task, how many notes the checkpoints have under one order."""
    return {task: count for entry in entries for task, count in entry.get("notes", {}).items()}
