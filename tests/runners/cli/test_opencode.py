"""OpenCode 2, which is installed under the same name as version 1."""

import pytest

from crew.demo.server import Reply, call, steps
from crew.journal.events import Spent
from crew.runners.base import Turn
from crew.runners.routing import fallback
from crew.runners.routing.router import chain
from tests.support.providers import TOOLS, offered, play
from tests.support.turns import SYSTEM

pytestmark = [pytest.mark.slow, pytest.mark.needs("opencode2")]
SECOND = {"command": ["opencode2"]}


def test_it_has_only_crews_tools_from_its_first_request_and_continues(repo):
    async def scene(desk):
        first = await desk.turn()
        assert (first.error, first.text) == (None, "Written.")
        assert (repo / "new.txt").read_text() == "1"
        assert set(offered(desk.requests[0])) == {*TOOLS, "tools", "skill"} and SYSTEM in desk.requests[0].system
        assert sum(event.input_tokens for event in desk.events(Spent)) == 3000
        assert (await desk.turn("Go on.", "two")).text == "Done."

    written = Reply(calls=[call("write", path="new.txt", content="1")], input_tokens=1000)
    play("opencode", repo, steps(written, Reply("Written.", input_tokens=2000), "Done."), scene, provider=SECOND)


@pytest.mark.parametrize(("status", "error_kind"), [(401, "auth"), (429, "rate")])
def test_a_failure_is_named_for_what_it_is_without_a_long_wait(repo, status, error_kind):
    async def scene(desk):
        context = desk.seat.context
        (route,) = chain(context.config, context.agent)
        assert (await fallback.attempt(route, Turn("one", SYSTEM, "Do it.", [], context))).error_kind == error_kind
        assert len(desk.requests) <= 2

    play("opencode", repo, lambda _: Reply("No.", status=status), scene, provider=SECOND)
