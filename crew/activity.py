"""Signs of life that are too small to be events: bytes from a provider, and output from a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watchers = ContextVar[tuple[Callable[[], None], ...]]("watchers", default=())


@contextmanager
def watched(watcher: Callable[[], None]) -> Iterator[None]:
    """Calls `watcher` for each sign of life in the block, and in the asyncio tasks that it starts."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def note() -> None:
    for watcher in _watchers.get():
        watcher()
