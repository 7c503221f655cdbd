"""Any agent that speaks the Agent Client Protocol."""

import asyncio
import importlib
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from crew.runners.base import Outcome
from crew.runners.cli.errors import failure
from crew.runners.cli.program import Env, Program, dig, encoded, folder, xdg_folders
from crew.workspace import sandbox

if TYPE_CHECKING:
    from acp.client.connection import ClientSideConnection
    from acp.schema import AgentCapabilities, PermissionOption, RequestPermissionResponse, ToolCallUpdate

    from crew.runners.cli.process import Job

STATUS = {-32000: 401, -32003: 429, -32004: 503}
"""By the protocol's error code. Some agents give the HTTP status itself."""
CHANGING = ("edit", "delete", "move", "execute")


def program(command: Sequence[str], known: Mapping[str, Program]) -> Program:
    """A CLI that crew knows keeps its settings, and an adapter such as `codex-acp` that CLI's sign-in."""
    name = Path(command[0]).name if command else ""
    if (same := known.get(name)) and same.confine:
        return replace(same, talk=talk, reports_late=False)
    if adapted := known.get(name.partition("-")[0]):
        return replace(adapted, talk=talk, confine=None, ends_itself=False, reports_late=False, tame=False)

    def folders(env: Env) -> list[Path]:
        return [folder(env, "HOME", ".") / f".{name}", *xdg_folders(env, name)]

    return Program(talk, lambda env: None, folders, keys=("*_API_KEY",), tame=False)


def _objection(job: "Job") -> str | None:
    """Why the rules could not be kept with an agent whose own tools stay on."""
    context = job.turn.context
    settings = context.config.settings
    if settings.permissions.shell in ("ask", "deny") or "bash" in map(str.lower, settings.disabled_tools):
        return "crew cannot switch off this agent's own shell. Use another provider, or permit the shell."
    if (problem := sandbox.problem()) and not (context.writes and settings.permissions.shell == "allow"):
        return f"This agent has tools of its own, so it needs the sandbox. {problem}"
    return None


class _Client:
    """crew's side. It permits crew's tools and nothing else."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        names = "|".join(re.escape(tool.name) for tool in job.turn.tools)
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
        self._job.active_at = time.monotonic()
        if dig(event.message, "result", "stopReason"):
            self.ending = event.message["result"]

    async def request_permission(
        self, session_id: str, tool_call: "ToolCallUpdate", options: "list[PermissionOption]", **_: Any
    ) -> "RequestPermissionResponse":
        from acp.schema import RequestPermissionResponse

        if not (allowed := self._is_crews(tool_call)):
            self._job.strayed(tool_call.title or tool_call.name or "a tool of its own")
        chosen = [option.option_id for option in options if option.kind == ("allow_once" if allowed else "reject_once")]
        outcome = {"outcome": "selected", "optionId": chosen[0]} if chosen else {"outcome": "cancelled"}
        return RequestPermissionResponse.model_validate({"outcome": outcome})

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        job = self._job
        match update.session_update if self.listening else None:
            case "agent_message_chunk" | "agent_thought_chunk" as kind if update.content.type == "text":
                job.speech.say(update.content.text, thinking=kind == "agent_thought_chunk")
            case "usage_update":
                self.used += update.used
                job.meter.window = update.size
            case "token_usage" if not job.program.follow:
                _spend(job, update.usage.model_dump(by_alias=True))
            case "tool_call" | "tool_call_update" as kind:
                if kind == "tool_call":
                    job.speech.set_aside()
                if update.kind in CHANGING:
                    self._own.setdefault(update.tool_call_id, update.title or update.kind)
                if update.status == "completed" and (title := self._own.get(update.tool_call_id)):
                    error = f"It ran a tool of its own ({title}) unasked. Set it to ask before it uses its tools."
                    job.fail_soon(Outcome(error=error, fault="request"))


def _spend(job: "Job", usage: dict[str, Any], *, summed: bool = False) -> None:
    output = (usage.get("outputTokens") or 0) + (usage.get("thoughtTokens") or 0)
    job.meter.spend(None, usage["totalTokens"] - output, usage.get("cachedReadTokens") or 0, output, summed=summed)


def _prompt(job: "Job", can: "AgentCapabilities") -> list[Any]:
    from acp.schema import ImageContentBlock, TextContentBlock

    sees = bool(dig(can.model_dump(), "prompt_capabilities", "image"))
    images = [(kind, data) for kind, data in map(encoded, job.media) if sees and kind.startswith("image/")]
    system = [] if job.program.confine or job.resumes else [job.system.read_text(encoding="utf-8")]
    return [
        *(TextContentBlock(text=text) for text in (*system, job.message + job.media_note(".pdf" if sees else ""))),
        *(ImageContentBlock(mime_type=kind, data=data) for kind, data in images),
    ]


async def _converse(job: "Job", agent: "ClientSideConnection", client: _Client) -> Outcome | None:
    from acp import PROTOCOL_VERSION, schema

    can = (await agent.initialize(PROTOCOL_VERSION)).agent_capabilities or schema.AgentCapabilities()
    access = schema.EnvVariable(name="CREW_TOOLS", value=job.env["CREW_TOOLS"])
    crew = schema.McpServerStdio(name="crew", command=job.bridge[0], args=job.bridge[1:], env=[access])
    place: dict[str, Any] = {"cwd": str(job.folder), "mcp_servers": [] if job.program.confine else [crew]}
    if job.resumes and not can.load_session:
        return None
    begun = await (agent.load_session(session_id=job.resumes, **place) if job.resumes else agent.new_session(**place))
    session = job.resumes or cast("schema.NewSessionResponse", begun).session_id
    if job.program.follow:
        job.program.follow(job, session)
    job.opened(session)
    if job.route.model and not job.program.confine:
        choices = [option.id for option in (begun and begun.config_options) or [] if option.category == "model"]
        if not choices:
            return Outcome(error=f"It offers no choice of model. Name only '{job.route.name}'.", fault="request")
        await agent.set_config_option(choices[0], session, job.route.model)
    client.listening = True
    reason = (await agent.prompt(session, _prompt(job, can))).stop_reason
    job.catch_up()
    if not job.meter.replies and (usage := client.ending.get("usage")):
        _spend(job, usage, summed=True)
    elif not job.meter.replies:  # An estimate, so that the token budget still binds.
        job.meter.spend(None, client.used or len(job.message) // 4 + 1, 0, len(job.speech.answer) // 4, summed=True)
    if reason == "end_turn":
        return Outcome(job.speech.answer)
    return Outcome(error=f"It stopped early ({reason}).", fault="request" if reason == "refusal" else "agent")


async def talk(job: "Job") -> Outcome | None:
    if not job.program.tame and (objection := _objection(job)):
        return Outcome(error=objection, fault="request")
    child = await job.start(*(job.program.confine(job) if job.program.confine else ([], {})))
    acp = await asyncio.to_thread(importlib.import_module, "acp")
    client = _Client(job)
    agent = acp.connect_to_agent(client, child.stdin, child.stdout, observers=[client.observe])
    try:
        return await _converse(job, agent, client)
    except acp.RequestError as error:
        message = f"{error} {dig(error.data, 'details') or ''}"
        return failure(message, STATUS.get(error.code) or (error.code if error.code > 0 else None))
    except ConnectionError:
        await job.finish(child)
        return None
    finally:
        with suppress(ConnectionError):
            await agent.close()
