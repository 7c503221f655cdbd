"""Long conversations in small windows, against a server that is as strict as a real one."""

import asyncio
import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.demo.script import Reply, call, steps
from crew.journal import events as ev
from crew.journal.conversations import Conversation
from crew.journal.store import Journal
from crew.runners.api import compaction
from crew.runners.history import History
from crew.runners.routing.router import chain
from crew.tools.core.base import Tool
from tests.support.scratch import WIRES, commit
from tests.support.turns import desk, in_order, one_turn

REQUEST = 'Port the "ledger" to   Zig.\n\tKeep <b>é</b> & every \\n as it is.'
TODO = 'Check "rounding" in é'
TOO_LONG = Reply("The prompt is too long.", status=400, code="context_length_exceeded")


def is_summary(request):
    return request.system.startswith("You summarise")


def as_sent(request):
    """The body up to the end of its last message, without the cache marks that move along."""
    body = json.loads(request.raw, object_hook=lambda part: {k: v for k, v in part.items() if k != "cache_control"})
    messages = next(body.pop(key) for key in ("messages", "input", "contents") if key in body)
    return json.dumps(body) + json.dumps(messages)[:-1]


class Strict:
    """Plays `replies` in order. It rejects what does not fit, and fails the test on a malformed conversation."""

    def __init__(self, replies, window, *, density=4, summary="SUMMARY of the work.", refuse=lambda number: False):
        self.replies, self.window, self.density, self.summary = iter(replies), window, density, summary
        self.refuse, self.taken, self.rejected = refuse, [], 0

    def __call__(self, request):
        waiting = 0
        for message in request.messages:
            assert message.text.strip() or message.calls, "an empty message"
            assert (message.role == "tool") == (waiting > 0), "a call without its result, or the reverse"
            waiting += len(message.calls) - (message.role == "tool")
        assert not waiting and request.messages[0].role == "user" and request.messages[-1].role != "assistant"
        if request.wire == "openai-compatible":
            rows = request.body["messages"]
            made = [each["id"] for row in rows for each in row.get("tool_calls") or []]
            assert made == [row["tool_call_id"] for row in rows if row["role"] == "tool"]
        size = len(request.raw) // self.density
        if size > self.window or (not is_summary(request) and self.refuse(len(self.taken))):
            self.rejected += 1
            return TOO_LONG
        if is_summary(request):
            return self.summary
        self.taken.append(request)
        reply = next(self.replies)
        return Reply(reply, input_tokens=size) if isinstance(reply, str) else Reply(calls=reply, input_tokens=size)


async def _dump(context, name: str, size: int):
    return f"<{name}>" + "".join(f"line {n} of {name}\n" for n in range(size))[:size] + f"</{name}>"


DUMP = Tool("dump", "Gives text.", _dump)


def dumps(number, *sizes):
    return [call("dump", name=f"d{number}.{index}", size=size) for index, size in enumerate(sizes)]


def window_of(tokens):
    return {"models": {"a/m": {"context_window": tokens}}}


def assert_each_result_is_its_calls(request):
    made = [each for message in request.messages for each in message.calls]
    results = [message.text for message in request.messages if message.role == "tool"]
    for each, result in zip(made, results, strict=True):
        assert each.name != "dump" or f"<{each.args['name']}>" in result or "dropped to make room" in result


@pytest.mark.slow
@pytest.mark.parametrize("stated", [True, False], ids=["known window", "unknown window"])
def test_a_task_of_300_turns_finishes_in_a_16k_window(repo, crew, model, stated):
    commit(repo, {f"part{n}.txt": f"line of part {n}\n" * 40 * n * n for n in range(1, 8)})

    def turn(n):
        reads = [call("read", path=f"part{(n + k) % 7 + 1}.txt", offset=n % 9 + 1) for k in range(n % 3 + 1)]
        return reads if n % 10 else [call("write", path="log.txt", content=f"turn {n}\n" * 200)]

    todos = [[call("todo", items=[{"text": TODO, "status": status}])] for status in ("doing", "done")]
    strict = Strict([todos[0], *map(turn, range(298)), todos[1], "Ported."], 16_000)
    server = model(strict, models={"local/m": {"context_window": 16_000}} if stated else {})
    result = crew("run", REQUEST, "--json", timeout=280)
    assert (result.code, result.json["answer"], len(strict.taken)) == (0, "Ported.", 301), result
    assert (repo / "log.txt").read_text().startswith("turn 290")
    assert strict.rejected <= (0 if stated else 10)
    assert 2 < sum(map(is_summary, server.requests)) < 100
    for request in strict.taken[1:]:
        todo_calls = [each.args for message in request.messages for each in message.calls if each.name == "todo"]
        assert REQUEST in request.text and (todo_calls or TODO in request.text)


