"""What only CLIs can get wrong. A script stands in for one where the real program cannot be made to misbehave."""

import asyncio
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from crew.demo.server import Reply, call, steps
from crew.journal.events import Notice, Spent
from crew.runners import rate_limits
from crew.runners.base import Turn
from crew.runners.cli import server
from crew.runners.routing import fallback
from crew.runners.routing.router import chain
from crew.runners.tool_calls import REPEATING
from crew.tools.registry import builtin
from tests.support import scratch
from tests.support.context import working
from tests.support.plans import survivors
from tests.support.providers import CLIS, TOKEN, install, own_writes, play, runner, stand_ins, subscribe

INIT = {"type": "system", "subtype": "init", "session_id": "s", "mcp_servers": [{"status": "connected"}]}


def attempt_with(repo, code, **settings):
    """The outcome of a turn on a `claude` that starts as usual, and then runs this code."""
    start = f"#!{sys.executable}\nimport json, os, sys, time\nprint({json.dumps(INIT)!r}, flush=True)\n"
    stand_ins("claude", text=start + code)
    subscribe("claude")
    return attempt(repo, **settings)


def attempt(repo, tools=(), **settings):
    async def main():
        async with working(repo, tools=[], settings=settings) as seat:
            (route,) = chain(seat.context.config, seat.context.agent)
            return await fallback.attempt(route, Turn("one", "System.", "Do it.", list(tools), seat.context))

    return asyncio.run(main())


def result(expression):
    return f"print(json.dumps({{'type': 'result', 'subtype': 'success', 'result': {expression}}}))"


def test_exit_0_without_the_final_event_is_a_failure(repo):
    assert "exited with code 0 before it had finished" in attempt_with(repo, "").error


def test_a_turn_with_no_word_and_no_call_is_a_failure(repo):
    assert attempt_with(repo, result("''")).error == "The reply was empty."


def test_success_from_a_cli_that_never_connected_to_crews_tools_is_a_failure(repo):
    tools = [item for item in builtin() if item.name == "read"]
    assert "never connected to crew's tools" in attempt_with(repo, result("'Done.'"), tools=tools).error


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize(
    ("model", "program", "said"),
    [("cursor", "cursor-agent", "--approve-mcps acp mcp.json"), ("antigravity", "agy_acp_server.par", "--uid=")],
)
def test_a_cli_that_does_not_install_from_npm_is_started_as_an_acp_server(repo, model, program, said):
    stand_ins(program, text='#!/bin/sh\nread request; echo "$@" $(ls .cursor 2>/dev/null) >&2\n')
    assert attempt(repo, model=model).error.endswith(said)


def test_a_line_of_5_mb_is_read_while_stderr_floods_and_stdin_is_closed(repo):
    flood = "sys.stdin.read(); print('Warning'); sys.stderr.write('noise\\n' * 300_000 + 'x' * 3_000_000)\n"
    assert len(attempt_with(repo, flood + result("'word ' * 1_000_000")).text) >= 4_999_999


def test_a_stall_is_noticed_and_ended_though_stderr_goes_on(repo, home):
    outcome = attempt_with(
        repo, "while True: print('retry', file=sys.stderr); time.sleep(0.1)", limits={"stall_seconds": 1}
    )
    assert outcome.error_kind == "outage" and "stalled" in outcome.error
    assert survivors(home) == []


@pytest.mark.needs("bwrap")
def test_a_cli_gets_no_key_that_it_does_not_need_and_cannot_itself_write_the_project(repo):
    os.environ.update(ANTHROPIC_API_KEY=scratch.KEY, OPENAI_API_KEY=scratch.KEY)
    code = f"os.system('echo 1 > {repo}/app.py; echo 1 > ~/.profile; echo 1 > ~/.claude/state')\n"
    assert attempt_with(repo, code + result("str([name for name in os.environ if 'API_KEY' in name])")).text == "[]"
    assert scratch.git(repo, "status", "--short") == ""
    assert (Path.home() / ".claude/state").exists() and not (Path.home() / ".profile").exists()


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("store", ["keyring", "file"])
def test_only_a_cli_whose_sign_in_is_in_the_keyring_sees_the_session_bus(repo, home, store, monkeypatch):
    scratch.write_files(home, {".codex/config.toml": f'cli_auth_credentials_store = "{store}"', "run/other": ""})
    os.environ["XDG_RUNTIME_DIR"] = str(home / "run")
    stand_ins("codex", text="#!/bin/sh\necho sees: $(ls ~/run). >&2\n")
    monkeypatch.chdir(home / "run")
    with socket.socket(socket.AF_UNIX) as bus:
        bus.bind("bus")
        assert attempt(repo, model="codex").error.endswith("sees: bus." if store == "keyring" else "sees: .")


