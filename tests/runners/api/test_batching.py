"""Joining a stream's pieces changes nothing that a reader of the stream would find."""

import itertools
import json
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from crew.runners.api import batching


def chat(delta, **more):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": None}], **more}


JOINED = {
    "content": lambda text, n: chat({"content": text}, usage=None, obfuscation="x" * n),
    "reasoning": lambda text, n: chat({"role": "assistant", "reasoning": text}),
    "call 0": lambda text, n: chat({"tool_calls": [{"index": 0, "function": {"arguments": text}}]}),
    "call 1": lambda text, n: chat({"tool_calls": [{"index": 1, "function": {"arguments": text}}]}),
    "anthropic": lambda text, n: {"index": 0, "delta": {"type": "text_delta", "text": text}},
    "responses": lambda text, n: {"type": "response.output_text.delta", "delta": text, "sequence_number": n},
}
APART = {
    "counted": lambda text, n: chat({"content": text}, usage={"completion_tokens": 1}),
    "doubled": lambda text, n: chat({"content": "", "reasoning_details": [{"text": text}]}),
    "whole call": lambda text, n: chat({"tool_calls": [{"function": {"name": "read", "arguments": text}}]}),
}
KINDS = JOINED | APART
TEXTS = st.sampled_from(["a", "", '"}', "\\", "\n\n", "é😀", '"delta":"x"'])


def stream(events, ending="\n", compact=True):
    lines = (json.dumps(event, separators=(",", ":") if compact else None) for event in events)
    return "".join(f"data: {line}{ending * 2}" for line in lines).encode()


def through(data, size):
    batcher = batching.Batcher()
    with mock.patch.object(batching, "HOLD_SECONDS", 1e9):
        return b"".join([*(batcher.feed(data[n : n + size]) for n in range(0, len(data), size)), batcher.flush()])


@given(
    st.lists(st.tuples(st.sampled_from(list(KINDS)), st.lists(TEXTS, max_size=3))), st.integers(1, 300), st.booleans()
)
def test_only_neighbours_of_one_kind_are_joined_wherever_the_bytes_are_cut(runs, size, compact):
    pieces = list(enumerate((kind, text) for kind, texts in runs for text in texts))
    expected = []
    for kind, found in itertools.groupby(pieces, key=lambda piece: piece[1][0]):
        run = [(text, n) for n, (_, text) in found]
        run = run if kind in APART else [("".join(text for text, _ in run), run[0][1])]
        expected += [KINDS[kind](*piece) for piece in run]
    events = [KINDS[kind](text, n) for n, (kind, text) in pieces]
    assert through(stream(events, compact=compact), size) == stream(expected, compact=compact)
    assert through(stream(events, "\r\n"), size) == stream(events, "\r\n")


def test_text_is_not_held_for_long_nor_past_the_next_other_event():
    batcher, word = batching.Batcher(), stream([chat({"content": "a"})])
    with mock.patch.object(batching.time, "monotonic", return_value=0) as clock:
        assert batcher.feed(word) == b""
        clock.return_value = 1
        assert batcher.feed(word) == stream([chat({"content": "aa"})])
        assert batcher.feed(word + b"data: [DONE]\n\n") == word + b"data: [DONE]\n\n"
