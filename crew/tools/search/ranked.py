"""Finding code from a question in plain words. There is no index to build or to go stale: git makes one pass."""

import asyncio
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from crew.tools.core.base import ToolError, tool
from crew.tools.core.context import Context
from crew.tools.files.access import shown
from crew.tools.files.content import excerpt
from crew.tools.files.listing import Scope
from crew.tools.files.read import text_lines
from crew.tools.search.find import git_grep, search_scope
from crew.tools.search.words import stems

CANDIDATES = 60
RESULTS = 8
WINDOW = 8
MAX_FILE_BYTES = 1 << 20
_DEFINITION = re.compile(
    r"\s*(\w+\s+){0,3}(def|class|function|func|fn|struct|interface|enum|trait|type)\s|(const |export )*[\w.-]+\s*[:=]"
)
_SECONDARY = re.compile(
    r"(^|[/_.-])(tests?|specs?|docs?|examples?|fixtures?|vendor|changelog|lock|min)([/_.-]|$)|\.(md|rst|txt|svg|map)$"
)


class RankedFile(NamedTuple):
    score: float
    file: str
    lines: list[tuple[int, str]]


@tool(rare=True, group="code")
async def search(context: Context, query: str, path: str = "") -> str:
    """Find the code that a question in plain words is about, such as "where are retries configured": the 8 best
    files under 1 MB. It matches words and their forms, not meaning, so add the words that the code might use."""
    meanings = stems(query)
    if not meanings:
        raise ToolError("The query has no word to search for. Name what the code does.")
    place = await search_scope(context, path)
    pattern = "|".join(sorted(meanings, key=len, reverse=True))
    found, names = await asyncio.gather(git_grep(place, pattern, "-i", "-o"), place.files())
    hits = await asyncio.to_thread(_rank, place, query.lower(), meanings, pattern, found, names)
    blocks = [
        "\n".join([shown(context, place.top / hit.file), *(f"{n}\t{excerpt(line)}" for n, line in hit.lines)])
        for hit in hits
    ]
    return "\n\n".join(blocks) or "Nothing matches. Try other words."


def _rank(
    place: Scope, query: str, meanings: Mapping[str, tuple[str, float]], pattern: str, found: bytes, names: list[str]
) -> list[RankedFile]:
    """Files by how often they hold the rare words, as in BM25; then the best candidates by their best few lines."""
    counts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row, times in Counter(os.fsdecode(found).split("\n")).items():
        name, _, stem = row.partition("\0")
        if meaning := meanings.get(stem.lower()):
            counts[name][meaning[0]] += times * meaning[1]
    # A stem counts where a word or a camelCase hump begins.
    starts = re.compile(rf"(?:(?<![A-Za-z])|(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z]))(?i:{pattern})")

    def words(text: str) -> dict[str, float]:
        matched = (meanings.get(stem.lower()) for stem in starts.findall(text))
        return dict(sorted(filter(None, matched), key=lambda meaning: meaning[1]))

    anywhere = re.compile(pattern)
    named = {name: words(name) for name in names if anywhere.search(name.lower())}
    spread = Counter(word for each in counts.values() for word in each)
    idf = {word: math.log(1 + len(names) / (spread[word] + 0.5)) for word, _ in meanings.values()}

    def weight_of(weights: Mapping[str, float]) -> float:
        return sum(idf[word] * weight for word, weight in weights.items())

    def path_weight(name: str) -> float:
        secondary = _SECONDARY.search(name.lower())
        return 0.6 if secondary and (secondary[2] or secondary[4])[:3] not in re.findall(r"\b\w{2,3}", query) else 1

    def overall(name: str) -> float:
        held = weight_of({word: count / (count + 2) for word, count in counts.get(name, {}).items()})
        return held + 0.7 * weight_of(named.get(name, {}))

    def line_score(line: str, weights: Mapping[str, float]) -> float:
        """More for a definition, and for words that are joined in one name."""
        joined = max(map(weight_of, map(words, re.findall(r"\w+", line)))) if len(weights) > 1 else weight_of(weights)
        return (weight_of(weights) + joined) / 2 * (2 if _DEFINITION.match(line) else 1)

    def best_part(name: str) -> RankedFile:
        lines = text_lines(place.top / name)
        marked = {n: weights for n, line in enumerate(lines, 1) if (weights := words(line[:300]))}
        single = {n: line_score(lines[n - 1][:300], marked[n]) for n in marked}

        def window(start: int) -> list[int]:
            return [n for n in range(start, start + WINDOW) if n in marked]

        def score(start: int) -> float:
            together = dict(sorted((item for n in window(start) for item in marked[n].items()), key=lambda i: i[1]))
            return weight_of(together) + 0.5 * max(map(single.__getitem__, window(start)))

        start = max(marked, key=score, default=None)
        numbers = sorted(sorted(window(start), key=lambda n: -single[n])[:4]) if start else []
        total = (overall(name) + (score(start) if start else 0)) * path_weight(name)
        return RankedFile(total if start or named.get(name) else 0, name, [(n, lines[n - 1]) for n in numbers])

    def is_source(name: str) -> bool:
        file = place.top / name
        return (
            place.contains(name) and not file.is_symlink() and file.is_file() and file.stat().st_size < MAX_FILE_BYTES
        )

    candidates = sorted(counts | named, key=overall, reverse=True)[: CANDIDATES * 20]
    candidates = sorted(candidates, key=lambda name: -overall(name) * path_weight(name))[:CANDIDATES]
    hits = sorted(map(best_part, filter(is_source, candidates)), key=lambda hit: -hit.score)
    return [hit for hit in hits[:RESULTS] if hit.score > hits[0].score / 3]
