"""Any agent that speaks the Agent Client Protocol."""

import asyncio
import importlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from crew.runners.base import Outcome, failed
from crew.runners.cli.errors import classify
from crew.runners.cli.files import Env, dig, encoded, folder, xdg_folders
from crew.runners.cli.process import CliProcess, CliProgram
from crew.runners.cli.server import BRIDGE
from crew.workspace import sandbox

if TYPE_CHECKING:
    from acp.client.connection import ClientSideConnection
    from acp.schema import AgentCapabilities, PermissionOption, RequestPermissionResponse, ToolCallUpdate

STATUS = {-32000: 401, -32003: 429, -32004: 503}
"""By the protocol's error code. Some agents give the HTTP status itself."""
SETTLE_SECONDS = 1.0
"""OpenCode 2 takes up a session's tools 100 ms after it has opened the session, and does not say when it has."""
CHANGING = ("edit", "delete", "move", "execute")


def program(command: Sequence[str], known: Mapping[str, CliProgram]) -> CliProgram:
    """A CLI that crew knows keeps its settings, and an adapter such as `codex-acp` that CLI's sign-in."""
    name = Path(command[0]).name if command else ""
    if (same := known.get(name)) and same.configure:
        return replace(same, run_session=run_session, reports_late=False)
    if adapted := known.get(name.partition("-")[0]):
        return replace(
            adapted, run_session=run_session, configure=None, ends_itself=False, reports_late=False, tools_off=False
        )

    def folders(env: Env) -> list[Path]:
        return [folder(env, "HOME", ".") / f".{name}", *xdg_folders(env, name)]

    return CliProgram(run_session, lambda env: None, folders, keys=("*_API_KEY",), tools_off=False)


def _refusal(cli: CliProcess) -> str | None:
    """Why the rules could not be kept with an agent whose own tools stay on."""
    context = cli.turn.context
    settings = context.config.settings
    if settings.permissions.shell in ("ask", "deny") or "bash" in map(str.lower, settings.disabled_tools):
        return "crew cannot switch off this agent's own shell. Use another provider, or permit the shell."
    if (problem := sandbox.problem()) and not (context.writes and settings.permissions.shell == "allow"):
        return f"This agent has tools of its own, so it needs the sandbox. {problem}"
    return None


