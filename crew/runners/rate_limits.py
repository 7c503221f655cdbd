"""What all agents share about a provider: how many may use it at once, and when it may next be asked."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from crew.runners.base import Failure, Outcome, Route

SUBSCRIPTION_SLOTS = 4
BACKOFF = {"outage": 0.5, "rate": 2.0}
"""Seconds to pause after a first failure. Each further one doubles it."""
LONGEST_BACKOFF = 60.0
UNKNOWN_RESET = 900.0
"""The pause when a quota is used up and the provider does not say until when."""

_shared: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Any, Any]] = WeakKeyDictionary()


def shared() -> dict[Any, Any]:
    """Where to keep what belongs to the running event loop, as locks and connections do."""
    return _shared.setdefault(asyncio.get_running_loop(), {})


@dataclass
class Health:
    """Of one model, since providers meter, lose and withhold models one by one."""

    failures: int = 0
    """In a row. Those of requests that were in flight together count once."""
    until: float = 0.0
    cause: Outcome = field(default_factory=Outcome)
    cleared: int = 0
    """How many of its provider's troubles lay behind when it last answered."""
    scout: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def pause(self) -> float:
        return max(self.until - time.monotonic(), 0.0)


@dataclass
class Gate:
    limit: int
    busy: int = 0
    troubles: int = 0
    """Cool-downs so far, of any of its models. Each may be the whole provider's, and so puts them all in doubt."""
    waiting: list[asyncio.Future[None]] = field(default_factory=list)
    models: dict[str | None, Health] = field(default_factory=lambda: defaultdict(Health))

    def recover(self, health: Health) -> None:
        if not health.pause:
            health.failures, health.cleared = 0, self.troubles

    async def take(self, *, first: bool = False) -> None:
        ticket = asyncio.get_running_loop().create_future()
        self.waiting.insert(0 if first else len(self.waiting), ticket)
        self._serve()
        try:
            await ticket
        except asyncio.CancelledError:
            if not ticket.cancelled():
                self.give()
            raise

    def give(self) -> None:
        self.busy -= 1
        self._serve()

    def _serve(self) -> None:
        while self.waiting and self.busy < self.limit:
            if not (ticket := self.waiting.pop(0)).cancelled():
                self.busy += 1
                ticket.set_result(None)


def gate(route: Route) -> Gate:
    default = {"subscription": SUBSCRIPTION_SLOTS, "local": 1, "api": sys.maxsize}[route.billing]
    found: Gate = shared().setdefault((Gate, route.name), Gate(route.provider.max_parallel or default))
    return found


def health(route: Route) -> Health:
    return gate(route).models[route.model]


def report(route: Route, outcome: Outcome) -> None:
    """Start a cool-down if the outcome calls for one."""
    state = health(route)
    if outcome.fault not in ("auth", "rate", "outage"):
        gate(route).recover(state)
        return
    if not state.pause:
        state.failures += 1
        gate(route).troubles += 1
    if outcome.fault == "auth":
        pause = LONGEST_BACKOFF
    elif outcome.retry_after is not None:
        pause = max(outcome.retry_after, 0.1)
    else:
        pause = min(BACKOFF[outcome.fault] * 2 ** min(state.failures - 1, 10), LONGEST_BACKOFF)
    if pause > state.pause:
        state.until, state.cause = time.monotonic() + pause, outcome


class Slot:
    """The right to use a provider: for one request to an API, or one turn of a CLI. Entering fails in a cool-down."""

    def __init__(self, route: Route) -> None:
        self.gate, self.health = gate(route), health(route)
        self.held = self.over = False
        self.scouting = AsyncExitStack()

    @property
    def in_doubt(self) -> bool:
        return self.health.cleared < self.gate.troubles

    async def __aenter__(self) -> "Slot":
        await self.gate.take()
        self.held = True
        try:
            # After a failure one agent tries, and the others learn from it.
            if self.in_doubt and not self.health.pause:
                await self.scouting.enter_async_context(self.health.scout)
            if self.health.pause:
                cause = self.health.cause
                raise Failure(cause.fault or "outage", cause.error or "", self.health.pause)
            if not self.in_doubt:
                await self.scouting.aclose()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.over = True
        self._give()
        await self.scouting.aclose()

    async def answered(self) -> None:
        """The provider works, so those who waited to hear may go on."""
        self.gate.recover(self.health)
        await self.scouting.aclose()

    @asynccontextmanager
    async def idle(self) -> AsyncIterator[None]:
        await self.answered()
        self._give()
        yield
        await self.gate.take(first=True)
        self.held = True
        if self.over:
            self._give()

    def _give(self) -> None:
        if self.held:
            self.held = False
            self.gate.give()
