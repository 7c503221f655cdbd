"""`crew --help`: the commands, grouped by purpose."""

from collections.abc import Iterable

from typer._click import Context, HelpFormatter
from typer.core import TyperGroup

SECTIONS = {
    "Start work": ("run", "plan", "team", "loop", "project", "demo"),
    "Follow and steer": ("status", "watch", "web", "logs", "send", "answer", "pause", "stop", "resume"),
    "The result": ("check", "diff", "apply", "undo", "rewind", "sessions", "usage"),
    "Set up": ("init", "doctor", "trust", "config", "agents", "commands", "skills", "mcp", "memory", "worker", "gc"),
}


def sections(names: Iterable[str]) -> dict[str, list[str]]:
    left = dict.fromkeys(names, True)
    placed = {title: [name for name in wanted if left.pop(name, False)] for title, wanted in SECTIONS.items()}
    return {title: found for title, found in (placed | {"More": list(left)}).items() if found}


class GroupedHelp(TyperGroup):
    def format_commands(self, ctx: Context, formatter: HelpFormatter) -> None:
        shown = {name: command for name, command in self.commands.items() if not command.hidden}
        width = max(map(len, shown))
        for title, names in sections(shown).items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), shown[name].get_short_help_str(200)) for name in names])
