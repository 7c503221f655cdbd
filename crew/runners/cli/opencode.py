"""opencode."""

import json
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from crew.runners import rate_limits
from crew.runners.base import Outcome, failed
from crew.runners.cli import acp
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, folder, query, read, read_commented, xdg_folders
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE

SWITCHED_OFF = ("AUTOUPDATE", "CLAUDE_CODE", "EXTERNAL_SKILLS", "LSP_DOWNLOAD", "PROJECT_CONFIG", "SHARE")
ONLY_CREW_TOOLS = {"*": "deny", "crew_*": "allow"}
_second = rate_limits.per_event_loop(set[str])
"""The providers whose program has turned out to be OpenCode 2."""


def folders(env: Env) -> list[Path]:
    installed = folder(env, "HOME", ".") / ".opencode"  # Its installer makes this, and then it writes there too.
    return [*xdg_folders(env, "opencode"), *filter(Path.exists, [installed])]


def _given(env: Env) -> dict[str, Any]:
    """The config that the user has put in the variable that crew uses too."""
    try:
        return dict(json.loads(env.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    except (ValueError, TypeError):
        return {}


def _configs(env: Env) -> list[dict[str, Any]]:
    files = [folders(env)[1] / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    return [*map(read_commented, [*files, Path(env.get("OPENCODE_CONFIG", ""))]), _given(env)]


def _database(env: Env) -> Path:
    return folders(env)[0] / (env.get("OPENCODE_DB") or "opencode.db")


def _accounts(env: Env) -> dict[str, Any]:
    first = {name: dig(entry, "type") for name, entry in read(folders(env)[0] / "auth.json").items()}
    second = "SELECT integration_id, json_extract(value, '$.type') FROM credential WHERE integration_id NOT LIKE 'mcp%'"
    return first | dict(query(_database(env), second))


def signed_in(env: Env) -> Billing | None:
    """With keys and subscriptions side by side the route counts as billed, and opencode prices each reply."""
    kinds = set(_accounts(env).values())
    if kinds - {"oauth"} or any(config.get("provider") or config.get("providers") for config in _configs(env)):
        return "api"
    return "subscription" if kinds else None


def configure(cli: CliProcess) -> tuple[list[str], dict[str, str]]:
    configs = _configs(cli.env)
    theirs = {name: {"enabled": False} for config in configs for name in config.get("mcp") or {}}
    config = _given(cli.env) | {
        "agent": {
            "crew": {"mode": "primary", "prompt": f"{{file:{cli.system}}}", "permission": ONLY_CREW_TOOLS},
            "title": {"disable": True},
        },
        "default_agent": "crew",
        "mcp": theirs | {"crew": {"type": "local", "command": BRIDGE, "enabled": True, "timeout": FOREVER_MS}},
        "permission": ONLY_CREW_TOOLS,
        "share": "disabled",
        "snapshot": False,
        "tool_output": {"max_lines": 1_000_000, "max_bytes": 10_000_000},
        **({"model": cli.route.model} if cli.route.model else {}),
    }
    env = cli.users_variables(*re.findall(r"\{env:(\w+)\}", json.dumps(configs)))
    env |= {f"{name.upper()}_API_KEY": "" for name, kind in _accounts(cli.env).items() if kind == "oauth"}
    env |= {f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF}
    _watch_log(cli)
    return ["--print-logs", "--log-level=INFO"], env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _watch_log(cli: CliProcess) -> None:
    """It retries for minutes, or for as long as Retry-After says, and tells only its log."""
    requests = 0

    def logged(line: str) -> None:
        nonlocal requests
        if " message=process " in line:
            requests = 0
            cli.fail_soon(None)
        elif " message=stream " in line and " small=false " in line:
            requests += 1
            if requests > 1:
                cli.fail_soon(classify("The reply broke off."))
        elif error := re.search(r' message="stream error" .* small=false .*?error[.\w]*="?(?:AI_\w+: )?(.*?)"?$', line):
            cli.fail_soon(classify(error[1]))

    cli.on_log = logged


async def run_session(cli: CliProcess) -> Outcome | None:
    """OpenCode 2 refuses the arguments of version 1 at once, so only then is it asked what it supports."""
    if cli.route.name not in _second():
        outcome = await _run_first(cli)
        if outcome or cli.is_open or not await cli.supports(["run"], "--standalone"):
            return outcome
        _second().add(cli.route.name)
    return await _run_second(cli)


def _record_usage(cli: CliProcess, step: dict[str, Any]) -> None:
    tokens = step["tokens"]
    cached, written = tokens["cache"]["read"], tokens["cache"]["write"]
    counts = tokens["input"] + cached + written, cached, tokens["output"] + tokens["reasoning"]
    cli.meter.record(None, *counts, written=written, cost=step.get("cost") or None)


def _watch_database(cli: CliProcess) -> None:
    """Over ACP it tells usage only as a turn ends, and nothing of its retries. Its database has both."""
    sql = (
        "SELECT id, json_remove(data, '$.content') FROM session_message "
        "WHERE session_id = ? AND type = 'assistant' AND time_created >= ? ORDER BY seq"
    )
    since, seen = int(time.time() * 1000), set[str]()

    def poll() -> None:
        for name, data in query(_database(cli.env), sql, cli.session, since) if cli.is_open else []:
            if name not in seen and (reply := json.loads(data)).get("tokens"):
                seen.add(name)
                _record_usage(cli, reply)
            elif name not in seen and (error := dig(reply, "retry", "error")):
                cli.fail_soon(classify(error.get("message") or "The reply broke off.", error.get("status")))

    cli.poll = poll


async def _run_second(cli: CliProcess) -> Outcome | None:
    """Its `run` asks the model before MCP servers have connected. Its `acp` waits, and has a private server."""
    env = configure(cli)[1]
    config = {name: value for name, value in json.loads(env["OPENCODE_CONFIG_CONTENT"]).items() if name != "mcp"}
    cli.program = replace(cli.program, reports_late=False)
    _watch_database(cli)
    return await acp.run_session(cli, (["acp"], env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}))


async def _run_first(cli: CliProcess) -> Outcome | None:
    arguments, env = configure(cli)
    arguments += ["--format=json", "--title=crew", "--agent=crew", f"--dir={cli.folder}"]
    arguments += [f"--file={path}" for path in cli.media]
    options = {"--model": cli.route.model, "--variant": cli.route.effort, "--session": cli.resumes}
    arguments += [f"{name}={value}" for name, value in options.items() if value]
    outcome = None
    async for event in cli.events(["run", *arguments], env, cli.message):
        match event:
            case {"type": "step_start", "sessionID": session}:
                cli.opened(session)
            case {"type": "text", "part": {"text": text}}:
                cli.text.add(text, whole=True)
            case {"type": "tool_use", "part": {"tool": name}}:
                cli.saw_call(dig(event, "part", "state", "input", "tool") or name, crews=name.startswith("crew_"))
            case {"type": "step_finish", "part": {"tokens": _} as step}:
                _record_usage(cli, step)
                outcome = Outcome(cli.text.answer) if step["reason"] == "stop" else None
                if step["reason"] == "length":
                    outcome = failed("agent", "The reply hit the limit on output tokens.")
            case {"type": "error", "error": error}:
                if status := dig(error, "data", "statusCode"):
                    cli.opened(event["sessionID"])
                return classify(dig(error, "data", "message") or error["name"], status)
    return outcome


PROGRAM = CliProgram(
    run_session,
    signed_in,
    folders,
    package="opencode-ai",
    login="opencode auth login",
    tried=("1.19", "2.2"),
    variables=("OPENCODE_*",),
    keys=("*_API_KEY",),
    configure=configure,
    set_up=" message=init",
    reports_late=True,
)
