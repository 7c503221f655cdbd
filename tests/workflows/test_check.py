"""Finding, trying and comparing checks, through the installed command."""

import os
from pathlib import Path

import pexpect
import pytest

from crew.config.load import load
from crew.demo.script import call, cast
from tests.support.plans import events, plan_file
from tests.support.scratch import BIN, commit, write_files

slow = pytest.mark.slow
pytestmark = pytest.mark.needs("bwrap")
PYTEST = "python3 -m pytest -q"
FILES = {
    "app.py": "ONE = 1\n",
    "tests/test_app.py": "import app\ndef test_one():\n    assert app.ONE == 1\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n.env\nran\n",
}
WORK = cast({"": [call("bash", command="echo 'TWO = 2' >> app.py"), "Done."]})


def terminal(repo, *words):
    return pexpect.spawn(str(BIN / "crew"), list(words), cwd=repo, env=os.environ, encoding="utf-8", timeout=150)


def test_init_tries_what_it_finds_in_the_sandbox_alone(crew, repo):
    failing = {"tests/test_old.py": "def test_old():\n    open('ran', 'w')\n    assert 0\n"}
    commit(repo, FILES | failing | {"ruff.toml": "broken", "web/a.js": ""})
    result = crew("init", "--yes")
    assert result.code == 0 and f"FAILED: {PYTEST} (1 passed, 1 failed)" in result.out, result
    assert "No test was found for web/" in result.out and "fix it first: ruff check ." in result.out
    assert [check.run for check in load(repo).settings.checks] == [PYTEST]
    assert not (repo / "ran").exists()


@slow
def test_compare_names_the_tests_that_differ_and_why(crew, repo, monkeypatch):
    skips = "import os, pytest\n@pytest.mark.skipif('PAY_TOKEN' not in os.environ, reason='')\ndef test_pay(): pass\n"
    commit(repo, FILES | {"tests/test_pay.py": skips})
    monkeypatch.setenv("PAY_TOKEN", "dummy-value")
    result = crew("check", "--compare", "--json", "--check", PYTEST, "--check", "true")
    tests, other = result.json["checks"]
    assert result.code == 1 and other["differences"] == [], result
    assert tests["differences"][0] == "In your shell passed, in crew skipped: tests/test_pay.py::test_pay"
    assert "PAY_TOKEN" in tests["differences"][1] and "workspace.env" in tests["differences"][1]


@slow
def test_each_cause_comes_with_its_setting(crew, repo, home, monkeypatch):
    commit(repo, FILES | {"settings.py": "import os, sys\nos.environ.get('PAY_TOKEN') or sys.exit('not configured')\n"})
    write_files(repo, {".env": "A=1"})
    write_files(home, {".aws/config": ""})
    monkeypatch.setenv("PAY_TOKEN", "dummy-value")
    settings = {
        "python3 settings.py": "workspace: {env: [PAY_TOKEN]}",
        "cat .env": "workspace.copy",
        "cat ~/.aws/config": "permissions.read",
        "cat app.py missing.txt": "",
    }
    result = crew("check", "--json", *(word for command in settings for word in ("--check", command)))
    assert len(result.json["checks"]) == len(settings), result
    for check in result.json["checks"]:
        assert settings[check["run"]] in check["cause"] and bool(check["cause"]) == bool(settings[check["run"]]), check


@slow
def test_a_baseline_that_crew_made_red_stops_the_run_until_it_is_cured(crew, repo, model):
    commit(repo, FILES)
    write_files(repo, {".env": "A=1"})
    checks = [f"cat .env && {PYTEST}"]
    server = model(WORK, checks=checks)
    first = crew("team", "run", plan_file(repo, "a"), "--json")
    assert first.code == 3 and "workspace.copy" in first.json["reason"], first
    sent = len(server.requests)
    assert sent <= 2 and crew("run", "Do a.").code == 3 and len(server.requests) == sent
    model(WORK, checks=checks, workspace={"copy": [".env"]})
    assert (resumed := crew("resume", "--json")).json["verified"], resumed


@slow
def test_a_run_with_no_checks_offers_them(repo, model, crew):
    commit(repo, FILES)
    write_files(repo, {".crew/config.yaml": "max_attempts: 1"})
    crew("trust", "--yes")
    model(WORK)
    with terminal(repo, "run", "Do a.") as run:
        run.expect("Use them from now on")
        run.expect("> ")
        run.sendline("yes")
        run.expect("Done and checked")
    settings = load(repo).settings
    assert ([check.run for check in settings.checks], settings.max_attempts) == ([PYTEST], 1)


@slow
def test_a_declined_offer_is_not_made_again(repo, model):
    commit(repo, FILES)
    model(cast({"": ["Nothing to do."]}), checks=[])
    with terminal(repo, "run", "Do a.") as run:
        run.expect(pexpect.EOF)
    (Path(os.environ["HOME"]) / ".config/crew/config.yaml").unlink()
    model(cast({"": ["Nothing to do."]}))
    with terminal(repo, "run", "Do a.") as run:
        run.expect("Use them from now on")
        run.expect("> ")
        run.sendline("no")
        run.expect(pexpect.EOF)
    with terminal(repo, "run", "Do a.") as run:
        run.expect(pexpect.EOF)
    assert run.exitstatus == 0 and not events(repo, "asked") and not (repo / ".crew/config.yaml").exists()