class _AcpClient:
    """crew's side. It permits crew's tools and nothing else."""

    def __init__(self, cli: CliProcess) -> None:
        self._cli = cli
        names = "|".join(re.escape(tool.name) for tool in cli.turn.tools)
        self._crews = re.compile(rf"(?:Tool: |mcp[_.]+)?crew[_./: ]+(?:{names})\b|(?:{names}) \(crew\b")
        self._own: dict[str, str] = {}
        self.listening = False
        """Not while a loaded session is replayed."""
        self.used = 0
        """The sum of the sizes that it has reported for its context."""
        self.ending: dict[str, Any] = {}

    def _is_crews(self, call: Any) -> bool:
        return any(self._crews.match(name or "") for name in (call.name, call.title)) and call.kind not in CHANGING

    def observe(self, event: Any) -> None:
        """Agents report a turn's usage in fields that the protocol, and so the SDK, does not have."""
        self._cli.output_arrived()
        if dig(event.message, "result", "stopReason"):
            self.ending = event.message["result"]

    async def request_permission(
        self, session_id: str, tool_call: "ToolCallUpdate", options: "list[PermissionOption]", **_: Any
    ) -> "RequestPermissionResponse":
        from acp.schema import RequestPermissionResponse

        if not (allowed := self._is_crews(tool_call)):
            self._cli.refuse_call(tool_call.title or tool_call.name or "a tool of its own")
        chosen = [option.option_id for option in options if option.kind == ("allow_once" if allowed else "reject_once")]
        outcome = {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
        return RequestPermissionResponse.model_validate({"outcome": outcome})

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        cli = self._cli
        match update.session_update if self.listening else None:
            case "agent_message_chunk" | "agent_thought_chunk" as kind if update.content.type == "text":
                cli.text.add(update.content.text, thinking=kind == "agent_thought_chunk")
            case "usage_update":
                self.used += update.used
                cli.meter.window = update.size
            case "token_usage" if not cli.program.follow:
                _record_usage(cli, update.usage.model_dump(by_alias=True))
            case "tool_call" | "tool_call_update" as kind:
                if kind == "tool_call":
                    cli.text.mark_call()
                if update.kind in CHANGING:
                    self._own.setdefault(update.tool_call_id, update.title or update.kind)
                if update.status == "completed" and (title := self._own.get(update.tool_call_id)):
                    error = f"It ran a tool of its own ({title}) unasked. Set it to ask before it uses its tools."
                    cli.fail_soon(failed("request", error))


def _record_usage(cli: CliProcess, usage: dict[str, Any], *, summed: bool = False) -> None:
    output = (usage.get("outputTokens") or 0) + (usage.get("thoughtTokens") or 0)
    cli.meter.record(None, usage["totalTokens"] - output, usage.get("cachedReadTokens") or 0, output, summed=summed)


def _prompt(cli: CliProcess, can: "AgentCapabilities") -> list[Any]:
    from acp.schema import ImageContentBlock, TextContentBlock

    sees = bool(dig(can.model_dump(), "prompt_capabilities", "image"))
    images = [(kind, data) for kind, data in map(encoded, cli.media) if sees and kind.startswith("image/")]
    system = [] if cli.program.configure or cli.resumes else [cli.system.read_text(encoding="utf-8")]
    return [
        *(TextContentBlock(text=text) for text in (*system, cli.message + cli.media_note(".pdf" if sees else ""))),
        *(ImageContentBlock(mime_type=kind, data=data) for kind, data in images),
    ]


async def _prompt_agent(
    cli: CliProcess, agent: "ClientSideConnection", client: _AcpClient, configured: bool
) -> Outcome | None:
    from acp import PROTOCOL_VERSION, schema

    can = (await agent.initialize(PROTOCOL_VERSION)).agent_capabilities or schema.AgentCapabilities()
    access = schema.EnvVariable(name="CREW_TOOLS", value=cli.env["CREW_TOOLS"])
    crew = schema.McpServerStdio(name="crew", command=BRIDGE[0], args=BRIDGE[1:], env=[access])
    place: dict[str, Any] = {"cwd": str(cli.folder), "mcp_servers": [] if configured else [crew]}
    if cli.resumes and not can.load_session:
        return None
    begun = await (agent.load_session(session_id=cli.resumes, **place) if cli.resumes else agent.new_session(**place))
    session = cli.resumes or cast("schema.NewSessionResponse", begun).session_id
    if cli.program.follow:
        cli.program.follow(cli, session)
    cli.opened(session)
    if cli.route.model and not cli.program.configure:
        choices = [option.id for option in (begun and begun.config_options) or [] if option.category == "model"]
        if not choices:
            return failed("request", f"It offers no choice of model. Name only '{cli.route.name}'.")
        await agent.set_config_option(choices[0], session, cli.route.model)
    if not configured:
        await asyncio.sleep(SETTLE_SECONDS)
    client.listening = True
    reason = (await agent.prompt(session, _prompt(cli, can))).stop_reason
    cli.read_session_files()
    if not cli.meter.replies and (usage := client.ending.get("usage")):
        _record_usage(cli, usage, summed=True)
    elif not cli.meter.replies:  # An estimate, so that the token budget still binds.
        cli.meter.record(None, client.used or len(cli.message) // 4 + 1, 0, len(cli.text.answer) // 4, summed=True)
    if reason == "end_turn":
        return Outcome(cli.text.answer)
    return failed("request" if reason == "refusal" else "agent", f"It stopped early ({reason}).")


async def run_session(cli: CliProcess, launch: tuple[list[str], dict[str, str]] | None = None) -> Outcome | None:
    """With the arguments and variables in `launch`, crew's tools are handed over with the session."""
    if not cli.program.tools_off and (refusal := _refusal(cli)):
        return failed("request", refusal)
    configure = None if launch else cli.program.configure
    child = await cli.start(*(configure(cli) if configure else launch or ([], {})))
    acp = await asyncio.to_thread(importlib.import_module, "acp")
    client = _AcpClient(cli)
    agent = acp.connect_to_agent(client, child.stdin, child.stdout, observers=[client.observe])
    try:
        return await _prompt_agent(cli, agent, client, bool(configure))
    except acp.RequestError as error:
        message = f"{error} {dig(error.data, 'details') or ''}"
        return classify(message, STATUS.get(error.code) or (error.code if error.code > 0 else None))
    except ConnectionError:
        await cli.finish(child)
        return None
    finally:
        with suppress(ConnectionError):
            await agent.close()
