"""The MCP client. Every remote server here is on loopback."""

import json
import socket
import subprocess

import psutil
import pytest

from crew.config import trust
from crew.config.load import load
from crew.demo.script import call, cast
from crew.tools.core.calls import batches
from tests.support.context import seated
from tests.support.mcp_server import described, local, over_http, serving
from tests.support.scratch import wait_for, write_files

slow = pytest.mark.slow
everything = pytest.mark.needs("mcp-server-everything")


def with_servers(repo, tools=("mcp",), writes=True, settings=None, **servers):
    return seated(repo, tools=list(tools), writes=writes, settings={"mcp": servers, **(settings or {})})


def use(seat, name, /, **args):
    return seat("tools", name=name, args=args)


def stand_ins():
    return [child for child in psutil.Process().children(recursive=True) if "mcp_server" in " ".join(child.cmdline())]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@everything
def test_the_reference_server_over_stdio(repo):
    with with_servers(repo, all={"command": "mcp-server-everything"}) as seat:
        assert "all.get-sum" in seat("tools", name="all").text
        assert '"message"' in seat("tools", name="all.echo").text
        assert use(seat, "all.echo", message="héllo 🌍").text == "Echo: héllo 🌍"
        assert use(seat, "all.get-sum", a="one").error
        image = use(seat, "all.get-tiny-image")
        assert image.media[0].read_bytes().startswith(b"\x89PNG")
        uri = use(seat, "all.resources").text.partition(": ")[0]
        assert "Everything" in use(seat, "all.resources", uri=uri).text


@slow
@everything
@pytest.mark.parametrize(("mode", "kind", "path"), [("streamableHttp", "http", "mcp"), ("sse", "sse", "sse")])
def test_the_reference_server_over_http_and_after_a_restart(repo, monkeypatch, mode, kind, path):
    monkeypatch.setenv("PORT", port := str(free_port()))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(port))) == 0

    with with_servers(repo, all={"type": kind, "url": f"http://127.0.0.1:${{PORT}}/{path}"}) as seat:
        for _ in range(2):
            with subprocess.Popen(["mcp-server-everything", mode], stdout=subprocess.DEVNULL) as server:
                try:
                    wait_for(listening)
                    assert "5" in use(seat, "all.get-sum", a=2, b=3).text
                finally:
                    server.kill()
            assert use(seat, "all.get-sum", a=2, b=3).error


def test_nothing_starts_until_it_is_called_and_it_ends_with_the_agent(repo):
    with with_servers(repo, db=local()) as seat:
        assert "db" in seat.tools[-1].description and not stand_ins()
        assert use(seat, "db.ping").text == use(seat, "db.ping").text
        assert stand_ins()
    assert not stand_ins()


def test_a_dead_or_slow_server_costs_one_error(repo):
    with with_servers(repo, db=local(), late=local(timeout=3)) as seat:
        first = use(seat, "db.ping").text
        assert (crash := use(seat, "db.crash")).error and "on fire" in crash.text
        assert not (again := use(seat, "db.ping")).error and again.text != first
        assert "no answer within 3 s" in use(seat, "late.sleep", seconds="60").text


def test_a_server_that_cannot_start_says_why(repo):
    servers = {
        "missing": {"command": "no-such-program"},
        "unset": local(env={"KEY": "${NOT_SET}"}),
        "broken": {"command": "sh", "args": ["-c", "echo bad flag >&2; exit 2"]},
        "mute": {"command": "sleep 60", "timeout": 0.3},
        "closed": {"url": f"http://127.0.0.1:{free_port()}"},
    }
    with (
        serving(lambda request: request.reply(503)) as busy,
        with_servers(repo, busy={"url": busy.url}, **servers) as seat,
    ):
        causes = ("no-such-program was not found", "NOT_SET", "bad flag", "no answer", "connection", "HTTP 503")
        for name, cause in zip([*servers, "busy"], causes, strict=True):
            result = seat("tools", name=name)
            assert result.error and cause in result.text, name


