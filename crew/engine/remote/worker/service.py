"""The process behind `crew worker`: a cached clone, and an attempt for each order that Temporal hands it."""

import asyncio
import json
import logging
import os
import signal
import socket
import traceback
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, get_args

from temporalio import activity
from temporalio.client import Client, WorkflowQueryFailedError, WorkflowQueryRejectedError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import Worker

from crew.config.load import Config
from crew.engine.concurrency import cancel
from crew.engine.remote import protocol, run_inputs, temporal, tool_proxy
from crew.engine.remote.checkpoints import Unreachable
from crew.engine.remote.temporal import Cluster, JobRef, JobWorkflow
from crew.engine.remote.worker.attempt import WorkerAttempt, state_in
from crew.engine.remote.worker.clone_cache import CloneCache, RunFiles
from crew.engine.remote.worker.worker_run import WorkerRun
from crew.errors import CrewError, Refused
from crew.journal.display import plural
from crew.runners.routing import router
from crew.text import headline, mask
from crew.tools.core.base import Tool
from crew.workspace import sandbox
from crew.workspace.shell import trial


class WorkerService:
    def __init__(
        self,
        config: Config,
        client: Client,
        slots: int,
        name: str,
        say: Callable[[str], None],
        tools: Sequence[Tool] = (),
    ) -> None:
        self._tools = tools
        self._config, self._client, self._slots, self._name, self._say = config, client, slots, name, say
        self.clones = CloneCache(str(config.settings.workers.git_remote))
        self._exclusive = asyncio.Lock()

    async def handle(self, job_ref: JobRef) -> None:
        """What this raises enters Temporal's history, so it is one masked line."""
        if job_ref.kind == "ping":
            return
        beating = asyncio.ensure_future(_heartbeat())
        try:
            async with self.clones.files_for(job_ref.run, job_ref.order) as files:
                await self._attempt(job_ref, files)
        except Exception as error:
            self._say(f"[{job_ref.run}] {mask(str(error) if isinstance(error, CrewError) else traceback.format_exc())}")
            raise ApplicationError(headline(mask(f"On worker {self._name}: {error}"), 500)) from None
        finally:
            await cancel([beating])

    async def _attempt(self, job_ref: JobRef, files: RunFiles) -> None:
        repo, checkpoints, folder = files
        commits, entries = await checkpoints.fetch(job_ref.log)
        tip = commits[-1]
        start = max(number for number, entry in enumerate(entries) if "order" in entry)
        later = len(entries) - 1 - start
        if "ending" in entries[-1] or commits[start] != job_ref.order:
            return  # It is finished already, or a newer order has replaced it.
        order = entries[start]["order"]
        config = protocol.config_under(order, replace(self._config, root=run_inputs.project_in(folder)), self._slots)
        if activity.info().attempt > 1 or tip != job_ref.order:  # Whoever had it can add nothing after this.
            previous, tip = tip, await checkpoints.write(tip, {"news": [], "rows": []}, [])
            await checkpoints.push(job_ref.log, tip, previous)
            later += 1
        task = order["attempt"]["job"]["task"] if "attempt" in order else ""
        title = f"[{job_ref.run}] {task or order['check'][2] + ' checks'}"
        self._say(f"{title}: {'taken over' if later else 'begun'}")
        send = self._sender({"task": task, "log": job_ref.log, "order": job_ref.order, "rank": later})
        tools = [*self._tools, *tool_proxy.proxies(send)]
        run = WorkerRun(folder, order, state_in(job_ref.run, entries, order), config, repo, tools, self._exclusive)
        try:
            ending = await WorkerAttempt(run, checkpoints, job_ref.log, tip, self._name).work(entries, start, send)
        except asyncio.CancelledError:
            self._say(f"{title}: given up")
            raise
        finally:
            run.journal.db.close()
        self._say(f"{title}: {_ended(ending)}")

    def _sender(self, sender: dict[str, Any]) -> tool_proxy.Send:
        """To the coordinator. An attempt's `rank` is the checkpoint at which it began, so a later one has a higher."""
        handle = self._client.get_workflow_handle(str(activity.info().workflow_id))

        async def send(message: dict[str, Any]) -> dict[str, Any] | None:
            with suppress(RPCError, WorkflowQueryFailedError, WorkflowQueryRejectedError, TimeoutError):
                # Not `wait_for`: in Python 3.11 it swallows a cancellation that comes together with the answer.
                async with asyncio.timeout(5):
                    return dict(json.loads(await handle.query(JobWorkflow.report, json.dumps(sender | message))))
            return None

        return send


async def _heartbeat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(0.5)


def _ended(ending: dict[str, Any]) -> str:
    return "finished" if "done" in ending else ending.get("error") or "handed back"


async def serve(
    config: Config, slots: int, name: str | None, say: Callable[[str], None], tools: Sequence[Tool]
) -> None:
    """Work until a signal comes. Running tasks are saved then, for another worker to carry on."""
    settings, name = config.settings.workers, name or f"{socket.gethostname()}:{os.getpid()}"
    if config.settings.permissions.shell == "auto" and not sandbox.available():
        raise Refused(
            f"There is no sandbox for agents' commands. {sandbox.problem()} "
            "Or, on a machine where any command may run, pass --allow-shell."
        )
    confines = config.settings.permissions.shell != "allow" and sandbox.available()
    if confines and (problem := await trial.problem(config.settings)):
        raise Refused(problem)
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    cluster = Cluster(settings)
    client = await cluster.connect()
    service = WorkerService(config, client, slots, name, say, tools)
    try:
        await service.clones.check_remote()
    except Unreachable as error:
        raise Refused(str(error)) from None
    with suppress(Refused):  # The coordinator may name the model.
        router.warm(router.chain(config, config.agent("cadet")))
    told: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, told.cancel)
    async with AsyncExitStack() as stack:
        running = []
        for kind in get_args(temporal.Kind):

            @activity.defn(name=kind)
            async def handle(job_ref: JobRef) -> None:
                await service.handle(job_ref)

            worker = Worker(
                client,
                task_queue=temporal.queue_for(settings, kind),
                activities=[handle],
                identity=name,
                build_id="crew",
                max_concurrent_activities=slots,
                # Work that goes to a poll of a worker that is cut off waits for the heartbeat timeout.
                max_concurrent_activity_task_polls=1,
                max_heartbeat_throttle_interval=timedelta(seconds=1),
            )
            running.append(await stack.enter_async_context(temporal.polling(worker)))
        say(f"Worker {name} is listening on the queue '{settings.task_queue}' with {plural(slots, 'slot')}.")
        await asyncio.wait([told, *running], return_when=asyncio.FIRST_COMPLETED)
        if failed := next((polls.exception() for polls in running if polls.done()), None):
            raise cluster.unreachable(failed.__cause__ or failed)
