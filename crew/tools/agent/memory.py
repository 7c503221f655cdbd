"""An agent's way to the memory that all agents share."""

import re

from crew.journal import sessions
from crew.journal.events import Amended, RunStarted, TaskAdded
from crew.memory.bank import MemoryBank
from crew.memory.injection import line
from crew.memory.privacy import Scrubber
from crew.memory.ranking import is_credible
from crew.memory.store import Kind
from crew.tools.core.base import ToolError, tool
from crew.tools.core.context import Context


def _bank(context: Context) -> MemoryBank:
    return MemoryBank(context.config.root, context.checkout.path)


def scrubber(context: Context) -> Scrubber:
    said = [row.text for row in context.conversation.messages() if row.role in ("user", "tool")]
    said += [task.prompt for task in context.conversation.journal.of_kind(context.run, TaskAdded)]
    return Scrubber(context.config.root, said)


def _is_users_word(context: Context, text: str) -> bool:
    """Text in a file or from another agent must not become a standing order."""
    journal = context.conversation.journal
    tasks = journal.of_kind(context.run, TaskAdded)
    if not any(task.task == context.task and sessions.is_lead(task.key) for task in tasks):
        return False
    runs = sessions.runs_of(journal, next(task.session for task in tasks if task.task == context.task))
    said = [each.request["prompt"] for run in runs for each in journal.of_kind(run, RunStarted)]
    said += [each.text for run in runs for each in journal.of_kind(run, Amended)]
    return any(f" {_words(text)} " in f" {_words(each)} " for each in said)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


@tool("none", group="memory")
async def remember(context: Context, text: str, files: list[str] | None = None, preference: bool = False) -> str:
    """Save for later runs one convention, decision or pitfall that cost effort to learn, as a sentence that stands
    alone. Not progress, nor what the code plainly shows. A `preference` is one that the user stated for all future
    work, quoted in their words: every later agent is given it."""
    if preference and not _is_users_word(context, text):
        raise ToolError("Not saved: a `preference` is one passage of what the user said to you, word for word.")
    with _bank(context) as bank:
        source = f"{context.agent.name}, run {context.run}"
        kind: Kind = "preference" if preference else "note"
        memory, new = bank.add(text, files or [], kind=kind, source=source, scrub=scrubber(context))
    return f"{'Saved as' if new else 'Known already as'} [{memory.id}] {memory.text}"


@tool("none", group="memory")
async def recall(context: Context, query: str) -> str:
    """Search what earlier runs learned, by keywords. Gives the 8 best."""
    with _bank(context) as bank:
        hits = bank.search(query, 8)
        bank.give(f"{context.run}/{context.task}", [hit.memory for hit in hits])
        if not hits and (weak := [hit for hit in bank.search(query, 3, floor=False) if is_credible(hit.memory)]):
            return "\n".join(["Only weak matches:", *map(line, weak)])
    return "\n".join(map(line, hits)) or "Nothing is remembered about that."


@tool("none", group="memory", rare=True)
async def mark_memory_wrong(context: Context, id: str) -> str:
    """Report that a memory, such as p12, is contradicted by what you have seen. Not for one that is merely of no use
    to your task."""
    with _bank(context) as bank:
        memory = bank.dispute(f"{context.run}/{context.task}", id)
    return f"{memory.id} is marked as wrong. If you know what is right, `remember` that."
