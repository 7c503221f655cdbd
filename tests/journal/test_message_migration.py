"""Conversations in the first format go on: what the API loop and a CLI wrote, mixed, compacted and interrupted."""

import asyncio
import json

from crew.journal.conversations import Message
from crew.journal.migrations.messages import unify_messages
from crew.runners.cli import prompt
from crew.runners.history import History
from crew.tools.core.base import Tool
from tests.support.turns import desk

CLI = {"cli": {"claude": "s1"}}
BY_CLI = [
    ("user", "Do it.", None),
    ("assistant", "Looking.", CLI),
    ("assistant", "[called probe {}]", CLI | {"call": "aa", "name": "probe", "args": {}}),
    ("tool", "[probe returned] FIRST", CLI | {"ends": "aa", "submitted": None, "unseen": False}),
]


def reply(id_):
    parts = [
        {"kind": "thinking", "content": "Hmm.", "signature": f"signed-{id_}", "provider_name": "anthropic"},
        {"kind": "call", "call": 0},
    ]
    native = {"origin": "a/m", "parts": parts, "response": {"model_name": "m", "provider_name": "anthropic"}}
    calls = [{"id": id_, "name": "probe", "args": {"n": 7}, "safe": True}]
    return "assistant", "[Called]", {"api": {"density": 1, "text": "", "calls": calls, "native": native, "cut": False}}


def migrated(context, rows):
    for row in rows:
        context.conversation.append(Message("one", *row))
    unify_messages(context.conversation.journal.db)
    return History(context.conversation, "one")


def test_an_api_conversation_keeps_its_summary_cuts_signatures_and_call_keys(repo):
    rows = [
        *BY_CLI,
        ("user", "Carry on.", {"api": {"kind": "nudge", "media": []}}),
        reply("c1"),
        ("tool", "SECOND", {"api": {"reply": 5, "call": 0, "error": False, "media": [], "submitted": None}}),
        ("compaction", "", {"api": {"cuts": [[5, 0, 0]]}}),
        ("compaction", "S", {"api": {"start": 5, "summary": "S", "digest": "DIGEST"}}),
        reply("c2"),
        ("unbegun", "", {"api": {"reply": 9, "calls": [0]}}),
    ]

    async def probe(context, n: int):
        return context.call

    async def main():
        async with desk(repo, lambda _: "ok", "anthropic", extra=[Tool("probe", "P", probe, repeatable=False)]) as at:
            migrated(at.seat.context, rows)
            assert (await at.turn()).text == "ok"
            return at.requests[0], at.seat.context.conversation.id

    request, session = asyncio.run(main())
    assert request.prompt == "DIGEST" and "FIRST" not in request.text and "SECOND" not in request.text
    assert [each.args for message in request.messages for each in message.calls] == [{"n": 7}] * 2
    assert request.last == f"{session}-9-0" and "signed-c2" in json.dumps(request.body)


def test_a_cli_keeps_its_session_and_is_told_the_result_that_it_missed(repo):
    rows = [
        *BY_CLI,
        ("assistant", "[called probe {}]", CLI | {"call": "bb", "name": "probe", "args": None}),
        ("tool", "[probe returned] LATE", CLI | {"ends": "bb", "submitted": None, "unseen": True}),
    ]

    async def main():
        async with desk(repo, lambda _: "ok") as place:
            return migrated(place.seat.context, rows)

    history = asyncio.run(main())
    assert prompt.last_session(history, "claude") == "s1" and not history.calls["bb"].safe
    assert prompt.compose(history, resumed=True) == f"[probe returned] LATE\n\n{prompt.CARRY_ON}"
    assert "[probe returned] FIRST" in prompt.compose(history, resumed=False)
