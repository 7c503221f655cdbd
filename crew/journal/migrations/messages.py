"""Migrates the rows that the API loop and the CLIs each wrote in their own way to the one format that both read."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

Data = dict[str, Any]
Row = tuple[str, str, str, Any]
"""Turn, role, text and data."""


def unify_messages(db: sqlite3.Connection) -> None:
    for (session,) in db.execute("SELECT DISTINCT session FROM messages").fetchall():
        query = "SELECT seq, turn, role, text, data FROM messages WHERE session = ? ORDER BY seq"
        rows = db.execute(query, (session,)).fetchall()
        old = ((turn, role, text, json.loads(data)) for _, turn, role, text, data in rows)
        for (seq, *_), (_, role, text, data) in zip(rows, upgrade_conversation(session, old), strict=True):
            values = role, text, json.dumps(data), seq
            db.execute("UPDATE messages SET role = ?, text = ?, data = ? WHERE seq = ?", values)


def upgrade_conversation(session: str, rows: Iterable[Row]) -> Iterator[Row]:
    """Each row in the new format. It needs them from the first on, since the old ones refer to others by position."""
    turns: set[str] = set()
    keys: dict[int, list[str]] = {}  # Of each reply's calls, by row.
    steps: list[int] = []  # For each step of the old history, how many of the new one come before it.
    count = 0
    for number, (turn, role, text, stored) in enumerate(rows):
        old = stored or {}
        if role in ("user", "assistant") if "api" in old else role != "outcome" and text.strip():
            steps.append(count)
        count += role in ("user", "assistant")
        if "api" in old:
            keys[number] = [f"{session}-{number}-{index}" for index in range(len(old["api"].get("calls", [])))]
            role, data = _from_api(role, old["api"], keys, number)
            if "start" in data:
                data["start"] = [*steps, count][data["start"]]
        elif role == "user":
            data = {"kind": "note" if turn in turns else "request"}
        else:
            text, data = _from_cli(text, old)
        turns.add(turn)
        yield turn, role, text, data


def _from_cli(text: str, old: Data) -> tuple[str, Data]:
    if "call" in old:
        call = {"id": f"call_{old['call']}", "key": old["call"], "name": old["name"], "args": old["args"] or {}}
        return text, {"text": "", "calls": [call | {"safe": old["args"] is not None}], "session": old["cli"]}
    if "ends" in old:
        result = {"call": old["ends"], "error": False, "media": [], "submitted": old["submitted"]}
        return text.partition(" returned] ")[2], result | {"session": None if old["unseen"] else old["cli"]}
    return text, {"session": old["cli"]} if "cli" in old else old


def _from_api(role: str, data: Data, keys: dict[int, list[str]], number: int) -> tuple[str, Data]:
    match role:
        case "user" if data["kind"] == "nudge":
            data["kind"] = "correction"
        case "assistant":
            data["calls"] = [call | {"key": key} for call, key in zip(data["calls"], keys[number], strict=True)]
            data["truncated"] = data.pop("cut")
            if native := data["native"]:
                parts = [_part(part, data["calls"]) for part in native["parts"]]
                response = native["response"] | {"kind": "response", "parts": parts}
                data["native"] = {"route": native["origin"], "response": response}
        case "tool":
            data["call"] = keys[data.pop("reply")][data["call"]]
        case "unbegun":
            return "started", {key: index not in data["calls"] for index, key in enumerate(keys[data["reply"]])}
        case "compaction" if "cuts" in data:
            data["cuts"] = {keys[reply][index]: limit for reply, index, limit in data["cuts"]}
    return role, data


def _part(part: Data, calls: list[Data]) -> Data:
    """As pydantic-ai serialises it."""
    if (kind := part.pop("kind")) != "call":
        return part | {"part_kind": kind}
    call = calls[part.pop("call")]
    return part | {"part_kind": "tool-call", "tool_name": call["name"], "tool_call_id": call["id"]}