@pytest.mark.parametrize("wire", [pytest.param(w, marks=[pytest.mark.slow] * (w != WIRES[0])) for w in WIRES])
def test_a_request_extends_the_last_unless_a_compaction_lies_between(repo, wire):
    strict = Strict([*(dumps(n, 900, 300) for n in range(40)), "Done."], 8000)
    outcome, place = one_turn(repo, strict, wire, extra=[DUMP], settings=window_of(8000), turn={"prompt": REQUEST})
    assert (outcome.text, strict.rejected) == ("Done.", 0)
    roles = "".join({"assistant": "a", "compaction": "c"}.get(row.role, "") for row in rows_of(repo, place))
    compacted = [bool(between) for between in roles.split("a")[1:-1]]
    extends = [as_sent(later).startswith(as_sent(earlier)) for earlier, later in itertools.pairwise(strict.taken)]
    assert extends == [not between for between in compacted]
    assert 2 <= sum(compacted) <= 10
    assert 0.55 < max(spent.context_used or 0 for spent in place.events(ev.Spent)) < 0.75
    if wire == "openai-compatible":
        for earlier, later in itertools.compress(itertools.pairwise(strict.taken), extends):
            last = json.dumps(earlier.messages[-1].text, ensure_ascii=False).encode()
            assert later.raw.startswith(earlier.raw[: earlier.raw.rindex(last) + len(last)])


def rows_of(repo, place):
    return Conversation(Journal(repo), place.seat.context.conversation.id).messages()


SHAPES = st.lists(
    st.tuples(st.lists(st.sampled_from([0, 300, 3000, 40_000]), min_size=1, max_size=4), st.booleans(), st.booleans()),
    min_size=1,
    max_size=5,
)


@settings(max_examples=8)
@given(SHAPES)
def test_compacting_at_any_boundary_keeps_calls_requests_and_todos(repo, shape):
    """A conversation is recorded, and then summarised up to each of its steps in turn and carried on."""
    replies = [[call("todo", items=[{"text": TODO}])]]
    for number, (sizes, fails, _) in enumerate(shape):
        replies.append(dumps(number, *sizes) + [call("read", path="missing")] * fails)
    notes = {number + 1: f"Note {number}." for number, (*_, noted) in enumerate(shape) if noted}
    strict = Strict(itertools.chain(replies, itertools.repeat("Done.")), 10**6)

    async def main():
        def script(request):
            place.seat.notes += [left.pop(len(strict.taken))] if len(strict.taken) in left else []
            return strict(request)

        left = dict(notes)
        async with desk(repo, script, extra=[DUMP], settings=window_of(10**6)) as place:
            await place.turn(REQUEST)
            (route,) = chain(place.seat.context.config, place.seat.context.agent)
            rows = place.rows()
            for boundary in range(2, len(History(place.seat.context.conversation, "one").steps) + 1):
                context = place.colleague(f"{place.seat.context.run}-{boundary}")
                for row in rows:
                    context.conversation.append(row)
                await compaction.Compactor(route, context, History(context.conversation, "one"), 0).summarise(boundary)
                assert (await place.turn("Next.", "two", context=context)).text == "Done."
                request = strict.taken[-1]
                assert all(request.text.count(text) == 1 for text in (REQUEST, TODO, "SUMMARY", *notes.values()))
                assert_each_result_is_its_calls(request)

    asyncio.run(main())


