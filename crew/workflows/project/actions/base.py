"""What an action is: a short function whose keyword arguments are its payload."""

import inspect
import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from crew.config.fields import Names, Section, Word, lower
from crew.errors import Refused
from crew.text import mask
from crew.workflows.project.state import Project
from crew.workflows.project.store import Store

LONGEST_TEXT = 200_000


def _said(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise ValueError(f"It is over {LONGEST_TEXT:,} characters. Save it in the project, and name the file.")
    return mask(text.removeprefix("\ufeff").replace("\r\n", "\n"))


class Payload(Section):
    text: Annotated[Word, AfterValidator(_said)] | None = None
    id: Annotated[Word, AfterValidator(str.lower)] | None = None
    phase: Word | None = None
    option: Word | None = None
    value: Annotated[bool, BeforeValidator(lower)] | None = None
    all: bool | None = None
    agents: Names | None = None
    url: Word | None = None
    to: Annotated[Word, AfterValidator(str.lower)] | None = None
    patch: dict[str, Any] | None = None


class Unconfirmed(Refused):
    """The message is a question. If the user agrees, perform the action again as confirmed."""


@dataclass(frozen=True)
class Act:
    store: Store
    project: Project
    confirmed: bool

    def confirm(self, question: str) -> None:
        if not self.confirmed:
            raise Unconfirmed(question)


@dataclass(frozen=True)
class Done:
    text: str
    data: dict[str, Any] = field(default_factory=dict)


Function = Callable[..., str | Done]


@dataclass(frozen=True)
class ProjectAction:
    name: str
    help: str
    keys: dict[str, bool]
    """Whether each is needed."""
    function: Function
    slow: bool
    """It waits for something, so it gets the project only to look at, and makes its own changes."""
    aside: bool
    """It sets no work going."""

    @property
    def usage(self) -> str:
        return " ".join(key if needed else f"{key}?" for key, needed in self.keys.items())

    @property
    def example(self) -> str:
        payload = {key: {"value": True, "patch": {"qa_rounds": 2}}.get(key, "…") for key in self.keys if self.keys[key]}
        return f"{self.name} '{json.dumps(payload, ensure_ascii=False)}'"

    def do(self, store: Store, payload: Payload, confirmed: bool) -> Done:
        with nullcontext(store.read()) if self.slow else store.change() as project:
            given = {
                key: getattr(payload, key) for key in payload.model_fields_set if getattr(payload, key) is not None
            }
            done = self.function(Act(store, project, confirmed), **given)
            if not self.slow and not self.aside:
                project.count("action")
        return Done(done) if isinstance(done, str) else done


ACTIONS: dict[str, ProjectAction] = {}


def action(*, slow: bool = False, aside: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _, *parameters = inspect.signature(function).parameters.values()
        keys = {parameter.name: parameter.default is parameter.empty for parameter in parameters}
        name = function.__name__.replace("_", "-")
        ACTIONS[name] = ProjectAction(name, " ".join((function.__doc__ or "").split()), keys, function, slow, aside)
        return function

    return register
