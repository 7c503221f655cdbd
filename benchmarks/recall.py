"""Recall: its time among 100,000 memories, and its quality against plain BM25 on a model-labelled set of queries."""

import itertools
import random
import re
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from benchmarks.harness import Row, show, world
from crew.memory.bank import MemoryBank
from crew.memory.injection import inject
from crew.memory.store import DAY, Memory

DATA = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
MEMORIES = 100_000
TOP = 5
Search = Callable[[str], list[str]]


def invented(count: int) -> Iterator[Memory]:
    """Texts with Zipf's law over 30,000 words. The commonest are the queries' own, so every query has long lists."""
    chance = random.Random(1)
    real = sorted(set(re.findall(r"[a-z]{3,}", str(DATA).lower())))
    chance.shuffle(real)
    words = real + ["".join(chance.choices("bcdfgklmnprtvzaeiou", k=8)) for _ in range(30_000 - len(real))]
    weights = list(itertools.accumulate(1 / place for place in range(1, len(words) + 1)))
    for _ in range(count):
        at = time.time() - chance.uniform(0, 365 * DAY)
        text = " ".join(chance.choices(words, cum_weights=weights, k=chance.randint(8, 30)))
        yield Memory(text, created=at, confirmed=at, utility=chance.uniform(0.2, 1))


def speed() -> list[Row]:
    def milliseconds(query: str) -> float:
        began = time.perf_counter()
        with MemoryBank(place.repo) as bank:
            inject(bank, query)
        return (time.perf_counter() - began) * 1000

    with world() as place:
        with MemoryBank(place.repo) as bank, bank.stores["project"].writing():
            for memory in invented(MEMORIES):
                bank.stores["project"].put(memory)
        queries = [*DATA["tuning"], *DATA["held_out"]]
        times = [statistics.median(milliseconds(query) for _ in range(3)) for query in queries]
        long = statistics.median(milliseconds(" ".join(queries[start:])) for start in range(9))
    note = f"{len(queries)} queries, opening the store each time"
    return [
        Row(f"Recall among {MEMORIES:,} memories, median", statistics.median(times), "ms", 20, note),
        Row("The same, 95th percentile", statistics.quantiles(times, n=20)[-1], "ms", 20),
        Row("The same, for a request of 3,000 characters", long, "ms", 20),
    ]


def plain_bm25(tokenizer: str) -> Search:
    """FTS5's own ranking of the memories that have any word of the query."""
    db = sqlite3.connect(":memory:")
    db.execute(f"CREATE VIRTUAL TABLE memories USING fts5(text, tokenize = '{tokenizer}')")
    db.executemany("INSERT INTO memories VALUES (?)", [(text,) for text in DATA["memories"].values()])

    def search(query: str) -> list[str]:
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        return [text for (text,) in db.execute("SELECT text FROM memories(?) ORDER BY rank LIMIT ?", (words, TOP))]

    return search


def scores(search: Search, part: str) -> dict[str, float]:
    """In per cent."""
    cases = [({DATA["memories"][key] for key in keys}, search(query)) for query, keys in DATA[part].items()]
    right = sum(len(wanted.intersection(got)) for wanted, got in cases)
    shares = {
        "First result is relevant": statistics.fmean(bool(got) and got[0] in wanted for wanted, got in cases if wanted),
        f"Relevant memories found in the top {TOP}": right / sum(len(wanted) for wanted, _ in cases),
        "Results that are relevant": right / sum(len(got) for _, got in cases),
        "Unrelated requests that get nothing": statistics.fmean(not got for wanted, got in cases if not wanted),
    }
    return {name: 100 * share for name, share in shares.items()}


def quality(part: str = "held_out") -> list[Row]:
    """All memories are new and unjudged, so this measures matching and the floor, not recency or utility."""
    with world() as place, MemoryBank(place.repo) as bank:
        for text in DATA["memories"].values():
            bank.add(text)
        own, unfloored = (
            scores(lambda query, floor=floor: [hit.memory.text for hit in bank.search(query, TOP, floor=floor)], part)
            for floor in (True, False)
        )
    others = {"without the floor": unfloored, "plain BM25": scores(plain_bm25("unicode61"), part)}
    others["BM25 with stemming"] = scores(plain_bm25("porter"), part)
    return [
        Row(name, value, "%", note=", ".join(f"{who} {theirs[name]:.0f}%" for who, theirs in others.items()))
        for name, value in own.items()
    ]


def measure() -> list[Row]:
    return quality() + speed()


if __name__ == "__main__":
    show(measure())
