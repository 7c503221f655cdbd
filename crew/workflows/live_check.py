"""One tiny request with a tool call, which shows whether a model really answers."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.errors import CrewError, Stop
from crew.journal.conversations import Conversation
from crew.journal.store import Journal
from crew.runners.base import Route, Turn
from crew.runners.routing import fallback
from crew.tools.core.base import Result, tool
from crew.tools.core.context import Context
from crew.workspace.checkout import users_checkout
from crew.workspace.shell.shell import Shell

SECONDS = 120
SYSTEM = "This is a test of the connection. Call the tool `ready` once, and write nothing."


@tool("none")
async def ready(context: Context) -> Result:
    """Reports that you can call tools."""
    return Result("Noted.", submitted=True)


async def problem(config: Config, route: Route) -> str | None:
    """Why the model could not be made to call a tool. Nothing of the project is sent."""
    try:
        async with asyncio.timeout(SECONDS), _context(config) as context:
            turn = Turn("check", SYSTEM, "Call `ready`.", [ready], context)
            outcome = await fallback.attempt(replace(route, effort=route.effort and "low"), turn)
    except TimeoutError:
        return f"No answer came in {SECONDS} s."
    except (CrewError, Stop) as error:
        return str(error)
    return outcome.error or (None if outcome.submitted else "It answered, but did not call the tool.")


async def _nobody(question: str, options: list[str]) -> None:
    return None


async def _deny(command: str, outside: bool) -> bool:
    return False


@asynccontextmanager
async def _context(config: Config) -> AsyncIterator[Context]:
    """In an empty folder, with a journal that is deleted afterwards."""
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        journal, checkout = Journal(root), users_checkout(root)
        stack.callback(shutil.rmtree, journal.folder, ignore_errors=True)
        stack.callback(journal.db.close)
        agent, run = Agent(name="doctor", prompt=SYSTEM, writes=False, tools=[ready.name]), journal.create()
        (conversation := Conversation(journal, run)).claim(run, "check", agent.name)
        yield Context(
            config=config,
            run=run,
            task="check",
            agent=agent,
            writes=False,
            lead=False,
            checkout=checkout,
            shell=await stack.enter_async_context(Shell(checkout, config.settings, writes=False, approve=_deny)),
            conversation=conversation,
            scratch=journal.run_folder(run),
            emit=lambda event: None,
            guard=lambda: None,
            notes=list,
            ask=_nobody,
            recording=lambda files: nullcontext(),
            cleanup=stack,
        )
