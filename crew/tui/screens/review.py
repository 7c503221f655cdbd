"""A run's result: its files, its diff and what the checks showed, with apply and undo."""

import asyncio
from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import OptionList

from crew.engine.delivery import results
from crew.errors import Refused
from crew.journal import display
from crew.journal.display import plural
from crew.journal.state import RunState
from crew.tui.screens.page import Page
from crew.tui.theme import Palette, one_line, palette_of, spread
from crew.tui.transcript import diffs, event_entries
from crew.tui.transcript.entries import Log, note, rule
from crew.tui.transcript.view import Transcript

_WHOLE = 10**9


def _counts(added: int, removed: int, palette: Palette) -> Text:
    return Text.assemble((f"+{added}" * bool(added), palette.good), (f" −{removed}" * bool(removed), palette.bad))


class Patch(Horizontal):
    """A patch's files beside the chosen one's diff, after a first page of the caller's."""

    DEFAULT_CSS = """
    Patch { height: 1fr; }
    Patch > OptionList.framed { width: 33%; max-width: 52; height: 100%; max-height: 100%; }
    Patch > Transcript { width: 1fr; }
    """
    BINDINGS = [
        Binding("left", "app.focus_previous", show=False, priority=True),
        Binding("right", "app.focus_next", "Files/diff", key_display="←→", priority=True),
        Binding("pageup", "page(-1)", priority=True, show=False),
        Binding("pagedown", "page(1)", "Scroll", priority=True, key_display="pgdn"),
    ]

    def __init__(self) -> None:
        self._list, self._text = OptionList(classes="framed"), Transcript(follow=False).add_class("framed")
        super().__init__(self._list, self._text)
        self._first, self._summary = "", Log()
        self._files: Sequence[diffs.FileDiff] = []

    def show(self, patch: str, summary: Log, title: str = "Summary") -> None:
        self._first, self._summary, self._files = title, summary, diffs.by_file(patch)
        self._tallies = [diffs.tally(file.text) for file in self._files]
        self._list.border_title = plural(len(self._files), "file")
        self._fill()
        self._turn()

    def on_resize(self) -> None:
        if self._first:
            self._fill()

    def _fill(self) -> None:
        palette, at, width = palette_of(self), self._list.highlighted or 0, max(self._list.size.width - 1, 16)
        total = _counts(sum(added for added, _ in self._tallies), sum(gone for _, gone in self._tallies), palette)
        lines = [spread(Text(self._first, palette.accent), total, width)]
        for file, tally in zip(self._files, self._tallies, strict=True):
            counts, path = _counts(*tally, palette), one_line(file.path, 1000)
            room = width - counts.cell_len - 1
            lines.append(spread(Text(path if len(path) <= room else f"…{path[1 - room :]}"), counts, width))
        self._list.set_options(lines).highlighted = at

    def _turn(self) -> None:
        file = self._files[at - 1] if (at := self._list.highlighted) else None
        self._text.border_title = Text(one_line(file.path) if file else self._first)
        self._text.show(Log(_WHOLE).add(*file.entries()) if file else self._summary)

    def on_option_list_option_highlighted(self) -> None:
        self._turn()

    def on_option_list_option_selected(self) -> None:
        self._text.focus()

    def action_page(self, pages: int) -> None:
        self._text.action_page(pages)


def _summary(state: RunState) -> Log:
    status, words = event_entries.outcome(state)
    log = Log().add(note(words, status))
    log.add(*(note(line, joined=True) for line in (event_entries.location(state), state.reason) if line))
    result = state.delivered
    log.add(rule("checks on the result"))
    for command, passed in result.checks.items() if result else []:
        runs = [ran for ran in state.checks if (ran.command, ran.passed) == (command, passed) and not ran.experiment]
        entry = event_entries.check(runs[-1]) if runs else note(command, "done" if passed else "failed")
        entry.open, entry.title = True, "passed" if passed else "failed"
        log.add(entry)
        if result and (counts := display.test_counts(result.tests.get(command))):
            log.add(note(counts, joined=True))
    if not (result and result.checks):
        log.add(note("None ran. `crew init` sets them up." if state.status == "done" else "None has run on it yet."))
    if result and result.evidence:
        log.add(rule("what the tests prove"), *(note(line, joined=True) for line in result.evidence))
    if result and result.unchecked and result.checks:
        log.add(rule("no check can fail for"), *(note(file, "stopped", joined=True) for file in result.unchecked))
    if state.requirements:
        marks = {True: "done", False: "failed", None: ""}
        log.add(rule("requirements"))
        log.add(*(note(display.requirement_line(each), marks[each["met"]], joined=True) for each in state.requirements))
    if state.assumptions:
        log.add(rule("assumed"), *(note(text, joined=True) for text in state.assumptions))
    if state.warnings:
        log.add(rule("warnings"), *(note(line, "stopped", joined=True) for line in state.warnings))
    return log.add(rule("report")).say(state.answer) if state.answer else log


class ReviewPage(Page):
    BINDINGS = [Binding("a", "apply", "Apply"), Binding("u", "undo", "Undo")]
    heading = "Review"

    def __init__(self) -> None:
        super().__init__()
        self._patch = Patch()
        self._seen: object = None

    def body(self) -> ComposeResult:
        yield self._patch

    def tick(self) -> None:
        feed = self.crew.session.feed
        state = feed.state if feed else RunState("")
        if (seen := (state.id, state.status, state.delivered, len(state.changes), dict(state.tips))) != self._seen:
            self._seen = seen
            self.crew.attempt(self._load(state, seen))

    async def _load(self, state: RunState, seen: object) -> None:
        patch = await results.diff(self.crew.root, state) if state.id else ""
        if seen is self._seen and self.is_attached:
            self._patch.show(
                patch, _summary(state) if state.id else Log().add(note("No run is open. ctrl+l finds one."))
            )

    def _finished(self) -> RunState:
        if (feed := self.crew.session.feed) is None or feed.live:
            raise Refused("The run is still in progress. Stop it first." if feed else "No run is open.")
        return feed.state

    def action_apply(self) -> None:
        self.crew.attempt(self._apply())

    def action_undo(self) -> None:
        self.crew.attempt(self._undo())

    async def _apply(self) -> None:
        app, state = self.crew, self._finished()
        text = "It is merged into your files as uncommitted edits. If it conflicts with yours, nothing changes."
        if state.status != "done":
            text = f"The run is {state.status}, so its work is unfinished. {text}"
        if await app.confirm("Apply the result?", text, "Apply"):
            report = await asyncio.shield(results.apply(app.root, state.id))
            files = plural(len(report.files), "file")
            said = f"Applied to {files}." if report.files else "Your files already have it."
            app.toast("\n".join([said, *report.notes]))

    async def _undo(self) -> None:
        app, state = self.crew, self._finished()
        verb = "Restore" if state.changes and state.changes[-1].undo else "Take back"
        if await app.confirm(f"{verb} the run's changes?", "Your own edits stay.", verb):
            report = await asyncio.shield(results.undo(app.root, state.id))
            verb, files = "Restored" if report.applied else "Took back", plural(len(report.files), "file")
            app.toast("\n".join([f"{verb} the changes in {files}.", *report.notes]))
