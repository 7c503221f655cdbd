"""The project's and the user's memories together: adding, finding, judging and forgetting."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from crew import paths
from crew.errors import Refused
from crew.journal import database
from crew.memory import files, rules
from crew.memory.privacy import Scrubber
from crew.memory.ranking import Hit, rank
from crew.memory.store import ALL, DAY, NEUTRAL, Kind, Memory, Scope, ScopeStore
from crew.memory.terms import claim, restates, terms
from crew.text import MASK, headline

LONGEST = 1000
STALE = 0.3
"""What is left of a stale memory's score."""
GAIN, AFTER_FAILURE, AFTER_DISPUTE = 0.2, 0.85, 0.4
PENDING = 30 * DAY
"""How long a task that was given a memory has for its checks to run."""


class MemoryBank:
    """Use it in a `with` block. `tree` is the checkout whose files count, if it is not the project's root."""

    def __init__(self, root: Path, tree: Path | None = None, clock: Callable[[], float] = time.time) -> None:
        self.root, self.tree, self.clock = root, tree or root, clock
        self.stores: dict[Scope, ScopeStore] = {
            "project": ScopeStore(paths.project_state(root) / "memory.db", "project"),
            "user": ScopeStore(paths.state_home() / "memory.db", "user"),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        for store in self.stores.values():
            store.close()
        if database.is_damage(error) and (done := database.repair_opened()):
            raise database.Repaired(" ".join(done))

    def _in(self, scope: Scope | None) -> list[ScopeStore]:
        return [self.stores[scope]] if scope else list(self.stores.values())

    def add(
        self,
        text: str,
        named: Sequence[str] = (),
        *,
        scope: Scope = "project",
        kind: Kind = "note",
        source: str = "user",
        scrub: Scrubber | None = None,
    ) -> tuple[Memory, bool]:
        """The memory as it is stored, and whether it is new."""
        if named and scope == "user":
            raise Refused("The user's memories hold in every project, so they name no files.")
        text = storable(text, scrub or Scrubber(self.root))
        about = files.concerned(self.tree, text, named) if scope == "project" else {}
        return self.merge(Memory(text, kind, source, self.clock(), self.clock(), files=about, scope=scope))

    def merge(self, new: Memory) -> tuple[Memory, bool]:
        """Store a memory that is free of secrets. One that says the same keeps its evidence and the fuller words."""
        store, said = self.stores[new.scope], claim(new.text)
        with store.writing():
            near = store.candidates(store.frequencies(terms(new.text)), 12, postings=300)
            old = next((m for m in near if m.kind != "rule" and restates(said, claim(m.text))), None)
            if old is None:
                return store.put(new), True
            if new.kind == "preference":  # Its words are the user's, and only theirs.
                old.kind, old.text = new.kind, new.text
            elif len(said) > len(claim(old.text)) and (old.kind != "preference" or new.source == "user"):
                old.text = new.text
            if new.source == "user" and new.uses == 0 and new.utility == NEUTRAL:
                old.utility = max(old.utility, NEUTRAL)
            kept = {
                path: sample for path, sample in old.files.items() if not files.staleness(self.tree, {path: sample})
            }
            old.files = dict(list((new.files | kept | new.files).items())[: files.MOST_FILES])
            old.confirmed = max(old.confirmed, new.confirmed)
            return store.put(old), False

    def get(self, name: str, scope: Scope = "project") -> Memory:
        """By its id. A bare number is looked up in `scope`."""
        if parts := re.fullmatch(r"\[?([pu]?)([0-9]{1,15})]?", name.strip().lower()):
            store = self.stores["user" if parts[1] == "u" else "project" if parts[1] else scope]
            if memory := store.get(int(parts[2])):
                return memory
        raise Refused(
            f"There is no memory '{headline(name, 40)}'. Ids look like p12 or u3: `crew memory list` has them."
        )

    def stale(self, memory: Memory) -> str | None:
        return files.staleness(self.tree, memory.files)

    def count(self, scope: Scope | None = None) -> int:
        return sum(store.frequencies([ALL]).get(ALL, 0) for store in self._in(scope))

    def rules(self, scope: Scope | None = None) -> list[Hit]:
        return [Hit(rule, stale=self.stale(rule)) for store in self._in(scope) for rule in store.rules()]

    def preferences(self) -> list[Memory]:
        """The project's and then the user's, newest first."""
        return [memory for store in self._in(None) for memory in store.where("kind = 'preference' ORDER BY 1 DESC")]

    def newest(self, limit: int, scope: Scope | None = None) -> list[Hit]:
        """The rules, and then the newest of the rest."""
        rest = [m for store in self._in(scope) for m in store.where("kind != 'rule' ORDER BY 1 DESC LIMIT ?", limit)]
        rest.sort(key=lambda memory: -memory.created)
        return [*self.rules(scope), *(Hit(memory, stale=self.stale(memory)) for memory in rest[:limit])][:limit]

    def search(self, query: str, limit: int = 10, scope: Scope | None = None, *, floor: bool = True) -> list[Hit]:
        """The best first. Without the floor, also the barely related, the discredited and the half typed."""
        found: list[Hit] = []
        ranked = partial(rank, self._in(scope), query, self.clock(), max(2 * limit, 60))
        for hit in ranked() or ([] if floor else ranked(partial=True)):
            if len(found) >= limit and hit.score <= found[limit - 1].score:
                break  # looking at files takes time, and can only lower a score
            if hit.relevant or not floor:
                stale = self.stale(hit.memory)
                found.append(replace(hit, stale=stale, score=hit.score * (STALE if stale else 1)))
                found.sort(key=lambda hit: -hit.score)
        return found[:limit]

    def forget(self, memory: Memory) -> None:
        """A rule that quotes it goes too."""
        store = self.stores[memory.scope]
        with store.writing():
            if memory.kind == "rule":
                rules.dissolve(store, memory, rejected=True)
            elif rule := store.get(memory.rule or 0):
                rules.dissolve(store, rule)
            store.delete(memory.number)

    def give(self, task: str, memories: Iterable[Memory]) -> None:
        """Note that a task has them, so that its checks count for or against them."""
        sql = "INSERT OR IGNORE INTO given (task, number, at) SELECT ?, number, ? FROM memories WHERE number = ?"
        for memory in memories:
            self.stores[memory.scope].rows(sql, task, self.clock(), memory.number)

    def judge(self, task: str, passed: bool) -> list[Memory]:
        """Move the utility of what the task was given, once. Returns the rules that come of it."""
        made, now = [], self.clock()
        for store in self.stores.values():
            if not store.rows("SELECT 1 FROM given WHERE task = ?", task):
                continue
            with store.writing():
                for memory in store.where("number IN (SELECT number FROM given WHERE task = ? AND NOT disputed)", task):
                    if passed:
                        memory.utility, memory.confirmed = memory.utility + GAIN * (1 - memory.utility), now
                    else:
                        memory.utility *= AFTER_FAILURE
                    memory.uses += 1
                    store.put(memory)
                store.rows("DELETE FROM given WHERE task = ? OR at < ?", task, now - PENDING)
                for rule in store.rules():
                    if rule.utility < NEUTRAL:
                        rules.dissolve(store, rule)
                made += rules.promote(store, now, self.stale)
        return made

    def dispute(self, task: str, name: str) -> Memory:
        """An agent found it wrong. It counts once for each task, and that task's success is then no credit to it."""
        store = self.stores[self.get(name).scope]
        with store.writing():
            memory = self.get(name)
            self.give(task, [memory])
            first = "UPDATE given SET disputed = 1 WHERE task = ? AND number = ? AND NOT disputed RETURNING 1"
            if store.rows(first, task, memory.number):
                memory.utility *= AFTER_DISPUTE
                store.put(memory)
                if rule := memory if memory.kind == "rule" else store.get(memory.rule or 0):
                    rules.dissolve(store, rule)
        return memory


def storable(text: str, scrub: Scrubber) -> str:
    if len(text) > 20 * LONGEST or len(text := scrub(text)) > LONGEST:
        raise Refused(f"A memory has at most {LONGEST} characters. Keep to one fact, in a sentence or two.")
    if not terms(text.replace(MASK, "")):
        raise Refused("There is nothing to remember: the text has no word to find it by, or is all secret or private.")
    return text
