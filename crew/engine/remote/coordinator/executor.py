"""The Executor that hands attempts and checks to workers, and writes what they report into the run's journal."""

import asyncio
import itertools
import json
import logging
import secrets
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from crew.config.settings import Check
from crew.engine.agents import brief
from crew.engine.agents.prompt import with_attachments
from crew.engine.concurrency import cancel, together
from crew.engine.executor import LocalExecutor
from crew.engine.jobs import Attempt, AttemptResult, CheckResult, Job
from crew.engine.remote import protocol, run_inputs, temporal, tool_proxy
from crew.engine.remote.checkpoints import Checkpoints, Unreachable, log_name
from crew.engine.remote.coordinator.event_ingest import EventIngest
from crew.engine.remote.temporal import Cluster, JobRef, JobWorkflow, Kind
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.errors import CrewError, Stop
from crew.journal import events as ev
from crew.journal.database import transaction
from crew.text import mask
from crew.workspace.checkout import Checkout

QUIET = 3
"""Seconds without a word from any worker, after which crew asks whether there is one."""
_ORDERS: Memo[dict[str, str]] = Memo("order")
"""By log: its latest order's `commit`, `step` and `task`, and once that is over, the log's `tip`."""


class RemoteExecutor:
    remote = True

    def __init__(self, run: Run) -> None:
        self._run, self._settings = run, run.settings.workers
        self._cluster, self._local, self._ingest = Cluster(self._settings), LocalExecutor(run), EventIngest(run)
        self._client: Client | None = None
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._serving = AsyncExitStack()
        self._unavailable: Stop | None = None
        self._uploaded = False
        self._ranks: dict[str, int] = defaultdict(int)
        """By order, that of the latest attempt to report."""
        logging.getLogger("temporalio").setLevel(logging.CRITICAL)
        run.cleanup.push_async_callback(self._close)

    async def turn(self, job: Job, checkout: Checkout) -> AttemptResult:
        return await self._local.turn(job, checkout)

    async def attempt(self, attempt: Attempt) -> AttemptResult:
        job = attempt.job
        if job.lead or job.media:  # The lead acts as the user, and media are files of this machine.
            return await self._local.attempt(attempt)
        parts = with_attachments(self._run, job), *brief.unheard(self._run, job.session, [job.prompt])
        work = {"attempt": asdict(replace(attempt, job=replace(job, prompt=mask("\n\n".join(parts)))))}
        commits = [attempt.base, *filter(None, [attempt.tree])]
        ending = await self._dispatch("attempt", job.task, job.turn, work, commits, job.task)
        return AttemptResult(error=ending["error"]) if "error" in ending else AttemptResult(**ending["done"])

    async def check(self, commit: str, checks: list[Check], stage: str, known_red: list[str]) -> list[CheckResult]:
        work = {"check": [commit, [check.model_dump() for check in checks], stage, known_red]}
        ending = await self._dispatch("check", f"{stage} {log_name(json.dumps(work))}", "", work, [commit])
        if "error" in ending:
            raise CrewError(ending["error"])
        return [CheckResult.from_json(result) for result in ending["done"]]

    async def release(self, task: str, *, save: bool = False) -> None:
        """A worker holds nothing between attempts."""
        await self._local.release(task, save=save)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self._run.repo, str(self._settings.git_remote), self._run.id)

    async def _dispatch(
        self, kind: Kind, subject: str, step: str, work: dict[str, Any], commits: list[str], task: str = ""
    ) -> dict[str, Any]:
        """Have the work done, or find it again if a killed coordinator had ordered it. Returns how it ended."""
        run, log = self._run, log_name(subject)
        job_ref = JobRef(kind, temporal.queue_for(self._settings, kind), run.id, log)
        try:
            client = await self._connect()
            async with self._locks[log]:
                while True:
                    if not (found := self._is_open(log) and self._order(log)["step"] == step):
                        await self._cancel_order(log)
                        await self._submit(log, step, task, work, commits)
                    try:
                        await self._await(client, replace(job_ref, order=self._order(log)["commit"]))
                    except BaseException:
                        with suppress(Unreachable):
                            await self._cancel_order(log)
                        raise
                    ending = await self._collect(log)
                    if "done" in ending or "error" in ending:
                        return ending
                    # What stopped it while nobody was here may have been put right since.
                    if "stop" in ending and not found:
                        raise Stop(*ending["stop"])
                    run.guard()
        except Unreachable as error:
            raise Stop(f"{error}\nPut that right, then `crew resume`.") from None
        except RPCError as error:
            raise self._cluster.unreachable(error) from None
        except WorkflowFailureError as error:
            cause = getattr(error.cause, "cause", None) or error.cause
            raise Stop(f"No worker could finish {subject}: {cause}\nSee the workers' output.") from None

    def _order(self, log: str) -> dict[str, str]:
        return _ORDERS.get(self._run, log) or {}

    def _is_open(self, log: str) -> bool:
        return bool(self._order(log)) and "tip" not in self._order(log)

    async def _submit(self, log: str, step: str, task: str, work: dict[str, Any], commits: list[str]) -> None:
        run = self._run
        async with self._locks["upload"]:
            if self._unavailable:
                raise self._unavailable
            if not self._uploaded:  # once, and not by each of the tasks that start together
                await run_inputs.send(run, self.checkpoints, commits[0])
                self._uploaded = True
        order = protocol.order_context(run) | work | {"steering": asdict(protocol.steering(run, task))}
        entry = {"order": order, "rows": protocol.rows_of(run, [task] if task else [], {})}
        commit = await self.checkpoints.write(self._order(log).get("tip"), entry, commits)
        await self.checkpoints.push(log, commit)
        _ORDERS.set(run, {"commit": commit, "step": step, "task": task}, log)

    async def _await(self, client: Client, job_ref: JobRef) -> None:
        ended = asyncio.ensure_future(self._execute(client, job_ref, self._workflow(job_ref.order)))
        try:
            for second in itertools.count(1):
                if (await asyncio.wait([ended], timeout=1))[0]:
                    break
                if second == QUIET and job_ref.order not in self._ranks:
                    task = self._order(job_ref.log)["task"]
                    self._run.emit(ev.Notice(f"{task or 'A check'} waits for a free worker.", task=task or None))
                await self._ping_workers(client)
            await ended
        finally:
            await cancel([ended])

    async def _execute(self, client: Client, job_ref: JobRef, name: str) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                JobWorkflow.run,
                job_ref,
                id=name,
                task_queue=f"crew-run-{job_ref.run}",
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
                execution_timeout=timedelta(days=8),
                task_timeout=timedelta(seconds=5),
                request_eager_start=True,
            )
        await client.get_workflow_handle(name).result()

    def _workflow(self, order: str) -> str:
        return f"crew-{self._run.id}-{order[:16]}"

    async def _ping_workers(self, client: Client) -> None:
        """Stop if no worker is there. Temporal's list of pollers cannot tell: it keeps the dead and drops the busy."""
        async with self._locks["ping"]:
            if not self._unavailable and time.monotonic() - self._ingest.last_seen > QUIET:
                job_ref = JobRef("ping", temporal.queue_for(self._settings, "ping"), self._run.id)
                try:
                    async with asyncio.timeout(temporal.PING_SECONDS + 10):
                        await self._execute(client, job_ref, self._workflow(secrets.token_hex(8)))
                    self._ingest.last_seen = time.monotonic()
                except (TimeoutError, RPCError) as error:
                    self._unavailable = self._cluster.unreachable(error)
                except WorkflowFailureError:
                    self._unavailable = Stop(
                        f"No worker is listening on the queue '{self._settings.task_queue}' at "
                        f"{self._settings.temporal}. Start one with `crew worker`, then `crew resume`."
                    )
        if self._unavailable:
            raise self._unavailable

    async def _collect(self, log: str) -> dict[str, Any]:
        """Take in what workers wrote under the open order, and close it. Returns its ending, if it has one."""
        run, order = self._run, self._order(log)
        commits, entries = await self.checkpoints.fetch(log)
        tip, entries = commits[-1], entries[commits.index(order["commit"]) + 1 :]
        ending: dict[str, Any] = entries[-1].get("ending", {}) if entries else {}
        with transaction(run.journal.db):
            for entry in entries:
                self._ingest.take(order["task"], entry["news"])
                protocol.store_rows(run.journal, run.id, entry["rows"])
            self._ingest.close(order["task"], protocol.notes_received(entries), finished="done" in ending)
            _ORDERS.set(run, order | {"tip": tip}, log)
        self._ingest.last_seen = time.monotonic() if ending else self._ingest.last_seen
        return ending

    async def _cancel_order(self, log: str) -> None:
        """End the log's open order, if it has one, and keep what was done."""
        if not self._is_open(log):
            return
        with suppress(Stop, RPCError, TimeoutError):
            handle = (await self._connect()).get_workflow_handle(self._workflow(self._order(log)["commit"]))
            with suppress(WorkflowFailureError, TimeoutError):
                async with asyncio.timeout(1 if self._unavailable else temporal.SHUTDOWN_SECONDS):
                    await handle.cancel()
                    await handle.result()
            async with asyncio.timeout(2):
                await handle.terminate()
        await self._collect(log)

    async def _connect(self) -> Client:
        async with self._locks["connect"]:
            if self._unavailable and not self._client:
                raise self._unavailable
            try:
                self._client = self._client or await self._serve(await self._cluster.connect())
            except Stop as stop:
                self._unavailable = stop
                raise
        return self._client

    async def _serve(self, client: Client) -> Client:
        loop, run = asyncio.get_running_loop(), self._run

        def receive(text: str) -> str:
            # Temporal takes a workflow that blocks for two seconds to be stuck.
            return json.dumps(asyncio.run_coroutine_threadsafe(self._receive(json.loads(text)), loop).result(1.5))

        temporal.listeners[run.id] = receive
        worker = Worker(
            client,
            task_queue=f"crew-run-{run.id}",
            workflows=[JobWorkflow],
            workflow_runner=UnsandboxedWorkflowRunner(),
            build_id="crew",
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        await self._serving.enter_async_context(temporal.polling(worker))
        self._ingest.last_seen = time.monotonic()
        for warning in run_inputs.left_behind(run):
            run.warn(warning)
        return client

    async def _receive(self, report: dict[str, Any]) -> dict[str, Any]:
        run, ingest, task, order = self._run, self._ingest, report["task"], report["order"]
        ingest.last_seen = time.monotonic()
        if "call" in report:
            return await tool_proxy.answer(run, *report["call"])
        self._ranks[order] = max(self._ranks[order], report["rank"])
        current = self._is_open(report["log"]) and self._order(report["log"])["commit"] == order
        late = not current or report["rank"] < self._ranks[order]
        if report["news"] or report["read"]:
            with transaction(run.journal.db):
                ingest.take(task, report["news"], late=late)
                ingest.count_notes(task, {} if late else report["read"])
        steering = protocol.steering(run, task, ingest.cancelled(task))
        return asdict(replace(steering, halt="The task has moved on.", notes={}) if late else steering)

    async def _close(self) -> None:
        """This machine has every log whole by now, so a resumed run needs nothing of the remote."""
        run = self._run
        try:
            if self._uploaded or self._client or any(map(self._is_open, _ORDERS.keys(run))):
                await together(*map(self._cancel_order, _ORDERS.keys(run)))
                await self.checkpoints.remove(await self.checkpoints.refs())
        except Unreachable as error:
            if _ORDERS.keys(run):
                run.warn(f"The refs under refs/crew/remote/{run.id} are still on the remote. {error}")
        finally:
            await self._serving.aclose()
            temporal.listeners.pop(run.id, None)
