"""crew as an MCP server. Each plan or job is a run in a process of its own, so it outlives the call and the client."""

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, ParamSpec

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import WithJsonSchema

import crew
from crew.cli import common, work
from crew.cli.flags import Flags
from crew.cli.output import summary
from crew.config.definitions import teams
from crew.config.definitions.plans import parse_plan
from crew.config.load import Config
from crew.errors import CrewError
from crew.journal import display
from crew.journal import teams as journalled
from crew.journal.request import Request
from crew.journal.state import RunState
from crew.journal.store import Journal
from crew.text import mask
from crew.tools.agent.reporting import submit_plan
from crew.workflows.requests import for_plan

P = ParamSpec("P")
Tasks = Annotated[Any, WithJsonSchema(submit_plan.schema["properties"]["tasks"])]
Commands = Annotated[Any, WithJsonSchema({"type": "array", "items": {"type": "string"}})]

INSTRUCTIONS = """\
crew runs a graph of coding tasks in parallel, each writer in its own git worktree. It merges their changes, runs the \
project's checks itself, and applies the result to the working tree only if they pass. A task sees only its own prompt \
and the results of the tasks that it depends on. Agents: explore (searches the repository), general (one focused job), \
build (a feature across files), archivist (outside docs), sage (design advice)."""


def _with_tool_errors(function: Callable[P, Awaitable[str]]) -> Callable[P, Awaitable[str]]:
    @functools.wraps(function)
    async def wrapper(*args: P.args, **named: P.kwargs) -> str:
        try:
            return mask(await function(*args, **named))
        except (CrewError, OSError) as error:
            raise ToolError(mask(str(error))) from None

    return wrapper


def _report(state: RunState) -> str:
    tasks = journalled.describe_tasks(state.tasks.values())
    if state.status == "running":
        return f"Run {state.id} is running. `team_status` with this id and `wait` returns its result.\n\n{tasks}"
    return f"{summary.closing(state).strip()}\n\n{tasks}"


class Tools:
    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._journal = Journal(common.root())
        self._starting = asyncio.Lock()

    async def team_create(self, plan_id: str, tasks: Tasks, checks: Commands = None) -> str:
        """Save a graph of tasks for `team_run`. A task gets the results and changes of those it depends on; the rest
        run at once. `checks` are commands that must pass on the whole result."""
        plan = teams.define_team(work.prepare(self._flags)[0], plan_id, tasks, checks)
        return f"Saved {plan.plan_id}, with {display.plural(len(plan.tasks), 'task')}. Nothing runs until `team_run`."

    async def team_run(self, context: Context[Any, Any], plan_id: str, wait: bool = True) -> str:
        """Run a saved plan and return its results. If all succeeds, its checked change is applied to the working tree.
        It goes on if this call is cut off. A plan that is running already is not started twice."""
        async with self._starting:
            last = next(iter(journalled.executions(self._journal, plan_id.strip()).values()), None)
            if last and last.key == "main" and last.status == "running":
                run = last.state.id
            else:
                config, request = work.prepare(self._flags)
                run = await self._start(config, for_plan(request, teams.load_team(config, plan_id)))
        state = await self._state(context, run, wait)
        if state.status not in ("running", "done"):
            raise CrewError(_report(state))
        return _report(state)

    async def team_status(self, context: Context[Any, Any], plan_id: str = "", wait: bool = False) -> str:
        """How a plan or a background job stands, with its results. `plan_id` also takes the id from `background`;
        without it, all are listed. `wait` returns only once the work has ended, so there is no need to poll."""
        journal, name = self._journal, plan_id.strip()
        if name in journal.runs():
            return _report(await self._state(context, name, wait))
        config = work.prepare(self._flags)[0]
        if not name:
            states = [state for state in map(journal.state, journal.runs()[:50]) if state.request.params.get("job")]
            jobs = [f"{state.id}: {state.status}: {display.run_title(state)}" for state in states]
            return journalled.overview(journal, teams.saved_teams(config), jobs)
        for last in journalled.executions(journal, name).values():
            return _report(await self._state(context, last.state.id, wait)) if last.key == "main" else last.describe()
        return f"{teams.load_team(config, name).plan_id}: never run."

    async def background(self, prompt: str, agent: str = "general") -> str:
        """Give one agent a job, and get an id at once. It sees only `prompt`. A writer's change is checked, then
        applied to the working tree. No message announces the end: get the result from `team_status`."""
        config, request = work.prepare(self._flags)
        plan = parse_plan({"tasks": [{"id": "job", "agent": agent, "prompt": prompt}]}, config)
        request = for_plan(replace(request, params={"job": True}), plan, prompt)
        return f"Started in the background, id: {await self._start(config, request)}"

    async def _start(self, config: Config, request: Request) -> str:
        state = await asyncio.to_thread(work.execute, self._flags, config, request)
        if state.status == "refused":
            raise CrewError(state.reason)
        return state.id

    async def _state(self, context: Context[Any, Any], run: str, wait: bool) -> RunState:
        for tick in itertools.count():
            if not wait or not self._journal.is_live(run):
                break
            if tick % 50 == 0:  # clients take progress as a reason to keep waiting
                tasks = self._journal.state(run).tasks.values()
                done = sum(task.status == "done" for task in tasks)
                await context.report_progress(tick, message=f"{done} of {len(tasks)} tasks done")
            await asyncio.sleep(0.1)
        return self._journal.state(run)


def serve(flags: Flags) -> None:
    server = MCPServer[None]("crew", instructions=INSTRUCTIONS, version=crew.__version__, log_level="WARNING")
    tools = Tools(flags)
    for name in ("team_create", "team_run", "team_status", "background"):
        function = getattr(tools, name)
        server.add_tool(
            _with_tool_errors(function),
            description=" ".join(function.__doc__.split()),
            annotations=ToolAnnotations(read_only_hint=name == "team_status"),
            structured_output=False,
        )
    server.run()
