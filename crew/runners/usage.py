"""Prices what a model has used, and reports it as Spent events."""

import logging
from collections.abc import Callable
from dataclasses import replace

from crew.journal.events import Spent
from crew.runners import catalog
from crew.runners.base import Route
from crew.tools.core.context import Context

log = logging.getLogger(__name__)


class UsageMeter:
    def __init__(self, context: Context, route: Route) -> None:
        self._context, self._route = context, route
        self.billed = route.billing == "api"
        self._tokens = (0, 0, 0)
        self._dollars = 0.0
        self._price_pending = False
        self._model: str | None = None
        self._last: tuple[int, int, int, int] | None = None
        self.replies = 0
        self.window: int | None = None
        """The model's, if the runner knows it."""
        self.on_reply: Callable[[], None] = lambda: None

    def record(
        self,
        model: str | None,
        input_: int,
        cached: int,
        output: int,
        *,
        written: int = 0,
        cost: float | None = None,
        priced_later: bool = False,
        summed: bool = False,
    ) -> None:
        """One reply, unless `summed`. The input includes what was read from the cache and `written` to it."""
        self.replies += 1
        self._model = model or self._model
        self._last = input_, cached, output, written
        self.on_reply()
        if cost is None and self.billed:
            cost = self._price(input_, cached, output, written)
            if cost is None and priced_later:
                cost, self._price_pending = 0.0, True
        self.emit(input_, cached, output, cost, None if summed else self._share(input_))

    def start_billing(self) -> None:
        """For a subscription that has begun to cost money, which a CLI tells after the first such reply."""
        self.billed = True
        if self._last:
            self.emit(0, 0, 0, self._price(*self._last))

    def reconcile_tokens(self, input_: int, cached: int, output: int) -> None:
        """Takes the CLI's totals, which include requests that were not seen one by one."""
        missing = [max(total - seen, 0) for total, seen in zip((input_, cached, output), self._tokens, strict=True)]
        if any(missing):
            self.record(None, missing[0], missing[1], missing[2], summed=True)

    def reconcile_cost(self, dollars: float | None = None) -> None:
        """Takes the CLI's total cost. Without one, replies that waited for a price are of unknown cost."""
        if self._price_pending:
            self.emit(0, 0, 0, None if dollars is None else max(dollars - self._dollars, 0))
            self._price_pending = False

    def _share(self, tokens: int) -> float | None:
        """Of the model's window."""
        route, settings = self._route, self._context.config.settings
        window = self.window or catalog.stated(settings, route).context_window
        window = window or catalog.window(settings, replace(route, model=self._model or route.model))
        return min(tokens / window, 1.0) if window else None

    def _price(self, input_: int, cached: int, output: int, written: int) -> float | None:
        """By the user's price for the route, or else the vendor's for the model that answered."""
        route, settings = self._route, self._context.config.settings
        if catalog.stated(settings, route).input_price is None:
            route = replace(route, model=self._model or route.model)
        return catalog.cost(settings, route, input_, output, cached, written)

    def emit(self, input_: int, cached: int, output: int, cost: float | None, used: float | None = None) -> None:
        self._tokens = (self._tokens[0] + input_, self._tokens[1] + cached, self._tokens[2] + output)
        self._dollars += cost or 0
        task, model = self._context.task, str(self._route)
        self._context.emit(spent := Spent(task, model, input_, cached, output, cost, self.billed, used))
        log.debug("%s", spent)