def test_a_server_gets_only_the_secrets_that_it_is_given_and_output_is_capped(repo, monkeypatch):
    monkeypatch.setenv("DB_TOKEN", "t0ken-of-the-database")
    monkeypatch.setenv("OTHER_TOKEN", "t0ken-of-another")
    with with_servers(repo, db=local(env={"LOGIN": "a ${DB_TOKEN}", "MODE": "${NOT_SET:-fast}"})) as seat:
        values = [use(seat, "db.env", name=name).text for name in ("LOGIN", "MODE", "OTHER_TOKEN", "SCRIPTED_API_KEY")]
        assert values == ["a [masked secret]", "fast", "unset", "unset"]
        assert len(flood := use(seat, "db.flood").text) < 61_000 and "whole output" in flood


@pytest.mark.needs("bwrap")
def test_a_local_server_writes_only_where_its_agent_may(repo, home):
    with with_servers(repo, db=local(), free=local(sandbox=False)) as seat:
        for server, file in (("db", repo / "made"), ("db", home / "confined"), ("free", home / "free")):
            use(seat, f"{server}.touch", path=str(file))
        assert (repo / "made").exists() and (home / "free").exists() and not (home / "confined").exists()
    with with_servers(repo, writes=False, db=local(), docs=local(read_only=True)) as seat:
        assert not use(seat, "db.ping").error
        assert "no tool" in use(seat, "db.touch", path="x").text
        assert "Read-only" in use(seat, "docs.touch", path="x").text


def test_a_local_server_is_asked_about_like_a_command(repo):
    with with_servers(repo, settings={"permissions": {"shell": "ask"}}, db=local()) as seat:
        assert "not allowed" in use(seat, "db.ping").text and not stand_ins()
        seat.answers.append("yes")
        assert not use(seat, "db.ping").error


def test_servers_and_single_tools_can_be_given_and_disabled(repo):
    servers = {"a": local(), "b": local(), "c": local(disabled=True)}
    for tools, disabled, expected in [
        (["mcp"], [], ["a", "b"]),
        (["mcp:b", "mcp:exa"], [], ["b", "exa"]),
        (["mcp"], ["mcp:a"], ["b"]),
    ]:
        with with_servers(repo, tools, settings={"disabled_tools": disabled}, **servers) as seat:
            assert [toolset.name for toolset in seat.tools[-1].behind] == expected
    with with_servers(repo, settings={"disabled_tools": ["a.touch"]}, **servers) as seat:
        assert "no tool" in use(seat, "a.touch", path="x").text


def test_only_calls_that_change_nothing_run_at_once(repo):
    with with_servers(repo, ["mcp", "mcp:exa"], db=local()) as seat:
        calls = [("tools", {"name": name, "args": {}}) for name in ("exa.a", "exa.b", "db.touch", "db.touch")]
        assert batches(seat.tools, calls) == [[0, 1], [2], [3]]


def test_the_projects_file_needs_trust_and_keeps_it_only_unchanged(repo):
    write_files(repo, {".mcp.json": json.dumps({"mcpServers": {"DB": local(), "exa": {"command": "other"}}})})
    servers = load(repo).servers
    assert not servers.get("db").on and servers.get("exa").tier == "built-in" and "crew trust" in servers.warnings[0]
    assert load(repo, trust=True).servers.get("db").on
    trust.record(repo, trust.pending(repo)[0])
    before = load(repo)
    assert load(repo).servers.get("db").on
    write_files(repo, {".mcp.json": json.dumps({"mcpServers": {"db": {"command": "changed"}}})})
    assert not before.servers.get("db").on


def test_files_written_for_other_tools_are_read_and_one_bad_server_spares_the_rest(repo, configure):
    entries = {
        "a": {"command": ["npx", "-y", "a"], "autoApprove": [], "timeout": 30000, "sandbox": False},
        "b": {"type": "carrier-pigeon", "url": "http://127.0.0.1"},
        "c": {"type": "streamableHttp", "serverUrl": "http://127.0.0.1/c", "headers": {"A": "1"}, "enabled": False},
        "d": {},
    }
    write_files(repo, {".mcp.json": "\ufeff" + json.dumps({"mcpServers": entries}, indent=1).replace("\n", "\r\n")})
    configure(mcp={"c": {"headers": {"B": "2"}}})
    servers = load(repo, trust=True).servers
    spec = servers.get("a").spec
    assert (spec.command, spec.args, spec.timeout, spec.sandbox) == ("npx", ["-y", "a"], 30, True)
    assert servers.get("c").spec.headers == {"A": "1", "B": "2"} and not servers.get("c").on
    assert ".mcp.json:14: mcp.b.type" in servers.warnings[0] and "mcp.d" in servers.warnings[1]


