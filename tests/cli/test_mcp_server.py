import asyncio
import json
import os
import re
from contextlib import asynccontextmanager

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from crew.demo.script import Reply, call, cast, steps
from crew.demo.server import ScriptedServer
from tests.support.plans import Hold, survivors, write, writer
from tests.support.scratch import BIN, Crew, git, wait_for, write_files

pytestmark = pytest.mark.slow
PROGRAM, ARGS = str(BIN / "crew"), ["mcp", "serve", "--allow-shell"]
TASKS = [{"id": "a", "prompt": "Do a."}, {"id": "b", "prompt": "Do b.", "depends_on": ["a"]}]
PLAN = {"plan_id": "ab", "tasks": TASKS, "checks": ["cat a.txt b.txt"]}


@asynccontextmanager
async def connected(repo):
    """Gives a function that calls a tool. The text of an error starts with `Error`."""
    server = StdioServerParameters(command=PROGRAM, args=ARGS, cwd=repo, env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def use(tool, **args):
            result = await session.call_tool(tool, args)
            return "Error: " * bool(result.is_error) + result.content[0].text

        yield use


def claude(repo, host):
    config = json.dumps({"mcpServers": {"crew": {"command": PROGRAM, "args": ARGS}}})
    off = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    env = {"ANTHROPIC_BASE_URL": host.url, "ANTHROPIC_API_KEY": "dummy"} | dict.fromkeys(off, "1")
    return ["-p", "Build.", "--model", "sonnet", "--mcp-config", config, "--allowedTools", "mcp__crew"], env


def opencode(repo, host):
    options = {"baseURL": f"{host.url}/v1", "apiKey": "dummy"}
    config = {
        "share": "disabled",
        "enabled_providers": ["mock"],
        "provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}},
        "mcp": {"crew": {"type": "local", "command": [PROGRAM, *ARGS], "timeout": 100_000}},
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    return ["run", "-m", "mock/m", "--title", "T", "--dir", repo, "Build."], env


@pytest.mark.parametrize(
    ("client", "prefix"),
    [
        pytest.param(claude, "mcp__crew__", marks=pytest.mark.needs("claude")),
        pytest.param(opencode, "crew_", marks=pytest.mark.needs("opencode")),
    ],
)
def test_a_real_client_runs_a_team(repo, model, client, prefix):
    model(writer)
    script = steps(call(f"{prefix}team_create", **PLAN), call(f"{prefix}team_run", plan_id="ab"), lambda r: r.last)
    with ScriptedServer(script) as host, Crew(repo, servers=[host], program=client.__name__) as program:
        args, env = client(repo, host)
        result = program(*args, env=env, timeout=240)
    assert "Done and checked" in result.out and "Wrote b." in result.out, result
    assert git(repo, "status", "--short") == "?? a.txt\n?? b.txt"
    offered = re.findall(rf"\b{prefix}(\w+)", host.requests[0].raw.decode().replace("\\n", " "))
    assert set(offered) == {"team_create", "team_run", "team_status", "background"}


def test_work_outlives_its_client_and_is_not_started_twice(repo, model, home):
    hold = Hold("Wrote a.")
    server = model(cast({"Do a.": [write("a.txt"), hold], "Do b.": writer, "@lookout": "Found it."}))

    async def main():
        async with connected(repo) as use:
            await use("team_create", **PLAN)
            assert "never run" in await use("team_status", plan_id="ab")
            assert "is running" in await use("team_run", plan_id="ab", wait=False)
        async with connected(repo) as use:
            assert "is running" in await use("team_run", plan_id="AB", wait=False)
            job = (await use("background", prompt="Look.", agent="explore", notify=True)).split()[-1]
            assert "Found it." in await use("team_status", plan_id=job, wait=True)
            listing = await use("team_status")
            assert "ab: running" in listing and f"{job}: done: Look." in listing
            hold.release()
            assert "Done and checked" in await use("team_status", plan_id="ab", wait=True)

    asyncio.run(main())
    assert len(server.requests) == 5 and (repo / "b.txt").exists()
    wait_for(lambda: not survivors(home))


def test_faults_come_back_as_errors_and_the_server_goes_on(crew, repo, model):
    async def main():
        async with connected(repo) as use:
            cycle = [TASKS[0] | {"depends_on": "b"}, TASKS[1]]
            assert "cycle" in await use("team_create", plan_id="ab", tasks=cycle)
            assert "Saved ab" in await use("team_create", plan_id="ab", tasks=json.dumps(TASKS))
            assert "Did you mean 'ab'?" in await use("team_run", plan_id="abb")
            assert "'lookout'" in await use("background", prompt="x", agent="lokout")
            model(steps(Reply("No such model", status=400)))
            failed = await use("team_run", plan_id="ab")
            assert failed.startswith("Error") and "No such model" in failed
            write_files(repo, {".crew/config.yaml": "checks: [make]"})
            assert "crew trust" in await use("team_run", plan_id="ab")

    asyncio.run(main())
    assert crew("mcp", "serve", "--tui").code == 2
