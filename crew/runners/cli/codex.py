"""Codex."""

import json
import tomllib
from pathlib import Path
from typing import Any

from crew.runners import rate_limits
from crew.runners.base import Outcome
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, folder, read
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE

SWITCHED_OFF = (
    "apps", "browser_use", "computer_use", "goals", "hooks", "image_generation", "memories", "multi_agent", "plugins",
    "shell_snapshot", "shell_tool", "sleep_tool", "tool_suggest", "unbounded_connection_retries", "view_image",
)  # fmt: skip
SETTINGS: dict[str, Any] = {
    **{f"features.{name}": False for name in SWITCHED_OFF},
    "agents.enabled": False,
    "approval_policy": "never",
    "check_for_update_on_startup": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "notify": [],
    "project_root_markers": [],
    "skills.include_instructions": False,
    "tool_output_token_limit": 60_000,
    "tools.experimental_request_user_input.enabled": False,
    "web_search": "disabled",
}
PLAIN_MODEL: dict[str, Any] = {
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "multi_agent_version": None,
    "supports_search_tool": False,
    "tool_mode": "direct",
}
_catalogs = rate_limits.per_event_loop(dict[str, str])


def _home(env: Env) -> Path:
    return folder(env, "CODEX_HOME", ".codex")


def _config(env: Env) -> dict[str, Any]:
    return read(_home(env) / "config.toml", tomllib.loads)


def _gateway(config: dict[str, Any]) -> dict[str, Any]:
    """The provider that the user has put in OpenAI's place, if any."""
    return dig(config, "model_providers", str(config.get("model_provider"))) or {}


def redirected(env: Env) -> bool:
    config = _config(env)
    return config.get("model_provider", "openai") != "openai" and not _gateway(config).get("requires_openai_auth")


def uses_keyring(env: Env) -> bool:
    return _config(env).get("cli_auth_credentials_store") in ("keyring", "auto")


def signed_in(env: Env) -> Billing | None:
    auth = read(_home(env) / "auth.json")
    if redirected(env):
        return "api"
    if auth.get("tokens") and auth.get("auth_mode") != "apikey":
        return "subscription"
    if not auth and uses_keyring(env):
        return "subscription"
    return "api" if auth.get("OPENAI_API_KEY") or env.get("CODEX_API_KEY") or env.get("OPENAI_API_KEY") else None


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


async def _catalog(cli: CliProcess, env: Env) -> str | None:
    """Codex's own list of models, less the tools that come with each, which no setting removes.

    Without it the model is still offered `apply_patch`, and the read-only sandbox refuses every patch.
    """
    cached, key = _catalogs(), cli.route.name
    if key not in cached:
        async for listing in cli.events(["debug", "models"], env, ""):
            if models := [model | PLAIN_MODEL for model in listing.get("models", [])]:
                cached[key] = json.dumps({"models": models})
    return str(cli.file("models.json", cached[key])) if key in cached else None


def _effort(cli: CliProcess, config: dict[str, Any]) -> str | None:
    """`max` is lowered only for a model that is not known to take it."""
    if cli.route.effort != "max":
        return "low" if cli.route.effort == "minimal" else cli.route.effort
    models = json.loads(_catalogs().get(cli.route.name, "{}")).get("models", [])
    name = cli.route.model or config.get("model")
    model: dict[str, Any] = next((model for model in models if name in (None, model.get("slug"))), {})
    return "max" if any(level["effort"] == "max" for level in model.get("supported_reasoning_levels", [])) else "xhigh"


