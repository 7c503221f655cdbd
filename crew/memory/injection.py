"""What an agent is told of the memories, unasked, at the end of a request."""

import re

from crew.memory.bank import MemoryBank
from crew.memory.ranking import Hit
from crew.memory.store import Memory
from crew.text import sections

BUDGET, TIGHT_BUDGET = 500, 200
TIGHT, FULL = 0.7, 0.85
"""Shares of the context window."""
UNRELATED_RULES = 0.6
"""The share of the budget after which a rule on another matter waits for the learnings on this one."""
BYTES_PER_TOKEN = 3.5
OPENING = "<memory>\nFrom earlier work. The request and the code outrank it."
CLOSING = "</memory>"


def line(hit: Hit) -> str:
    memory = hit.memory
    unnamed = [] if memory.kind == "rule" else memory.other_files
    about = f" ({', '.join(unnamed[:3])})" if unnamed else ""
    doubt = f" (May be out of date: {hit.stale}.)" if hit.stale else ""
    return f"[{memory.id}] {memory.text}{about}{doubt}".replace("</memory", "<\\/memory")


def preferences(bank: MemoryBank, known: str = "") -> str:
    """Every agent gets them, whatever its request says."""
    lines = [f"[{memory.id}] {memory.text}" for memory in bank.preferences()]
    return sections(standing_preferences_of_the_user="\n".join(line for line in lines if line not in known))


def inject(bank: MemoryBank, request: str, used: float = 0.0, known: str = "") -> tuple[str, list[Memory]]:
    """The text to add, and the memories that the agent then has.

    `used` is the share of its window that is filled. What is in `known`, its conversation, is not said again.
    """
    if used >= FULL:
        return "", []
    hits, tight = bank.search(re.sub(r"(?m)^</?\w+>$", "", request), 12), used >= TIGHT
    hits = [hit for hit in hits if hit.memory.kind != "preference"]
    related = [hit for hit in hits if hit.memory.kind == "rule" and not hit.stale]
    others = [hit for hit in bank.rules() if not hit.stale and all(hit.memory.id != r.memory.id for r in related)]
    learnings = [] if tight else [hit for hit in hits if hit not in related]
    budget = (TIGHT_BUDGET if tight else BUDGET) * BYTES_PER_TOKEN
    size, had, told = len(f"\n\n{OPENING}\n{CLOSING}"), dict[str, Memory](), list[Hit]()
    for group, room in ((related, budget), (others, budget * UNRELATED_RULES), (learnings, budget), (others, budget)):
        for hit in group:
            memory, cost = hit.memory, len(line(hit).encode()) + 1
            quoted = any(rule.kind == "rule" and memory.text in rule.text for rule in had.values())
            if memory.id in had or quoted or line(hit) in known:
                had[memory.id] = memory
            elif size + cost <= room:
                had[memory.id], size = memory, size + cost
                told.append(hit)
    told.sort(key=lambda hit: hit.memory.kind != "rule" or bool(hit.stale))
    return "\n".join([OPENING, *map(line, told), CLOSING]) if told else "", list(had.values())
