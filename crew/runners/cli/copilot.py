"""GitHub Copilot CLI."""

import json
import uuid
from pathlib import Path
from typing import Any

from crew.runners.base import Outcome, failed
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, folder, read_commented
from crew.runners.cli.process import FOREVER_MS, Billing, CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE

FLAGS = (
    "--output-format=json", "--agent=crew", "--allow-tool=crew", "--disable-builtin-mcps", "--no-ask-user",
    "--no-auto-update", "--no-custom-instructions", "--no-remote-export",
)  # fmt: skip
VARIABLES = {"COPILOT_ALLOW_ALL": "false", "COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES": "10000000"}


def _home(env: Env) -> Path:
    return folder(env, "COPILOT_HOME", ".copilot")


def signed_in(env: Env) -> Billing | None:
    if env.get("COPILOT_PROVIDER_BASE_URL"):
        return "api"
    config = read_commented(_home(env) / "config.json")
    users = config.get("loggedInUsers") or config.get("logged_in_users")
    return "subscription" if users or env.get("COPILOT_GITHUB_TOKEN") else None


def _arguments(cli: CliProcess, session: str) -> list[str]:
    """It takes a system prompt only as the file of a custom agent."""
    (agents := cli.outputs / ".github/agents").mkdir(parents=True, exist_ok=True)
    prompt = cli.system.read_text(encoding="utf-8")
    (agents / "crew.agent.md").write_text(f"---\nname: crew\ndescription: crew\n---\n{prompt}", encoding="utf-8")
    server = {"type": "local", "command": BRIDGE[0], "args": BRIDGE[1:], "tools": ["*"], "timeout": FOREVER_MS}
    servers = {"crew": server | {"env": {"CREW_TOOLS": "${CREW_TOOLS}"}}}
    options = {
        "--session-id": session,
        "--add-dir": cli.outputs,
        "--additional-mcp-config": json.dumps({"mcpServers": servers}),
        "--available-tools": ",".join(f"crew-{tool.name}" for tool in cli.turn.tools) or "none",
        "--model": cli.route.model,
        # It refuses an effort for a model that has none, and which model it would choose is not known.
        "--reasoning-effort": cli.route.effort if cli.route.model else None,
    }
    theirs = read_commented(_home(cli.env) / "mcp-config.json").get("mcpServers") or {}
    return [
        *FLAGS,
        *(f"{name}={value}" for name, value in options.items() if value),
        *(f"--disable-mcp-server={name}" for name in theirs if name != "crew"),
        *(f"--attachment={path}" for path in cli.media),
    ]


async def run_session(cli: CliProcess) -> Outcome | None:
    session, sessions = cli.resumes or str(uuid.uuid4()), _home(cli.env) / "session-state"
    if cli.resumes and not (sessions / session / "events.jsonl").exists():
        return None  # It would begin an empty session of that id.
    outcome, cut = None, False

    def record(line: dict[str, Any]) -> None:
        nonlocal cut
        if line.get("type") == "session.usage_record":
            usage = line["data"]["usage"]
            counts = (usage.get(f"{name}Tokens") or 0 for name in ("input", "cacheRead", "output"))
            cli.meter.window = usage.get("maxPromptTokens")
            cli.meter.record(usage.get("model"), *counts, written=usage.get("cacheWriteTokens") or 0)
            cut = usage.get("finishReason") == "length"

    cli.follow(sessions, f"{session}/events.jsonl", record)
    async for event in cli.events(_arguments(cli, session), VARIABLES, cli.message):
        match event:
            case {"type": "user.message"}:
                cli.opened(session)
            case {"type": "assistant.message_delta", "data": {"deltaContent": text}}:
                cli.text.add(text)
            case {"type": "assistant.reasoning_delta", "data": {"deltaContent": text}}:
                cli.text.add(text, thinking=True)
            case {"type": "tool.execution_start", "data": {"toolName": name}}:
                cli.saw_call(name, crews=name.startswith("crew-"))
            case {"type": "model.call_failure" | "session.error", "data": error}:  # It would retry by itself.
                message = error.get("message") or error.get("errorMessage") or "The reply broke off."
                return classify(message, dig(error, "statusCode"))
            case {"type": "result", "exitCode": 0}:
                outcome = Outcome(cli.text.answer)
    return failed("agent", "The reply hit the limit on output tokens.") if cut else outcome


PROGRAM = CliProgram(
    run_session,
    signed_in,
    lambda env: [_home(env), folder(env, "XDG_CACHE_HOME", ".cache") / "copilot"],
    package="@github/copilot",
    login="copilot login",
    tried=("1.0",),
    variables=("COPILOT_*", "GH_HOST"),
    keys=("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"),
    pdf_results=False,
    image_results=False,
    uses_keyring=lambda env: not (env.get("COPILOT_PROVIDER_BASE_URL") or env.get("COPILOT_GITHUB_TOKEN")),
)
