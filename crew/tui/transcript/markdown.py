"""A model's Markdown and code, drawn so that none of their text is lost or acted on."""

from functools import cache
from typing import Any, ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax, SyntaxTheme
from rich.theme import Theme

from crew.tui.theme import Palette

# Rich drops HTML and link definitions, so here they are not parsed as such.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["reference", "image"])


def _code_theme(ink: Palette) -> str:
    return "github-dark" if ink.dark else "xcode"


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        raised = console.get_style("raised").bgcolor
        yield Syntax(
            str(self.text).removesuffix("\n"),
            self.lexer_name,
            theme=self.theme,
            word_wrap=True,
            padding=(0, 1),
            background_color=raised.name if raised else None,
        )


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {"heading_open": _Heading, "fence": _Code, "code_block": _Code}

    def __init__(self, text: str, ink: Palette) -> None:
        self.markup, self.parsed = text, _PARSER.parse(text)
        self.code_theme = self.inline_code_theme = _code_theme(ink)
        self.justify, self.style, self.hyperlinks, self.inline_code_lexer = None, "none", False, None
        for token in self.parsed:
            for child in token.children or []:
                if child.type == "softbreak":
                    child.type = "hardbreak"


@cache
def _console(ink: Palette) -> Console:
    styles = {
        **{f"h{level}": ink.strong + (ink.primary if level < 3 else ink.plain) for level in range(1, 7)},
        **dict.fromkeys(["item.bullet", "item.number", "list", "block_quote", "link_url"], ink.muted),
        **dict.fromkeys(["hr", "table.border"], ink.line),
        "table.header": ink.strong,
        "link": ink.primary,
        "code": ink.code,
    }
    theme = Theme({f"markdown.{name}": style for name, style in styles.items()} | {"raised": ink.raised})
    return Console(theme=theme, color_system="truecolor", markup=False, emoji=False, highlight=False)


def prose(text: str, width: int, ink: Palette) -> list[list[Segment]]:
    console = _console(ink)
    options = console.options.update(width=width, overflow="fold")
    lines = console.render_lines(_Markdown(text, ink), options, pad=False)
    shown = [n for n, line in enumerate(lines) if any(s.text.strip() or (s.style and s.style.bgcolor) for s in line)]
    return lines[shown[0] : shown[-1] + 1] if shown else []


@cache
def _syntax(language: str, ink: Palette) -> tuple[Any, SyntaxTheme]:
    return Syntax("", language).lexer, Syntax.get_theme(_code_theme(ink))


def tokens(line: str, language: str, ink: Palette) -> list[Segment]:
    """One line in its language's colours, with no background. Nothing for an unknown language."""
    lexer, theme = _syntax(language, ink)
    found = [(kind, text.rstrip("\n")) for kind, text in lexer.get_tokens(line)] if lexer else []
    if "".join(text for _, text in found) != line:
        return []
    return [Segment(text, Style(color=theme.get_style_for_token(kind).color)) for kind, text in found]


def code(text: str, language: str, width: int, ink: Palette) -> list[list[Segment]]:
    console, raised = _console(ink), ink.raised.bgcolor
    syntax = Syntax(
        text, language, theme=_code_theme(ink), word_wrap=True, padding=(0, 1), background_color=raised and raised.name
    )
    return console.render_lines(syntax, console.options.update(width=width))
