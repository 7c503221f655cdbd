"""opencode."""

import json
import re
from pathlib import Path
from typing import Any

from crew.runners.base import Outcome
from crew.runners.cli.errors import failure
from crew.runners.cli.files import Env, dig, folder, read, read_commented, xdg_folders
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram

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


def configure(process: CliProcess) -> tuple[list[str], dict[str, str]]:
    configs = _configs(process.env)
    theirs = {name: {"enabled": False} for config in configs for name in config.get("mcp") or {}}
    config = _given(process.env) | {
        "agent": {
            "crew": {"mode": "primary", "prompt": f"{{file:{process.system}}}", "permission": ONLY_CREW_TOOLS},
            "title": {"disable": True},
        },
        "default_agent": "crew",
        "mcp": theirs | {"crew": {"type": "local", "command": process.bridge, "enabled": True, "timeout": FOREVER_MS}},
        "permission": ONLY_CREW_TOOLS,
        "share": "disabled",
        "snapshot": False,
        "tool_output": {"max_lines": 1_000_000, "max_bytes": 10_000_000},
        **({"model": process.route.model} if process.route.model else {}),
    }
    env = process.users_variables(*re.findall(r"\{env:(\w+)\}", json.dumps(configs)))
    env |= {f"{name.upper()}_API_KEY": "" for name, kind in _accounts(process.env).items() if kind == "oauth"}
    env |= {f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF}
    _watch_log(process)
    return ["--print-logs", "--log-level=INFO"], env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _watch_log(process: CliProcess) -> None:
    """It retries for minutes, or for as long as Retry-After says, and tells only its log."""
    requests = 0

    def logged(line: str) -> None:
        nonlocal requests
        if " message=process " in line:
            requests = 0
            process.fail_soon(None)
        elif " message=stream " in line and " small=false " in line:
            requests += 1
            if requests > 1:
                process.fail_soon(failure("The reply broke off."))
        elif error := re.search(r' message="stream error" .* small=false .*?error[.\w]*="?(?:AI_\w+: )?(.*?)"?$', line):
            process.fail_soon(failure(error[1]))

    process.on_log = logged


async def run_session(process: CliProcess) -> Outcome | None:
    arguments, env = configure(process)
    arguments += ["--format=json", "--title=crew", "--agent=crew", f"--dir={process.folder}"]
    arguments += [f"--file={path}" for path in process.media]
    options = {"--model": process.route.model, "--variant": process.route.effort, "--session": process.resumes}
    arguments += [f"{name}={value}" for name, value in options.items() if value]
    outcome = None
    async for event in process.events(["run", *arguments], env, process.message):
        match event:
            case {"type": "step_start", "sessionID": session}:
                process.opened(session)
            case {"type": "text", "part": {"text": text}}:
                process.text.add(text, whole=True)
            case {"type": "tool_use", "part": {"tool": name}}:
                process.saw_call(dig(event, "part", "state", "input", "tool") or name, crews=name.startswith("crew_"))
            case {"type": "step_finish", "part": {"tokens": tokens} as step}:
                cached, written = tokens["cache"]["read"], tokens["cache"]["write"]
                counts = tokens["input"] + cached + written, cached, tokens["output"] + tokens["reasoning"]
                process.meter.record(None, *counts, written=written, cost=step.get("cost") or None)
                outcome = Outcome(process.text.answer) if step["reason"] == "stop" else None
                if step["reason"] == "length":
                    outcome = Outcome(error="The reply hit the limit on output tokens.", error_kind="agent")
            case {"type": "error", "error": error}:
                if status := dig(error, "data", "statusCode"):
                    process.opened(event["sessionID"])
                return failure(dig(error, "data", "message") or error["name"], status)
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
