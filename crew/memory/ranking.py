"""Which memories bear on a query, and in what order."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from crew.memory.store import ALL, DAY, Memory, ScopeStore
from crew.memory.terms import compounds, is_common, terms
from crew.text import clip

HALF_LIFE = 60 * DAY
DISCREDITED = 0.25
"""Below this utility a memory is given to no agent."""
FLOOR = 0.5
NEAR_BEST = {"note": 0.6, "fix": 0.4, "rule": 0.4}
"""A relevant memory also has this share of the best one's BM25. crew's own are long, which lowers theirs."""
COMMON_WEIGHT, STRESS = 0.25, 1.5
LONGEST_QUERY = 3000
K1, B, USUAL_LENGTH = 1.2, 0.5, 16


@dataclass
class Hit:
    memory: Memory
    score: float = 0.0
    relevant: bool = False
    """Whether it clears the floor."""
    stale: str | None = None


def rank(stores: Sequence[ScopeStore], query: str, now: float, count: int, *, partial: bool = False) -> list[Hit]:
    """About `count` or more of the memories that share a term with the query, the best first.

    With `partial`, its last word may be only begun.
    """
    if not (stores := [store for store in stores if store.frequencies([ALL])]):
        return []
    query = clip(query, LONGEST_QUERY)
    said = terms(query)
    asked, stressed = set(said), _stressed(said)
    wanted = {ALL, *asked, *compounds(query)}
    if partial and said:
        wanted.update(term for store in stores for term in store.completions(said[-1]))
    found = [store.frequencies(wanted) for store in stores]
    frequencies = sum(map(Counter, found), Counter[str]())
    total = frequencies.pop(ALL, 0)

    # From 1 down, so that one floor suits a store of any size. The 20 keeps a store of three memories from taking a
    # word that all have for a meaningless one.
    rarity = {term: math.log(1 + (total + 20) / held) / math.log(total + 21) for term, held in frequencies.items()}
    weights = {term: _weight(term) * (STRESS if term in stressed else 1) for term in rarity}
    # A longer query must share more with a memory.
    floor = FLOOR * math.sqrt(min(max(sum(map(_weight, asked)), 1), 30))
    specific = not all(map(is_common, asked))
    scored, covered = [], set[str]()
    for store, own in zip(stores, found, strict=True):
        for memory in store.candidates(own, count):
            shared = Counter(term for term in memory.terms if term in weights)
            shared.update(shared.keys() & memory.terms[:4])  # a sentence begins with what it is about
            damping = K1 * (1 - B + B * len(memory.terms) / USUAL_LENGTH)
            parts = {term: weights[term] * times * (K1 + 1) / (times + damping) for term, times in shared.items()}
            bm25 = sum(part * rarity[term] for term, part in parts.items())
            # A subject is no less relevant for having many memories.
            overlap = sum(part * max(rarity[term], 0.5) for term, part in parts.items())
            distinctive = not all(map(is_common, shared)) or len(shared) >= max(len(asked) / 2, 1 + specific)
            in_passing = len(shared) == 1 and memory.kind == "note" and not _is_about(memory, *shared)
            above = asked <= shared.keys() or (distinctive and overlap >= floor and not in_passing)
            uncommon = {term for term in shared if not is_common(term)}
            scored.append((memory, bm25, above and is_credible(memory), uncommon))
            if above and len(uncommon) > 1 and memory.kind != "rule" and is_credible(memory):
                covered |= uncommon
    best = max((bm25 for memory, bm25, *_ in scored if memory.kind != "rule" and is_credible(memory)), default=0)
    hits = []
    for memory, bm25, above, uncommon in scored:
        # Where "rate limiter" has found its memory, one that shares only "rate" is on another matter.
        outdone = bm25 < NEAR_BEST.get(memory.kind, NEAR_BEST["note"]) * best or (
            len(uncommon) == 1 and uncommon <= covered
        )
        hits.append(Hit(memory, bm25 * weight_of_evidence(memory, now), above and not outdone))
    return sorted(hits, key=lambda hit: (-hit.score, -hit.memory.confirmed))


def _is_about(memory: Memory, term: str) -> bool:
    """Whether the term is a note's subject: one that it begins with, repeats, or has in a file's name."""
    return term in memory.terms[:3] or memory.terms.count(term) > 1 or term in terms(" ".join(memory.files))


def _weight(term: str) -> float:
    return COMMON_WEIGHT if is_common(term) else 1.0


def _stressed(said: list[str]) -> set[str]:
    """A request names its subject first, or more than once."""
    return {*said[:6], *(term for term, times in Counter(said).items() if times > 1)}


def is_credible(memory: Memory) -> bool:
    return memory.utility >= DISCREDITED


def weight_of_evidence(memory: Memory, now: float) -> float:
    """1 for a new memory. Age alone can halve it: an old convention is still a convention."""
    recency = math.pow(0.5, max(now - memory.confirmed, 0) / HALF_LIFE)
    return (1 + recency) / 2 * (0.5 + memory.utility)
