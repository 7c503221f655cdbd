"""What a CLI says and spends, as the events that every runner gives."""

import re
from collections.abc import Callable
from dataclasses import replace

from crew.journal.events import Said, Spent
from crew.runners import catalog
from crew.runners.base import Route
from crew.text import mask
from crew.tools.core.context import Context

_FINISHED_WORDS = re.compile(r".*\s", re.DOTALL)


class TextBuffer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._pieces: list[str] = []
        self._aside = 0
        self._unshown, self._thinking = "", False

    @property
    def answer(self) -> str:
        """What the model has said since its last call."""
        return "".join(self._pieces[self._aside :]).strip()

    def set_aside(self) -> None:
        """A call follows, so what has been said is no part of the answer."""
        self._aside = len(self._pieces)

    def take(self) -> str:
        self.show()
        said, self._pieces, self._aside = "".join(self._pieces).strip(), [], 0
        return said

    def say(self, text: str, *, thinking: bool = False, whole: bool = False) -> None:
        """`whole` is a message in itself, not a piece of one."""
        if thinking != self._thinking:
            self.show()
        text = f"\n\n{text}" if whole and self._pieces else text
        self._unshown, self._thinking = self._unshown + text, thinking
        if not thinking:
            self._pieces.append(text)

    def show(self, *, more: bool = False) -> None:
        """With `more` to come the last word waits, since half a secret would not be masked."""
        words = _FINISHED_WORDS.match(self._unshown)
        if text := (words[0] if words else "") if more else self._unshown:
            self._unshown = self._unshown[len(text) :]
            self._context.emit(Said(self._context.task, mask(text), self._thinking))


class Meter:
    def __init__(self, context: Context, route: Route) -> None:
        self._context, self._route = context, route
        self._billed = route.billing == "api"
        self._tokens = (0, 0, 0)
        self._dollars = 0.0
        self._owed = False
        self._model: str | None = None
        self.replies = 0
        self.window: int | None = None
        """The model's, if the CLI has told it."""
        self.on_reply: Callable[[], None] = lambda: None

    def spend(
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
        self.on_reply()
        if cost is None and self._billed:
            cost = self._price(input_, cached, output, written)
            if cost is None and priced_later:
                cost, self._owed = 0.0, True
        self._emit(input_, cached, output, cost, None if summed else self._share(input_))

    def make_up(self, input_: int, cached: int, output: int) -> None:
        """Takes the CLI's totals, which include requests that were not seen one by one."""
        missing = [max(total - seen, 0) for total, seen in zip((input_, cached, output), self._tokens, strict=True)]
        if any(missing):
            self.spend(None, missing[0], missing[1], missing[2], summed=True)

    def settle(self, dollars: float | None = None) -> None:
        """Takes the CLI's total cost. Without one, replies that waited for a price are of unknown cost."""
        if self._owed:
            self._emit(0, 0, 0, None if dollars is None else max(dollars - self._dollars, 0))
            self._owed = False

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

    def _emit(self, input_: int, cached: int, output: int, cost: float | None, used: float | None = None) -> None:
        self._tokens = (self._tokens[0] + input_, self._tokens[1] + cached, self._tokens[2] + output)
        self._dollars += cost or 0
        task, model = self._context.task, str(self._route)
        self._context.emit(Spent(task, model, input_, cached, output, cost, self._billed, used))
