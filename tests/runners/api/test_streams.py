"""Streams as real servers send them, through the real SDKs."""

import asyncio
import json

import pytest

from crew.config.definitions.agents import Agent
from crew.demo.server import Reply, call, steps
from crew.demo.wires import SseEvent, anthropic, chat, gemini, responses
from crew.journal import events as ev
from crew.runners import rate_limits
from crew.runners.api import corrections
from tests.support.turns import desk, in_order, one_turn

DEEP = Agent(name="sage", prompt="You are Sage,", category="deep", tools=["read"])
chat_wires = pytest.mark.parametrize("wire", ["openai-compatible", "openrouter"])


@pytest.fixture
def first_stream(monkeypatch):
    """Rewrites the events of a wire's first reply."""
    monkeypatch.setitem(rate_limits.BACKOFF, "outage", 0.01)

    def rewrite(wire, change):
        plain, changes = wire.stream, in_order(change, list)
        monkeypatch.setattr(wire, "stream", lambda *args: changes(None)(list(plain(*args))))

    return rewrite


def replacing(old, new):
    return lambda events: [e._replace(data=json.loads(json.dumps(e.data).replace(old, new))) for e in events]


@chat_wires
@pytest.mark.parametrize("reason", ['"abort"', "null", '"error"'])
def test_a_reply_with_an_unknown_or_missing_finish_reason_is_asked_for_again(repo, first_stream, wire, reason):
    first_stream(chat, replacing('"stop"', reason))
    assert one_turn(repo, in_order("Hal", "Whole."), wire)[0].text == "Whole."


def test_another_word_for_stop_is_a_whole_reply(repo, first_stream):
    first_stream(chat, replacing('"stop"', '"eos"'))
    assert one_turn(repo, in_order("First.", "Second."))[0].text == "First."


@pytest.mark.parametrize("wire", ["openai-compatible", "anthropic", "openai", "google"])
def test_a_cut_call_whose_json_was_closed_is_not_made(repo, wire):
    cut = Reply(calls=[call("write", path=name, content="hal") for name in ("whole", "cut")], truncated=True)
    _, place = one_turn(repo, steps(cut, "ok"), wire)
    assert (repo / "whole").exists() and not (repo / "cut").exists()
    assert corrections.CUT in place.requests[1].last


@chat_wires
@pytest.mark.parametrize("ids", ["own", "none", "same"])
def test_calls_that_share_an_index_and_repeat_their_name_stay_apart(repo, first_stream, wire, ids):
    def split(events):
        for event in events:
            if '"function"' not in json.dumps(event.data):
                yield event
                continue
            (made,) = event.data["choices"][0]["delta"]["tool_calls"]
            text = made["function"]["arguments"]
            for piece in (text[: text.rindex("{")], text[text.rindex("{") :]):
                part = made | {"index": 0, "id": {"own": made["id"], "none": None, "same": "c"}[ids]}
                part["function"] = {"name": "write", "arguments": piece}
                yield SseEvent(event.data | {"choices": [{"index": 0, "delta": {"tool_calls": [part]}}]})

    first_stream(chat, split)
    one_turn(repo, steps([call("write", path=name, content="{" + name) for name in "ab"], "ok"), wire)
    assert [(repo / name).read_text() for name in "ab"] == ["{a", "{b"]


@pytest.mark.parametrize(
    "text",
    [
        '[TOOL_CALLS]read[ARGS]{"path": "a"}',
        "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
        "<function=read>\n<parameter=path>\na\n</parameter>",
        '<tool_call>\n{"arguments": {"path": "a"}, "name": "read"}\n</tool_call>',
    ],
)
def test_a_call_printed_in_a_models_own_form_is_corrected(repo, text):
    outcome, place = one_turn(repo, steps(text, "ok"))
    assert outcome.text == "ok" and corrections.PRINTED in place.requests[1].last


@chat_wires
def test_totals_that_each_chunk_repeats_count_once(repo, first_stream, wire):
    def repeat(events):
        return [SseEvent(e.data | {"usage": events[-2].data["usage"]}) for e in events[:-1]] + events[-1:]

    first_stream(chat, repeat)
    _, place = one_turn(repo, steps(Reply("word " * 9, chunks=9, input_tokens=3000, output_tokens=9)), wire)
    assert [(spent.input_tokens, spent.output_tokens) for spent in place.events(ev.Spent)] == [(3000, 9)]


def test_a_call_that_gemini_could_not_parse_is_corrected(repo, first_stream):
    first_stream(gemini, replacing('"STOP"', '"MALFORMED_FUNCTION_CALL"'))
    outcome, place = one_turn(repo, in_order("", "ok"), "google")
    assert outcome.text == "ok" and corrections.UNPARSED in place.requests[1].last


def test_anthropics_reason_for_a_refusal_is_told(repo, first_stream):
    details = '"refusal", "stop_details": {"type": "refusal", "explanation": "It looks like malware."}'
    first_stream(anthropic, replacing('"end_turn"', details))
    assert "It looks like malware." in one_turn(repo, steps("I"), "anthropic")[0].error


