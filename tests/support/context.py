"""A real Context, with a real shell and journal, for tests and benchmarks of tools and runners."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.config.settings import Settings
from crew.journal.conversations import Conversation
from crew.journal.store import Journal
from crew.tools.core.calls import call_tool
from crew.tools.core.context import Context
from crew.tools.registry import builtin, tools_for
from crew.workspace.checkout import users_checkout
from crew.workspace.shell.shell import Shell


@dataclass
class Seat:
    """An agent's place, and the user's side of it."""

    context: Context = None
    tools: list = field(default_factory=list)
    events: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    """For the agent to take."""
    answers: list = field(default_factory=list)
    """For its next questions. With none left, it is told that nobody can be asked."""
    questions: list = field(default_factory=list)
    recordings: int = 0
    runner: asyncio.Runner = None

    async def call(self, tool, /, **args):
        return await call_tool(self.context, self.tools, f"call-{len(self.events)}", tool, args)

    def __call__(self, tool, /, **args):
        """Only within `seated`."""
        return self.runner.run(self.call(tool, **args))


@contextlib.asynccontextmanager
async def working(root, *, tools=None, handed=(), writes=True, settings=None, config=None, **fields):
    """A Seat in `root`, with every tool unless `tools` names some. `fields` replace those of its Context."""
    names = tools if tools is not None else [item.name for item in (*builtin(), *handed)]
    agent = fields.pop("agent", None) or Agent(name="cadet", prompt="You are Cadet,", writes=writes, tools=names)
    config = config or Config(root, Settings.model_validate(settings or {}), {agent.name: agent})
    checkout = fields.pop("checkout", None) or users_checkout(root)
    seat, journal = Seat(), Journal(root)
    run = journal.create()
    conversation = Conversation(journal, f"{run}-session")
    conversation.claim(run, "task", agent.name)
    scratch = journal.run_folder(run)

    def notes():
        taken, seat.notes[:] = list(seat.notes), []
        return taken

    async def ask(question, options):
        seat.questions.append((question, options))
        return seat.answers.pop(0) if seat.answers else None

    async def approve(command, outside):
        return await ask(command, ["yes", "no"]) == "yes"

    @contextlib.asynccontextmanager
    async def recording(files):
        seat.recordings += 1
        yield

    shell = Shell(checkout, config.settings, writes=writes, approve=approve, readable=[scratch])
    async with shell, contextlib.AsyncExitStack() as cleanup:
        cleanup.callback(journal.db.close)
        given = {"run": run, "task": "task", "lead": True, "conversation": conversation, "scratch": scratch}
        given |= {"emit": seat.events.append, "guard": lambda: None, "notes": notes, "ask": ask, "recording": recording}
        seat.context = Context(
            config=config, agent=agent, writes=writes, checkout=checkout, shell=shell, cleanup=cleanup, **given | fields
        )
        seat.tools = tools_for(seat.context, handed)
        yield seat


@contextlib.contextmanager
def seated(root, **options):
    """`working` for a test that is not async: `seat("read", path="app.py")` returns the Result."""
    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        seat = runner.run(stack.enter_async_context(working(root, **options)))
        seat.runner = runner
        try:
            yield seat
        finally:
            runner.run(stack.aclose())
