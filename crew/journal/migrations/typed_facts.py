"""The migration from version 1, which kept shared facts as `saved` events under keys that their readers parsed."""

import json
import sqlite3
from collections import defaultdict
from typing import Any

Fields = dict[str, Any]
UNAPPROVED = "Tests were weakened without Critic's approval."


def typed_event(key: str, value: Any, title: str = "") -> tuple[str, Fields] | None:
    """The kind and fields that replace a saved value. None for one that stays."""
    match key.split("/"):
        case ["begun", _, task, *turn]:
            return "turn_started", {"task": task, "turn": "/".join(turn)}
        case ["turn" | "work", task, *turn]:
            return "turn_ended", {"task": task, "turn": "/".join(turn), **value}
        case ["break", task, turn]:
            return "turn_ended", {"task": task, "turn": f"{turn}/break", **value}
        case ["landing", task, turn] if value:
            return "merge_rejected", {"task": task, "turn": turn, **value}
        case ["background", task]:
            rights = {name: value["job"][name] for name in ("grants_writes", "shell", "depth")}
            return "background_started", {"task": task, "notify": value["notify"], **rights}
        case ["read", task]:
            return "background_read", {"task": task}
        case ["told", task] if value is True:
            return "background_ended", {"task": task}
        case ["attachments", "copies"]:
            return "attached", {"files": [file for file, _ in value], "media": [file for file, seen in value if seen]}
        case ["attachments", "note"]:
            return "attachments_described", {"text": value}
        case ["lead", "closed"]:
            return "notes_closed", {"closed": value}
        case ["notes read", task]:
            return "notes_held", {"task": task, "notes": value}
        case ["posted", *_]:
            return "message_posted", {"key": key, **value}
        case ["team", plan]:
            return "team_moved", {"plan": plan, **value}
        case ["branch", *name]:
            return "published", {"branch": "/".join(name), "commit": value, "title": title}
        case ["hollow"] if value:
            return "verdict", {"plan": "", "turn": value, "tree": value, "findings": [UNAPPROVED]}
        case ["loop", number] if number.isdigit():
            failing = [check["command"] for check in value["verdicts"] if not check["passed"]]
            kept = {name: value[name] for name in ("tip", "tree", "note", "problem", "done")}
            return "round_ended", {"number": int(number), "failing": failing, **kept}
        case [plan, "base"] if plan == "main" or plan.startswith(("team-", "phase-")):
            return "plan_started", {"plan": plan, "base": value}
    return None


def type_saved_facts(db: sqlite3.Connection) -> None:
    saved: dict[str, Fields] = defaultdict(dict)
    rows = db.execute("SELECT seq, run, kind, data FROM events WHERE kind IN ('saved', 'delivered') ORDER BY seq")
    for seq, run, kind, text in rows.fetchall():
        fields = json.loads(text)
        if kind == "delivered":
            fields["accepted"] = fields["tip"] == saved[run].get("accepted")
        elif typed := typed_event(fields["key"], fields["value"], saved[run].get("title", "")):
            kind, fields = typed[0], typed[1] | {"at": fields["at"]}
        else:
            saved[run][fields["key"]] = fields["value"]
            continue
        db.execute("UPDATE events SET kind = ?, data = ? WHERE seq = ?", (kind, json.dumps(fields), seq))
    for run in [run for run in saved if "on workers" in saved[run]]:
        change = "data = json_set(data, '$.on_workers', json('true'))"
        db.execute(f"UPDATE events SET {change} WHERE run = ? AND kind = 'run_started'", (run,))
