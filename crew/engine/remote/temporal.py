"""crew's use of Temporal: the connection, the queues and the one workflow."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Literal

from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig
from temporalio.worker import Worker

from crew.config.settings import Workers
from crew.errors import Refused, Stop
from crew.text import headline, mask, remember_secret

Kind = Literal["attempt", "check", "ping"]
"""Each has a queue of its own, so that a worker whose agents are all busy still runs checks and answers."""

HEARTBEAT_TIMEOUT = 15
"""Seconds without a heartbeat after which a worker's task goes to another."""
SHUTDOWN_SECONDS = 8
"""Seconds that a worker gets to save its work when it is stopped."""
PING_SECONDS = 12
"""Seconds in which some worker must answer."""
TRIES = 8

listeners: dict[str, Callable[[str], str]] = {}
"""By run: what answers its workers in this process. It is called in a thread."""


@dataclass(frozen=True)
class JobRef:
    """All that Temporal's history holds of a piece of work."""

    kind: Kind
    queue: str
    run: str
    log: str = ""
    order: str = ""


def queue_for(settings: Workers, kind: Kind) -> str:
    return settings.task_queue if kind == "attempt" else f"{settings.task_queue}-{kind}"


@workflow.defn(name="crew", sandboxed=False)
class JobWorkflow:
    """It runs in the coordinator, on a queue of the run's own, so that a query from a worker reaches that process."""

    @workflow.init
    def __init__(self, job_ref: JobRef) -> None:
        self._run = job_ref.run

    @workflow.run
    async def run(self, job_ref: JobRef) -> None:
        ping = job_ref.kind == "ping"
        await workflow.execute_activity(
            job_ref.kind,
            job_ref,
            task_queue=job_ref.queue,
            schedule_to_close_timeout=timedelta(seconds=PING_SECONDS) if ping else timedelta(days=7),
            heartbeat_timeout=timedelta(seconds=PING_SECONDS / 4 if ping else HEARTBEAT_TIMEOUT),
            retry_policy=RetryPolicy(timedelta(seconds=0.2), 2, timedelta(seconds=5), maximum_attempts=TRIES),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.query
    def report(self, message: str) -> str:
        return listeners[self._run](message)


class Cluster:
    """The settings, checked before anything is spent."""

    def __init__(self, settings: Workers) -> None:
        self._settings, self._key = settings, None
        if name := settings.api_key_env:
            if not (key := os.environ.get(name, "").strip()):
                raise Refused(f"{name} is not set. Export Temporal's API key in it, or remove `workers.api_key_env`.")
            remember_secret(key)
            self._key = key
        self._tls = None
        if tls := settings.tls:
            self._tls = TLSConfig(
                server_root_ca_cert=_pem("ca", tls.ca),
                client_cert=_pem("cert", tls.cert),
                client_private_key=_pem("key", tls.key),
            )

    async def connect(self) -> Client:
        address = str(self._settings.temporal)
        try:
            async with asyncio.timeout(20):
                client = await Client.connect(
                    address,
                    namespace=self._settings.namespace,
                    api_key=self._key,
                    tls=self._tls or bool(self._key),  # a key never goes out in the clear
                    runtime=Runtime(telemetry=TelemetryConfig(logging=None)),
                )
                await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
        except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
            raise self.unreachable(error) from None
        return client

    def unreachable(self, error: BaseException) -> Stop:
        said = re.search(r'Os \{.*?message: "([^"]+)"', str(error))  # within a dump of the SDK's Rust error
        cause = said[1] if said else headline(mask(str(error)), 400) or "no answer"
        return Stop(
            f"Temporal at {self._settings.temporal} cannot be used: {cause}\n"
            "Start it, or put the `workers` settings right, and try again."
        )


@asynccontextmanager
async def polling(worker: Worker) -> AsyncIterator[asyncio.Future[None]]:
    """Yields what ends only if Temporal turns the worker away for good."""
    running = asyncio.ensure_future(worker.run())
    try:
        yield running
    finally:
        # With Temporal gone, the SDK would wait for it.
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_SECONDS):
                await worker.shutdown()


def _pem(name: str, path: str | None) -> bytes | None:
    try:
        return Path(path).expanduser().read_bytes() if path else None
    except OSError as error:
        raise Refused(f"`workers.tls.{name}`: cannot read {path}: {error.strerror}.") from None
