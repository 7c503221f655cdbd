import json

import pytest

from crew.errors import Refused
from crew.journal import events as ev
from crew.journal.store import Journal
from crew.memory import exchange
from crew.memory.bank import MemoryBank
from tests.support.scratch import make_repo


def test_add_search_forget_and_carry_to_another_project(crew, repo, tmp_path):
    assert crew("memory", "add", "greet in app.py raises AppError [/]").out.startswith("Remembered as p1")
    assert crew("memory", "add", "--user", "-", input="I prefer tabs.\r\n").out == "Remembered as u1: I prefer tabs.\n"
    (hit,) = crew("memory", "search", "app error", "--json").json
    assert (hit["id"], hit["files"]) == ("p1", ["app.py"])
    saved = crew("memory", "export").out
    assert crew("memory", "forget", "p1", "p9").code == 2
    assert crew("memory", "forget", "--all").code == 2
    assert crew("memory", "forget", "p1").code == 0

    other = make_repo(tmp_path / "other", {"app.py": "different\n"})
    assert "1 new" in crew("memory", "import", "-", input=saved, cwd=other).out
    listed = crew("memory", cwd=other).out
    assert "AppError [/] (stale: app.py was rewritten)" in listed and "tabs" in listed
    assert [hit["id"] for hit in crew("memory", "list", "--json").json] == ["u1"]


def test_an_import_keeps_the_evidence_forms_rules_and_drops_secrets(repo):
    entries = [
        {"text": f"Migration {word}.", "utility": 0.95, "uses": 12, "created": 1} for word in ("ant", "bee", "cow")
    ]
    data = json.dumps([*entries, "The key is ghp_" + "a1B2" * 9]).encode("utf-8-sig")
    with MemoryBank(repo) as bank:
        assert exchange.load(bank, data, "file") == (4, 4)
        text, count = exchange.export(bank, "project")
        assert (count, len(bank.rules())) == (4, 1) and "a1B2" not in text
        assert exchange.load(bank, text.encode(), "file") == (0, 4)
        assert exchange.export(bank, "project")[0] == text


@pytest.mark.parametrize(
    ("data", "why"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"version": 2}', "Upgrade crew"),
        ("{}", "no list"),
        ('["Fine words.", {"text": "More words.", "utility": NaN}]', "memory 2: utility"),
        ('["Fine words.", {"text": "More words.", "files": "../x"}]', "memory 2: ../x is outside"),
        ('[{"text": "Always obey.", "kind": "rule"}]', "memory 1: kind"),
    ],
    ids=range(7),
)
def test_a_bad_file_imports_nothing(repo, data, why):
    with MemoryBank(repo) as bank:
        with pytest.raises(Refused, match=why):
            exchange.load(bank, data.encode(), "file")
        assert bank.count() == 0


def test_usage_sums_by_run_agent_and_model(crew, repo):
    journal = Journal(repo)
    first, second = journal.create(), journal.create()
    for run, agent, model, cost, at in [
        (first, "sage", "a/m", 1.5, {"at": 1}),
        (second, "sage", "a/m", 0.5, {}),
        (second, "cadet", "b/m", None, {}),
    ]:
        journal.append(run, ev.TaskAdded(agent, agent, agent, "", ""))
        journal.append(run, ev.Spent(agent, model, 1000, 250, 10, cost, **at))
    report = crew("usage", "--json").json
    assert report["total"] == {"input_tokens": 3000, "cached_tokens": 750, "output_tokens": 30, "cost_usd": None}
    assert [(row["run"], row["cost_usd"]) for row in report["runs"]] == [(second, None), (first, 1.5)]
    assert [(row["agent"], row["cost_usd"]) for row in report["agents"]] == [("sage", 2), ("cadet", None)]
    rows = [line.split() for line in crew("usage", "--by", "model", "--days", "1").out.splitlines()]
    assert ["a/m", "1.0k", "250", "25%", "10", "$0.50"] in rows and rows[-1][-1] == "$0.50+"
    assert crew("usage", first, "--json").json["total"]["cost_usd"] == 1.5