@pytest.mark.parametrize("in_stream", [False, True])
def test_the_reason_behind_openrouters_error_is_told(repo, first_stream, monkeypatch, in_stream):
    raw = json.dumps({"error": {"message": "Tool names must be unique."}})
    body = {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}}
    monkeypatch.setattr(chat, "error", lambda reply: body)
    first_stream(chat, lambda events: [events[0], SseEvent(body)])
    outcome, _ = one_turn(repo, steps(Reply("x", status=200 if in_stream else 400)), "openrouter")
    assert "Provider returned error: Tool names must be unique." in outcome.error


def test_a_request_too_large_for_the_rate_limit_is_made_smaller(repo):
    (repo / "long.txt").write_text("some words\n" * 1500)
    large = Reply("Request too large for m on tokens per min (TPM): Limit 3000, Requested 6000.", status=429)
    outcome, place = one_turn(repo, in_order(call("read", path="long.txt"), large, "ok"), "openai")
    assert outcome.text == "ok" and len(place.requests[-1].raw) < 0.8 * len(place.requests[1].raw)


@pytest.mark.slow
def test_any_byte_is_a_sign_of_life(repo, first_stream):
    first_stream(anthropic, lambda events: [events[0], *[SseEvent({"type": "ping"}, True)] * 20, *events[1:]])
    outcome, place = one_turn(repo, steps(Reply("ok", delay=8)), "anthropic", settings={"limits": {"stall_seconds": 6}})
    assert outcome.text == "ok" and len(place.requests) == 1


@pytest.mark.slow
def test_a_stalled_request_is_counted(repo, first_stream):
    first_stream(responses, lambda events: [events[0], events[1]._replace(paced=True)])
    script = in_order(Reply("Late.", delay=20), "ok")
    outcome, place = one_turn(repo, script, "openai", settings={"limits": {"stall_seconds": 6}})
    assert outcome.text == "ok" and [spent.input_tokens > 0 for spent in place.events(ev.Spent)] == [True, True]


def test_openai_stores_nothing_and_is_asked_for_summaries_unless_it_refuses(repo):
    refusal = Reply("Your organization must be verified to generate reasoning summaries.", status=400)
    outcome, place = one_turn(repo, in_order(refusal, "ok"), "openai", settings={"model": ["a"]}, agent=DEEP)
    sent = [(request.body["store"], request.body["reasoning"].get("summary")) for request in place.requests]
    assert outcome.text == "ok" and sent == [(False, "auto"), (False, None)]


def test_ollama_is_sent_the_effort_unless_the_model_cannot_think(repo):
    async def main():
        script = in_order(Reply('"m" does not support thinking', status=400), "ok")
        async with desk(repo, script, provider={"type": "ollama"}, agent=DEEP) as place:
            assert (await place.turn()).text == "ok"
            assert [request.body.get("reasoning_effort") for request in place.requests] == ["high", None]
            assert "without an effort" in place.events(ev.Notice)[0].text

    asyncio.run(main())


def test_claude_rejects_thinking_from_before_a_changed_prompt_only_once(repo, monkeypatch, recwarn):
    plain, dropped = anthropic.whole, {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "x"}

    def whole(request, *rest):
        return plain(request, *rest) | {"input_transformations": [dropped] * (b"drop_block" in request.raw)}

    def script(request):
        if request.system == "New." and b"drop_block" not in request.raw:
            return Reply("The block is bound to a different conversation", status=400)
        return Reply("ok", thinking="Hm.")

    async def main():
        async with desk(repo, script, "anthropic", settings={"model": ["a"]}, agent=DEEP) as place:
            for key, system in enumerate(["Old.", "New.", "New.", "New."]):
                assert (await place.turn(key=str(key), system=system)).text == "ok"
            assert len(place.requests) == 5

    monkeypatch.setattr(anthropic, "whole", whole)
    asyncio.run(main())
    assert not [each for each in recwarn if "Thinking" in each.category.__name__]


def test_room_is_made_before_the_price_rises(repo):
    for n in range(14):
        (repo / f"{n}.txt").write_text(f"{n} {'some more words ' * 6}\n" * 200)

    def script(request):
        calls = [call("read", path=f"{request.step}.txt")] if request.step < 14 else []
        return Reply("ok", calls, input_tokens=len(request.raw))

    outcome, place = one_turn(repo, script, "anthropic", settings={"model": ["a/claude-haiku-5-5"]})
    assert outcome.text == "ok" and 40_000 < max(spent.input_tokens for spent in place.events(ev.Spent)) < 100_000


@pytest.mark.parametrize("wire", ["openai-compatible", "google"])
@pytest.mark.parametrize("scheme", ["socks", "socks5"])
def test_a_socks_proxy_variable_is_understood(repo, monkeypatch, wire, scheme):
    async def main():
        async with desk(repo, steps("ok"), wire) as place:
            monkeypatch.setenv("all_proxy", place.servers["a"].url.replace("http", scheme))
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            assert (await place.turn()).text == "ok"

    asyncio.run(main())