async def _arguments(cli: CliProcess, config: dict[str, Any], env: Env) -> list[str]:
    server = {
        "command": BRIDGE[0],
        "args": BRIDGE[1:],
        "env_vars": ["CREW_TOOLS"],
        "required": True,
        "supports_parallel_tool_calls": True,
        "default_tools_approval_mode": "approve",
        "omit_tools_from": ["deferred", "code_mode"],
        "startup_timeout_sec": 120,
        "tool_timeout_sec": FOREVER_MS // 1000,
    }
    theirs = {name: {"enabled": False} for name in config.get("mcp_servers", {})}
    settings = SETTINGS | {
        "mcp_servers": theirs | {"crew_tools": server},
        "model_catalog_json": await _catalog(cli, env),
        "model_instructions_file": str(cli.system),
        "model_reasoning_effort": _effort(cli, config),
    }
    if _gateway(config):
        settings["model_providers"] = {config["model_provider"]: {"request_max_retries": 0, "stream_max_retries": 0}}
    return [
        *("exec", "--json", "--skip-git-repo-check", "--sandbox=read-only"),
        *(f"--config={key}={_toml(value)}" for key, value in settings.items() if value is not None),
        *([f"--model={cli.route.model}"] if cli.route.model else []),
        *(["resume", cli.resumes] if cli.resumes else []),
        "-",
        *(f"--image={path}" for path in cli.media if path.suffix.lower() != ".pdf"),
    ]


def _record_usage(cli: CliProcess, model: str | None, usage: dict[str, int]) -> None:
    counts = usage["input_tokens"], usage["cached_input_tokens"], usage["output_tokens"]
    cli.meter.record(model, *counts, written=usage.get("cache_write_input_tokens", 0))


async def run_session(cli: CliProcess) -> Outcome | None:
    config, env = _config(cli.env), {}
    if cli.route.billing == "api":
        env = cli.users_variables(str(_gateway(config).get("env_key")))
        if (key := cli.env.get("OPENAI_API_KEY")) and not (_home(cli.env) / "auth.json").exists():
            env["CODEX_API_KEY"] = cli.env.get("CODEX_API_KEY", key)

    def record(line: dict[str, Any]) -> None:
        match line:
            case {"type": "token_usage_record", "payload": {"usage": usage}}:
                _record_usage(cli, line["payload"].get("model"), usage)
            case {"type": "event_msg", "payload": {"model_context_window": int(window)}}:
                cli.meter.window = window
            case {"type": "response_item", "payload": {"type": "function_call" | "custom_tool_call"} as call}:
                if "crew" not in call.get("namespace", ""):
                    cli.refuse_call(call["name"])

    def follow(session: str) -> None:
        """The stream tells usage only at the end, and for all turns together. The session's file has each reply's."""
        cli.follow(_home(cli.env) / "sessions", f"*/*/*/rollout-*-{session}.jsonl", record)

    if cli.resumes:
        follow(cli.resumes)
    async for event in cli.events(await _arguments(cli, config, env), env, cli.message + cli.media_note(".pdf")):
        match event:
            case {"type": "thread.started", "thread_id": session}:
                cli.opened(session)
                if session != cli.resumes:
                    follow(session)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                cli.text.add(text, whole=True)
            case {"type": "item.started", "item": {"type": "mcp_tool_call"}}:
                cli.text.mark_call()
            case {"type": "item.completed", "item": {"type": "reasoning", "text": text}}:
                cli.text.add(text, thinking=True)
            case {"type": "error", "message": message} if classify(message).error_kind in ("auth", "rate"):
                return classify(message)
            case {"type": "turn.failed", "error": {"message": message}}:
                return classify(message)
            case {"type": "turn.completed", "usage": usage}:
                cli.read_session_files()
                if not cli.meter.replies:
                    _record_usage(cli, None, usage)
                return Outcome(cli.text.answer)  # Its session is saved, and it would take two seconds to exit.
    return None


PROGRAM = CliProgram(
    run_session,
    signed_in,
    lambda env: [_home(env)],
    package="@openai/codex",
    login="codex login",
    tried=("0.177",),
    variables=("CODEX_HOME",),
    keys=("CODEX_API_KEY", "OPENAI_API_KEY"),
    redirected=redirected,
    pdf_results=False,
    uses_keyring=uses_keyring,
)
