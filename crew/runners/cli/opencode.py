"""opencode."""

import json
import re
from pathlib import Path
from typing import Any

from crew.runners.base import Outcome, failed
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, folder, read, read_commented, xdg_folders
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE

SWITCHED_OFF = ("AUTOUPDATE", "CLAUDE_CODE", "EXTERNAL_SKILLS", "LSP_DOWNLOAD", "PROJECT_CONFIG", "SHARE")
ONLY_CREW_TOOLS = {"*": "deny", "crew_*": "allow"}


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


def _accounts(env: Env) -> dict[str, Any]:
    return {name: dig(entry, "type") for name, entry in read(folders(env)[0] / "auth.json").items()}


def signed_in(env: Env) -> Billing | None:
    """With keys and subscriptions side by side the route counts as billed, and opencode prices each reply."""
    kinds = set(_accounts(env).values())
    if kinds - {"oauth"} or any(config.get("provider") for config in _configs(env)):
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
            case {"type": "step_finish", "part": {"tokens": tokens} as step}:
                cached, written = tokens["cache"]["read"], tokens["cache"]["write"]
                counts = tokens["input"] + cached + written, cached, tokens["output"] + tokens["reasoning"]
                cli.meter.record(None, *counts, written=written, cost=step.get("cost") or None)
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
    variables=("OPENCODE_*",),
    keys=("*_API_KEY",),
    configure=configure,
    set_up=" message=init",
    reports_late=True,
)