@pytest.mark.slow
@settings(max_examples=25)
@given(SHAPES, st.sampled_from(WIRES))
def test_an_overflow_before_every_reply_is_survived(repo, shape, wire):
    refused = {0}
    strict = Strict(
        [*(dumps(number, *sizes) for number, (sizes, *_) in enumerate(shape)), "Done."],
        16_000,
        refuse=lambda number: number not in refused and not refused.add(number),
    )
    outcome, _ = one_turn(repo, strict, wire, extra=[DUMP], settings=window_of(16_000), turn={"prompt": REQUEST})
    assert outcome.text == "Done." and strict.rejected >= len(shape)
    for request in strict.taken:
        assert REQUEST in request.text
        assert_each_result_is_its_calls(request)


def test_old_and_repeated_outputs_go_before_anything_is_summarised(repo):
    same = dumps(0, 2000)
    strict = Strict([*(dumps(n, 8000) for n in range(1, 6)), same + dumps(0, 2000), "Done."], 16_000)
    _, place = one_turn(repo, strict, extra=[DUMP], settings=window_of(16_000))
    assert not any(map(is_summary, place.requests))
    results = [message.text for message in strict.taken[-1].messages if message.role == "tool"]
    assert "dropped" in results[0] and results[-1].endswith("</d0.0>")


def test_an_overflow_trims_the_largest_output_to_its_head_and_tail_and_spares_the_rest(repo):
    strict = Strict([dumps(0, 1000, 90_000), "Done."], 16_000)
    outcome, place = one_turn(repo, strict, extra=[DUMP])
    small, large = strict.taken[-1].results
    assert outcome.text == "Done." and not any(map(is_summary, place.requests))
    assert "left out" not in small and re.fullmatch(r"(?s)<d0\.1>.*left out.*</d0\.1>", large)


def test_a_small_window_lowers_the_cap_and_the_whole_output_can_be_read(repo):
    def script(request):
        saved = re.search(r"whole output is in (\S+):", request.last)
        return [dumps(0, 100_000), saved and call("read", path=saved[1], offset=3000, limit=1), "Done."][request.step]

    _, place = one_turn(repo, script, extra=[DUMP], settings=window_of(16_000))
    assert len(place.requests[1].last) < 16_000 and "line 2999 of" in place.requests[2].last


@pytest.mark.parametrize(
    "summary", [" ", pytest.param(Reply("Late.", delay=30), marks=pytest.mark.slow)], ids=["empty", "too slow"]
)
def test_after_two_tries_at_a_summary_a_list_of_the_calls_stands_in(repo, monkeypatch, summary):
    monkeypatch.setattr(compaction, "SUMMARY_SECONDS", 30 if summary == " " else 1)
    writes = [[call("write", path=f"f{n}", content="text " * 1500)] for n in range(4)]
    strict = Strict([*writes, "Done."], 10_000, summary=summary)
    outcome, place = one_turn(repo, strict, settings=window_of(10_000))
    assert outcome.text == "Done." and sum(map(is_summary, place.requests)) == 2
    assert 'Calls made:\n- write {"path": "f0"' in strict.taken[-1].text


def test_a_request_that_can_never_fit_fails_with_the_remedy(repo):
    outcome, place = one_turn(repo, steps("ok"), settings=window_of(4000), turn={"prompt": "word " * 4000})
    assert "context_window" in outcome.error and not place.requests
    outcome, place = one_turn(repo, in_order(dumps(0, 9000), TOO_LONG), extra=[DUMP])
    assert "context_window" in outcome.error and len(place.requests) <= 8


def test_requests_that_outgrow_the_window_keep_the_first_and_the_last_and_say_so(repo):
    async def main():
        async with desk(repo, Strict(itertools.repeat("Ok."), 6000), settings=window_of(6000)) as place:
            for number in range(8):
                await place.turn(f"Request {number}. " + "word " * 600, str(number))
            return place

    place = asyncio.run(main())
    assert "Request 0." in place.requests[-1].text and "Request 7." in place.requests[-1].last
    assert any("outgrew" in notice.text and notice.warning for notice in place.events(ev.Notice))
