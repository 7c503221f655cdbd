"""The run's limit on working agents."""

import asyncio
import heapq
import itertools
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

RESUMING = 1 << 30
URGENT = RESUMING + 1
"""For the lead, whose answer to the user waits for no slot."""


class Limiter:
    def __init__(self, count: int) -> None:
        self._count = count
        self._holders: set[str] = set()
        self._lent: Counter[str] = Counter()
        self._waiting: list[tuple[int, int, str, asyncio.Future[None]]] = []
        self._order = itertools.count()

    def resize(self, count: int) -> None:
        self._count = count
        self._grant()

    @asynccontextmanager
    async def hold(self, task: str, priority: int = 0) -> AsyncIterator[None]:
        """Wait for a slot. The highest priority gets the next free one."""
        try:
            await self._take(task, priority)
            yield
        finally:
            self._free(task)

    @asynccontextmanager
    async def lend(self, task: str) -> AsyncIterator[None]:
        """Give up the task's slot while it waits for others. Several such waits may overlap."""
        self._lent[task] += 1
        self._free(task)
        try:
            yield
        finally:
            self._lent[task] -= 1
            current = asyncio.current_task()
            if not self._lent[task] and not (current and current.cancelling()):
                await self._take(task, RESUMING)
                if self._lent[task]:
                    self._free(task)

    async def _take(self, task: str, priority: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (-priority, next(self._order), task, turn))
        self._grant()
        await turn

    def _free(self, task: str) -> None:
        self._holders.discard(task)
        self._grant()

    def _grant(self) -> None:
        while self._waiting and (len(self._holders) < self._count or self._waiting[0][0] == -URGENT):
            *_, task, turn = heapq.heappop(self._waiting)
            if not turn.done():
                self._holders.add(task)
                turn.set_result(None)
