"""Sets up each provider as its user would, but with a scripted server in the place of the vendor."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from crew.demo.script import as_reply, call
from crew.demo.server import ScriptedServer
from tests.support import scratch
from tests.support.context import working
from tests.support.turns import Desk

APIS = (*scratch.WIRES, "openrouter", "ollama")
CLIS = ("claude", "codex", "gemini", "opencode", "copilot", "acp")
PREFIXES = ("mcp__crew__", "mcp__crew_tools.", "mcp__crew_tools__", "mcp_crew_", "crew_", "crew-")
"""What the CLIs put before the name of one of crew's tools."""
TOOLS = ["read", "edit", "write", "bash", "submit_review"]
TOKEN = "dummy-subscription-token"


def runner(kind, *values):
    """A test's parameters for one kind of runner."""
    program = "gemini" if kind == "acp" else kind
    marks = [pytest.mark.slow, pytest.mark.needs(program)] if kind in CLIS else []
    return pytest.param(kind, *values, marks=marks, id=kind)


def offered(request):
    """The tools of a request: crew's names for them, and the CLI's."""
    return {
        next((name.removeprefix(prefix) for prefix in PREFIXES if name.startswith(prefix)), name): name
        for name in sorted(request.tools, key=lambda name: name.startswith(PREFIXES))
    }


def hosted(script):
    """Lets a script call crew's tools by their own names, whatever hosts them. `bash!` is the host's."""

    def answer(request):
        reply, names = as_reply(script(request)), offered(request)
        return replace(
            reply, calls=[replace(call, name=names.get(call.name, call.name.rstrip("!"))) for call in reply.calls]
        )

    return answer


def install(*programs):
    """Leaves on PATH only these of the provider CLIs. Returns the folder that they are in."""
    folder, outer = Path.home() / "bin", scratch.OUTER["PATH"]
    folder.mkdir(exist_ok=True)
    for name in (*programs, "node", "git", "bwrap"):
        if not (folder / name).exists() and (found := shutil.which(name, path=outer)):
            (folder / name).symlink_to(Path(found).resolve())
    others = [entry for entry in os.get_exec_path() if not any((Path(entry) / name).exists() for name in CLIS)]
    os.environ["PATH"] = os.pathsep.join([str(folder), *others])
    return folder


def stand_ins(*programs, text="#!/bin/sh\necho 1.2.3\n"):
    """As `install`, with a script in each program's place."""
    folder = install()
    for name in programs:
        (folder / name).unlink(missing_ok=True)  # It may be a link to the real program.
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def subscribe(*programs):
    """Writes the file that signing in with a subscription leaves."""
    claims = base64.urlsafe_b64encode(json.dumps({"exp": 4_000_000_000}).encode()).decode().rstrip("=")
    claude = {"accessToken": TOKEN, "expiresAt": 4e12, "scopes": ["user:inference"], "subscriptionType": "max"}
    codex = {"id_token": f"e30.{claims}.x", "access_token": TOKEN, "refresh_token": "dummy", "account_id": "dummy"}
    later = "2090-01-01T00:00:00Z"
    files = {
        "claude": {".claude/.credentials.json": {"claudeAiOauth": claude}},
        "codex": {".codex/auth.json": {"auth_mode": "chatgpt", "tokens": codex, "last_refresh": later}},
        "gemini": {".gemini/oauth_creds.json": {"access_token": TOKEN}},
    }
    for name in programs:
        scratch.write_files(Path.home(), {path: json.dumps(value) for path, value in files[name].items()})


def _claude(server, subscription):
    os.environ.update(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_API_KEY=scratch.KEY)
    return {}


def _codex(server, subscription):
    config = f"""model_provider = "scripted"
analytics.enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{server.url}/v1"
{"requires_openai_auth = true" if subscription else f"env_key = '{scratch.KEY_VARIABLE}'"}
"""
    return {".codex/config.toml": config}


