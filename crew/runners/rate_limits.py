"""What all agents share about a provider: how many may use it at once, and when it may next be asked."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakKeyDictionary

from crew.runners.base import Outcome, Route, RunnerError

SUBSCRIPTION_SLOTS = 4
BACKOFF = {"outage": 0.5, "rate": 2.0}
"""Seconds to pause after a first failure. Each further one doubles it."""
LONGEST_BACKOFF = 60.0
UNKNOWN_RESET = 900.0
"""The pause when a quota is used up and the provider does not say until when."""

T = TypeVar("T")


def per_event_loop(make: Callable[[], T]) -> Callable[[], T]:
    """Caches one value for each event loop, to which locks and connections are bound."""
    values: WeakKeyDictionary[asyncio.AbstractEventLoop, T] = WeakKeyDictionary()

    def get() -> T:
        loop = asyncio.get_running_loop()
        return values[loop] if loop in values else values.setdefault(loop, make())

    return get


@dataclass
class CircuitBreaker:
    """For one model, since rate limits, outages and access differ by model."""

    failures: int = 0
    """In a row. Those of requests that were in flight together count once."""
    until: float = 0.0
    cause: Outcome = field(default_factory=Outcome)
    cleared: int = 0
    """Its provider's count of cool-downs when it last answered."""
    probe: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def pause(self) -> float:
        return max(self.until - time.monotonic(), 0.0)


@dataclass
class ProviderLimiter:
    limit: int
    busy: int = 0
    cooldowns: int = 0
    """Cool-downs so far, of any of its models. Each may be the whole provider's, so each model then needs a probe."""
    waiting: list[asyncio.Future[None]] = field(default_factory=list)
    models: dict[str | None, CircuitBreaker] = field(default_factory=lambda: defaultdict(CircuitBreaker))

    def recover(self, breaker: CircuitBreaker) -> None:
        if not breaker.pause:
            breaker.failures, breaker.cleared = 0, self.cooldowns

    async def acquire(self, *, first: bool = False) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self.waiting.insert(0 if first else len(self.waiting), waiter)
        self._wake_waiters()
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.busy -= 1
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        while self.waiting and self.busy < self.limit:
            if not (waiter := self.waiting.pop(0)).cancelled():
                self.busy += 1
                waiter.set_result(None)


_limiters = per_event_loop(dict[str, ProviderLimiter])


def limiter(route: Route) -> ProviderLimiter:
    default = {"subscription": SUBSCRIPTION_SLOTS, "local": 1, "api": sys.maxsize}[route.billing]
    return _limiters().setdefault(route.name, ProviderLimiter(route.provider.max_parallel or default))


def breaker(route: Route) -> CircuitBreaker:
    return limiter(route).models[route.model]


def report(route: Route, outcome: Outcome) -> None:
    """Start a cool-down if the outcome calls for one."""
    state = breaker(route)
    if outcome.error_kind not in ("auth", "rate", "outage"):
        limiter(route).recover(state)
        return
    if not state.pause:
        state.failures += 1
        limiter(route).cooldowns += 1
    if outcome.error_kind == "auth":
        pause = LONGEST_BACKOFF
    elif outcome.retry_after is not None:
        pause = max(outcome.retry_after, 0.1)
    else:
        pause = min(BACKOFF[outcome.error_kind] * 2 ** min(state.failures - 1, 10), LONGEST_BACKOFF)
    if pause > state.pause:
        state.until, state.cause = time.monotonic() + pause, outcome


class Slot:
    """The right to use a provider: for one request to an API, or one turn of a CLI. Entering fails in a cool-down."""

    def __init__(self, route: Route) -> None:
        self.limiter, self.breaker = limiter(route), breaker(route)
        self.held = self.exited = False
        self.probing = AsyncExitStack()

    @property
    def needs_probe(self) -> bool:
        return self.breaker.cleared < self.limiter.cooldowns

    async def __aenter__(self) -> "Slot":
        await self.limiter.acquire()
        self.held = True
        try:
            # After a failure one agent sends a probe, and the others wait for its result.
            if self.needs_probe and not self.breaker.pause:
                await self.probing.enter_async_context(self.breaker.probe)
            if self.breaker.pause:
                cause = self.breaker.cause
                raise RunnerError(cause.error_kind or "outage", cause.error or "", self.breaker.pause)
            if not self.needs_probe:
                await self.probing.aclose()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.exited = True
        self._release()
        await self.probing.aclose()

    async def answered(self) -> None:
        """The provider works, so those who waited for the probe may go on."""
        self.limiter.recover(self.breaker)
        await self.probing.aclose()

    @asynccontextmanager
    async def idle(self) -> AsyncIterator[None]:
        await self.answered()
        self._release()
        yield
        await self.limiter.acquire(first=True)
        self.held = True
        if self.exited:
            self._release()

    def _release(self) -> None:
        if self.held:
            self.held = False
            self.limiter.release()
