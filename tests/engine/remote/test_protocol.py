"""A worker's connection to its coordinator."""

import asyncio
from types import SimpleNamespace

from temporalio.testing import ActivityEnvironment

from crew.config.load import load
from crew.engine.remote.worker.service import WorkerService


def test_a_cancellation_that_comes_with_the_answer_is_not_lost(repo):
    """Else the attempt would report for ever, and its task never end."""

    async def scene():
        async def query(*_):
            asyncio.get_running_loop().call_soon(sending.cancel)
            await asyncio.sleep(0)
            return "{}"

        client = SimpleNamespace(get_workflow_handle=lambda _: SimpleNamespace(query=query))
        service = WorkerService(load(repo, {"workers": {"git_remote": str(repo)}}), client, 1, "w1", print)
        sending = asyncio.ensure_future(service._sender({})({}))
        await asyncio.wait([sending])
        return sending.cancelled()

    assert asyncio.run(ActivityEnvironment().run(scene))
