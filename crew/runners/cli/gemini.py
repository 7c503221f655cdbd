"""Gemini CLI."""

import json
import os
import re
from pathlib import Path
from typing import Any

from crew.runners.base import Outcome, failed
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, folder, read_commented, read_variables
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE

POLICY = """
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = {}
decision = "allow"
priority = 999
"""
"""It names each tool, because in ACP mode a rule for a whole server matches nothing."""
SETTINGS: dict[str, Any] = {
    "context": {"includeDirectoryTree": False, "memoryBoundaryMarkers": []},
    "experimental": {"enableAgents": False, "autoMemory": False},
    "general": {"maxAttempts": 1, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "hooksConfig": {"enabled": False},
    "ide": {"enabled": False},
    "skills": {"enabled": False},
    "tools": {"core": ["mcp_crew_*"], "sandbox": False, "useRipgrep": False, "truncateToolOutputThreshold": 0},
}
STATUS = {41: 401} | {status % 256: status for status in (400, 401, 402, 403, 404, 429, 500, 502, 503, 504)}
"""By exit code. 41 is its own for a missing sign-in; otherwise it exits with the HTTP status."""


def _home(env: Env) -> Path:
    return folder(env, "GEMINI_CLI_HOME", ".") / ".gemini"


def _chosen(env: Env) -> Any:
    return dig(read_commented(_home(env) / "settings.json"), "security", "auth", "selectedType")


def folders(env: Env) -> list[Path]:
    return [_home(env), *([folder(env, "CLOUDSDK_CONFIG", ".config/gcloud")] if _chosen(env) == "vertex-ai" else [])]


def saved_variables(env: Env) -> dict[str, str]:
    """Its own .env whole, or else what concerns it in the home folder's."""
    shared = read_variables(_home(env).parent / ".env")
    own = read_variables(_home(env) / ".env")
    return own or {name: value for name, value in shared.items() if name.startswith(("GEMINI_", "GOOGLE_"))}


def signed_in(env: Env) -> Billing | None:
    """Google no longer serves the sign-ins of individuals. That of an organisation comes with a Cloud project."""
    chosen, env = _chosen(env), {**saved_variables(env), **env}
    google = chosen == "oauth-personal" or (not chosen and (_home(env) / "oauth_creds.json").exists())
    if google and (env.get("GOOGLE_CLOUD_PROJECT") or env.get("GOOGLE_CLOUD_PROJECT_ID")):
        return "subscription"
    return "api" if (chosen and not google) or env.get("GEMINI_API_KEY") else None


def configure(cli: CliProcess) -> tuple[list[str], dict[str, str]]:
    """Settings can be given only as those of the working folder, which is crew's own and so can be trusted."""
    server = {"command": BRIDGE[0], "args": BRIDGE[1:], "env": {"CREW_TOOLS": "$CREW_TOOLS"}}
    method = "oauth-personal"
    if cli.route.billing == "api":
        method = chosen if (chosen := _chosen(cli.env)) not in (None, method) else "gemini-api-key"
    settings = SETTINGS | {
        "mcpServers": {"crew": server | {"trust": True, "timeout": FOREVER_MS}},
        "security": {"auth": {"selectedType": method}},
    }
    (cli.folder / ".gemini").mkdir(exist_ok=True)
    os.replace(cli.file("settings.json", json.dumps(settings)), cli.folder / ".gemini/settings.json")
    (cli.folder / ".gemini/.env").touch()  # Ends its search for one, which could bring a billed key.
    policy = cli.file("policy.toml", POLICY.format(json.dumps([f"mcp_crew_{tool.name}" for tool in cli.turn.tools])))
    arguments = ["--extensions=none", "--allowed-mcp-server-names=crew", f"--policy={policy}"]
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}
    return (
        [*arguments, *([f"--model={cli.route.model}"] if cli.route.model else [])],
        variables | {"GEMINI_SYSTEM_MD": str(cli.system)},
    )


def follow(cli: CliProcess, session: str) -> None:
    """The stream tells usage only at the end. The session's file has each reply's, and repeats it."""
    seen: set[str] = set()

    def record(line: dict[str, Any]) -> None:
        if (tokens := line.get("tokens")) and line["id"] not in seen:
            seen.add(line["id"])
            cli.meter.record(
                line.get("model"), tokens["input"], tokens["cached"], tokens["output"] + tokens["thoughts"]
            )
        # Over ACP it does not tell of a call to a tool that is switched off.
        for call in line.get("toolCalls", []) if cli.route.provider.type == "acp" else []:
            if call["name"].startswith("mcp_crew_"):
                cli.refused_calls.clear()
            elif call["id"] not in seen:
                seen.add(call["id"])
                cli.refuse_call(call["name"])

    cli.follow(_home(cli.env) / "tmp", f"{cli.folder.name}*/chats/session-*-{session[:8]}.jsonl", record)


def _telemetry(cli: CliProcess, file: Path) -> dict[str, str]:
    """Only its telemetry says why a reply ended. That goes to a private file, unless the user collects it."""
    users = dig(read_commented(_home(cli.env) / "settings.json"), "telemetry", "enabled")
    if users or cli.env.get("GEMINI_TELEMETRY_ENABLED") in ("true", "1"):
        return {}
    options = {"ENABLED": "true", "TARGET": "local", "LOG_PROMPTS": "false", "OUTFILE": str(file)}
    return {f"GEMINI_TELEMETRY_{name}": value for name, value in options.items()}


def _was_cut(telemetry: Path) -> bool:
    text = telemetry.read_text(encoding="utf-8", errors="replace") if telemetry.exists() else ""
    return re.findall(r'"finish_reasons":\s*\[[^\]]*?"(\w+)"\s*\]', text)[-1:] == ["length"]


async def run_session(cli: CliProcess) -> Outcome | None:
    arguments, env = configure(cli)
    env |= _telemetry(cli, telemetry := cli.outputs / "telemetry.json")
    if cli.resumes:
        arguments.append(f"--resume={cli.resumes}")
        follow(cli, cli.resumes)
    result: dict[str, Any] = {}
    problem = ""
    async for event in cli.events(["--output-format=stream-json", *arguments], env, cli.message + cli.media_note()):
        match event:
            case {"type": "init", "session_id": session}:
                cli.opened(session)
                if session != cli.resumes:
                    follow(cli, session)
            case {"type": "message", "role": "assistant", "content": text}:
                cli.text.add(text)
            case {"type": "tool_use", "tool_name": name}:
                cli.saw_call(name, crews=name.startswith("mcp_crew_"))
            case {"type": "error", "message": message}:
                problem = message
            case {"type": "result"}:
                result = event
    if stats := result.get("stats"):
        cli.meter.reconcile_tokens(
            stats["input_tokens"], stats["cached"], stats["total_tokens"] - stats["input_tokens"]
        )
    if result and _was_cut(telemetry):
        return failed("agent", "The reply hit the limit on output tokens.")
    if result.get("status") == "success" and (cli.text.answer or not problem):
        return Outcome(cli.text.answer)
    if result or cli.code in STATUS:
        return classify(dig(result, "error", "message") or problem or cli.stderr_tail, STATUS.get(cli.code or 0))
    return None


PROGRAM = CliProgram(
    run_session,
    signed_in,
    folders,
    package="@google/gemini-cli",
    login="gemini",
    tried=("0.72",),
    variables=("GEMINI_*", "GOOGLE_*"),
    keys=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
    saved_variables=saved_variables,
    configure=configure,
    follow=follow,
    uses_keyring=lambda env: _chosen(env) == "gemini-api-key" and not env.get("GEMINI_API_KEY"),
)
