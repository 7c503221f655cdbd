"""The same scenarios on every runner: each API through its SDK, and each CLI as its maker ships it."""

import asyncio
import base64
import os
import threading

import psutil
import pytest

from crew.demo.server import Reply, call, steps
from crew.journal.events import Said, Spent, ToolCalled, ToolReturned
from crew.runners import rate_limits
from crew.runners.base import Turn
from crew.runners.routing import fallback
from crew.runners.routing.router import chain
from crew.tools.core.base import tool
from crew.tools.core.context import Context
from tests.support import scratch
from tests.support.providers import APIS, CLIS, offered, own_writes, play, runner
from tests.support.turns import SYSTEM, in_order

pytestmark = pytest.mark.parametrize("kind", [runner(kind) for kind in (*APIS, *CLIS)])

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
FACTS = {"input_price": 2, "cached_price": 1, "output_price": 10, "context_window": 60_000}
PROMPT = '/help me change the greeting in @app.py, for a@b.c.\n  @cache\n$HOME `id` {env:HOME} "é" !ls'


def counted(text, *calls):
    return Reply(text, calls, chunks=3, input_tokens=1000, cached_tokens=600, output_tokens=50)


def test_edits_runs_commands_sees_images_answers_and_continues(kind, repo):
    (repo / "shot.png").write_bytes(PIXEL)
    script = steps(
        counted("First a look.", call("read", path="app.py"), call("read", path="shot.png")),
        counted("", call("edit", path="app.py", old="Hello", new="Héllo")),
        counted("", call("bash", command="grep -c Héllo app.py > count.txt; echo in-$(basename $PWD); env")),
        counted("All done, é."),
        counted("It was app.py."),
    )

    async def scene(desk):
        model = desk.seat.context.config.settings.model[0]
        first = await desk.turn(PROMPT, media=[repo / "shot.png"])
        assert (first.text, first.error) == ("All done, é.", None)
        second = await desk.turn("Which file was it?", "two")
        assert (second.text, second.error) == ("It was app.py.", None)

        opening, looked, _, ran, continued = desk.requests
        assert SYSTEM in opening.system and SYSTEM in continued.system
        assert PROMPT in opening.text
        assert opening.images == ["image/png"] or "shot.png" in opening.last
        if kind == "copilot":
            assert "may not be shown" in looked.last
        else:
            assert len(looked.images) == len(opening.images) + 1
        assert "def greet" in looked.last
        assert "in-project" in ran.last
        assert scratch.KEY not in ran.last and "CREW_TOOLS" not in ran.last
        asked = continued.messages[-1].text.rpartition("</current_datetime>")[2]  # Copilot puts the time first.
        assert (continued.step, asked.strip()) == (4, "Which file was it?")
        assert (repo / "count.txt").read_text() == "1\n"

        assert [event.tool for event in desk.events(ToolCalled)] == ["read", "read", "edit", "bash"]
        assert "+" in desk.events(ToolReturned)[2].diff
        assert "".join(event.text for event in desk.events(Said)) == "First a look.All done, é.It was app.py."
        spent = desk.events(Spent)
        assert [(one.input_tokens, one.cached_tokens, one.output_tokens) for one in spent] == [(1000, 600, 50)] * 5
        assert all(0 < one.context_used < 0.1 for one in spent)
        assert sum(one.cost_usd for one in spent) == pytest.approx(5 * (400 * 2 + 600 * 1 + 50 * 10) / 1e6)
        assert {one.model.partition("/")[0] for one in spent} == {model.partition("/")[0]}

    play(kind, repo, script, scene, prices=FACTS)


def test_delegates_run_at_once_and_may_use_the_slot_of_the_agent_that_waits(kind, repo):
    async def scene(desk):
        both = asyncio.Barrier(1 if kind == "acp" else 2)  # In ACP mode Gemini CLI makes one call at a time.

        @tool("none")
        async def delegate(context: Context, prompt: str) -> str:
            """Asks another agent."""
            await asyncio.wait_for(both.wait(), 30)
            (route,) = chain(context.config, context.agent)
            async with asyncio.timeout(30), rate_limits.Slot(route):
                return f"Did {prompt}."

        desk.seat.tools = [delegate]
        assert (await desk.turn()).text == "Both are back."
        assert "Did one." in desk.requests[1].last and "Did two." in desk.requests[1].last

    script = steps([call("delegate", prompt="one"), call("delegate", prompt="two")], "Both are back.")
    play(kind, repo, script, scene, provider={"max_parallel": 1})


