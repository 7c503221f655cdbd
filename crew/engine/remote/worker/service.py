"""The process behind `crew worker`: a cached clone, and a shift for each order that Temporal hands it."""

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
from crew.engine.remote.worker.clone_cache import CloneCache, Visit
from crew.engine.remote.worker.worker_run import WorkerRun
from crew.errors import CrewError, Refused
from crew.journal.display import plural
from crew.runners.routing import router
from crew.text import headline, mask
from crew.tools.core.base import Tool
from crew.workspace import sandbox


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
        self.depot = CloneCache(str(config.settings.workers.git_remote))
        self._exclusive = asyncio.Lock()

    async def handle(self, ticket: JobRef) -> None:
        """What this raises enters Temporal's history, so it is one masked line."""
        if ticket.kind == "roll-call":
            return
        beating = asyncio.ensure_future(_beat())
        try:
            async with self.depot.visit(ticket.run, ticket.order) as visit:
                await self._shift(ticket, visit)
        except Exception as error:
            self._say(f"[{ticket.run}] {mask(str(error) if isinstance(error, CrewError) else traceback.format_exc())}")
            raise ApplicationError(headline(mask(f"On worker {self._name}: {error}"), 500)) from None
        finally:
            await cancel([beating])

    async def _shift(self, ticket: JobRef, visit: Visit) -> None:
        repo, book, folder = visit
        commits, entries = await book.fetch(ticket.log)
        tip = commits[-1]
        start = max(number for number, entry in enumerate(entries) if "order" in entry)
        later = len(entries) - 1 - start
        if "ending" in entries[-1] or commits[start] != ticket.order:
            return  # It is finished already, or a newer order has replaced it.
        order = entries[start]["order"]
        config = protocol.config_under(order, replace(self._config, root=run_inputs.project_in(folder)), self._slots)
        if activity.info().attempt > 1 or tip != ticket.order:  # Whoever had it can add nothing after this.
            previous, tip = tip, await book.write(tip, {"news": [], "rows": []}, [])
            await book.push(ticket.log, tip, previous)
            later += 1
        task = order["attempt"]["job"]["task"] if "attempt" in order else ""
        title = f"[{ticket.run}] {task or order['check'][2] + ' checks'}"
        self._say(f"{title}: {'taken over' if later else 'begun'}")
        send = self._line({"task": task, "log": ticket.log, "order": ticket.order, "rank": later})
        tools = [*self._tools, *tool_proxy.proxies(send)]
        run = WorkerRun(folder, order, state_in(ticket.run, entries, order), config, repo, tools, self._exclusive)
        try:
            ending = await WorkerAttempt(run, book, ticket.log, tip, self._name).work(entries, start, send)
        except asyncio.CancelledError:
            self._say(f"{title}: given up")
            raise
        finally:
            run.journal.db.close()
        self._say(f"{title}: {_ended(ending)}")

    def _line(self, sender: dict[str, Any]) -> tool_proxy.Send:
        """To the coordinator. A shift's `rank` is where it began in the logbook, so a later one has a higher."""
        errand = self._client.get_workflow_handle(str(activity.info().workflow_id))

        async def send(message: dict[str, Any]) -> dict[str, Any] | None:
            with suppress(RPCError, WorkflowQueryFailedError, WorkflowQueryRejectedError, TimeoutError):
                # Not `wait_for`: in Python 3.11 it swallows a cancellation that comes together with the answer.
                async with asyncio.timeout(5):
                    return dict(json.loads(await errand.query(JobWorkflow.report, json.dumps(sender | message))))
            return None

        return send


async def _beat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(0.5)


def _ended(ending: dict[str, Any]) -> str:
    return "finished" if "done" in ending else ending.get("error") or "handed back"


async def serve(
    config: Config, slots: int, name: str | None, say: Callable[[str], None], tools: Sequence[Tool]
) -> None:
    """Work until a signal comes. Tasks in hand are saved then, for another worker to carry on."""
    settings, name = config.settings.workers, name or f"{socket.gethostname()}:{os.getpid()}"
    if config.settings.permissions.shell == "auto" and not sandbox.available():
        raise Refused(
            f"There is no sandbox for agents' commands. {sandbox.problem()} "
            "Or, on a machine where any command may run, pass --allow-shell."
        )
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    cluster = Cluster(settings)
    client = await cluster.connect()
    station = WorkerService(config, client, slots, name, say, tools)
    try:
        await station.depot.check_remote()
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
            async def handle(ticket: JobRef) -> None:
                await station.handle(ticket)

            worker = Worker(
                client,
                task_queue=temporal.queue_for(settings, kind),
                activities=[handle],
                identity=name,
                build_id="crew",
                max_concurrent_activities=slots,
                # Work that goes to a poll of a worker that is cut off waits out a whole silence.
                max_concurrent_activity_task_polls=1,
                max_heartbeat_throttle_interval=timedelta(seconds=1),
            )
            running.append(await stack.enter_async_context(temporal.polling(worker)))
        say(f"Worker {name} is listening on the queue '{settings.task_queue}' with {plural(slots, 'slot')}.")
        await asyncio.wait([told, *running], return_when=asyncio.FIRST_COMPLETED)
        if failed := next((polls.exception() for polls in running if polls.done()), None):
            raise cluster.unreachable(failed.__cause__ or failed)
