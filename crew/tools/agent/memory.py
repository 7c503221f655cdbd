"""An agent's way to the memory that all agents share."""

from crew.journal.events import TaskAdded
from crew.memory.bank import MemoryBank
from crew.memory.injection import line
from crew.memory.privacy import Scrubber
from crew.memory.ranking import is_credible
from crew.memory.store import Kind
from crew.tools.core.base import tool
from crew.tools.core.context import Context


def _bank(context: Context) -> MemoryBank:
    return MemoryBank(context.config.root, context.checkout.path)


def scrubber(context: Context) -> Scrubber:
    said = [row.text for row in context.conversation.messages() if row.role in ("user", "tool")]
    said += [task.prompt for task in context.conversation.journal.of_kind(context.run, TaskAdded)]
    return Scrubber(context.config.root, said)


@tool("none", group="memory")
async def remember(context: Context, text: str, files: list[str] | None = None, preference: bool = False) -> str:
    """Save for later runs one convention, decision or pitfall that cost effort to learn, as a sentence that stands
    alone. Not progress, nor what the code plainly shows. A `preference` is one that the user stated for all future
    work: every later agent is given it."""
    with _bank(context) as bank:
        source = f"{context.agent.name}, run {context.run}"
        kind: Kind = "preference" if preference and context.lead else "note"  # Only the lead hears the user first hand.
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
