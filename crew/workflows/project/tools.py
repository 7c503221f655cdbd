"""The tools of `crew project`. They only hand something in, and the workflow acts on it."""

from typing import Any

from crew.config.fields import Filled, Name, Word
from crew.errors import suggest
from crew.journal.events import MessagePosted
from crew.text import mask
from crew.tools.core.base import Result, ToolError, tool
from crew.tools.core.context import Context
from crew.workflows.project.schemas import Change, QaVerdict, Question, Topic


def _submitted(**what: Any) -> Result:
    return Result("Handed in.", submitted=what)


@tool("none", alone=True)
async def ask_cards(context: Context, message: Word, cards: list[Question], covered: list[Topic] = []) -> Result:  # noqa: B006
    """Put a round of questions to the customer, which ends your turn. `message` is a sentence or two before them."""
    if not 0 < len(cards) <= 8:
        raise ToolError("A round has 1 to 8 cards. With nothing left to ask, call submit_spec.")
    return _submitted(message=message, cards=[card.model_dump() for card in cards], covered=covered)


@tool("none", alone=True)
async def submit_spec(context: Context, title: Word, spec: Filled, assumptions: list[Word]) -> Result:
    """Hand in the whole specification, which ends your turn. crew adds the title and the assumptions to it."""
    return _submitted(title=title, spec=spec, assumptions=assumptions)


@tool("none", alone=True)
async def edit_plan(context: Context, change: Change) -> Result:
    """Hand in the plan, or a change to it, which ends your turn."""
    return _submitted(changes=[change.model_dump()])


@tool("none", alone=True)
async def propose_changes(context: Context, changes: list[Change]) -> Result:
    """Propose change orders, which ends your turn. The customer applies or rejects each on its own."""
    if not changes:
        raise ToolError("Give at least one change. If none is needed, say so in a plain reply.")
    return _submitted(changes=[change.model_dump() for change in changes])


@tool("none", alone=True)
async def submit_qa(context: Context, verdict: QaVerdict) -> Result:
    """Hand in your verdict, which ends your turn."""
    return _submitted(**verdict.model_dump())


@tool("none", alone=True)
async def submit_lessons(context: Context, summary: Filled, lessons: list[Word]) -> Result:
    """Hand in the retrospective, which ends your turn."""
    return _submitted(summary=summary, lessons=lessons)


@tool("none", alone=True)
async def handoff(context: Context, note: Filled) -> Result:
    """End your step as partial, if it is too big to finish well in this conversation. A fresh one goes on in your files
    with only the task and `note`: say what is done, what is left, and what you learned."""
    return _submitted(handoff=note)


@tool("none", alone=True)
async def report_bug(context: Context, to: Name, text: Filled) -> Result:
    """Report a fault in a teammate's merged work that blocks you: where, how to see it, what is right. They fix it, and
    you then go on with their fix in your files."""
    if not context.config.agent(to).writes:
        raise ToolError(f"{to} cannot change files. Name the teammate who owns that code.")
    return _submitted(bug=text, to=context.config.agent(to).name)


@tool("none")
async def post_message(context: Context, to: Name, text: Filled) -> str:
    """Tell a teammate, `cto`, `customer` or `all` something that they need to know. Nobody replies."""
    if to not in (known := {"all", "customer", *context.config.agents}):
        raise ToolError(f"There is nobody called '{to}'. {suggest(to, known)}")
    context.emit(MessagePosted(f"posted/{context.call}", context.agent.name, to, mask(text)))
    return "Posted."
