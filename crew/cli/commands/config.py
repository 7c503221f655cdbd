"""crew config"""

import json
from typing import Annotated, Literal

import typer

from crew.cli import common
from crew.text import headline

app = typer.Typer(name="config", help="Show the settings, or the schemas of crew's files.", no_args_is_help=True)

Kind = Literal["config", "agent", "plan"]


@app.command()
def show(as_json: common.Json = False) -> None:
    """Print every setting with its value and where it was set. Secrets are masked."""
    from crew.config import report

    config = common.config(trust=True)
    rows = list(report.rows(config))
    for warning in report.warnings(config):
        common.tell(warning)
    if as_json:
        common.show_json(
            {
                "settings": report.shown_settings(config),
                "sources": {name: source for name, _, source in rows},
                "untrusted": list(map(str, config.untrusted)),
                "warnings": report.warnings(config),
            }
        )
        return
    lines = []
    for name, value, source in rows:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append((name, report.short_source(config, source), headline(text) if name.endswith(".prompt") else text))
    common.show_table(("setting", "source", "value"), lines)


@app.command()
def schema(kind: Annotated[Kind, typer.Argument(case_sensitive=False, help="The kind of file.")] = "config") -> None:
    """Print the JSON Schema of config, agent or plan files, for an editor."""
    from crew.config.schemas import json_schema

    common.show(json.dumps(json_schema(kind), indent=2))
