"""Any agent that speaks the Agent Client Protocol."""

import asyncio
import importlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from crew.runners.base import Outcome
from crew.runners.cli.errors import failure
from crew.runners.cli.files import Env, dig, encoded, folder, xdg_folders
from crew.runners.cli.process import CliProcess, CliProgram
from crew.workspace import sandbox

if TYPE_CHECKING:
    from acp.client.connection import ClientSideConnection
    from acp.schema import AgentCapabilities, PermissionOption, RequestPermissionResponse, ToolCallUpdate

STATUS = {-32000: 401, -32003: 429, -32004: 503}
"""By the protocol's error code. Some agents give the HTTP status itself."""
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


def _refusal(process: CliProcess) -> str | None:
    """Why the rules could not be kept with an agent whose own tools stay on."""
    context = process.turn.context
    settings = context.config.settings
    if settings.permissions.shell in ("ask", "deny") or "bash" in map(str.lower, settings.disabled_tools):
        return "crew cannot switch off this agent's own shell. Use another provider, or permit the shell."
    if (problem := sandbox.problem()) and not (context.writes and settings.permissions.shell == "allow"):
        return f"This agent has tools of its own, so it needs the sandbox. {problem}"
    return None


class _AcpClient:
    """crew's side. It permits crew's tools and nothing else."""

    def __init__(self, process: CliProcess) -> None:
        self._process = process
        names = "|".join(re.escape(tool.name) for tool in process.turn.tools)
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
        self._process.output_arrived()
        if dig(event.message, "result", "stopReason"):
            self.ending = event.message["result"]

    async def request_permission(
        self, session_id: str, tool_call: "ToolCallUpdate", options: "list[PermissionOption]", **_: Any
    ) -> "RequestPermissionResponse":
        from acp.schema import RequestPermissionResponse

        if not (allowed := self._is_crews(tool_call)):
            self._process.refuse_call(tool_call.title or tool_call.name or "a tool of its own")
        chosen = [option.option_id for option in options if option.kind == ("allow_once" if allowed else "reject_once")]
        outcome = {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
        return RequestPermissionResponse.model_validate({"outcome": outcome})

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        process = self._process
        match update.session_update if self.listening else None:
            case "agent_message_chunk" | "agent_thought_chunk" as kind if update.content.type == "text":
                process.text.add(update.content.text, thinking=kind == "agent_thought_chunk")
            case "usage_update":
                self.used += update.used
                process.meter.window = update.size
            case "token_usage" if not process.program.follow:
                _record_usage(process, update.usage.model_dump(by_alias=True))
            case "tool_call" | "tool_call_update" as kind:
                if kind == "tool_call":
                    process.text.mark_call()
                if update.kind in CHANGING:
                    self._own.setdefault(update.tool_call_id, update.title or update.kind)
                if update.status == "completed" and (title := self._own.get(update.tool_call_id)):
                    error = f"It ran a tool of its own ({title}) unasked. Set it to ask before it uses its tools."
                    process.fail_soon(Outcome(error=error, error_kind="request"))


def _record_usage(process: CliProcess, usage: dict[str, Any], *, summed: bool = False) -> None:
    output = (usage.get("outputTokens") or 0) + (usage.get("thoughtTokens") or 0)
    process.meter.record(None, usage["totalTokens"] - output, usage.get("cachedReadTokens") or 0, output, summed=summed)


def _prompt(process: CliProcess, can: "AgentCapabilities") -> list[Any]:
    from acp.schema import ImageContentBlock, TextContentBlock

    sees = bool(dig(can.model_dump(), "prompt_capabilities", "image"))
    images = [(kind, data) for kind, data in map(encoded, process.media) if sees and kind.startswith("image/")]
    system = [] if process.program.configure or process.resumes else [process.system.read_text(encoding="utf-8")]
    return [
        *(
            TextContentBlock(text=text)
            for text in (*system, process.message + process.media_note(".pdf" if sees else ""))
        ),
        *(ImageContentBlock(mime_type=kind, data=data) for kind, data in images),
    ]


async def _prompt_agent(process: CliProcess, agent: "ClientSideConnection", client: _AcpClient) -> Outcome | None:
    from acp import PROTOCOL_VERSION, schema

    can = (await agent.initialize(PROTOCOL_VERSION)).agent_capabilities or schema.AgentCapabilities()
    access = schema.EnvVariable(name="CREW_TOOLS", value=process.env["CREW_TOOLS"])
    crew = schema.McpServerStdio(name="crew", command=process.bridge[0], args=process.bridge[1:], env=[access])
    place: dict[str, Any] = {"cwd": str(process.folder), "mcp_servers": [] if process.program.configure else [crew]}
    if process.resumes and not can.load_session:
        return None
    begun = await (
        agent.load_session(session_id=process.resumes, **place) if process.resumes else agent.new_session(**place)
    )
    session = process.resumes or cast("schema.NewSessionResponse", begun).session_id
    if process.program.follow:
        process.program.follow(process, session)
    process.opened(session)
    if process.route.model and not process.program.configure:
        choices = [option.id for option in (begun and begun.config_options) or [] if option.category == "model"]
        if not choices:
            return Outcome(
                error=f"It offers no choice of model. Name only '{process.route.name}'.", error_kind="request"
            )
        await agent.set_config_option(choices[0], session, process.route.model)
    client.listening = True
    reason = (await agent.prompt(session, _prompt(process, can))).stop_reason
    process.read_session_files()
    if not process.meter.replies and (usage := client.ending.get("usage")):
        _record_usage(process, usage, summed=True)
    elif not process.meter.replies:  # An estimate, so that the token budget still binds.
        process.meter.record(
            None, client.used or len(process.message) // 4 + 1, 0, len(process.text.answer) // 4, summed=True
        )
    if reason == "end_turn":
        return Outcome(process.text.answer)
    return Outcome(error=f"It stopped early ({reason}).", error_kind="request" if reason == "refusal" else "agent")


async def run_session(process: CliProcess) -> Outcome | None:
    if not process.program.tools_off and (refusal := _refusal(process)):
        return Outcome(error=refusal, error_kind="request")
    child = await process.start(*(process.program.configure(process) if process.program.configure else ([], {})))
    acp = await asyncio.to_thread(importlib.import_module, "acp")
    client = _AcpClient(process)
    agent = acp.connect_to_agent(client, child.stdin, child.stdout, observers=[client.observe])
    try:
        return await _prompt_agent(process, agent, client)
    except acp.RequestError as error:
        message = f"{error} {dig(error.data, 'details') or ''}"
        return failure(message, STATUS.get(error.code) or (error.code if error.code > 0 else None))
    except ConnectionError:
        await process.finish(child)
        return None
    finally:
        with suppress(ConnectionError):
            await agent.close()