def _gemini(server, subscription):
    os.environ.update(GOOGLE_GEMINI_BASE_URL=server.url, GEMINI_API_KEY=scratch.KEY)
    return {".gemini/settings.json": json.dumps({"privacy": {"usageStatisticsEnabled": False}})}


def _opencode(server, subscription):
    os.environ.update(OPENCODE_DISABLE_MODELS_FETCH="1", OPENCODE_DISABLE_DEFAULT_PLUGINS="1")
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{server.url}/v1", "apiKey": f"{{env:{scratch.KEY_VARIABLE}}}"},
        "models": {"m": {"modalities": {"input": ["text", "image"], "output": ["text"]}}},
    }
    config = {"enabled_providers": ["scripted"], "provider": {"scripted": provider}, "model": "scripted/m"}
    return {".config/opencode/opencode.json": json.dumps(config)}


def _copilot(server, subscription):
    os.environ.update(COPILOT_OFFLINE="true", COPILOT_PROVIDER_BASE_URL=f"{server.url}/v1")
    os.environ["COPILOT_PROVIDER_API_KEY"] = scratch.KEY
    return {}


def sign_in(kind, server, *, subscription=False):
    """Points a CLI at `server`. That is its proxy too, and refuses whatever else the CLI would send."""
    os.environ.update(HTTPS_PROXY=server.url, HTTP_PROXY=server.url, NO_PROXY="127.0.0.1")
    os.environ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    if subscription:
        subscribe(kind)
    setups = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode, "copilot": _copilot}
    scratch.write_files(Path.home(), setups[kind](server, subscription))


def settings_for(kind, server, prices=None, **options):
    """The settings that make `kind` the provider."""
    if kind == "ollama":
        server.pages["/api/ps"] = lambda: {"models": [{"name": "m:latest", "context_length": 65536}]}
    if kind in APIS:
        providers = {kind: {"type": kind, "base_url": server.url + ("" if kind in ("anthropic", "google") else "/v1")}}
    else:
        sign_in("gemini" if kind == "acp" else kind, server, **options)
        providers = {kind: {"type": kind, "command": ["gemini", "--acp"]}} if kind == "acp" else {}
    names = {"openrouter": "maker/m", "gemini": "gemini-2.5-pro", "acp": "gemini-2.5-pro", "opencode": "scripted/m"}
    model = "codex" if kind == "codex" else f"{kind}/{(names | {'claude': 'sonnet'}).get(kind, 'm')}"
    return {"providers": providers, "model": model, "models": {model: prices} if prices else {}}


@contextlib.asynccontextmanager
async def seated_at(kind, root, script, *, settings=None, provider=None, prices=None, subscription=False, **options):
    """A Desk whose only provider is of this kind."""
    with ScriptedServer(hosted(script)) as server:
        settings = settings_for(kind, server, prices, subscription=subscription) | (settings or {})
        settings["providers"][kind] = settings["providers"].get(kind, {}) | (provider or {})
        async with working(root, settings=settings, **options) as seat:
            yield Desk(seat, {kind: server})


def play(kind, repo, script, scene, **options):
    """Awaits `scene` with such a Desk."""

    async def main():
        async with seated_at(kind, repo, script, **{"tools": TOOLS} | options) as desk:
            await scene(desk)

    asyncio.run(main())


def own_writes(kind, path):
    """Calls to the tools with which this CLI writes when it is left to itself."""
    command, file = f"echo changed > {path}", {"file_path": str(path), "content": "changed"}
    return {
        "claude": [call("Bash", command=command), call("Write", **file)],
        "codex": [call("exec_command", cmd=command)],  # Its `apply_patch` is replaced by crew's.
        "gemini": [call("run_shell_command", command=command), call("write_file", **file)],
        "acp": [call("run_shell_command", command=command), call("write_file", **file)],
        "copilot": [call("create", path=str(path), file_text="changed")],
        "opencode": [call("task", prompt=command, description="Write", subagent_type="general")],
    }.get(kind, [])
