"""crew doctor"""

import textwrap
from dataclasses import replace
from typing import Annotated

import typer

from crew.cli import common
from crew.text import mask

app = typer.Typer()
MARKS = {"ok": "✓", "problem": "✗", "absent": "-"}
Live = Annotated[bool, typer.Option("--live", help="Send each model in use one tiny request with a tool call.")]


@app.command()
def doctor(as_json: common.Json = False, live: Live = False) -> None:
    """Check git, the sandbox, providers and models. Without --live it spends no tokens."""
    import asyncio
    from dataclasses import asdict

    from crew.workflows.doctor import examine

    sections = {
        title: [replace(one, detail=mask(one.detail)) for one in findings]
        for title, findings in asyncio.run(examine(common.root(), live=live)).items()
    }
    everything = [one for findings in sections.values() for one in findings]
    problems = sum(one.state == "problem" for one in everything)
    if as_json:
        common.show_json({"ok": not problems, **{title: list(map(asdict, found)) for title, found in sections.items()}})
        raise typer.Exit(int(bool(problems)))
    for title, findings in sections.items():
        common.show(title.capitalize())
        width = max((len(one.name) for one in findings), default=0)
        for one in findings:
            text = f"{one.detail.rstrip('.')}. {one.fix}" if one.fix else one.detail
            common.show(f"  {MARKS[one.state]} {one.name:{width}}  {textwrap.indent(text, ' ' * (width + 6)).lstrip()}")
        common.show("")
    common.show(f"{problems} problem{'s' * (problems > 1)} to fix." if problems else "Ready.")
    raise typer.Exit(int(bool(problems)))
