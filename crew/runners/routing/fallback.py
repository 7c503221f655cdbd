"""Taking a turn through a chain of models: retries, fallback and waiting for a quota."""

import asyncio
import time
from dataclasses import dataclass, replace

from crew.errors import Stop
from crew.journal.conversations import Message
from crew.journal.events import ModelChosen, Notice
from crew.runners import catalog, rate_limits
from crew.runners.base import Outcome, Route, Runner, RunnerError, Turn
from crew.runners.history import History
from crew.runners.routing import router
from crew.text import headline, mask

TRIES = 5
"""Failures in a row after which a model is given up."""
SHORT_WAIT = 1.0
"""The longest pause to wait for when another model is ready."""
LONGEST_WAIT = 65.0
"""The longest pause to wait for when none is."""
REASONS = {
    "auth": "cannot sign in",
    "rate": "is at its rate limit",
    "outage": "is not answering",
    "request": "cannot take the request",
}

_warmed: set[str | None] = set()


@dataclass(eq=False)
class RouteOption:
    route: Route
    tries: int = 0
    failure: Outcome | None = None
    given_up: bool = False

    @property
    def pause(self) -> float:
        return rate_limits.breaker(self.route).pause

    @property
    def cause(self) -> Outcome:
        return (
            self.failure
            if self.failure and (self.given_up or not self.pause)
            else rate_limits.breaker(self.route).cause
        )

    def __str__(self) -> str:
        return (
            f"{self.route} {REASONS[self.cause.error_kind or 'outage']}: {headline(mask(self.cause.error or ''), 600)}"
        )


async def run_turn(routes: list[Route], turn: Turn, *, wait_for_quota: bool = False) -> Outcome:
    context = turn.context
    for row in context.conversation.messages():
        if row.turn == turn.key and row.role == "outcome":
            return Outcome(**row.data)

    options = [RouteOption(route) for route in routes]
    for unusable in (option for option in options if option.route.problem):
        unusable.failure, unusable.given_up = Outcome(error=unusable.route.problem, error_kind="auth"), True
    current = None
    while option := await _next(options, turn, wait_for_quota):
        if option is not current:
            if option is not (left := current or options[0]):
                context.emit(Notice(f"Moving on to {option.route}, because {left}", warning=True, task=context.task))
            context.emit(ModelChosen(context.task, str(option.route), option.route.billing))
            current = option
        outcome = await attempt(option.route, turn)
        if outcome.error is None:
            data = {"text": outcome.text, "submitted": outcome.submitted}
            context.conversation.append(Message(turn.key, "outcome", "", data))
        if outcome.error is None or outcome.error_kind not in REASONS:
            return outcome
        option.tries = 1 if outcome.progressed else option.tries + 1
        option.failure = outcome
        option.given_up = outcome.error_kind in ("auth", "request") or (
            outcome.error_kind == "outage" and option.tries >= TRIES
        )
        if outcome.error_kind == "request" and option.route.guessed and not outcome.progressed:
            options.insert(options.index(option) + 1, RouteOption(replace(option.route, model=None, guessed=False)))

    for tried in options:
        # Whoever comes next has nothing better to do than to try again, with a short backoff.
        if tried.cause.error_kind == "outage" and tried.pause <= rate_limits.LONGEST_BACKOFF:
            rate_limits.breaker(tried.route).failures = 0
    return Outcome(error="\n".join(map(str, options)), error_kind=(current or options[0]).cause.error_kind)


async def attempt(route: Route, turn: Turn) -> Outcome:
    """One try on one model."""
    runner, history = await runner_for(route), History(turn.context.conversation, turn.key)
    history.add_request(turn.prompt, turn.media)
    try:
        outcome = await runner.run(route, turn, history)
    except RunnerError as failure:
        outcome = failure.outcome
    return replace(outcome, progressed=history.progressed) if outcome.error else outcome


async def runner_for(route: Route) -> Runner:
    """With its SDK loaded."""
    if catalog.is_cli(route):
        from crew.runners.cli import driver

        return driver
    if route.provider.type not in _warmed:
        await asyncio.to_thread(router.warm, [route])
        _warmed.add(route.provider.type)
    from crew.runners.api import loop

    return loop


async def _next(options: list[RouteOption], turn: Turn, wait_for_quota: bool) -> RouteOption | None:
    """The model to try now, once its pause is over. None if all are given up."""
    for option in options:
        unusable = option.cause.error_kind == "auth" or (
            option.cause.error_kind == "outage" and option.pause > LONGEST_WAIT
        )
        if option.pause and unusable:
            option.failure, option.given_up = option.cause, True
    left = [option for option in options if not option.given_up]
    if not left:
        return None
    best = min(left, key=lambda option: (_at_quota(option), max(option.pause, SHORT_WAIT)))
    context = turn.context
    if _at_quota(best):
        when = time.strftime("%a %H:%M:%S", time.localtime(time.time() + best.pause))
        if not wait_for_quota:
            raise Stop(f"{best}\nNo other model is left. Retry with `crew resume` after {when} ({_span(best.pause)}).")
        context.emit(Notice(f"Waiting until {when}, because {best}", task=context.task))
    elif best.pause > SHORT_WAIT:
        context.emit(Notice(f"Trying again {_span(best.pause)}, because {best}", task=context.task))
    while pause := best.pause:
        context.guard()
        await asyncio.sleep(min(pause, 1.0))
    return best


def _at_quota(option: RouteOption) -> bool:
    """Whether it is limited for long, or again and again with nobody getting through."""
    limited = option.pause > 0 and option.cause.error_kind == "rate"
    return limited and (option.pause > LONGEST_WAIT or rate_limits.breaker(option.route).failures >= TRIES)


def _span(seconds: float) -> str:
    return f"in {seconds:.0f} s" if seconds < 120 else f"in {seconds / 60:.0f} minutes"
