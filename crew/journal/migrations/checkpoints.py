"""The same migrations for what workers of version 0.1 wrote to git, where nothing can be rewritten."""

from collections import defaultdict
from typing import Any

import crew
from crew.journal.migrations.messages import upgrade_conversation
from crew.journal.migrations.typed_facts import typed_event

FORMAT = 2


def upgrade_checkpoints(entries: list[dict[str, Any]]) -> None:
    old = [entry for entry in entries if "format" not in entry]
    sessions: dict[str, dict[int, Any]] = defaultdict(dict)
    for session, _, _, place, message in (row for entry in old for row in entry["rows"]):
        sessions[session].setdefault(place, message)
    upgraded = {name: list(upgrade_conversation(name, rows.values())) for name, rows in sessions.items()}
    for entry in old:
        entry["rows"] = [[*row[:4], upgraded[row[0]][row[3]]] for row in entry["rows"]]
        for event in (*entry.get("events", []), *entry.get("news", [])):
            kind, fields = event[-2:]
            if kind == "saved" and (typed := typed_event(fields["key"], fields["value"])):
                event[-2:] = typed
        if "order" in entry:
            entry["order"]["version"] = crew.__version__
