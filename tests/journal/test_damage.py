"""A damaged store is set aside, what can be read is saved, and the command goes on."""

import random
import sqlite3
from contextlib import closing, suppress
from dataclasses import asdict

import pytest

from crew import paths
from crew.demo.script import steps
from crew.errors import explain
from crew.journal import database
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.memory.bank import MemoryBank
from crew.workflows.project.store import Store

PAGE = 4096


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(database, "_opened", {})
    monkeypatch.setattr(database, "repairs", [])


def fill(repo, count=30):
    journal = Journal(repo)
    for number in range(count):
        run = journal.create()
        journal.append(run, ev.RunStarted(asdict(Request("lead", f"Request {number}.")), {}, "main", False))
        for _ in range(5):
            journal.append(run, ev.Notice("x" * 1000))
        journal.append(run, ev.RunEnded("done", 0))
    journal.db.close()
    return journal.folder / "journal.db"


def spoil(path, marker):
    """Overwrite the pages that hold the marker."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    data = path.read_bytes()
    pages = (data[start : start + PAGE] for start in range(0, len(data), PAGE))
    path.write_bytes(b"".join(b"\xff" * PAGE if marker in page else page for page in pages))


@pytest.mark.parametrize("seed", range(12))
def test_any_damage_leaves_a_sound_journal_with_most_runs(repo, seed):
    path, dice = fill(repo), random.Random(seed)
    data = path.read_bytes()
    at = dice.randrange(len(data) // 2, len(data)) // PAGE * PAGE
    cut, noise = data[: at + dice.choice([0, 100])], data[:at] + dice.randbytes(PAGE) + data[at + PAGE :]
    path.write_bytes(damaged := cut if seed % 2 else noise)
    journal = Journal(repo)
    database.repair_opened()
    assert len([journal.state(run) for run in journal.runs()]) >= (10 if seed % 2 else 28)
    assert [copy.read_bytes() for copy in database.set_aside()] == [damaged] and not database.repair_opened()


def test_memory_is_searchable_again_and_a_project_opens(repo):
    with MemoryBank(repo) as bank:
        for number in range(60):
            bank.add(f"Service s{number}x listens on p{number}y, behind g{number}z.")
    spoil(paths.project_state(repo) / "memory.db", b"Service s30x")
    with suppress(database.Repaired), MemoryBank(repo) as bank:
        bank.stores["project"].where("1")
    with MemoryBank(repo) as bank:
        left = (store := bank.stores["project"]).where("1")
        assert 20 < len(left) < 60
        assert left[0] in store.candidates(store.frequencies(left[0].terms), 5)
    (Journal(repo).run_folder("run") / "project.db").write_text("no database " * 100)
    with Store(repo, Journal(repo), "run") as project:
        assert not project.read().phases
    assert len(database.set_aside()) == 2


@pytest.mark.slow
def test_commands_go_on_and_doctor_sees_it(crew, repo, model):
    model(steps("Ok."))
    spoil(path := fill(repo, 8), b"Request 3.")
    status = crew("status", "--json")
    assert len(status.json) == 7 and "journal store was damaged" in status.err
    spoil(path, b"Request 5.")
    assert "journal store was damaged" in crew("doctor").out
    spoil(path, b"SQLite format 3")
    result = crew("run", "Go.", "--json")
    assert result.code == 0 and "damaged" in result.json["warnings"][-1]


def test_a_locked_journal_is_not_blamed_on_the_disk(repo):
    path = fill(repo, 1)
    with closing(sqlite3.connect(path)) as other, closing(sqlite3.connect(path, timeout=0)) as db:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.OperationalError) as raised:
            db.execute("DELETE FROM controls")
    assert "locked by another program" in explain(raised.value) and "disk" not in explain(raised.value)


@pytest.mark.slow
def test_a_missing_certificate_file_is_named(crew, model):
    model(steps("Ok."))
    result = crew("run", "Go.", env={"SSL_CERT_FILE": "/no/such.pem"})
    assert result.code == 2 and "SSL_CERT_FILE" in result.err and "/no/such.pem" in result.err, result
    assert "disk" not in result.err and "Traceback" not in result.err
