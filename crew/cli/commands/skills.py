"""crew skills"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crew.cli import common
from crew.errors import CrewError, Refused
from crew.text import headline

if TYPE_CHECKING:
    from crew.skills.sources import Fetched

app = typer.Typer(name="skills", help="Skills: know-how that agents load when a job calls for it.")

Ref = Annotated[str | None, typer.Option("--ref", metavar="REF", help="The branch, tag or full commit id to take.")]


@app.callback(invoke_without_command=True)
def default(context: typer.Context, as_json: common.Json = False) -> None:
    if context.invoked_subcommand is None:
        list_skills(as_json=as_json)


@app.command("list")
def list_skills(
    catalog: Annotated[bool, typer.Option("--catalog", help="List the public skills that `add` knows.")] = False,
    as_json: common.Json = False,
) -> None:
    """List the skills that agents can load here."""
    from crew.skills.install import pin_of
    from crew.skills.sources import CATALOG

    rows: list[dict[str, str | None]]
    if catalog:
        columns = ["name", "url"]
        rows = [{"name": n, "url": at.url, "path": at.path, "description": text} for n, (at, text) in CATALOG.items()]
    else:
        columns, rows = ["name", "from", "state", "commit"], []
        skills = common.config().skills
        every = [(skill, "on") for skill in skills.active.values()]
        every += [(skill, f"off: {why}") for skill, why in skills.off.values()]
        for skill, state in sorted(every, key=lambda pair: pair[0].name):
            row: dict[str, str | None] = {"name": skill.name, "from": skill.layer, "state": state}
            pin = pin_of(skill.file.parent)
            row |= {"commit": pin.commit if pin else None, "url": pin.origin.url if pin else None}
            rows.append(row | {"file": str(skill.file), "description": skill.description})
        for problem in skills.broken.values():
            common.tell(problem)
    cells = (
        [*((row[key] or "-")[: 10 if key == "commit" else None] for key in columns), headline(row["description"] or "")]
        for row in rows
    )
    common.show_list(as_json, rows, [*columns, "description"], cells)


def _install(fetched: "Fetched", into: Path, name: str, yes: bool, *, overwrite: bool = False) -> None:
    from crew.skills import install

    if servers := install.servers(fetched):
        common.tell(f"{name} names MCP servers, which can run programs and read environment variables:\n{servers}")
        common.confirm("Install it?", yes)
    folder = install.install(fetched, into, name, overwrite=overwrite)
    common.show(f"{'Updated' if overwrite else 'Added'} {name} at commit {fetched.commit[:10]}, in {folder}")
    for warning in install.warnings(fetched):
        common.tell(f"Warning: {warning}")


@app.command()
def add(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A name from the catalog, a git URL or a GitHub folder's URL.")
    ],
    path: Annotated[str | None, typer.Option(metavar="FOLDER", help="Which of the repository's skills.")] = None,
    ref: Ref = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Install it under this name.")] = None,
    project: Annotated[bool, typer.Option("--project", help="Install into .crew/skills, to commit.")] = False,
    yes: common.Yes = False,
) -> None:
    """Install a skill, pinned to the commit that is fetched."""
    from crew.skills import install
    from crew.skills.sources import Origin, fetch, origin_of

    into, origin = install.home(common.root() if project else None), origin_of(source)
    fetched = fetch(Origin(origin.url, path or origin.path, ref or origin.ref))
    _install(fetched, into, (name or install.name_of(fetched)).lower(), yes)


def _own(name: str | None) -> list[Path]:
    """The folders of the skills in crew's own places, the project's first."""
    from crew.config import layers
    from crew.skills.install import home

    folders = [folder for place in (home(common.root()), home()) for folder in layers.entries(place) if folder.is_dir()]
    if name is None:
        return folders
    if found := [folder for folder in folders if folder.name.lower() == name.lower()]:
        return found[:1]
    from crew.config.definitions.skills import read_all

    file = read_all(common.root()).get(name).file
    raise Refused(f"crew did not install {file.parent}. To switch it off, add skill:{name} to disabled_tools.")


@app.command()
def update(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: all that were added.")] = None,
    ref: Ref = None,
    yes: common.Yes = False,
) -> None:
    """Move skills to the newest commit of the branch that they came from."""

    from crew.skills import install
    from crew.skills.sources import fetch

    if ref and not name:
        raise Refused("--ref is for one skill. Name it.")
    pins = {folder: pin for folder in _own(name) if (pin := install.pin_of(folder))}
    if name and not pins:
        raise Refused(f"{name} did not come from `crew skills add`, so there is nowhere to update it from.")
    if not pins:
        common.show("No skills have been added.")
    failures = []
    for folder, pin in pins.items():
        try:
            fetched = fetch(replace(pin.origin, ref=ref or pin.origin.ref))
            if (fetched.commit, fetched.origin) == (pin.commit, pin.origin):
                common.show(f"{folder.name} is up to date.")
                continue
            if install.is_edited(folder):
                common.confirm(f"{folder} has edits of yours. Overwrite them?", yes)
            _install(fetched, folder.parent, folder.name, yes, overwrite=True)
        except CrewError as error:
            failures.append(f"{folder.name} was not updated. {error}")
    if failures:
        raise CrewError("\n".join(failures))


@app.command()
def remove(name: Annotated[str, typer.Argument(metavar="NAME")], yes: common.Yes = False) -> None:
    """Remove a skill from the project's .crew/skills, or else from yours."""
    from crew.skills.install import PIN, is_edited
    from crew.workspace import disk

    (folder,) = _own(name)
    if not yes and not folder.is_symlink() and is_edited(folder):
        why = "has edits of yours" if (folder / PIN).exists() else "did not come from `crew skills add`"
        common.confirm(f"{folder} {why}. Delete it?", yes)
    disk.remove(folder)
    common.show(f"Removed {folder}")