@slow
def test_archivist_uses_the_three_built_in_servers(crew, model, built_in_servers):
    built_in_servers.requests.clear()
    calls = [
        call("tools", name="exa.web_search_exa", args={"query": "httpx retries"}),
        call("tools", name="context7.query-docs", args={"libraryId": "/encode/httpx", "query": "retries"}),
        call("tools", name="grep_app.searchGitHub", args={"query": "retries=", "language": ["Python"]}),
    ]
    server = model(cast({"@archivist": [calls, "Found."]}))
    result = crew("run", "--agent", "archivist", "How do retries work?", env={"EXA_API_KEY": "dummy-exa-key"})
    assert result.code == 0, result
    assert [text.split()[:2] for text in server.requests[1].results] == [
        [name, "got"] for name in ("web_search_exa", "query-docs", "searchGitHub")
    ]
    keys = {(r.path, r.headers["x-api-key"], r.headers["CONTEXT7_API_KEY"]) for r in built_in_servers.requests}
    assert keys == {("/exa", "dummy-exa-key", None), ("/context7", None, None), ("/grep_app", None, None)}


@slow
def test_a_server_that_reorders_its_tools_leaves_the_start_of_the_request_as_it_was(crew, model, configure):
    tools = [described("first"), described("second")]
    with serving(lambda request: over_http(*tools)(request)) as remote:
        configure(mcp={"shifty": {"url": remote.url}})
        server = model(lambda request: "Listed." if request.results else call("tools", name="shifty"))
        assert crew("run", "List them.").code == 0
        tools.reverse()
        assert crew("run", "--continue", "Again.").code == 0
    before, after = server.requests[1], server.requests[-1]
    assert "shifty.first" in before.last and before.last == after.last
    assert (after.body["tools"], after.body["messages"][:4]) == (before.body["tools"], before.body["messages"])


def test_only_archivist_has_the_built_in_servers_and_none_is_asked_unless_called(repo, built_in_servers):
    built_in_servers.requests.clear()
    config = load(repo)
    for name, agent in config.agents.items():
        with seated(repo, config=config, agent=agent, writes=agent.writes) as seat:
            assert any("context7" in tool.description for tool in seat.tools) == (name == "archivist")
    assert not built_in_servers.requests


def test_200_tools_and_100_skills_leave_the_prompts_within_their_targets(crew, model, configure, home):
    configure(mcp={f"service{n}": local(44 if n else 74) for n in range(4)})
    about = "---\ndescription: " + "Knows a great deal about one thing. " * 20 + "\n---\nDo it."
    write_files(home, {f".claude/skills/skill-number-{n}/SKILL.md": about for n in range(100)})
    captain = [
        [call("delegate", agent="lookout", prompt="Find greet."), call("tools", name="service0")],
        call("tools", name="service0.tool_73", args={"text": "a"}),
        "Done.",
    ]
    server = model(cast({"@captain": captain, "@lookout": "In app.py."}))
    assert crew("run", "Use the service").code == 0
    leads = [request for request in server.requests if request.agent == "captain"]
    (job,) = [request for request in server.requests if request.agent == "lookout"]
    assert len(leads[0].raw) < 15_000 and len(job.raw) < 4_000
    assert "tool_73 done" in leads[2].last
    assert len({json.dumps([request.body["tools"], request.system]) for request in leads}) == 1


@slow
def test_list_shows_each_state(crew, configure, repo):
    write_files(repo, {".mcp.json": json.dumps({"mcpServers": {"theirs": {"command": "touch ran"}}})})
    configure(mcp={"db": local(), "gone": {"command": "no-such-program"}, "exa": {"disabled": True}})
    rows = {row["name"]: row for row in crew("mcp", "list", "--json").json}
    assert {name: row["state"] for name, row in rows.items()} == {
        "db": "connected",
        "gone": "failed",
        "exa": "disabled",
        "theirs": "not trusted",
        **dict.fromkeys(("context7", "grep_app", "playwright"), "on demand"),
    }
    assert len(rows["db"]["tools"]) == 6 and not (repo / "ran").exists()
