"""Golden rules: what several related learnings become once they have proved themselves."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from crew.memory.store import DAY, Memory, ScopeStore
from crew.memory.terms import is_common, spellings
from crew.text import MASK, headline

MOST_RULES = 5
MEMBERS = 3
PROVEN = "uses >= 10 AND utility > 0.9 AND created <= ? AND rule IS NULL AND kind IN ('note', 'fix')"
AGE = 7 * DAY
ROOM = 480
"""Characters for a rule's members. A rule has to fit the smallest budget."""


def promote(store: ScopeStore, now: float, is_stale: Callable[[Memory], object]) -> list[Memory]:
    """Make what rules can be made, and return them."""
    made = []
    with store.writing():
        proven = [m for m in store.where(f"{PROVEN} ORDER BY utility DESC LIMIT 200", now - AGE) if not is_stale(m)]
        while group := _strongest_group(proven):
            rule, rules = _compose(*group, now), store.rules()
            if len(rules) >= MOST_RULES:
                if rule.utility <= rules[-1].utility:
                    break
                dissolve(store, rules[-1])
            made.append(store.put(rule))
            for member in group[1]:
                member.rule = rule.number
                store.put(member)
            proven = [memory for memory in proven if memory.rule is None]
    return made


def dissolve(store: ScopeStore, rule: Memory, *, rejected: bool = False) -> None:
    """Its members stand alone again, no stronger than it was. Those of a rejected rule must earn their uses anew."""
    with store.writing():
        for member in store.where("rule = ?", rule.number):
            member.rule, member.utility = None, min(member.utility, rule.utility)
            member.uses = 0 if rejected else member.uses
            store.put(member)
        store.delete(rule.number)


def _strongest_group(proven: list[Memory]) -> tuple[str, list[Memory]] | None:
    """Learnings are related if all name one file, or all have one word that is not a common one."""
    groups, names = defaultdict[str, list[Memory]](list), dict[str, str]()
    for memory in proven:
        words = spellings(memory.text.replace(MASK, ""))
        topics = {path: path for path in memory.files} | {term: word for term, word in words if not is_common(term)}
        names = topics | names
        for topic in topics:
            groups[topic].append(memory)
    options = [(names[topic], _fitting(members)) for topic, members in groups.items() if len(members) >= MEMBERS]
    return max(options, key=lambda option: fmean(member.utility for member in option[1]), default=None)


def _fitting(members: list[Memory]) -> list[Memory]:
    count = MEMBERS
    while count < len(members) and sum(len(member.text) + 2 for member in members[: count + 1]) <= ROOM:
        count += 1
    return members[:count]


def _compose(topic: str, members: list[Memory], now: float) -> Memory:
    width = ROOM
    while sum(min(len(member.text), width) for member in members) > ROOM:
        width -= 10
    points = " ".join(f"({n}) {headline(member.text, width)}" for n, member in enumerate(members, 1))
    return Memory(
        f"Always heed these on {headline(topic, 40)}: {points}",
        "rule",
        "crew",
        now,
        now,
        fmean(member.utility for member in members),
        min(member.uses for member in members),
        files={path: sample for member in members for path, sample in member.files.items()},
    )
