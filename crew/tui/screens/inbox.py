"""Every open question, permission and plan. Nothing here is answered by a key that was meant for something else."""

from functools import partial

import yaml
from rich.cells import cell_len
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import ItemGrid
from textual.widgets import Button, OptionList

from crew.journal import events as ev
from crew.journal.display import plural
from crew.journal.store import Control
from crew.text import escape_unprintable
from crew.tui.screens.page import EditorPage, Page
from crew.tui.theme import one_line
from crew.tui.transcript.entries import Log, note, rule
from crew.tui.transcript.view import Transcript
from crew.tui.widgets.prompt import Editor

SETTLE_SECONDS = 0.6
FITS_A_BUTTON = 60
_EDIT = "\0edit"
_HINTS = {"plan": "Or say what should change", "permission": ""}


def _plan(body: str, log: Log) -> bool:
    """Add the plan as people read it, if it is one. An edited plan that came back may not be."""
    try:
        plan = yaml.safe_load(body)
        tasks = [(task["id"], task.get("agent", "cadet"), str(task.pop("prompt")), task) for task in plan["tasks"]]
        checks = [str(check["run"] if isinstance(check, dict) else check) for check in plan.get("checks", [])]
    except (yaml.YAMLError, TypeError, KeyError, AttributeError, RecursionError):
        return False
    log.add(note(f"{plural(len(tasks), 'task')} · checks: {', '.join(checks) or 'none of its own'}", joined=True))
    for name, agent, prompt, task in tasks:
        log.add(rule(f"{name} · {agent}")).say(prompt)
        for key, value in task.items():
            if key not in {"id", "agent"} and value not in (None, []):
                said = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
                log.add(note(escape_unprintable(f"{'needs' if key == 'depends_on' else key}: {said}"), joined=True))
    return True


def _detail(asked: ev.Asked) -> Log:
    log = Log(limit=20_000_000)
    if asked.topic == "permission":
        question, _, command = asked.text.partition("\n")
        return log.add(note(question, "waiting")).write(escape_unprintable(command), "bash")
    if asked.topic == "plan":
        return log if _plan(asked.body, log.add(note(asked.text, "waiting"))) else log.write(asked.body, "yaml")
    return with_options(log.say(asked.text).add().say(asked.body), asked.options)


def with_options(log: Log, options: list[str]) -> Log:
    """Adds the answers in full, if a button might cut one off."""
    if any(cell_len(option) > FITS_A_BUTTON for option in options):
        log.add().say("\n".join(f"{number}. {one_line(option)}" for number, option in enumerate(options, 1)))
    return log


class PlanEditor(EditorPage):
    heading = "Edit the plan"
    BINDINGS = [Binding("ctrl+s", "save", "Build this plan", priority=True)]

    def action_save(self) -> None:
        if any(line.startswith("tasks:") for line in self.area.text.splitlines()):
            super().action_save()
        else:
            self.crew.toast("A plan needs a line that starts with `tasks:`.", error=True)


