"""Starts each task of a graph the moment that it can start. There are no levels."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from graphlib import TopologicalSorter
from pathlib import PurePosixPath

from crew.config.definitions.graph import remaining_path
from crew.config.definitions.plans import Task
from crew.engine.concurrency import cancel, most_serious
from crew.errors import Stop

RunTask = Callable[[Task, int], Awaitable[bool]]
"""Takes a task and its priority, and says whether it succeeded."""


class Scheduler:
    def __init__(self, tasks: Sequence[Task], work: RunTask) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._work = work
        self._priority = remaining_path(tasks)
        self._files = {task.id: {PurePosixPath(file) for file in task.files} for task in tasks}
        self._graph = TopologicalSorter({task.id: task.depends_on for task in tasks})
        self._graph.prepare()
        self._ready = list(self._graph.get_ready())
        self._busy: set[PurePosixPath] = set()
        self._running: dict[asyncio.Future[bool], str] = {}
        self._ended: asyncio.Queue[asyncio.Future[bool]] = asyncio.Queue()
        self._outcomes: dict[str, bool] = {}

    async def run(self) -> dict[str, bool]:
        """Each task's success. Those that are left out depend on one that failed."""
        stops = []
        try:
            self._start_ready()
            while self._running:
                ended = await self._ended.get()
                name = self._running.pop(ended)
                self._busy -= self._files[name]
                try:
                    self._finish(name, ended.result())
                except Stop as stop:
                    stops.append(stop)
                self._start_ready()
        finally:
            await cancel(self._running)
        if stops:
            raise most_serious(stops)
        return self._outcomes

    def retry(self, name: str) -> None:
        """Run a failed task again, while the graph is still running."""
        if self._running and self._outcomes.get(name) is False:
            del self._outcomes[name]
            self._ready.append(name)
            self._start_ready()

    def _finish(self, name: str, succeeded: bool) -> None:
        self._outcomes[name] = succeeded
        if succeeded:
            self._graph.done(name)
            self._ready += self._graph.get_ready()

    def _start_ready(self) -> None:
        ready, self._ready = sorted(self._ready, key=self._priority.__getitem__, reverse=True), []
        for name in ready:
            if self._busy & self._files[name]:
                self._ready.append(name)
                continue
            self._busy |= self._files[name]
            running = asyncio.ensure_future(self._work(self._tasks[name], self._priority[name]))
            running.add_done_callback(self._ended.put_nowait)
            self._running[running] = name
