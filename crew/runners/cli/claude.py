"""Claude Code."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from crew.journal.events import Notice
from crew.runners.base import Outcome, failed
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, encoded, folder, read
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE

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


def _arguments(cli: CliProcess) -> list[str]:
    server = {"command": BRIDGE[0], "args": BRIDGE[1:], "alwaysLoad": True}
    options = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--permission-mode": "dontAsk",
        "--allowedTools": "mcp__crew",
        "--setting-sources": "user",
        "--settings": json.dumps({"disableAllHooks": True}),
        "--mcp-config": json.dumps({"mcpServers": {"crew": server}}),
        "--system-prompt-file": str(cli.system),
        "--model": cli.route.model,
        "--effort": "low" if cli.route.effort == "minimal" else cli.route.effort,
        "--resume": cli.resumes,
    }
    flags = ["-p", "--verbose", "--include-partial-messages", "--strict-mcp-config", "--disable-slash-commands"]
    return [*flags, "--tools", "", *(f"{name}={value}" for name, value in options.items() if value)]


def _input(cli: CliProcess) -> str:
    content: list[dict[str, Any]] = [{"type": "text", "text": cli.message}]
    for kind, data in map(encoded, cli.media):
        source = {"type": "base64", "media_type": kind, "data": data}
        content.append({"type": "image" if kind.startswith("image/") else "document", "source": source})
    return json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"


def _record_usage(cli: CliProcess, model: str, usage: dict[str, Any]) -> None:
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    fresh, cached, written, output = (usage.get(name) or 0 for name in names)
    cli.meter.record(model, fresh + cached + written, cached, output, written=written, priced_later=True)


def _note_limit(cli: CliProcess, limit: dict[str, Any]) -> float | None:
    """Past a plan's limit, extra usage is paid for by the token. Returns the seconds to wait, if it is refused."""
    context, extra = cli.turn.context, bool(limit.get("isUsingOverage") or limit.get("overageInUse"))
    if extra and not cli.meter.billed:
        text = f"{cli.route.name} is on extra usage, which costs money. It counts against the dollar budget."
        context.emit(Notice(text, warning=True, task=context.task))
        cli.meter.start_billing()
    cli.meter.billed = extra or cli.route.billing == "api"
    refused = limit.get("status") == "rejected" and not extra
    return max(limit["resetsAt"] - time.time(), 1) if refused and limit.get("resetsAt") else None


async def run_session(cli: CliProcess) -> Outcome | None:
    reply: dict[str, Any] = {}
    outcome, resets = None, None
    async for event in cli.events(_arguments(cli), VARIABLES, _input(cli)):
        match event:
            case {"type": "system", "subtype": "init", "session_id": session}:
                cli.opened(session)
                if cli.route.billing == "subscription" and (source := event.get("apiKeySource", "none")) != "none":
                    fix = f"To allow that, set providers.{cli.route.name}.billing to api."
                    return failed("auth", f"It would bill {source}, not the subscription. {fix}")
                if dig(next(iter(event.get("mcp_servers") or []), None), "status") != "connected":
                    return failed("request", "It did not load crew's tools. Does a policy forbid MCP?")
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                reply = message
            case {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": text}}}:
                cli.text.add(text)
            case {"type": "stream_event", "event": {"delta": {"type": "thinking_delta", "thinking": text}}}:
                cli.text.add(text, thinking=True)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                _record_usage(
                    cli, reply["model"], reply["usage"] | {name: count for name, count in usage.items() if count}
                )
            case {"type": "assistant", "message": {"content": [{"type": "tool_use", "name": name}]}}:
                cli.saw_call(name, crews=name.startswith("mcp__crew__"))
            case {"type": "rate_limit_event", "rate_limit_info": limit}:
                resets = _note_limit(cli, limit)
            case {"type": "result"}:
                since = event.get("model_usage_since_last_result") or (None if cli.resumes else event.get("modelUsage"))
                if since:
                    cli.meter.reconcile_cost(sum(usage["costUSD"] for usage in since.values()))
                text = event.get("result") or " ".join(event.get("errors") or [])
                is_error = event.get("is_error") or event["subtype"] != "success"
                outcome = classify(text, event.get("api_error_status"), resets) if is_error else Outcome(text)
    return outcome


PROGRAM = CliProgram(
    run_session,
    signed_in,
    folders,
    package="@anthropic-ai/claude-code",
    login="claude auth login",
    tried=("2.1",),
    variables=("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_SKIP_*_AUTH"),
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", *CLOUDS, "AWS_*", "AZURE_*", "GOOGLE_APPLICATION_CREDENTIALS"),
    pdf_results=False,
    ends_itself=True,
)
