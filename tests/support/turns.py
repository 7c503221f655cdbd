"""An agent's turn through the real routing, fallback and runners, against a scripted server."""

import asyncio
import contextlib
from dataclasses import replace

from crew.demo.server import ScriptedServer
from crew.journal.conversations import Conversation
from crew.runners.base import Turn
from crew.runners.routing.fallback import run_turn
from crew.runners.routing.router import chain
from crew.tools.core.context import AgentState
from tests.support.context import working

SYSTEM = "You are Cadet, and do as asked."
TOOLS = ["read", "write", "todo"]


class Desk:
    """A seat, and the servers behind its providers."""

    def __init__(self, seat, servers):
        self.seat, self.servers = seat, servers
        self.requests = next(iter(servers.values())).requests

    async def turn(self, prompt="Do it.", key="one", *, model=(), media=(), context=None, system=SYSTEM, **options):
        context = context or self.seat.context
        routes = chain(context.config, context.agent, model=model)
        return await run_turn(routes, Turn(key, system, prompt, self.seat.tools, context, list(media)), **options)

    def colleague(self, name):
        """The context of another agent of the same run."""
        context = self.seat.context
        conversation = Conversation(context.conversation.journal, name)
        conversation.claim(context.run, name, "cadet")
        return replace(context, task=name, conversation=conversation, state=AgentState())

    def events(self, kind):
        return [event for event in self.seat.events if isinstance(event, kind)]

    def rows(self):
        return self.seat.context.conversation.messages()


@contextlib.asynccontextmanager
async def desk(root, scripts, wire="openai-compatible", *, settings=None, provider=None, extra=(), **options):
    """`scripts` is the script of the provider `a`, or maps providers to a script or a (wire, script), as a chain."""
    scripts = scripts if isinstance(scripts, dict) else {"a": scripts}
    with contextlib.ExitStack() as stack:
        servers, providers = {}, {}
        for name, script in scripts.items():
            kind, script = script if isinstance(script, tuple) else (wire, script)
            servers[name] = stack.enter_context(ScriptedServer(script))
            providers[name] = servers[name].provider(kind) | (provider or {})
        models = [f"{name}/{'vendor/' * (given['type'] == 'openrouter')}m" for name, given in providers.items()]
        settings = {"providers": providers, "model": models} | (settings or {})
        async with working(root, settings=settings, **{"tools": TOOLS} | options) as seat:
            seat.tools = [*seat.tools, *extra]
            yield Desk(seat, servers)


def one_turn(root, scripts, wire="openai-compatible", *, turn=None, **options):
    """Returns the outcome and the desk."""

    async def main():
        async with desk(root, scripts, wire, **options) as place:
            return await place.turn(**turn or {}), place

    return asyncio.run(main())


def in_order(*answers):
    """One answer for each request, whatever it holds. The last one repeats."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