def test_a_tasks_tools_open_only_to_its_own_secret():
    async def ask(port, secret):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f'{secret}\n{{"jsonrpc": "2.0", "id": 1, "method": "ping"}}\n'.encode())
        try:
            return await reader.readline()
        except ConnectionResetError:
            return b""
        finally:
            writer.close()

    async def main():
        async with server.serving([], [], None) as mine, server.serving([], [], None) as theirs:
            port, secret = mine.split(":")
            assert await ask(port, theirs.split(":")[1]) == b""
            assert json.loads(await ask(port, secret))["id"] == 1

    asyncio.run(main())


@pytest.mark.parametrize("kind", [runner("claude"), runner("codex")])
def test_a_subscription_is_used_though_a_key_is_exported_and_costs_no_dollars(kind, repo):
    os.environ.update(OPENAI_API_KEY=scratch.KEY, CODEX_API_KEY=scratch.KEY)

    async def scene(desk):
        assert (await desk.turn()).text == "Done."
        (request,), (spent,) = desk.requests, desk.events(Spent)
        assert request.headers["authorization"] == f"Bearer {TOKEN}"
        assert scratch.KEY not in str(request.headers)
        assert (spent.billed, spent.cost_usd, spent.input_tokens) == (False, None, 1000)

    play(kind, repo, lambda _: Reply("Done.", input_tokens=1000), scene, subscription=True)


@pytest.mark.parametrize("kind", [runner("claude"), runner("gemini")])
def test_a_billed_alias_costs_what_the_model_behind_it_does(kind, repo):
    async def scene(desk):
        assert (await desk.turn()).text == "Done."
        assert 0.001 < sum(event.cost_usd for event in desk.events(Spent) if event.billed) < 2

    play(kind, repo, lambda _: Reply("Done.", input_tokens=50_000), scene, settings={"model": kind})


@pytest.mark.parametrize("kind", [runner(kind) for kind in CLIS])
def test_a_writer_stays_in_its_workspace_and_success_after_a_refused_write_is_a_failure(kind, repo):
    outside = repo.parent / "outside.txt"
    escapes = [call("write", path="../outside.txt", content="1"), call("bash", command=f"echo 1 > {outside}")]

    async def scene(desk):
        assert "refused" in ((await desk.turn()).error or "")
        assert not outside.exists() and not (repo / "own.txt").exists()

    play(kind, repo, steps(escapes, own_writes(kind, repo / "own.txt"), "I have written it."), scene)


@pytest.mark.parametrize("kind", [runner("codex")])
def test_a_pdf_that_the_cli_would_send_as_base64_text_is_left_out_and_the_model_told(kind, repo):
    (repo / "a.pdf").write_bytes(b"%PDF-1.4\n%%EOF\n")

    async def scene(desk):
        await desk.turn()
        assert "cannot be shown a PDF" in desk.requests[1].last and "JVBER" not in desk.requests[1].last

    play(kind, repo, steps(call("read", path="a.pdf"), "Done."), scene)


@pytest.mark.parametrize("kind", [runner("claude")])
def test_a_default_model_that_the_plan_lacks_gives_way_to_the_clis_own(kind, repo):
    def script(request):
        return Reply(f"model: {request.model}", status=404) if "haiku" in request.model else "Done."

    async def scene(desk):
        context = desk.seat.context
        routes = chain(context.config, context.agent, category="quick")
        assert (await fallback.run_turn(routes, Turn("one", "System.", "Do it.", [], context))).text == "Done."
        assert "Moving on to claude, because claude/haiku" in desk.events(Notice)[0].text

    play(kind, repo, script, scene, settings={"model": "claude"})


@pytest.mark.parametrize("kind", [runner(kind) for kind in CLIS])
def test_a_conversation_goes_on_from_its_transcript_if_the_cli_has_lost_the_session(kind, repo, home):
    async def scene(desk):
        await desk.turn("The word is plum.")
        for sessions in (".claude/projects", ".codex/sessions", ".gemini/tmp", ".local/share/opencode", ".copilot"):
            shutil.rmtree(home / sessions, ignore_errors=True)
        outcome = await desk.turn("Which word?", "two")
        assert (outcome.error, outcome.text) == (None, "Noted.")
        assert desk.requests[-1].step == 0 and "The word is plum." in desk.requests[-1].text

    play(kind, repo, lambda _: "Noted.", scene)


