"""One worker's attempt at one order: it continues from the last checkpoint, works, and writes new ones."""

import asyncio
import json
import re
import time
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from crew.config.settings import Check
from crew.engine.agents.turn import routes_for
from crew.engine.concurrency import cancel
from crew.engine.jobs import Attempt, Job
from crew.engine.remote import protocol
from crew.engine.remote.checkpoints import Checkpoints, Entry, Unreachable
from crew.engine.remote.tool_proxy import Send
from crew.engine.remote.worker.worker_run import ShareSpent, WorkerRun
from crew.errors import CrewError, Stop
from crew.journal import events as ev
from crew.journal.state import RunState, fold
from crew.runners.routing import router
from crew.text import mask
from crew.workspace.snapshots.snapshot import snapshot

CHECKPOINT = 2.0
"""Seconds between two checkpoints, while there is progress."""
BATCH = 256_000
"""The most bytes of events in one report."""
DISCONNECTED_AFTER = 20
"""Seconds after which a coordinator that does not answer is taken to be gone."""


def state_in(run: str, entries: list[Entry], order: dict[str, Any]) -> RunState:
    events: list[ev.Event] = []
    if "attempt" in order:
        job = Job(**order["attempt"]["job"])
        events.append(ev.TaskAdded(job.task, job.task, job.agent, job.prompt, job.session, job.writes))
    events += [ev.KINDS[kind](**fields) for entry in entries for kind, fields in entry.get("events", [])]
    return fold(run, [*events, ev.RunStarted(order["request"])])


class WorkerAttempt:
    def __init__(self, run: WorkerRun, checkpoints: Checkpoints, log: str, tip: str, name: str) -> None:
        self._run, self._checkpoints, self._log, self._tip, self._name = run, checkpoints, log, tip, name
        self._rows: dict[str, int] = {}
        """With the next three, how much the checkpoints have."""
        self._outbox = self._events = self._progress = 0

    async def work(self, entries: list[Entry], start: int, send: Send) -> dict[str, Any]:
        """Execute the order in `entries[start]`. If it is cancelled, it saves how far it got."""
        run = self._run
        try:
            await self._restore(entries, start)
            working = asyncio.ensure_future(self._execute(entries[start]["order"]))
            saving, reporting = asyncio.ensure_future(self._keep_saving()), asyncio.ensure_future(self._report(send))
            try:
                done, _ = await asyncio.wait([working, saving, reporting], return_when=asyncio.FIRST_COMPLETED)
                ending = (working if working.done() else done.pop()).result()
            except asyncio.CancelledError:
                await cancel([working, saving])
                with suppress(CrewError):
                    await self._save()
                raise
            finally:
                await cancel([working, saving, reporting])
            assert ending
            await self._save(ending)
            return ending
        finally:
            await asyncio.gather(*map(run.pool.release, run.pool.owners))

    async def _restore(self, entries: list[Entry], start: int) -> None:
        run = self._run
        self._rows = protocol.store_rows(run.journal, run.id, (row for entry in entries for row in entry["rows"]))
        run.outbox += [event for entry in entries[start + 1 :] for event in entry["news"]]
        self._outbox = len(run.outbox)
        run.received.update(protocol.notes_received(entries[start + 1 :]))
        run.steer(run.steering)
        saved = [entry["worktrees"] for entry in entries if "worktrees" in entry]
        for owner, (base, files) in saved[-1].items() if saved else ():
            await run.pool.rebase(await run.pool.claim(owner, base), base, files)
        if run.task:
            how = "continues" if len(entries) > start + 1 else "is"
            run.queue_event(ev.Notice(f"{run.task} {how} on worker {self._name}.", task=run.task))

    async def _execute(self, order: dict[str, Any]) -> dict[str, Any]:
        run = self._run
        try:
            async with run.cleanup:
                if "check" in order:
                    commit, checks, stage, known_red = order["check"]
                    verdicts = await run.executor.check(commit, [Check(**check) for check in checks], stage, known_red)
                    return {"done": [asdict(verdict) for verdict in verdicts]}
                job = Job(**order["attempt"]["job"])
                job = replace(job, prompt=job.prompt.replace(order["files"], str(run.folder / "files")))
                explicit = "usd" in run.request.settings["budget"]
                for warning in router.preflight(run.config, routes_for(run, job), explicit_budget=explicit):
                    run.warn(warning)
                attempt = Attempt(**order["attempt"] | {"job": job})
                async with run.limiter.hold(run.task):
                    return {"done": asdict(await run.executor.attempt(attempt))}
        except ShareSpent:
            return {"again": True}
        except Stop as stop:
            return {"stop": [mask(str(stop)), stop.status]}
        except CrewError as error:
            return {"error": mask(f"On worker {self._name}: {error}")}

    async def _report(self, send: Send) -> None:
        run, answered = self._run, time.monotonic()
        while True:
            run.urgent.clear()
            batch, size, end = [], 0, run.delivered
            while end < len(run.outbox) and size < BATCH:
                # Text that is too much for one report reaches the journal through a checkpoint, or not at all.
                if len(line := json.dumps(run.outbox[end])) < 4 * BATCH:
                    batch.append(run.outbox[end])
                    size += len(line)
                end += 1
            if reply := await send({"news": batch, "read": run.read}):
                run.delivered, answered = end, time.monotonic()
                run.steer(protocol.Steering(**reply))
            run.connected = time.monotonic() - answered < DISCONNECTED_AFTER
            await asyncio.sleep(0.1 if reply else 1)
            with suppress(TimeoutError):
                async with asyncio.timeout(0.2 if batch else 0.5):
                    await run.urgent.wait()

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(CHECKPOINT)
            if self._run.task and self._run.progress != self._progress:
                with suppress(Unreachable):
                    await self._save(running=True)

    async def _save(self, ending: dict[str, Any] | None = None, *, running: bool = False) -> None:
        run, progress = self._run, self._run.progress
        rows, notes = protocol.rows_of(run, run.state.tasks, self._rows), dict(run.received)
        outbox, events = run.outbox[self._outbox :], [(event.kind, vars(event)) for event in run.own[self._events :]]
        done = (ending or {}).get("done")
        committed = {f"{run.id}/{run.task}": done["commit"]} if isinstance(done, dict) else {}
        trees = {
            owner: (run.pool.base(checkout), committed.get(owner) or await snapshot(run.repo, checkout))
            for owner, checkout in list(run.pool.ready.items())
        }
        if running and run.progress != progress:
            return  # The files may be ahead of the conversation, and the next worker would do that step twice.
        entry: Entry = {"news": outbox, "rows": rows, "events": events, "worktrees": trees, "notes": notes}
        named = re.findall(r'(?<!\\)"([0-9a-f]{40}|[0-9a-f]{64})"', json.dumps([events, trees, ending]))
        commit = await self._checkpoints.write(self._tip, entry | ({"ending": ending} if ending else {}), named)

        async def publish() -> None:
            await self._checkpoints.push(self._log, commit, self._tip)
            self._tip, self._progress = commit, progress
            self._outbox, self._events = self._outbox + len(outbox), self._events + len(events)
            self._rows |= {session: place + 1 for session, _, _, place, _ in rows}

        # A push that is under way cannot be taken back, so what it adds must be known afterwards.
        publishing = asyncio.ensure_future(publish())
        try:
            await asyncio.shield(publishing)
        finally:
            await asyncio.wait([publishing])
