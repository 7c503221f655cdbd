"""Running things side by side so that nothing is left behind."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

from crew.errors import Stop

T = TypeVar("T")


async def cancel(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel them, and wait until they have cleaned up."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def most_serious(stops: Iterable[Stop]) -> Stop:
    """A limit comes before a question, since an answer would not get the run past it."""
    return min(stops, key=lambda stop: stop.status == "waiting")


async def together(*work: Awaitable[T]) -> list[T]:
    """Like gather, but when one raises the others finish first, so that replies already paid for are kept."""
    results = await asyncio.gather(*work, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    if stops := [error for error in errors if isinstance(error, Stop)]:
        raise most_serious(stops)
    if errors:
        raise errors[0]
    return [result for result in results if not isinstance(result, BaseException)]