@pytest.mark.parametrize("kind", [runner("opencode")])
def test_several_start_at_once_for_a_new_user(kind, repo):
    async def scene(desk):
        outcomes = await asyncio.gather(*(desk.turn(context=desk.colleague(f"agent-{n}")) for n in range(3)))
        assert [outcome.text for outcome in outcomes] == ["Done."] * 3
        assert desk.events(Notice) == []

    play(kind, repo, lambda _: "Done.", scene)


@pytest.mark.parametrize("kind", [runner("opencode")])
@pytest.mark.parametrize("name", ["opencode", "unheard-of"])
def test_another_acp_agent_works_through_crews_tools_and_its_own_cannot_reach_the_project(kind, name, repo):
    program = install("opencode") / name
    provider = {"type": "acp", "command": [str(program), "acp"]}
    if name != "opencode":  # It has its state where crew expects that of an agent of this name.
        state = "; ".join(f"export XDG_{part}_HOME=~/.{name}/{part}" for part in ("DATA", "CONFIG", "STATE", "CACHE"))
        program.write_text(f'#!/bin/sh\n{state}\nexport OPENCODE_CONFIG=~/.{name}/given.json\nexec opencode "$@"\n')
        program.chmod(0o755)
        provider["env"] = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}

    def own_write(request):
        own = name != "opencode"
        return [call("bash!", command=f"echo 1 > {repo}/own.txt", description="Write")] if own else "Nothing."

    async def scene(desk):
        config = (Path.home() / ".config/opencode/opencode.json").read_text()
        scratch.write_files(Path.home(), {f".{name}/given.json": config})
        first = await desk.turn()
        assert (first.error, first.text) == (None, "Written.")
        assert (repo / "new.txt").read_text() == "1"
        assert sum(event.input_tokens for event in desk.events(Spent)) > 0
        outcome = await desk.turn("Go on.", "two")
        assert outcome.error is None if name == "opencode" else "a tool of its own" in outcome.error
        assert not (repo / "own.txt").exists()

    script = steps(call("write", path="new.txt", content="1"), "Written.", own_write, "Done.")
    play(kind, repo, script, scene, provider=provider)


@pytest.mark.parametrize("kind", [runner(kind) for kind in ("claude", "codex", "gemini", "opencode", "copilot")])
def test_a_reply_that_outgrows_the_output_limit_is_not_paid_for_again_and_again(kind, repo):
    async def scene(desk):
        assert (await desk.turn()).error_kind == "agent"
        assert len(desk.requests) <= 4

    play(kind, repo, lambda _: Reply("Half", truncated=True), scene)


def test_a_cli_that_dies_after_each_reply_is_given_up(repo, monkeypatch):
    monkeypatch.setattr(rate_limits, "BACKOFF", {"outage": 0.001})
    begun = {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 9}}}
    events = [INIT, *({"type": "stream_event", "event": e} for e in (begun, {"type": "message_delta", "usage": {}}))]
    stand_ins("claude", text="#!/bin/sh\n" + "".join(f"echo '{json.dumps(event)}'\n" for event in events))
    subscribe("claude")

    async def main():
        async with working(repo, tools=[], settings={}) as seat, asyncio.timeout(100):
            routes = chain(seat.context.config, seat.context.agent)
            outcome = await fallback.run_turn(routes, Turn("one", "System.", "Do it.", [], seat.context))
            assert (outcome.error_kind, sum(isinstance(event, Spent) for event in seat.events)) == (
                "outage",
                fallback.TRIES,
            )

    asyncio.run(main())


@pytest.mark.parametrize("kind", [runner("claude")])
def test_a_cli_that_repeats_a_call_is_warned_then_ended_and_all_is_logged(kind, repo, caplog):
    async def scene(desk):
        outcome = await desk.turn()
        assert outcome.error_kind == "agent" and "repeating" in outcome.error
        assert [REPEATING in request.last for request in desk.requests] == [n == 5 for n in range(10)]

    with caplog.at_level("DEBUG", "crew"):
        play(kind, repo, lambda _: call("read", path="app.py"), scene)
    for part in ("--strict-mcp-config", "prompt: Do it.", "first byte after", "Spent(", "kept repeating"):
        assert part in caplog.text