class Inbox(Page):
    DEFAULT_CSS = """
    Inbox > .framed, Inbox > ItemGrid, Inbox > Editor { max-width: 120; }
    Inbox OptionList.framed { height: auto; max-height: 6; }
    Inbox ItemGrid { height: auto; max-height: 8; overflow-y: auto; padding: 0 1 0 0; grid-rows: 1; }
    Inbox ItemGrid Button { width: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    AUTO_FOCUS = "Transcript"
    BINDINGS = [
        Binding("tab", "app.focus_next", "Next field"),
        Binding("1", "pick(0)", "Choose", key_display="1-9"),
        *(Binding(str(number + 1), f"pick({number})", show=False) for number in range(1, 9)),
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
        Binding("pageup", "page(-1)", priority=True, show=False),
        Binding("pagedown", "page(1)", priority=True, show=False),
    ]
    heading = "Inbox"

    def __init__(self) -> None:
        super().__init__()
        self._list, self._text = OptionList(classes="framed"), Transcript(follow=False).add_class("framed")
        self._buttons, self._editor = ItemGrid(), Editor()
        self.settled = True
        """False just after one question has taken the place of another, when a key was meant for the old one."""
        self._open: list[ev.Asked] | None = None
        self._fitted: object = None
        self._shown: ev.Asked | None = None
        self._answers: list[str] = []
        self._answered: set[str] = set()
        self._drafts: dict[str, str] = {}
        self._edits: dict[str, str] = {}

    def body(self) -> ComposeResult:
        yield from (self._list, self._text, self._buttons, self._editor)

    def tick(self) -> None:
        self._list_waiting()
        # The answers stand right under a short question.
        if self._text.size and (fit := (self._text.shown, self._text.size.width, self.size.height)) != self._fitted:
            self._fitted, self._text.styles.max_height = fit, self._text.rows_needed(self.size.height) + 2

    def _list_waiting(self) -> None:
        feed, palette = self.crew.session.feed, self.crew.palette
        waiting = [asked for asked in (feed.state.questions.values() if feed else []) if asked.id not in self._answered]
        if waiting == self._open:
            return
        self._open, first = waiting, self._open is None
        self._list.set_options(
            Text.assemble(
                (f"{one_line(q.topic):<11}", palette.warn),
                (f"{q.task or 'crew':<10} ", palette.muted),
                one_line(q.text),
            )
            for q in waiting
        )
        self._list.display, self._list.border_title = len(waiting) > 1, f"{len(waiting)} waiting"
        if self._shown not in waiting:
            self._show(waiting[0] if waiting else None)
            self.settled = first
            if not first:
                self.set_timer(SETTLE_SECONDS, partial(self._settle, self._shown))
        self._list.highlighted = waiting.index(self._shown) if self._shown else None

    def _settle(self, asked: ev.Asked | None) -> None:
        self.settled = self.settled or asked is self._shown

    def _show(self, asked: ev.Asked | None) -> None:
        if self._shown:
            self._drafts[self._shown.id] = self._editor.whole
        self._shown, self._answers = asked, [*asked.options, *[_EDIT] * (asked.topic == "plan")] if asked else []
        if not self._list.has_focus or not self._list.display:
            self._text.focus()
        self._text.show(_detail(asked) if asked else Log().add(note("Nothing waits for you.")))
        self._text.border_title = Text(f"{asked.topic} from {asked.task or 'crew'}" if asked else "")
        labels = [f"{n} {'edit' if text == _EDIT else one_line(text)}" for n, text in enumerate(self._answers, 1)]
        self._buttons.remove_children()
        self._buttons.min_column_width = min(max(map(len, labels), default=0) + 8, self.app.size.width - 2)
        self._buttons.stretch_height = False
        self._buttons.mount_all(Button(Text(label), name=str(n), compact=True) for n, label in enumerate(labels))
        hint = _HINTS.get(asked.topic, "Or type your own answer" if asked.options else "Your answer") if asked else ""
        self._editor.display, self._editor.placeholder = bool(hint), hint
        self._editor.put(self._drafts.get(asked.id, "") if asked else "")
        if asked and not asked.options:
            self._editor.focus()

    def on_option_list_option_highlighted(self) -> None:
        at = self._list.highlighted
        if self._open and at is not None and self._open[at] is not self._shown:
            self._show(self._open[at])
            self.settled = True

    def on_option_list_option_selected(self) -> None:
        self._text.focus()

    def action_page(self, pages: int) -> None:
        self._text.action_page(pages)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button in self._buttons.children:
            self.action_pick(int(event.button.name or 0))

    def action_pick(self, number: int) -> None:
        if (asked := self._shown) is None or number >= len(self._answers) or not self.settled:
            return
        if self._answers[number] != _EDIT:
            self._answer(asked, self._answers[number])
            return
        editor = PlanEditor(self._edits.get(asked.id, asked.body))

        editor.area.tab_behavior, editor.area.indent_width = "indent", 2

        def closed(_: None) -> None:
            self._edits[asked.id] = editor.area.text
            if editor.saved:
                self._answer(asked, editor.area.text)

        self.app.push_screen(editor, closed)

    def on_editor_sent(self, event: Editor.Sent) -> None:
        if self._shown:
            self._answer(self._shown, event.text)

    def _answer(self, asked: ev.Asked, text: str) -> None:
        session = self.crew.session
        session.send(Control("answer", asked.id, text))
        self._answered.add(asked.id)
        self.tick()
        if not self._open:
            if session.feed and session.feed.state.status == "waiting":
                self.crew.go("resume")
            self.call_later(self._leave)

    def _leave(self) -> None:
        if self.is_current:
            self.dismiss()
