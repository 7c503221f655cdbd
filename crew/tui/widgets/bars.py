"""Status lines: the title, the status bar, the todo list and what waits."""

from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from crew.journal import display
from crew.journal.state import RunState, TaskState
from crew.tui.feed import Feed
from crew.tui.theme import Palette, fitted, one_line, spread
from crew.tui.transcript.event_entries import outcome
from crew.tui.transcript.render import segments


class Lines(Widget):
    """A few lines, as high as they are many. Setting the same ones again costs nothing."""

    DEFAULT_CSS = "Lines { height: 0; padding: 0 1; }"
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None, clicked: Callable[[], object] | None = None) -> None:
        super().__init__(id=id)
        self._texts: list[Text] = []
        self._clicked = clicked

    @property
    def room(self) -> int:
        return self.size.width or self.app.size.width - 2

    def set(self, *lines: Text) -> None:
        texts = [Text.assemble(line) for line in lines]
        if texts != self._texts:
            if len(texts) != len(self._texts):
                self.styles.height = len(texts)
            self._texts = texts
            self.refresh()

    def render_line(self, y: int) -> Strip:
        text = self._texts[y] if y < len(self._texts) else Text()
        return Strip(segments(fitted(text, self.size.width))).apply_style(self.rich_style)

    def on_click(self) -> None:
        if self._clicked:
            self._clicked()


def title(root: Path, heading: str, state: RunState | None, width: int, palette: Palette) -> Text:
    left = Text.assemble(("crew", palette.primary + palette.strong), "  ", (one_line(root.name, 24), palette.muted))
    if heading:
        left.append_text(Text.assemble((" › ", palette.line), (one_line(heading), palette.strong)))
    if not state or not state.started:
        return left
    status, words = outcome(state)
    words = one_line(state.phase, 20) if state.status == "running" and state.phase else words.lower()
    asks = f"? {len(state.questions)} in the inbox  " if state.questions else ""
    clock = Text(whole_seconds(display.run_time(state)), palette.muted)
    right = Text.assemble((asks, palette.warn + palette.strong), palette.marked(status, words), " ", clock)
    return spread(left, right, width)


def whole_seconds(duration: str) -> str:
    """Tenths would keep the screen flickering."""
    return f"{duration.partition('.')[0]}s" if "." in duration else duration


def _gauge(share: float, palette: Palette) -> Text:
    full = min(round(share * 8), 8)
    style = palette.bad if share >= 0.9 else palette.warn if share >= 0.7 else palette.primary
    return Text.assemble(("━" * full, style), ("─" * (8 - full), palette.line))


def status(who: str, model: str, state: RunState | None, task: TaskState | None, width: int, palette: Palette) -> Text:
    left = Text.assemble((one_line(who), palette.accent), "  ", (one_line(model), palette.muted))
    if not state or not state.budget:
        return left
    usage, budget, wide = state.usage, state.budget, width >= 100
    if usage.billed_usd:
        spent, share = f"{display.cost(usage)} of ${budget['usd']:g}", usage.billed_usd / (budget["usd"] or 1)
    else:
        spent = f"{display.count(usage.tokens)} of {display.count(budget['tokens']).replace('.00', '')} tokens"
        share = usage.tokens / (budget["tokens"] or 1)
    context = max((other.context_used or 0 for other in ([task] if task else state.tasks.values())), default=0)
    parts = [Text.assemble(spent, " ", _gauge(share, palette)) if wide else Text(spent)]
    if wide and usage.billed_usd:
        parts.append(Text.assemble(display.count(usage.tokens), (" tokens", palette.muted)))
    parts.append(Text.assemble(("context ", palette.muted), f"{context:.0%}" if context else "-"))
    parts.append(Text.assemble(("cache ", palette.muted), f"{usage.cached_tokens / (usage.input_tokens or 1):.0%}"))
    return spread(left, Text("  ").join(parts), width)


def todos(task: TaskState | None, most: int, palette: Palette) -> list[Text]:
    """The items around the one in hand."""
    items = task.todos if task else []
    left = [number for number, item in enumerate(items) if item.get("status") != "done"]
    if not left:
        return []
    start = max(min(left[0] - (most > 2), len(items) - most), 0)
    looks = {"done": ("✓", palette.good, palette.muted), "doing": ("▶", palette.primary, palette.strong)}
    lines: list[Text] = []
    for item in items[start : start + most]:
        mark, colour, style = looks.get(item.get("status", ""), ("·", palette.muted, palette.plain))
        label = "" if lines else f"todo {len(items) - len(left)}/{len(items)}"
        lines.append(
            Text.assemble((f"{label:<11}", palette.accent), (mark, colour), " ", (one_line(item["text"]), style))
        )
    return lines


def running_tasks(feed: Feed, most: int, palette: Palette) -> list[Text]:
    """The crew in a few lines, for where its panes have no room."""
    crew = [task for task in feed.state.tasks.values() if task is not feed.lead]
    working = [task for task in crew if task.status == "running"]
    shown, lines = working if len(working) <= most else working[: most - 1], list[Text]()

    def add(label: str, name: str, doing: str) -> None:
        mark = palette.mark("running")
        lines.append(
            Text.assemble((f"{label:<10} ", palette.accent), mark, " ", name, (one_line(doing), palette.muted))
        )

    for task in shown:
        label = "" if lines else f"crew {sum(task.status == 'done' for task in crew)}/{len(crew)}"
        doing = feed.doing.get(task.id, "") if task.stage == "working" else task.stage or ""
        add(label, f"{task.id} ", doing)
    if len(shown) < len(working):
        lines.append(Text(f"{'':<13}and {len(working) - len(shown)} more · ctrl+g shows them", palette.muted))
    if feed.live and not working and not feed.state.checking and not feed.state.questions:
        who, doing = (feed.lead.id, feed.doing.get(feed.lead.id, "working")) if feed.lead else ("crew", "working")
        add(who, "", doing)
    for command in feed.state.checking[: most - len(lines)][:1]:
        add("check", one_line(command), "")
    return lines


def waiting(
    state: RunState | None, queued: Sequence[str], files: Sequence[str], width: int, palette: Palette
) -> list[Text]:
    lines = [Text.assemble((f"{'queued':<11}", palette.muted), one_line(text)) for text in queued[-3:]]
    if files:
        names = ", ".join(PurePath(file).name for file in files)
        lines.append(Text.assemble((f"{'attached':<11}", palette.muted), (one_line(names), palette.code)))
    if state and (asked := next(iter(state.questions.values()), None)):
        more = f" (+{len(state.questions) - 1})" if len(state.questions) > 1 else ""
        question = Text(f"? {asked.task or 'crew'}: {one_line(asked.text)}", palette.warn)
        lines.append(spread(question, Text(f"{more} ctrl+o to answer", palette.warn + palette.strong), width))
    return lines
