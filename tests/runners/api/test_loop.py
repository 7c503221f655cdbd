import asyncio
import json
import logging
import re
import subprocess
import sys
from itertools import pairwise

import pytest

from crew.config.definitions.agents import Agent
from crew.demo.server import Reply, ScriptedCall, call, steps
from crew.errors import Stop
from crew.journal import events as ev
from crew.runners.api import corrections
from crew.runners.history import History
from crew.runners.tool_calls import REPEATING
from crew.tools.core.base import Result, Tool
from tests.support.scratch import WIRES
from tests.support.turns import SYSTEM, desk, in_order, one_turn

every_wire = pytest.mark.parametrize("wire", [*WIRES, "openrouter"])
SECRET = "sk-" + "a1B2" * 10


def conversation_of(request):
    """The request's fixed start and its messages, as JSON text, without the cache markers that move along."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if key != "cache_control"}
        return [plain(item) for item in value] if isinstance(value, list) else value

    body = plain(request.body)
    messages = next(body.pop(key) for key in ("messages", "input", "contents") if key in body)
    return json.dumps(body) + json.dumps(messages)[:-1]


@every_wire
def test_works_with_tools_and_each_request_extends_the_last_also_after_a_reload(repo, wire):
    script = steps(
        Reply("Looking.", [call("read", path="app.py"), call("read", path="README.md")], thinking="Hm, é."),
        call("write", path="new.txt", content="héllo\n"),
        Reply("All done.", input_tokens=1000, cached_tokens=600, output_tokens=50),
        "Second answer.",
    )
    facts = {"input_price": 1, "cached_price": 0.1, "output_price": 10, "context_window": 20_000}
    prices = {"models": {"a/m": facts, "a/vendor/m": facts}}

    async def main():
        async with desk(repo, script, wire, settings=prices) as place:
            assert (await place.turn()).text == "All done."
            assert (await place.turn("More.", "two")).text == "Second answer."
            assert (await place.turn()).text == "All done."
            return place

    place = asyncio.run(main())
    assert (repo / "new.txt").read_text() == "héllo\n"
    assert len(place.requests) == 4
    assert place.requests[0].system == SYSTEM
    assert "def greet" in place.requests[1].results[0] and "# Sample" in place.requests[1].results[1]
    sent = [conversation_of(request) for request in place.requests]
    for earlier, later in pairwise(sent):
        assert later[: len(earlier)] == earlier
    spent = place.events(ev.Spent)[2]
    assert (spent.input_tokens, spent.cached_tokens, spent.output_tokens, spent.context_used) == (1000, 600, 50, 0.05)
    assert spent.cost_usd == pytest.approx((400 + 60 + 500) / 1e6)
    assert [said.text for said in place.events(ev.Said) if said.thinking] == ["Hm, é."]


def test_anthropic_gets_cache_points_effort_and_its_listed_price(repo):
    reply = Reply("ok", input_tokens=10_000, output_tokens=1000)
    settings = {"model": ["a"], "categories": {"deep": {}}}
    agent = Agent(name="sage", prompt="You are Sage,", category="deep", tools=["read"])
    _, place = one_turn(repo, steps(reply), "anthropic", settings=settings, agent=agent)
    (request,) = place.requests
    assert request.model.startswith("claude-opus")
    assert b"cache_control" in request.raw
    assert request.body["output_config"]["effort"] == "high"
    assert 0.01 < place.events(ev.Spent)[0].cost_usd < 1


@every_wire
def test_a_server_without_a_key_gets_nothing_from_the_vendors_variables(repo, wire, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, "private-value")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "private-value")
    if wire in ("openai-compatible", "openrouter"):
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-value")
    outcome, place = one_turn(repo, steps("ok"), wire)
    leaked = {name for name, value in place.requests[0].headers.items() if "private-value" in value}
    assert outcome.text == "ok"
    assert leaked <= ({"openai-organization", "openai-project"} if wire == "openai" else set())
    assert place.events(ev.Spent)[0].cost_usd is None


def test_streamed_text_comes_in_batches_and_no_secret_is_shown_or_stored(repo):
    text = "word " * 40 + SECRET + " word" * 40
    script = steps(Reply(text, [call("write", path="key.txt", content=SECRET)], chunks=200, delay=0.5), "ok")

    async def main():
        async with desk(repo, script) as place:
            await place.turn(f"Use {SECRET}")
            assert SECRET not in repr(place.rows())
            return place

    place = asyncio.run(main())
    said = [event.text for event in place.events(ev.Said)][:-1]
    assert 1 < len(said) < 20
    assert "".join(said) == text.replace(SECRET, "[masked secret]")
    assert (repo / "key.txt").read_text() == SECRET
    assert all(SECRET.encode() not in request.raw for request in place.requests)


@every_wire
def test_images_reach_the_model_from_the_prompt_and_from_tools(repo, wire):
    (repo / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))
    _, place = one_turn(repo, steps(call("read", path="shot.png"), "ok"), wire, turn={"media": [repo / "shot.png"]})
    assert [request.images for request in place.requests] == [["image/png"], ["image/png"] * 2]


def test_an_image_that_the_model_refuses_is_left_out_and_announced(repo):
    (repo / "shot.png").write_bytes(b"png")
    outcome, place = one_turn(
        repo, lambda r: Reply("No images", status=400) if r.images else r.last, turn={"media": [repo / "shot.png"]}
    )
    assert "shot.png cannot be shown" in outcome.text
    assert "No images" in place.events(ev.Notice)[0].text


def test_notes_arrive_before_the_next_request_and_before_the_end(repo):
    async def main():
        def script(request):
            if request.step < 2:
                place.seat.notes.append(f"note {request.step}")
            return [call("read", path="app.py"), "Done.", "Noted."][request.step]

        async with desk(repo, script) as place:
            assert (await place.turn()).text == "Noted."
            assert [request.last[-6:] for request in place.requests] == ["Do it.", "note 0", "note 1"]

    asyncio.run(main())


def test_a_submission_ends_the_turn_and_is_kept(repo):
    async def main():
        async with desk(repo, steps(call("submit_review", approved=True)), tools=["submit_review"]) as place:
            for _ in range(2):
                assert (await place.turn()).submitted == {"approved": True, "findings": []}
            assert len(place.requests) == 1

    asyncio.run(main())


def recorder(name, made, *, before=None, **traits):
    async def function(context):
        made.append((name, context.call))
        if before:
            await before()
        return f"{name} result"

    return Tool(name, name, function, **traits)


@every_wire
def test_an_interrupted_turn_repeats_only_what_is_safe_with_the_same_keys(repo, wire):
    made = []

    async def main():
        go_on = asyncio.Event()
        tools = [
            recorder("quick", made),
            recorder("slow", made, before=go_on.wait),
            recorder("once", made, before=go_on.wait, repeatable=False),
        ]
        script = steps([call("slow"), call("once"), call("quick")], "Finished.")
        async with desk(repo, script, wire, extra=tools) as place:
            task = asyncio.create_task(place.turn())
            while not task.done() and not any(row.role == "tool" for row in place.rows()):
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            go_on.set()
            assert (await place.turn()).text == "Finished."
            return place.requests

    _, second = asyncio.run(main())
    assert [name for name, _ in made] == ["slow", "once", "quick", "slow"]
    assert made[0] == made[3]
    assert "slow result" in second.results[0] and "interrupted" in second.results[1] and "quick" in second.results[2]
    assert second.text.count("Do it.") == 1


@pytest.mark.parametrize("next_key", ["one", "two"])
def test_a_stop_waits_for_siblings_and_its_call_is_made_again_or_closed(repo, next_key):
    made = []

    async def stop_once():
        if len(made) < 3:
            raise Stop("May I?", "waiting")

    tools = [recorder("asks", made, before=stop_once, repeatable=False)]
    tools.append(recorder("slow", made, before=lambda: asyncio.sleep(0.05)))

    async def main():
        async with desk(repo, steps([call("asks"), call("slow")], "ok"), "anthropic", extra=tools) as place:
            with pytest.raises(Stop, match="May I"):
                await place.turn()
            await place.turn("Next.", next_key)
            return place.requests[1]

    request = asyncio.run(main())
    assert request.results[1] == "slow result"
    assert ("asks result" if next_key == "one" else "interrupted") in request.results[0]
    assert ("Next." in request.last) == (next_key == "two")


def test_ids_that_a_server_repeats_become_unique(repo):
    made = []
    same = [ScriptedCall("note", {}, "functions.note:0")] * 2 + [ScriptedCall("note", {}, "call_0")]
    _, place = one_turn(repo, steps(same, same[2:], "ok"), extra=[recorder("note", made)])
    ids = [each.id for message in place.requests[-1].messages for each in message.calls]
    assert len(set(ids)) == len(set(made)) == 4


@every_wire
def test_a_conversation_that_a_cli_began_is_carried_on_with_its_calls(repo, wire):
    async def main():
        async with desk(repo, lambda request: "Carried on.", wire) as place:
            history = History(place.seat.context.conversation, "zero")
            history.add_request("Say nothing.", [])
            history.add_reply("", session={"claude": "s"})
            history.turn = "one"
            history.add_request("Do it.", [])
            wrote = history.add_reply("Half", [("call_a", "a", "write", {"path": "a.py"})], session={"claude": "s"})
            history.add_reply("", [("call_b", "b", "read", {"path": "app.py"})], session={"claude": "s"})
            history.add_result(wrote.calls[0], Result("wrote a.py"), session={"claude": "s"})
            assert (await place.turn()).text == "Carried on."
            return place.requests[0]

    request = asyncio.run(main())
    assert request.text.count("Do it.") == 1 and "wrote a.py" in request.text and "Half" in request.text
    assert "def greet" in request.last, "the interrupted read is made again"
    assert all(message.text or message.calls for message in request.messages)


@every_wire
def test_the_debug_log_has_the_body_the_timings_and_the_usage_but_no_key(repo, wire, caplog, monkeypatch):
    monkeypatch.setenv("A_KEY", "the-key-of-this-test")
    with caplog.at_level(logging.DEBUG, "crew"):
        _, place = one_turn(repo, steps(call("read", path="app.py"), "ok"), wire, provider={"api_key_env": "A_KEY"})
    assert all(request.raw.decode() in caplog.text for request in place.requests)
    assert caplog.text.count("HTTP 200, first byte after") == caplog.text.count("Spent(") == 2
    assert re.search(r"task: tool read \S+ ok in [\d.]+ s", caplog.text)
    assert "the-key-of-this-test" not in caplog.text


@pytest.mark.parametrize("wire", ["openai-compatible", "anthropic", "openai"])
def test_cut_off_arguments_write_nothing_and_are_corrected(repo, wire):
    cut = Reply(calls=[ScriptedCall("write", '{"path": "x.txt", "content": "hal')], truncated=True)
    outcome, place = one_turn(repo, steps(cut, "ok"), wire)
    assert outcome.text == "ok" and not (repo / "x.txt").exists()
    assert "Nothing was done" in place.requests[1].last and corrections.CUT in place.requests[1].last


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (call("teleport"), "no tool 'teleport'"),
        (ScriptedCall("read", "[1]"), "not a complete JSON object"),
        ('```json\n{"name": "read", "arguments": {"path": "app.py"}}\n```', "as text"),
        ("<tool_call>\n<function=read>\n<parameter=path>a</parameter>\n</function>\n</tool_call>", "as text"),
        (" \n", "empty"),
        (Reply("and on", truncated=True), "limit on output"),
    ],
)
def test_correction_is_bounded(repo, reply, told):
    outcome, place = one_turn(repo, lambda request: reply)
    assert outcome.error_kind == "agent" and len(place.requests) == 4
    assert told in place.requests[1].last


@every_wire
def test_an_empty_reply_is_never_sent_back_and_a_cut_answer_is_joined(repo, wire):
    outcome, place = one_turn(repo, in_order(Reply(thinking="Hm."), "", Reply("First ha", truncated=True), "lf."), wire)
    assert outcome.text == "First half."
    assert all(message.text for message in place.requests[-1].messages)


def test_an_answer_that_only_quotes_a_call_stands(repo):
    text = 'The wire holds {"name": "read", "arguments": {}} for each call.'
    assert one_turn(repo, steps(text))[0].text == text


@pytest.mark.parametrize("cycle", [["app.py"], ["app.py", "README.md"]])
def test_a_loop_of_calls_is_warned_and_then_ended(repo, cycle):
    outcome, place = one_turn(repo, lambda request: call("read", path=cycle[request.step % len(cycle)]))
    assert outcome.error_kind == "agent" and "repeating" in outcome.error
    assert REPEATING in place.requests[-1].text and len(place.requests) == 6 + len(cycle)


def test_the_turn_cap_stops_and_starts_afresh_in_the_next_process(repo):
    def script(request):
        return call("write", path="n", content=str(request.step)) if request.step < 5 else "ok"

    async def main():
        async with desk(repo, script, settings={"limits": {"turns": 3}}) as place:
            with pytest.raises(Stop, match=r"limits\.turns"):
                await place.turn()
            assert len(place.requests) == 3
            place.seat.context.state.replies.clear()
            assert (await place.turn()).text == "ok"

    asyncio.run(main())


@every_wire
def test_broken_unicode_does_not_break_the_request(repo, wire):
    async def odd(context):
        return Result("caf\udce9")

    outcome, place = one_turn(
        repo, steps(call("odd"), "ok"), wire, extra=[Tool("odd", "Odd.", odd)], turn={"prompt": "na\udcefve"}
    )
    assert outcome.text == "ok" and place.requests[1].prompt == "na?ve"


def test_only_the_sdk_in_use_is_imported():
    program = """
import sys
from crew.config.settings import Provider
from crew.runners import base
from crew.runners.routing import fallback, router
heavy = lambda: sorted({"pydantic_ai", "openai", "anthropic", "google.genai", "genai_prices", "mcp"} & {*sys.modules})
assert heavy() == [], heavy()
router.warm([base.Route("a", Provider(type="anthropic"), "m")])
assert heavy() == ["anthropic", "genai_prices", "pydantic_ai"], heavy()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
