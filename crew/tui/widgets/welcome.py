"""The first screen of a conversation."""

from rich.text import Text

from crew.tui.setup import Setup
from crew.tui.theme import Palette, clean

_EXAMPLES = {
    "fix the failing test": "Captain does it, and crew runs your checks",
    "ultrawork add login": "plan, approve, build in parallel, review",
    "@file  /command": "name a file or an image; run a command",
    "ctrl+p  f1": "everything else",
}


def welcome(setup: Setup | None, palette: Palette) -> Text:
    lines = [
        Text("┏━╸┏━┓┏━╸╻ ╻\n┃  ┣┳┛┣╸ ┃╻┃\n┗━╸╹┗╸┗━╸┗┻┛", palette.primary),
        Text("One request, many agents, one checked result.\n", palette.muted),
    ]
    if setup and setup.problem:
        first, _, rest = clean(setup.problem).partition("\n")
        lines += [Text(first, palette.warn + palette.strong), Text(rest)]
    else:
        lines += [
            Text.assemble((f"{typed:<24}", palette.code), (does, palette.muted)) for typed, does in _EXAMPLES.items()
        ]
    if setup and setup.untrusted:
        lines.append(Text("\nThis project's crew files are not trusted yet. /trust shows them.", palette.warn))
    return Text("\n").join(lines)
