"""Writes the references in the docs from the code: python -m tests.reference"""

import json
import re
from pathlib import Path
from typing import get_origin

import typer.main

from crew.cli.app import build
from crew.cli.flags import Flags
from crew.cli.help import sections
from crew.config.documents import section_in
from crew.config.schemas import MODELS
from crew.config.settings import AgentFile

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS / "configuration.md", DOCS / "agents.md", DOCS / "plans.md", DOCS / "commands.md"]


def rows(model, above=""):
    for name, field in model.model_fields.items():
        key = above + (field.alias or name)
        assert field.description, f"{key} has no description"
        has_default = isinstance(field.default, bool | int | float | str) and field.default != ""
        default = f"`{json.dumps(field.default).strip(chr(34))}`" if has_default else ""
        yield f"| `{key}` | {default} | {field.description} |"
        if (inner := section_in(field.annotation)) and inner is not AgentFile:
            yield from rows(inner, key + {dict: ".NAME.", list: "[]."}.get(get_origin(field.annotation), "."))


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def spelled(parameter):
    name = parameter.metavar or ("|".join(parameter.type_descriptor.choices or ()) or parameter.name.upper())
    if parameter.param_type_name == "argument":
        return name if parameter.required or name.startswith("[") else f"[{name}]"
    return ", ".join(sorted(parameter.opts, key=len)) + ("" if parameter.is_flag else f" {name}")


def command_rows(name, command):
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        own = [parameter for parameter in command.params if not getattr(parameter, "hidden", False)]
        works = {parameter.name for parameter in own} >= vars(Flags()).keys()
        own = [parameter for parameter in own if not (works and parameter.name in vars(Flags()))]
        usage = " ".join([name, *(spelled(parameter) for parameter in own if parameter.param_type_name == "argument")])
        options = [f"`{spelled(each)}` {each.help or ''}" for each in own if each.param_type_name == "option"]
        yield row(f"`{usage}`", command.help, "<br>".join(options + ["The [run options](#run-options)."] * works))
    for child, inner in children.items():
        yield from () if inner.hidden else command_rows(f"{name} {child}", inner)


def table(kind):
    if kind in MODELS:
        return ["| Key | Default | Meaning |", "|---|---|---|", *rows(MODELS[kind])]
    commands = {name: each for name, each in typer.main.get_command(build()).commands.items() if not each.hidden}
    if kind == "Run options":
        shared = [parameter for parameter in commands["run"].params if parameter.name in vars(Flags())]
        return ["| Option | Meaning |", "|---|---|", *(row(f"`{spelled(each)}`", each.help) for each in shared)]
    lines = [line for name in sections(commands)[kind] for line in command_rows(name, commands[name])]
    return ["| `crew …` | Does | Options |", "|---|---|---|", *lines]


def updated(page):
    marker = r"(<!-- generated: ([\w ]+) -->)\n(?:\|.*\n)*"
    return re.sub(marker, lambda found: "\n".join([found[1], *table(found[2]), ""]), page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page))
