"""The HTTP client under the SDKs. A streamed reply passes through crew's filters on its way to them."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextvars import ContextVar
from typing import Any

import httpx2

from crew import activity

log = logging.getLogger(__name__)
log_label = ContextVar("log_label", default="crew")
"""The task and the route that are sending."""

Filter = Callable[[AsyncIterator[bytes]], AsyncIterator[bytes]]


class FilteringClient(httpx2.AsyncClient):
    filters: Sequence[Filter] = ()

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if log.isEnabledFor(logging.DEBUG):  # Neither the headers nor the query: both can hold a key.
            body = (await request.aread()).decode(errors="replace")
            log.debug("%s: %s %s %s", log_label.get(), request.method, request.url.path, body)
        started = time.monotonic()
        response = await super().send(request, **options)
        seconds = time.monotonic() - started
        log.debug("%s: HTTP %d, first byte after %.3f s", log_label.get(), response.status_code, seconds)
        if response.status_code != 200 or not options.get("stream"):
            return response
        kept = [(name, value) for name, value in response.headers.raw if not name.lower().startswith(b"content-")]
        kind = "text/event-stream" if self.filters else response.headers.get("content-type", "")
        headers = [*kept, (b"content-type", kind.encode())]
        return httpx2.Response(200, headers=headers, stream=_Filtered(response, self.filters), request=request)


class _Filtered(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, filters: Sequence[Filter]) -> None:
        self._response, self._filters = response, filters

    def __aiter__(self) -> AsyncIterator[bytes]:
        stream: AsyncIterator[bytes] = self._received()
        for each in self._filters:
            stream = each(stream)
        return stream

    async def _received(self) -> AsyncIterator[bytes]:
        async for data in self._response.aiter_bytes():
            activity.note()
            yield data

    async def aclose(self) -> None:
        await self._response.aclose()
