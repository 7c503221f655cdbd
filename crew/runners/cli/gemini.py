"""Gemini CLI."""

import json
import os
from pathlib import Path
from typing import Any

from crew.runners.base import Outcome
from crew.runners.cli.errors import failure
from crew.runners.cli.files import Env, dig, folder, read_commented
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram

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


def signed_in(env: Env) -> Billing | None:
    chosen = _chosen(env)
    if chosen == "oauth-personal" or (not chosen and (_home(env) / "oauth_creds.json").exists()):
        return "subscription"
    return "api" if chosen or env.get("GEMINI_API_KEY") else None


def configure(process: CliProcess) -> tuple[list[str], dict[str, str]]:
    """Settings can be given only as those of the working folder, which is crew's own and so can be trusted."""
    server = {"command": process.bridge[0], "args": process.bridge[1:], "env": {"CREW_TOOLS": "$CREW_TOOLS"}}
    method = "oauth-personal"
    if process.route.billing == "api":
        method = chosen if (chosen := _chosen(process.env)) not in (None, method) else "gemini-api-key"
    settings = SETTINGS | {
        "mcpServers": {"crew": server | {"trust": True, "timeout": FOREVER_MS}},
        "security": {"auth": {"selectedType": method}},
    }
    (process.folder / ".gemini").mkdir(exist_ok=True)
    os.replace(process.file("settings.json", json.dumps(settings)), process.folder / ".gemini/settings.json")
    (process.folder / ".gemini/.env").touch()  # Ends its search for one, which could bring a billed key.
    policy = process.file(
        "policy.toml", POLICY.format(json.dumps([f"mcp_crew_{tool.name}" for tool in process.turn.tools]))
    )
    arguments = ["--extensions=none", "--allowed-mcp-server-names=crew", f"--policy={policy}"]
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}
    return (
        [*arguments, *([f"--model={process.route.model}"] if process.route.model else [])],
        variables | {"GEMINI_SYSTEM_MD": str(process.system)},
    )


def follow(process: CliProcess, session: str) -> None:
    """The stream tells usage only at the end. The session's file has each reply's, and repeats it."""
    seen: set[str] = set()

    def record(line: dict[str, Any]) -> None:
        if (tokens := line.get("tokens")) and line["id"] not in seen:
            seen.add(line["id"])
            process.meter.record(
                line.get("model"), tokens["input"], tokens["cached"], tokens["output"] + tokens["thoughts"]
            )
        # Over ACP it does not tell of a call to a tool that is switched off.
        for call in line.get("toolCalls", []) if process.route.provider.type == "acp" else []:
            if call["name"].startswith("mcp_crew_"):
                process.refused_calls.clear()
            elif call["id"] not in seen:
                seen.add(call["id"])
                process.refuse_call(call["name"])

    process.follow(_home(process.env) / "tmp", f"{process.folder.name}*/chats/session-*-{session[:8]}.jsonl", record)


async def run_session(process: CliProcess) -> Outcome | None:
    arguments, env = configure(process)
    if process.resumes:
        arguments.append(f"--resume={process.resumes}")
        follow(process, process.resumes)
    result: dict[str, Any] = {}
    problem = ""
    async for event in process.events(
        ["--output-format=stream-json", *arguments], env, process.message + process.media_note()
    ):
        match event:
            case {"type": "init", "session_id": session}:
                process.opened(session)
                if session != process.resumes:
                    follow(process, session)
            case {"type": "message", "role": "assistant", "content": text}:
                process.text.add(text)
            case {"type": "tool_use", "tool_name": name}:
                process.saw_call(name, crews=name.startswith("mcp_crew_"))
            case {"type": "error", "message": message}:
                problem = message
            case {"type": "result"}:
                result = event
    if stats := result.get("stats"):
        process.meter.reconcile_tokens(
            stats["input_tokens"], stats["cached"], stats["total_tokens"] - stats["input_tokens"]
        )
    if result.get("status") == "success" and (process.text.answer or not problem):
        return Outcome(process.text.answer)
    if result or process.code in STATUS:
        return failure(dig(result, "error", "message") or problem or process.stderr_tail, STATUS.get(process.code or 0))
    return None


PROGRAM = CliProgram(
    run_session,
    signed_in,
    folders,
    package="@google/gemini-cli",
    login="gemini",
    variables=("GEMINI_*", "GOOGLE_*"),
    keys=("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
    configure=configure,
    follow=follow,
    uses_keyring=lambda env: _chosen(env) == "gemini-api-key" and not env.get("GEMINI_API_KEY"),
)
