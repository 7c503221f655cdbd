"""The two themes, and the styles and marks that text is drawn in."""

import re
import time
from dataclasses import dataclass
from functools import cache

from rich.style import Style
from rich.text import Text
from textual.color import Color
from textual.dom import DOMNode
from textual.theme import Theme

from crew.journal.display import MARKS
from crew.text import headline, printable

SPINNER = "◐◓◑◒"
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


def _theme(name: str, *, muted: str, line: str, **colours: str) -> Theme:
    cursor = Color.parse(colours["background"]).blend(Color.parse(colours["primary"]), 0.22).hex
    variables = {
        "muted": muted,
        "line": line,
        "border": colours["primary"],
        "border-blurred": line,
        "block-cursor-background": cursor,
        "block-cursor-foreground": colours["foreground"],
        "block-cursor-text-style": "bold",
        "block-cursor-blurred-background": colours["panel"],
        "footer-background": colours["background"],
        "footer-key-foreground": colours["primary"],
        "footer-description-foreground": muted,
        "scrollbar": line,
        "scrollbar-background": colours["background"],
        "button-focus-text-style": "bold reverse",
    }
    return Theme(name, dark=name.endswith("dark"), variables=variables, **colours)  # type: ignore[arg-type]


DARK = _theme(
    "crew-dark",
    primary="#6cb6ff",
    secondary="#5fd0c5",
    accent="#c9a2ff",
    success="#72d08a",
    warning="#ecbb5e",
    error="#ff8585",
    foreground="#dde3ea",
    background="#11151b",
    surface="#191f28",
    panel="#232b36",
    muted="#8d99a8",
    line="#384352",
)
LIGHT = _theme(
    "crew-light",
    primary="#0b62c4",
    secondary="#08756c",
    accent="#7443c9",
    success="#19733a",
    warning="#8f5c00",
    error="#c42b35",
    foreground="#20262e",
    background="#fcfcfa",
    surface="#f0f2f3",
    panel="#e3e7eb",
    muted="#5d6875",
    line="#bfc7d0",
)


@dataclass(frozen=True)
class Palette:
    dark: bool
    plain: Style
    strong: Style
    muted: Style
    line: Style
    primary: Style
    code: Style
    accent: Style
    good: Style
    warn: Style
    bad: Style
    raised: Style
    cursor: Style
    added: Style
    removed: Style

    def status(self, status: str) -> Style:
        styles = {"running": self.primary, "done": self.good, "failed": self.bad, "refused": self.bad}
        return styles.get(status, self.warn if status in {"stopped", "waiting"} else self.muted)

    def marked(self, status: str, words: str) -> Text:
        return Text.assemble(self.mark(status), " ", (words, self.status(status)))

    def mark(self, status: str, *, moving: bool = True) -> Text:
        marks = MARKS | {"stopped": "■", "waiting": "?", "refused": "✗"}
        spinning = moving and status == "running"
        return Text(SPINNER[int(time.time() * 4) % 4] if spinning else marks[status], self.status(status))


def palette_of(node: DOMNode) -> Palette:
    return palette_for(node.app.current_theme.dark)


@cache
def palette_for(dark: bool) -> Palette:
    theme = DARK if dark else LIGHT

    def tinted(colour: str | None) -> Style:
        tint = Color.parse(str(theme.background)).blend(Color.parse(str(colour)), 0.14)
        return Style(color=colour, bgcolor=tint.hex)

    return Palette(
        dark,
        plain=Style(),
        strong=Style(bold=True),
        muted=Style(color=theme.variables["muted"]),
        line=Style(color=theme.variables["line"]),
        primary=Style(color=theme.primary),
        code=Style(color=theme.secondary),
        accent=Style(color=theme.accent),
        good=Style(color=theme.success),
        warn=Style(color=theme.warning),
        bad=Style(color=theme.error),
        raised=Style(bgcolor=theme.surface),
        cursor=Style(bgcolor=theme.variables["block-cursor-background"], bold=True),
        added=tinted(theme.success),
        removed=tinted(theme.error),
    )


def clean(text: str) -> str:
    """Text that a terminal shows and does not act on."""
    return _REORDERING.sub("", printable(text)).encode(errors="replace").decode()


def one_line(text: str, width: int = 300) -> str:
    return clean(headline(text, width))


def fitted(text: Text, width: int) -> Text:
    """One line of exactly this width."""
    text = text.copy() if width > 0 else Text()
    text.truncate(max(width, 1), overflow="ellipsis", pad=width > 0)
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with a text at each end. The left one gives way."""
    return fitted(Text.assemble(fitted(left, width - right.cell_len - 1), " ", right), width)
