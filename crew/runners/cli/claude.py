"""Claude Code."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crew.runners.base import Outcome
from crew.runners.cli.errors import failure
from crew.runners.cli.program import FOREVER_MS, Billing, Env, Program, dig, encoded, folder, read

if TYPE_CHECKING:
    from crew.runners.cli.process import Job

CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ".aws",
    "CLAUDE_CODE_USE_VERTEX": ".config/gcloud",
    "CLAUDE_CODE_USE_FOUNDRY": ".azure",
}
SWITCHED_OFF = (
    "ATTACHMENTS", "AUTO_MEMORY", "BACKGROUND_TASKS", "CLAUDE_MDS", "CURRENT_DATE", "ENVIRONMENT_INFO",
    "FILE_MENTIONS", "NONSTREAMING_FALLBACK", "TERMINAL_TITLE",
)  # fmt: skip
VARIABLES = {
    **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in SWITCHED_OFF},
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "64",
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "100000",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
    "ENABLE_TOOL_SEARCH": "false",
    "MAX_MCP_OUTPUT_TOKENS": "200000",
    "MCP_TIMEOUT": "120000",
    "MCP_CONNECT_TIMEOUT_MS": "120000",
    "MCP_TOOL_TIMEOUT": str(FOREVER_MS),
}


def _home(env: Env) -> Path:
    return folder(env, "CLAUDE_CONFIG_DIR", ".claude")


def _account(env: Env) -> Path:
    return folder(env, "CLAUDE_CONFIG_DIR", ".") / ".claude.json"


def _with_settings(env: Env) -> dict[str, Any]:
    settings = read(_home(env) / "settings.json")
    return {**env, **(settings.get("env") or {}), "apiKeyHelper": settings.get("apiKeyHelper")}


def folders(env: Env) -> list[Path]:
    given, home = _with_settings(env), folder(env, "HOME", ".")
    others = [home / name for variable, name in CLOUDS.items() if given.get(variable)]
    return [_home(env), _account(env), *others, *([home / "Library/Keychains"] if sys.platform == "darwin" else [])]


def signed_in(env: Env) -> Billing | None:
    """An exported ANTHROPIC_API_KEY yields to a subscription. A key or a cloud that was set up for Claude does not."""
    chosen = _with_settings({**env, "ANTHROPIC_API_KEY": ""})
    if any(chosen.get(name) for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "apiKeyHelper", *CLOUDS)):
        return "api"
    if chosen.get("CLAUDE_CODE_OAUTH_TOKEN") or read(_home(env) / ".credentials.json").get("claudeAiOauth"):
        return "subscription"
    account = read(_account(env))
    if sys.platform == "darwin" and account.get("oauthAccount"):  # The sign-in itself is in the keychain.
        return (
            "subscription"
            if "subscription" in (dig(account, "oauthAccount", "billingType") or "subscription")
            else "api"
        )
    return "api" if env.get("ANTHROPIC_API_KEY") or account.get("primaryApiKey") else None


def _arguments(job: "Job") -> list[str]:
    server = {"command": job.bridge[0], "args": job.bridge[1:], "alwaysLoad": True}
    options = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--permission-mode": "dontAsk",
        "--allowedTools": "mcp__crew",
        "--setting-sources": "user",
        "--settings": json.dumps({"disableAllHooks": True}),
        "--mcp-config": json.dumps({"mcpServers": {"crew": server}}),
        "--system-prompt-file": str(job.system),
        "--model": job.route.model,
        "--effort": "low" if job.route.effort == "minimal" else job.route.effort,
        "--resume": job.resumes,
    }
    flags = ["-p", "--verbose", "--include-partial-messages", "--strict-mcp-config", "--disable-slash-commands"]
    return [*flags, "--tools", "", *(f"{name}={value}" for name, value in options.items() if value)]


def _input(job: "Job") -> str:
    content: list[dict[str, Any]] = [{"type": "text", "text": job.message}]
    for kind, data in map(encoded, job.media):
        source = {"type": "base64", "media_type": kind, "data": data}
        content.append({"type": "image" if kind.startswith("image/") else "document", "source": source})
    return json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"


def _spend(job: "Job", model: str, usage: dict[str, Any]) -> None:
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    fresh, cached, written, output = (usage.get(name) or 0 for name in names)
    job.meter.spend(model, fresh + cached + written, cached, output, written=written, priced_later=True)


async def talk(job: "Job") -> Outcome | None:
    reply: dict[str, Any] = {}
    outcome, resets = None, None
    async for event in job.events(_arguments(job), VARIABLES, _input(job)):
        match event:
            case {"type": "system", "subtype": "init", "session_id": session}:
                job.opened(session)
                if job.route.billing == "subscription" and (source := event.get("apiKeySource", "none")) != "none":
                    fix = f"To allow that, set providers.{job.route.name}.billing to api."
                    return Outcome(error=f"It would bill {source}, not the subscription. {fix}", fault="auth")
                if dig(next(iter(event.get("mcp_servers") or []), None), "status") != "connected":
                    return Outcome(error="It did not load crew's tools. Does a policy forbid MCP?", fault="request")
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                reply = message
            case {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": text}}}:
                job.speech.say(text)
            case {"type": "stream_event", "event": {"delta": {"type": "thinking_delta", "thinking": text}}}:
                job.speech.say(text, thinking=True)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                _spend(job, reply["model"], reply["usage"] | {name: count for name, count in usage.items() if count})
            case {"type": "assistant", "message": {"content": [{"type": "tool_use", "name": name}]}}:
                job.saw_call(name, crews=name.startswith("mcp__crew__"))
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(at)}}:
                resets = max(at - time.time(), 1)
            case {"type": "result"}:
                since = event.get("model_usage_since_last_result") or (None if job.resumes else event.get("modelUsage"))
                if since:
                    job.meter.settle(sum(usage["costUSD"] for usage in since.values()))
                text = event.get("result") or " ".join(event.get("errors") or [])
                failed = event.get("is_error") or event["subtype"] != "success"
                outcome = failure(text, event.get("api_error_status"), resets) if failed else Outcome(text)
    return outcome


PROGRAM = Program(
    talk,
    signed_in,
    folders,
    package="@anthropic-ai/claude-code",
    login="claude auth login",
    variables=("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN"),
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", *CLOUDS, "AWS_*", "GOOGLE_APPLICATION_CREDENTIALS"),
    pdf_results=False,
    ends_itself=True,
)
