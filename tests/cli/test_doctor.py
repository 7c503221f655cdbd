import pytest

from crew.demo.server import Reply, ScriptedServer, call
from tests.support import scratch
from tests.support.providers import hosted, runner, settings_for, stand_ins, subscribe


def by_name(report, section):
    return {finding["name"]: finding for finding in report[section]}


@pytest.mark.needs("bwrap")
def test_a_new_user_is_told_each_fix_and_then_which_model_each_agent_gets(crew, home):
    stand_ins("claude", "codex")
    stand_ins("gemini", text="#!/bin/sh\necho 'Node is too old' >&2; exit 1\n")
    result = crew("doctor")
    assert result.code == 1, result
    for line in ("1.2.3, not signed in. Run `claude auth login`", "npm install -g opencode-ai", "Node is too old"):
        assert line in result.out
    assert result.out.count("No model provider was found") == 1

    subscribe("claude", "codex")
    result = crew("doctor", "--json", env={"ANTHROPIC_API_KEY": scratch.KEY})
    assert (result.code, result.json["ok"]) == (0, True), result
    claude, agents = by_name(result.json, "providers")["claude"], by_name(result.json, "agents")
    untried = "crew was tried with 2.1, not this version"
    assert claude["detail"] == f"1.2.3, signed in, subscription; it does not get ANTHROPIC_API_KEY; {untried}"
    assert agents["lookout"]["detail"].startswith("claude/haiku, then codex/")
    assert agents["critic"]["detail"].startswith("codex/")
    assert scratch.KEY not in result.out


def test_it_asks_no_model_runs_nothing_untrusted_and_survives_a_broken_config(crew, repo, home, model):
    stand_ins()
    server = model(lambda _: "Hello.")
    planted = {".crew/config.yaml": "providers: {claude: {command: ./planted}}", "planted": "#!/bin/sh\ntouch $0.ran"}
    scratch.write_files(repo, planted)
    (repo / "planted").chmod(0o755)
    report = crew("doctor", "--json").json
    assert by_name(report, "system")["config"]["fix"] == "Run `crew trust`."
    assert by_name(report, "providers")["local"]["state"] == "ok"
    assert server.requests == [] and not (repo / "planted.ran").exists()

    server.shutdown()
    server.server_close()
    local = by_name(crew("doctor", "--json").json, "providers")["local"]
    assert (local["state"], local["fix"]) == ("problem", "Start the server.")

    scratch.write_files(home, {".config/crew/config.yaml": "modle: claude"})
    result = crew("doctor", cwd=home)
    assert result.code == 1 and "modle" in result.out and "git init" in result.out, result


@pytest.mark.parametrize("kind", [runner("anthropic"), runner("claude")])
def test_live_sends_each_model_one_request_and_shows_which_fail(kind, crew, configure):
    answers = {"good": call("ready"), "mute": "Hello.", "gone": Reply("No such model", status=404)}
    with ScriptedServer(hosted(lambda request: answers[request.model])) as server:
        configure(**settings_for(kind, server) | {"model": [f"{kind}/{name}" for name in answers]})
        result = crew("doctor", "--live", "--json")
    assert result.code == 1, result
    good, mute, gone = result.json["live"]
    assert (good["state"], mute["state"], gone["state"]) == ("ok", "problem", "problem"), result
    assert "did not call the tool" in mute["detail"]
    assert [request.model for request in server.requests].count("good") == 1


def test_a_terminal_without_unicode_gets_the_report_too(crew):
    stand_ins()
    result = crew("doctor", env={"PYTHONIOENCODING": "ascii"})
    assert "? git" in result.out and not result.err, result
