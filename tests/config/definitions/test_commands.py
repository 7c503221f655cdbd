from pathlib import Path

import jsonschema
import pytest
import yaml

from crew.config import trust
from crew.config.load import load
from crew.config.schemas import json_schema
from tests.support.scratch import write_files

TOP = Path(__file__).parents[3]


def test_show_gives_sources_and_says_what_is_untrusted(crew, repo, user):
    mine = user("max_parallel: 2")
    write_files(repo, {".crew/config.yaml": "\nchecks: make"})
    shown = crew("config", "show", "--json", env={"CREW_MAX_ATTEMPTS": 5}).json
    assert (shown["settings"]["max_parallel"], shown["sources"]["max_parallel"]) == (2, f"{mine}:1")
    assert (shown["sources"]["max_attempts"], shown["sources"]["budget.usd"]) == ("$CREW_MAX_ATTEMPTS", "default")
    assert shown["untrusted"] == [f"{repo}/.crew/config.yaml"]
    table = crew("config", "show")
    assert (table.code, "crew trust" in table.err) == (0, True)
    assert ".crew/config.yaml:2 (not trusted)" in table.out


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_show_masks_secrets(crew, user, options):
    user("""
providers:
  claude: {env: {ANYTHING: hidden1}}
  openai: {base_url: "https://me:hidden2@api.example/v1?key=hidden3", api_key_env: WORK_KEY}
mcp:
  a: {command: a, args: [--api-key, hidden4, --token=hidden5, --stdio]}
  b: {url: "https://b.example", headers: {X-Pass: hidden6, Authorization: "Bearer ${B}"}}
lsp: {c: {options: {licenceKey: hidden7}}}
""")
    out = crew("config", "show", *options).out
    assert "hidden" not in out
    assert all(kept in out for kept in ("api.example", "WORK_KEY", "--stdio", "Bearer ${B}"))


def test_a_bad_config_exits_2_with_the_place(crew, user):
    path = user("max_paralel: 2")
    result = crew("agents")
    assert (result.code, result.out) == (2, "")
    assert result.err == f"crew: {path}:1: max_paralel: Unknown key. Did you mean 'max_parallel'?\n"


def test_trust_shows_the_files_and_asks(crew, repo):
    write_files(repo, {".crew/config.yaml": "checks: make  # \u202e", ".crew/commands/a.md": "\x1b[8mUnseen"})
    asked = crew("trust")
    assert (asked.code, "--yes" in asked.err) == (2, True)
    assert "checks: make  # \\u202e" in asked.out
    assert "\\x1b[8mUnseen" in asked.out
    assert trust.pending(repo)[0]
    assert crew("trust", "--yes").code == 0
    assert not load(repo).untrusted and not trust.pending(repo)[0]
    assert crew("trust", "--revoke").code == 0
    assert trust.pending(repo)[0]


def test_init_writes_a_trusted_config_and_loses_no_earlier_one(crew, repo):
    write_files(repo, {"go.mod": "", "sub/a.go": ""})
    assert "go test ./..." in crew("init", "--no-try", cwd=repo / "sub").out
    assert [check.run for check in load(repo).settings.checks] == ["go test ./..."]
    write_files(repo, {".crew/config.yaml": "checks: mine"})
    assert "left as it is" in crew("init", "--yes").out
    assert trust.pending(repo)[0]
    crew("init", "--force", "--check", "true", "--no-try")
    assert [check.run for check in load(repo).settings.checks] == ["true"]
    assert (repo / ".crew/config.yaml.old").read_text() == "checks: mine"


def test_init_outside_a_repository_offers_to_make_one(crew, root):
    assert "git init" in crew("init", cwd=root).out
    assert not (root / ".git").exists()
    crew("init", "--force", "--yes", cwd=root)
    assert (root / ".git").is_dir()


def test_a_printed_agent_is_an_agent_file(crew, repo, user):
    path = user(crew("agents", "Sage").out.replace("name: sage", "name: oracle"), "agents/oracle.yaml")
    listed = {agent["name"]: agent for agent in crew("agents", "--json").json}
    assert listed["sage"]["sources"] == ["built-in"]
    assert listed["oracle"] == listed["sage"] | {"name": "oracle", "sources": [str(path)]}


def test_schemas_accept_the_short_forms_and_reject_mistakes(crew):
    def valid(schema, text):
        jsonschema.Draft202012Validator.check_schema(schema)
        return jsonschema.Draft202012Validator(schema).is_valid(yaml.safe_load(text))

    config, agent, plan = json_schema("config"), json_schema("agent"), crew("config", "schema", "plan").json
    assert valid(config, (TOP / "config.example.yaml").read_text().replace("# workers:", "workers:"))
    assert valid(config, "{checks: a, workspace: {copy: .env}, providers: {claude: {env: {A: 1, B: true}}}}")
    assert all(valid(agent, path.read_text()) for path in (TOP / "agents").glob("*.yaml"))
    assert valid(plan, "{checks: [a, {run: b}], tasks: [{id: 1, prompt: a, depends_on: 2, model: claude}]}")
    for text in ("max_paralel: 1", "max_parallel: 0", "permissions: {shell: x}", "providers: {a: {type: x}}"):
        assert not valid(config, text)
    assert not valid(plan, "tasks: [{id: a, prompt: b, verify: true}]")
