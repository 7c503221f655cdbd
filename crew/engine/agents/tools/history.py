"""Looking into the project's earlier conversations."""

import time

from crew.journal import sessions as stored
from crew.text import clip
from crew.tools.core.base import tool
from crew.tools.core.context import Context

PAGE = 24_000


@tool("none", rare=True)
async def session_list(context: Context, limit: int = 20) -> str:
    """Up to 200 of the project's conversations, newest first: id, time, agent and first words."""
    found = stored.recent(context.conversation.journal, min(max(limit, 1), 200))
    return "\n".join(
        f"{s.id} {time.strftime('%Y-%m-%d %H:%M', time.localtime(s.updated))} {s.agent}"
        f"{' (yours)' * (s.id == context.conversation.id)}: {s.title}"
        for s in found
    )


@tool("none", rare=True)
async def session_search(context: Context, query: str) -> str:
    """The 20 newest messages of other conversations that hold every word of `query`."""
    found = stored.search(context.conversation.journal, query, skip=context.conversation.id)
    return "\n".join(f"{m.session} #{m.message} {m.agent} {m.role}: {m.excerpt}" for m in found) or "No match."


@tool("none", rare=True)
async def session_read(context: Context, session: str, offset: int = 1) -> str:
    """A conversation from message number `offset` on, with long tool output shortened."""
    journal, first = context.conversation.journal, max(offset, 1)
    rows, parts, room = stored.transcript(journal, stored.find(journal, session).id), [], PAGE
    for number, row in enumerate(rows[first - 1 :], first):
        if room <= 0:
            parts.append(f"[{len(rows)} messages in all. Go on with offset {number}.]")
            break
        parts.append(f"#{number} {row.role}: {clip(row.text, 1500 if row.role == 'tool' else 12_000)}")
        room -= len(parts[-1])
    return "\n\n".join(parts) or f"It has only {len(rows)} messages."
