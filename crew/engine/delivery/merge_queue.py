"""Lands finished tasks on a plan's tip in batches, so that the checks run once for all that are waiting."""

import asyncio
from dataclasses import dataclass

from crew.engine.concurrency import cancel
from crew.engine.jobs import AttemptResult, MergeRejection
from crew.engine.run import Run
from crew.engine.verify.checks import Checks
from crew.journal import events as ev
from crew.workspace.git.merge import merge


@dataclass(frozen=True)
class QueuedChange:
    task: str
    base: str
    commit: str
    decision: asyncio.Future[MergeRejection | None]

    def decide(self, rejection: MergeRejection | None) -> None:
        if not self.decision.done():
            self.decision.set_result(rejection)


class MergeQueue:
    def __init__(self, run: Run, key: str, base: str, checks: Checks) -> None:
        self._run, self._key, self._base, self._checks = run, key, base, checks
        self._waiting: list[QueuedChange] = []
        self._draining: asyncio.Future[None] | None = None

    @property
    def head(self) -> str:
        return self._run.state.tips.get(self._key, self._base)

    async def tip(self) -> str:
        return self.head

    async def land(self, task: str, work: AttemptResult) -> MergeRejection | None:
        assert work.base and work.commit
        entry = QueuedChange(task, work.base, work.commit, asyncio.get_running_loop().create_future())
        self._waiting.append(entry)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.ensure_future(self._drain())
        return await entry.decision

    async def aclose(self) -> None:
        await cancel([self._draining] if self._draining else [])

    async def _drain(self) -> None:
        batch: list[QueuedChange] = []
        try:
            await self._checks.gating()
            while self._waiting:
                batch, self._waiting = self._waiting, []
                await self._try(batch)
        except Exception as error:
            for entry in [*batch, *self._waiting]:
                if not entry.decision.done():
                    entry.decision.set_exception(error)
            self._waiting.clear()

    async def _try(self, batch: list[QueuedChange]) -> None:
        repo, candidate, merged = self._run.repo, self.head, list[QueuedChange]()
        for entry in batch:
            if entry.decision.done():
                continue
            if entry.base == candidate:
                candidate = entry.commit
            elif not (result := await merge(repo, candidate, entry.commit)).conflicts:
                candidate = await repo.commit(result.tree, [candidate], f"Task {entry.task}")
            elif merged:
                # What it conflicts with may yet be rejected.
                self._waiting.append(entry)
                continue
            else:
                entry.decide(MergeRejection(candidate, result.tree, result.conflicts))
                continue
            merged.append(entry)
        if not merged:
            return
        candidate, failures = await self._checks.gate(candidate)
        if not failures:
            await repo.keep(f"{self._run.id}/{self._key}/tip", candidate)
            self._run.emit(ev.Landed(self._key, [entry.task for entry in merged], candidate))
            for entry in merged:
                entry.decide(None)
        elif len(merged) == 1:
            problem = "Your change was merged with all that has landed so far, and your files now show that. There, "
            problem += failures
            merged[0].decide(MergeRejection(self.head, await repo.tree_of(candidate), problem=problem))
        else:
            await self._try(merged[: len(merged) // 2])
            await self._try(merged[len(merged) // 2 :])
