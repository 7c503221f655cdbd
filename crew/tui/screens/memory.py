"""What agents remember: a search box, the list, and the evidence on the chosen one."""

import time

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from crew.journal.display import plural
from crew.memory.bank import LONGEST, MemoryBank
from crew.memory.ranking import Hit, is_credible
from crew.memory.store import Scope
from crew.tui.dialogs import Ask, scroll_keys
from crew.tui.screens.page import Page
from crew.tui.theme import one_line

SHOWN = 200
EMPTY = "Nothing is remembered yet. Agents add what they learn, and ctrl+n adds a fact of yours."


class Memories(Page):
    DEFAULT_CSS = """
    Memories OptionList.framed { height: 1fr; max-height: 100%; }
    Memories #about { height: auto; max-height: 60%; padding: 0 2; }
    """
    BINDINGS = [
        Binding("ctrl+n", "add('project')", "Add"),
        Binding("ctrl+t", "add('user')", "Add for all projects"),
        Binding("ctrl+d", "forget", "Forget", priority=True),
        *scroll_keys("move", 10),
    ]
    heading = "Memory"

    def body(self) -> ComposeResult:
        self._hits: list[Hit] = []
        self._box = Input(placeholder="Type to search", classes="framed")
        self._list, self._about = OptionList(classes="framed"), Static(id="about")
        self._list.can_focus = False
        yield from (self._box, self._list, self._about)

    def on_mount(self) -> None:
        self.crew.attempt(self._load())

    def on_input_changed(self) -> None:
        self.crew.attempt(self._load())

    async def _load(self, chosen: str = "", row: int = 0) -> None:
        query = self._box.value.strip()
        with MemoryBank(self.crew.root) as bank:
            self._hits = bank.search(query, SHOWN // 4, floor=False) if query else bank.newest(SHOWN)
            total = bank.count()
        nothing = Option("No memory matches." if total else EMPTY, disabled=True)
        self._list.set_options([Option(self._row(hit)) for hit in self._hits] or [nothing])
        self._list.border_title = f"{len(self._hits)} of {total:,}"
        row = next((number for number, hit in enumerate(self._hits) if hit.memory.id == chosen), row)
        self._list.highlighted = row if self._hits else None
        self._describe()

    @property
    def _chosen(self) -> Hit | None:
        return self._hits[self._list.highlighted] if self._hits and self._list.highlighted is not None else None

    def _row(self, hit: Hit) -> Text:
        palette, memory = self.crew.palette, hit.memory
        style = palette.warn if hit.stale else palette.accent if memory.kind == "rule" else palette.muted
        trust = palette.good if memory.utility > 0.9 else palette.muted if is_credible(memory) else palette.bad
        return Text.assemble(
            (f"{memory.id:<6} ", palette.muted),
            (f"{'stale' if hit.stale else memory.kind[:4]:<6}", style),
            (f"{memory.utility:.2f}  ", trust),
            one_line(memory.text),
        )

    def _describe(self) -> None:
        if (hit := self._chosen) is None:
            return self._about.update("")
        palette, memory = self.crew.palette, hit.memory
        facts = [
            "This project" if memory.scope == "project" else "All projects",
            f"from {memory.source}, {time.strftime('%b %d %Y', time.localtime(memory.created))}",
            f"utility {memory.utility:.2f} after {plural(memory.uses, 'checked task')}",
        ]
        lines = [
            (memory.text, palette.plain),
            (" · ".join(facts), palette.muted),
            (", ".join(memory.files), palette.code),
            (f"Stale: {hit.stale}." if hit.stale else "", palette.warn),
            ("" if is_credible(memory) else "The evidence is against it, so agents no longer get it.", palette.bad),
        ]
        return self._about.update(
            Text("\n").join(Text(one_line(text, LONGEST), style) for text, style in lines if text)
        )

    def on_option_list_option_highlighted(self) -> None:
        self._describe()

    def action_move(self, rows: int) -> None:
        if self._list.highlighted is not None:
            self._list.highlighted += rows

    def action_add(self, scope: Scope) -> None:
        async def add() -> None:
            title = "Remember in this project" if scope == "project" else "Remember in all projects"
            if text := await self.crew.ask(Ask(title, "A convention, a decision or a pitfall")):
                with MemoryBank(self.crew.root) as bank:
                    memory, new = bank.add(text, scope=scope)
                self.crew.toast(f"{'Remembered as' if new else 'Merged with'} {memory.id}.")
                with self._box.prevent(Input.Changed):
                    self._box.value = ""
                await self._load(memory.id)

        self.crew.attempt(add())

    def action_forget(self) -> None:
        async def forget(hit: Hit) -> None:
            if await self.crew.confirm(f"Forget {hit.memory.id}?", hit.memory.text, "Forget", "Keep"):
                with MemoryBank(self.crew.root) as bank:
                    bank.forget(hit.memory)
                await self._load(row=self._list.highlighted or 0)

        if self._chosen:
            self.crew.attempt(forget(self._chosen))
