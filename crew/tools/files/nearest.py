"""The place in a file that a failed edit most likely meant."""

import re
from collections import Counter, defaultdict
from difflib import SequenceMatcher

_WORD = re.compile(r"\w+")
_PLACES = 200


def nearest(lines: list[str], old: str) -> range | None:
    """Each word of `old` votes, by its rarity, for where `old` would start. Only the best are compared closely."""
    wanted = old.strip("\n").split("\n")
    offsets: dict[str, list[int]] = defaultdict(list)
    for offset, line in enumerate(wanted[:50]):
        for word in set(_WORD.findall(line[:500])) or {line.strip()}:
            offsets[word].append(offset)
    text = "\n".join(lines)
    votes: Counter[int] = Counter()
    for word in sorted(filter(None, offsets), key=len, reverse=True)[:30]:
        weight = len(word) * 1_000_000 // max(text.count(word), 1)
        at = number = 0
        for _ in range(_PLACES):
            if (found := text.find(word, at)) < 0:
                break
            number += text.count("\n", at, found)
            at = found + 1
            for offset in offsets[word][:3]:
                votes[max(number - offset, 0)] += weight

    def likeness(start: int) -> float:
        there = " ".join(" ".join(lines[start : start + len(wanted)])[:600].split())
        return SequenceMatcher(None, there, " ".join(old[:600].split()), autojunk=False).ratio()

    starts = [start for start, _ in votes.most_common(10)] or range(min(len(lines), _PLACES))
    best = max(starts, key=likeness, default=None)
    if best is None or likeness(best) < 0.4:
        return None
    return range(best, min(best + len(wanted), len(lines)))
