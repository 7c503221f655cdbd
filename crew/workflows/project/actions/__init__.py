"""All that a user can do to a project. A button and `crew project action` both call `perform`."""

from typing import Any

from crew.config.documents import Document
from crew.errors import Refused, suggest
from crew.workflows.project.actions import building, steering, talking, tooling
from crew.workflows.project.actions.base import ACTIONS, Done, Payload, Unconfirmed
from crew.workflows.project.store import Store

__all__ = ["ACTIONS", "Done", "Unconfirmed", "building", "find", "parse", "perform", "steering", "talking", "tooling"]


def find(name: str) -> str:
    if (meant := name.strip().lower().replace("_", "-")) not in ACTIONS:
        raise Refused(f"There is no action '{name}'. {suggest(meant, ACTIONS)}")
    return meant


def parse(name: str, given: Any) -> Payload:
    action = ACTIONS[find(name)]
    payload = Document({} if given is None else given, action.name).to(Payload)
    if strays := [key for key in payload.model_fields_set if key not in action.keys]:
        raise Refused(f"{action.name} does not take '{strays[0]}'. It takes: {', '.join(action.keys) or 'nothing'}.")
    if missing := [key for key, needed in action.keys.items() if needed and getattr(payload, key) is None]:
        raise Refused(f"{action.name} needs '{missing[0]}', as in: crew project action {action.example}")
    return payload


def perform(store: Store, name: str, given: Any = None, *, confirmed: bool = False) -> Done:
    """Do it, or raise Refused with nothing changed. Work that it leaves needs a driver: see `lifecycle.needed`."""
    return ACTIONS[find(name)].do(store, parse(name, given), confirmed)
