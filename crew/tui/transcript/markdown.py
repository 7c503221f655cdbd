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


def _code_theme(palette: Palette) -> str:
    return "github-dark" if palette.dark else "xcode"


def _block(text: str, language: str, theme: str, console: Console) -> Syntax:
    raised = console.get_style("raised").bgcolor
    return Syntax(text, language, theme=theme, word_wrap=True, padding=(0, 1), background_color=raised and raised.name)


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _block(str(self.text).removesuffix("\n"), self.lexer_name, self.theme, console)


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {"heading_open": _Heading, "fence": _Code, "code_block": _Code}

    def __init__(self, text: str, palette: Palette) -> None:
        super().__init__("", _code_theme(palette), hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in self.parsed:
            for child in token.children or []:
                if child.type == "softbreak":
                    child.type = "hardbreak"


@cache
def _console(palette: Palette) -> Console:
    styles = {
        **{f"h{level}": palette.strong + (palette.primary if level < 3 else palette.plain) for level in range(1, 7)},
        **dict.fromkeys(["item.bullet", "item.number", "list", "block_quote", "link_url"], palette.muted),
        **dict.fromkeys(["hr", "table.border"], palette.line),
        "table.header": palette.strong,
        "link": palette.primary,
        "code": palette.code,
    }
    theme = Theme({f"markdown.{name}": style for name, style in styles.items()} | {"raised": palette.raised})
    return Console(theme=theme, color_system="truecolor", markup=False, emoji=False, highlight=False)


def prose(text: str, width: int, palette: Palette) -> list[list[Segment]]:
    console = _console(palette)
    options = console.options.update(width=width, overflow="fold")
    lines = console.render_lines(_Markdown(text, palette), options, pad=False)
    shown = [n for n, line in enumerate(lines) if any(s.text.strip() or (s.style and s.style.bgcolor) for s in line)]
    return lines[shown[0] : shown[-1] + 1] if shown else []


@cache
def _syntax(language: str, palette: Palette) -> tuple[Any, SyntaxTheme]:
    return Syntax("", language).lexer, Syntax.get_theme(_code_theme(palette))


def tokens(line: str, language: str, palette: Palette) -> list[Segment]:
    """One line in its language's colours, with no background. Nothing for an unknown language."""
    lexer, theme = _syntax(language, palette)
    found = [(kind, text.rstrip("\n")) for kind, text in lexer.get_tokens(line)] if lexer else []
    if "".join(text for _, text in found) != line:
        return []
    return [Segment(text, Style(color=theme.get_style_for_token(kind).color)) for kind, text in found]


def code(text: str, language: str, width: int, palette: Palette) -> list[list[Segment]]:
    console = _console(palette)
    return console.render_lines(
        _block(text, language, _code_theme(palette), console), console.options.update(width=width)
    )
