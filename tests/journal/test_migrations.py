"""Parts of version 1 that the fixture of released stores lacks."""

import json

from crew import paths
from crew.journal.database import connect
from crew.journal.migrations import TABLES
from crew.journal.migrations.checkpoints import upgrade_checkpoints
from crew.journal.store import Journal

WORK = {"text": "Said.", "submitted": None, "error": None, "problem": None, "base": "b", "commit": "c", "files": ["f"]}
CHECK = {"command": "make", "passed": False, "output": ""}
SAVED = {
    "on workers": True,
    "turn/base/0": WORK,
    "break/base/0.1": WORK,
    "landing/base/0.1": {"base": "b", "tree": "t", "conflicts": ["f"], "problem": ""},
    "failed/base": "A task may have this name.",
    "read/base": True,
    "told/base": True,
    "notes read/base": {"base": ["A note."]},
    "hollow": "t",
    "loop/1": {"tip": "c", "tree": "t", "note": "n", "problem": "", "verdicts": [CHECK], "evidence": [], "done": False},
}


def test_saved_facts_become_events(repo):
    events = [
        ("run_started", {"request": {"workflow": "loop"}}),
        ("task_added", {"task": "base", "key": "k", "agent": "cadet", "prompt": "p", "session": "s"}),
        *(("saved", {"key": key, "value": value}) for key, value in SAVED.items()),
    ]
    db = connect(paths.project_state(repo) / "journal.db", [TABLES], print)
    db.execute("INSERT INTO runs VALUES ('r', 0)")
    for kind, fields in events:
        db.execute("INSERT INTO events VALUES (NULL, 'r', ?, 0, ?)", (kind, json.dumps(fields | {"at": 1})))
    state = Journal(repo).state("r")
    task = state.tasks["base"]
    assert state.on_workers and not state.bases and state.rounds[1].failing == ["make"]
    assert task.turns["0"].text == task.turns["0.1/break"].text == "Said." and task.rejections["0.1"].conflicts == ["f"]
    assert task.background_read and task.background_ended and task.held_notes == {"base": ["A note."]}
    assert [verdict.accepted for verdict in state.verdicts.values()] == [False]


def test_a_workers_checkpoints_are_upgraded_when_read():
    reply = {"calls": [{"id": "1", "name": "read", "args": {}}], "cut": False, "native": None}
    first = ["s", "a", "cadet", 0, ["t", "user", "Go.", {"api": {"kind": "request"}}]]
    second = ["s", "a", "cadet", 1, ["t", "assistant", "", {"api": reply}]]
    begun = ["saved", {"key": "begun/r/a/0.1", "value": True}]
    entries = [{"order": {"version": "0.1.0"}, "rows": [first]}, {"rows": [second], "events": [begun]}]
    upgrade_checkpoints(entries)
    assert entries[1]["events"] == [["turn_started", {"task": "a", "turn": "0.1"}]]
    assert entries[1]["rows"][0][4][3]["calls"][0]["key"] == "s-1-0"
