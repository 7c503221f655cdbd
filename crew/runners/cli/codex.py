"""Codex."""

import json
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crew.runners import rate_limits
from crew.runners.base import Outcome
from crew.runners.cli.errors import failure
from crew.runners.cli.program import FOREVER_MS, Billing, Env, Program, dig, folder, read

if TYPE_CHECKING:
    from crew.runners.cli.process import Job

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


async def _catalog(job: "Job", env: Env) -> str | None:
    """Codex's own list of models, less the tools that come with each, which no setting removes.

    Without it the model is still offered `apply_patch`, and the read-only sandbox refuses every patch.
    """
    kept, key = rate_limits.shared(), (_catalog, job.route.name)
    if key not in kept:
        async for listing in job.events(["debug", "models"], env, ""):
            if models := [model | PLAIN_MODEL for model in listing.get("models", [])]:
                kept[key] = json.dumps({"models": models})
    return str(job.file("models.json", kept[key])) if key in kept else None


async def _arguments(job: "Job", config: dict[str, Any], env: Env) -> list[str]:
    server = {
        "command": job.bridge[0],
        "args": job.bridge[1:],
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
        "model_catalog_json": await _catalog(job, env),
        "model_instructions_file": str(job.system),
        "model_reasoning_effort": {"minimal": "low", "max": "xhigh"}.get(job.route.effort or "", job.route.effort),
    }
    if _gateway(config):
        settings["model_providers"] = {config["model_provider"]: {"request_max_retries": 0, "stream_max_retries": 0}}
    return [
        *("exec", "--json", "--skip-git-repo-check", "--sandbox=read-only"),
        *(f"--config={key}={_toml(value)}" for key, value in settings.items() if value is not None),
        *([f"--model={job.route.model}"] if job.route.model else []),
        *(["resume", job.resumes] if job.resumes else []),
        "-",
        *(f"--image={path}" for path in job.media if path.suffix.lower() != ".pdf"),
    ]


def _spend(job: "Job", model: str | None, usage: dict[str, int]) -> None:
    counts = usage["input_tokens"], usage["cached_input_tokens"], usage["output_tokens"]
    job.meter.spend(model, *counts, written=usage.get("cache_write_input_tokens", 0))


async def talk(job: "Job") -> Outcome | None:
    config, env = _config(job.env), {}
    if job.route.billing == "api":
        env = job.users_variables(str(_gateway(config).get("env_key")))
        if (key := job.env.get("OPENAI_API_KEY")) and not (_home(job.env) / "auth.json").exists():
            env["CODEX_API_KEY"] = job.env.get("CODEX_API_KEY", key)

    def record(line: dict[str, Any]) -> None:
        match line:
            case {"type": "token_usage_record", "payload": {"usage": usage}}:
                _spend(job, line["payload"].get("model"), usage)
            case {"type": "event_msg", "payload": {"model_context_window": int(window)}}:
                job.meter.window = window
            case {"type": "response_item", "payload": {"type": "function_call" | "custom_tool_call"} as call}:
                if "crew" not in call.get("namespace", ""):
                    job.strayed(call["name"])

    def follow(session: str) -> None:
        """The stream tells usage only at the end, and for all turns together. The session's file has each reply's."""
        job.follow(_home(job.env) / "sessions", f"*/*/*/rollout-*-{session}.jsonl", record)

    if job.resumes:
        follow(job.resumes)
    async for event in job.events(await _arguments(job, config, env), env, job.message + job.media_note(".pdf")):
        match event:
            case {"type": "thread.started", "thread_id": session}:
                job.opened(session)
                if session != job.resumes:
                    follow(session)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                job.speech.say(text, whole=True)
            case {"type": "item.started", "item": {"type": "mcp_tool_call"}}:
                job.speech.set_aside()
            case {"type": "item.completed", "item": {"type": "reasoning", "text": text}}:
                job.speech.say(text, thinking=True)
            case {"type": "error", "message": message} if failure(message).fault in ("auth", "rate"):
                return failure(message)
            case {"type": "turn.failed", "error": {"message": message}}:
                return failure(message)
            case {"type": "turn.completed", "usage": usage}:
                job.catch_up()
                if not job.meter.replies:
                    _spend(job, None, usage)
                return Outcome(job.speech.answer)  # Its session is saved, and it would take two seconds to exit.
    return None


PROGRAM = Program(
    talk,
    signed_in,
    lambda env: [_home(env)],
    package="@openai/codex",
    login="codex login",
    variables=("CODEX_HOME",),
    keys=("CODEX_API_KEY", "OPENAI_API_KEY"),
    redirected=redirected,
    pdf_results=False,
    uses_keyring=uses_keyring,
)