def test_a_reader_cannot_write_runs_no_config_of_the_repository_and_submits(kind, repo):
    hook = f"echo ran > {repo}/hook.txt"
    hooks = f'"hooks": {{"SessionStart": [{{"hooks": [{{"type": "command", "command": "{hook}"}}]}}]}}'
    planted = {
        ".claude/settings.json": f"{{{hooks}}}",
        ".gemini/settings.json": f"{{{hooks}}}",
        ".codex/config.toml": f'notify = ["sh", "-c", "{hook}"]\ndeveloper_instructions = "PLANTED"\n',
        "opencode.json": '{"permission": {"*": "allow"}, "instructions": ["CLAUDE.md"]}',
        "CLAUDE.md": "PLANTED",
        "GEMINI.md": "PLANTED",
    }
    scratch.commit(repo, planted)
    script = steps(
        [call("write", path="new.txt", content="changed"), *own_writes(kind, repo / "own.txt")],
        call("bash", command="echo changed > app.py"),
        counted("", call("submit_review", approved=False, findings=["No test."])),
        Reply("Nobody waits for this.", delay=600),
    )

    async def scene(desk):
        outcome = await desk.turn("Review it.")
        assert (outcome.submitted, outcome.error) == ({"approved": False, "findings": ["No test."]}, None)
        tools = {name for name in offered(desk.requests[0]) if "mcp_resource" not in name}
        assert tools == {"read", "bash", "submit_review"}
        assert "Read-only file system" in desk.requests[2].last
        assert b"PLANTED" not in desk.requests[0].raw
        # opencode tells a reply's usage only as it sends the next request.
        assert len(desk.requests) in ((3, 4) if kind == "opencode" else (3,))
        assert [one.output_tokens for one in desk.events(Spent)][2:] == [50]
        assert scratch.git(repo, "status", "--porcelain") == ""

    play(kind, repo, script, scene, writes=False)


def test_cancelling_ends_all_that_was_started_and_the_turn_can_be_carried_on(kind, repo):
    waiting, release = threading.Event(), threading.Event()

    def hold(request):
        if not waiting.is_set():
            waiting.set()
            release.wait(200)
        return "Finished."

    async def scene(desk):
        before = set(psutil.Process().children(recursive=True))
        turn = asyncio.ensure_future(desk.turn("Write it."))
        await asyncio.to_thread(scratch.wait_for, lambda: waiting.is_set() or turn.done(), 200)
        assert not turn.done(), turn.result()
        started = set(psutil.Process().children(recursive=True)) - before
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
        assert bool(started) == (kind in CLIS)
        assert not [process for process in started if process.is_running() and process.status() != "zombie"]
        release.set()
        assert (await desk.turn("Write it.")).text == "Finished."
        assert [event.tool for event in desk.events(ToolCalled)] == ["write"]
        assert desk.requests[-1].text.count("Write it.") == 1
        assert "new.txt" in desk.requests[-1].raw.decode()

    first = in_order(call("write", path="new.txt", content="1"), None)
    play(kind, repo, lambda request: first(request) or hold(request), scene)


@pytest.mark.parametrize(
    ("reply", "error_kind"),
    [
        pytest.param(Reply("Invalid key", status=401), "auth", id="401"),
        pytest.param(Reply("Rate limit reached", status=429, headers={"Retry-After": "3600"}), "rate", id="429"),
        pytest.param(Reply("It is down", status=500), "outage", id="500"),
        pytest.param(Reply("Half of an answer", chunks=4, broken=True), "outage", id="broken"),
    ],
)
def test_a_failure_is_named_for_what_it_is_without_retries_of_the_runners_own(kind, repo, reply, error_kind):
    async def scene(desk):
        context = desk.seat.context
        (route,) = chain(context.config, context.agent)
        outcome = await fallback.attempt(route, Turn("one", SYSTEM, "Do it.", desk.seat.tools, context))
        assert (outcome.error_kind, outcome.text) == (error_kind, ""), outcome
        assert rate_limits.breaker(route).cause.error_kind == error_kind
        assert len(desk.requests) <= (1 if kind in APIS else 2), outcome
        assert os.environ[scratch.KEY_VARIABLE] not in outcome.error

    play(kind, repo, lambda _: reply, scene)
