"""The driver of a project: it starts each piece of work as it becomes due, and ends the run's process at a gate."""

import asyncio
from collections.abc import Awaitable, Callable

from crew.config.definitions.plans import Task
from crew.engine.concurrency import cancel
from crew.engine.preflight import preflight
from crew.engine.run import POLL_SECONDS, Run
from crew.errors import CrewError, Stop
from crew.workflows.project import approvals, board, configuring, cto, git, interview, phases, retrospective, roles
from crew.workflows.project.next_actions import Lane, Work, due_work, gate
from crew.workflows.project.state import Project
from crew.workflows.project.store import Store


def _approving(approve: Callable[[Store, Project], None], due: Work) -> Callable[[Run, Store], Awaitable[None]]:
    async def work(run: Run, store: Store) -> None:
        with store.change() as project:
            if due_work(project).get("main") == due:
                approve(store, project)

    return work


WORK: dict[Work, Callable[[Run, Store], Awaitable[None]]] = {
    "ceo": interview.answer,
    "cto": cto.answer,
    "approve-spec": _approving(approvals.spec, "approve-spec"),
    "approve-plan": _approving(approvals.plan, "approve-plan"),
    "phase": phases.build,
    "rollback": git.roll_back,
    "retrospective": retrospective.hold,
}


class Manager:
    def __init__(self, run: Run) -> None:
        self.run, self.loaded = run, run.config
        self.store = Store(run.config.root, run.journal, run.id)
        self.working: dict[Lane, tuple[asyncio.Future[None], int]] = {}
        self.halted: dict[Lane, tuple[CrewError | Stop, int]] = {}
        """Each with the number of the user's actions when its work began. One more, and it is tried again."""
        self.pausing = False
        self.seen: Project | None = None
        run.listeners.append(lambda event: board.save_posted(self.store, event))
        run.cleanup.push_async_callback(self.close)

    async def close(self) -> None:
        await cancel(work for work, _ in self.working.values())
        with self.store.change() as project:
            project.listening = False

    async def begin(self) -> None:
        with self.store.change() as project:
            project.paused &= project.called
            project.listening, project.called = True, False
            configuring.apply_flags(project, self.run.request.settings)
            project.rules = configuring.settings(self.loaded, project).project
        self.refresh()
        await preflight(self.run, [Task(id=name, agent=name, prompt=name) for name in roles.HEADS], writes=True)
        await git.prepare(self.run, self.store)

    def refresh(self) -> Project:
        """The project as it is now, with its settings in force."""
        run, project = self.run, self.store.read()
        if project is not self.seen:
            self.seen, config = project, configuring.configured(self.loaded, project)
            if config != run.config:
                run.reconfigure(config)
        return project

    def collect(self) -> None:
        for lane, (work, actions) in list(self.working.items()):
            if work.done():
                del self.working[lane]
                try:
                    work.result()
                except (CrewError, Stop) as error:
                    if not (isinstance(error, Stop) and self.run.paused):
                        self.halted[lane] = error, actions

    def tick(self) -> None:
        run = self.run
        self.collect()
        if run.paused and not self.pausing:  # by `crew pause`
            with self.store.change() as project:
                project.paused = True
        project = self.refresh()
        run.paused = self.pausing = project.paused and "main" in self.working
        board.forward(run, project)
        actions = project.counts.get("action", 0) + len(run.state.answers)
        self.halted = {lane: halt for lane, halt in self.halted.items() if halt[1] == actions}
        for lane, work in due_work(project).items():
            if lane not in (*self.working, *self.halted) and not run.paused:
                self.working[lane] = asyncio.ensure_future(WORK[work](run, self.store)), actions

    def leave(self) -> bool:
        """Stop listening, unless an action came at the last moment."""
        with self.store.change() as project:
            project.listening = project != self.seen
        return not project.listening


async def work(run: Run) -> str:
    manager = Manager(run)
    await manager.begin()
    while True:
        manager.tick()
        if manager.working:
            running = [work for work, _ in manager.working.values()]
            await asyncio.wait(running, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        elif manager.leave():
            break
    for error, _ in manager.halted.values():
        raise error
    project = manager.store.read()
    if waiting := gate(project):
        raise Stop(
            f"{waiting[0]} Go on with: crew project action {waiting[1]}", "stopped" if project.paused else "waiting"
        )
    return retrospective.closing(project)
