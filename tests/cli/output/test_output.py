"""What terminals, pipes and scripts get."""

import json
import os
import subprocess

import pexpect
import pytest

from crew.config import trust
from crew.demo.script import Reply, call, cast
from tests.support.plans import plan_file, writer
from tests.support.scratch import BIN, write_files

HOSTILE = "[/] [b + \x1b]0;owned\x07\x1b[2J"
slow = pytest.mark.slow


def terminal(repo, *args, **env):
    environment = os.environ | {"TERM": "xterm-256color"} | env
    words = list(map(str, args))
    return pexpect.spawn(str(BIN / "crew"), words, cwd=repo, env=environment, encoding="utf-8", timeout=100)


def test_a_script_gets_one_object_the_events_and_the_record_afterwards(crew, repo, model, tmp_path):
    model(writer, models={"local/m": {"input_price": 1, "output_price": 2}}, providers={"local": {"billing": "api"}})
    log = tmp_path / "events.jsonl"
    plan = plan_file(repo, "a", checks="test -e app.py")
    result = crew("-C", repo, "team", "run", plan, "--json", "--events", log, cwd=tmp_path)
    report = result.json
    expected = {"status": "done", "reason": None, "answer": "Wrote a.", "verified": True, "applied": True}
    assert report | expected | {"branch": f"crew/{report['run']}", "warnings": []} == report, result
    task = {"id": "a", "agent": "cadet", "model": "local/m", "status": "done", "attempts": 1, "files": ["a.txt"]}
    assert report["tasks"] == [report["tasks"][0] | task | {"result": "Wrote a.", "error": None}]
    usage = report["usage"]
    assert 0 < usage["cost_usd"] <= (usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6
    assert "[a] done" in result.err and "\x1b" not in result.err

    kinds = [json.loads(line)["type"] for line in log.read_text().splitlines()]
    assert (kinds[0], kinds[-1]) == ("run_started", "run_ended")
    assert crew("logs", "--json").out == log.read_text()
    assert crew("status", report["run"], "--json").json == report
    assert report["run"] in crew("status").out
    assert "Wrote a." in crew("logs", "--task", "a").out
    assert "+written" in crew("diff").out


@pytest.mark.parametrize(
    ("files", "args", "said"),
    [
        ({}, ["run", "--no-such-flag"], ["--no-such-flag"]),
        ({}, ["run", "  "], ["empty"]),
        ({}, ["run", "Hi.", "--agent", "captian"], ["captain"]),
        ({"config.yaml": "model: local/m\nmax_paralel: 2\n"}, ["run", "Hi."], ["config.yaml:2", "max_parallel"]),
        ({"agents/x.yaml": "prompt: Hi\ntols: [read]\n"}, ["run", "Hi."], ["x.yaml:2", "tools"]),
        ({"p.yaml": "tasks:\n- {id: a, prompt: A, depends_on: b}"}, ["team", "run", "{}/p.yaml"], ["p.yaml:2", "'b'"]),
    ],
)
def test_bad_input_exits_2_with_its_place_before_any_request(crew, model, home, files, args, said):
    server = model(lambda _: "Hello.")
    write_files(home / ".config/crew", files)
    result = crew(*(arg.format(home / ".config/crew") for arg in args), "--json")
    assert (result.code, result.json["status"], server.requests) == (2, "refused", []), result
    assert all(part in result.json["reason"] for part in said), result
    assert "Traceback" not in result.err


def test_with_no_provider_it_says_how_to_get_one(crew):
    result = crew("run", "Hi.", env={"PATH": "/usr/bin:/bin", "OLLAMA_HOST": "127.0.0.1:1"})
    assert result.code == 2
    assert "ANTHROPIC_API_KEY" in result.err and "crew demo" in result.err


@slow
def test_an_api_that_keeps_failing_ends_in_valid_json(crew, model):
    server = model(lambda _: Reply("Down.", status=500, headers={"retry-after": "0"}))
    result = crew("run", "Hi.", "--json")
    assert (result.code, result.json["status"]) == (1, "failed"), result
    assert 1 < len(server.requests) < 10


@slow
def test_the_request_comes_from_stdin_and_an_idle_stdin_blocks_nothing(crew, model):
    model(cast({"Quiet": [call("bash", command="cat"), "Done."], "": lambda request: request.prompt}))
    assert crew("run", "-", input="\ufeffTwo\r\nlines\r\n").out == "Two\nlines\n"
    assert crew.start("run", "Quiet", "--allow-shell", stdin=subprocess.PIPE).wait(100) == 0


@slow
def test_require_verified_fails_a_run_without_checks(crew, model):
    model(lambda _: "Hello.")
    assert crew("run", "Hi.", "--require-verified").code == 1
    assert crew("run", "Hi.", "--require-verified", "--check", "true").code == 0


@slow
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_a_live_table_in_which_text_stays_text(repo, model, no_colour):
    model(cast({"": [call("grep", pattern=HOSTILE), Reply(HOSTILE, delay=1)]}))
    screen = terminal(repo, "team", "run", plan_file(repo, "a", "b"), NO_COLOR=no_colour).read()
    assert all(word in screen for word in ("tokens", "cost", "working", "[/] [b +", "Done"))
    assert "\x1b]0;" not in screen and "\x1b[2J" not in screen
    assert ("\x1b[32m" in screen) != bool(no_colour)


@slow
def test_a_question_is_answered_at_the_terminal(repo, model):
    model(cast({"": [call("ask", question="Which port?"), lambda request: f"Using {request.last}"]}))
    child = terminal(repo, "run", "Add a server.")
    child.expect(r"(?s)Which port\?.*> ")
    child.sendline("8123")
    child.expect("Using .*8123")
    child.read()
    assert child.wait() == 0


@pytest.mark.parametrize("args", [["--help"], ["status"], ["memory", "search", "x"]])
def test_light_commands_import_nothing_heavy(crew, args):
    result = crew(*args, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.err.splitlines()}
    assert (result.code, "typer" in imported) == (0, True), result
    assert not imported & {"pydantic_ai", "textual", "rich", "git", "networkx", "mcp", "acp", "temporalio", "yaml"}


def test_a_lead_that_fails_its_checks_gets_one_short_line_for_each_attempt_and_its_end(crew, model):
    model(cast({"": [call("write", path="bad.txt", content="x"), "Done."]}))
    check = "seq 50; test ! -e bad.txt"
    progress = crew("run", "Do it.", "--check", check, "--allow-shell").err.splitlines()
    assert progress.count("[captain] attempt 2") == 1
    assert f"[captain] failed: `{check}` failed" in progress


def test_the_trust_question_of_a_run_trusts_exactly_what_it_shows(repo, model):
    model(lambda request: "Hello.")
    servers = '{"mcpServers": {"db": {"command": "start-db", "disabled": true}}}'
    write_files(repo, {".crew/config.yaml": "checks: echo checked", ".mcp.json": servers, ".crew/commands/a.md": "Hi."})
    child = terminal(repo, "run", "Hello")
    child.expect_exact("Trust them?")
    assert all(text in child.before for text in (".crew/config.yaml", "echo checked", ".mcp.json", "start-db"))

    write_files(repo, {".crew/commands/a.md": "Changed.", ".crew/commands/b.md": "Added."})
    child.sendline("y")
    child.expect(pexpect.EOF)

    assert [path.name for path in trust.pending(repo)[0]] == ["a.md", "b.md"]
