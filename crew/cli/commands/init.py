"""crew init"""

import re
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from crew.cli import common
from crew.cli.commands.check import Compare, run_checks
from crew.cli.flags import Flags
from crew.errors import Refused

app = typer.Typer()
NOT_INSTALLED = r"No module named|Cannot find (module|package)|not found|Could not find gem|Failed to spawn"


@app.command()
def init(
    check: Annotated[
        list[str] | None, typer.Option(metavar="CMD", help="Use this check and look for none. Repeatable.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config, and keep a copy of it.")] = False,
    compare: Compare = False,
    no_try: Annotated[bool, typer.Option("--no-try", help="Write the checks, and run none.")] = False,
    yes: common.Yes = False,
) -> None:
    """Find the project's tests, linters and type checkers, write .crew/config.yaml, and try them."""
    from crew.config import layers, trust
    from crew.config.documents import Document
    from crew.config.settings import Settings
    from crew.engine.detect.survey import HEADER, Survey, checks_section, survey

    if compare and no_try:
        raise Refused("--compare and --no-try exclude each other.")
    root = common.root()
    path = layers.config_file(root / ".crew")
    if path and not force:
        common.show(f"{path} exists and was left as it is. To start it again, pass --force.")
        return
    found = Survey(check, [], []) if check else survey(root)
    Document({"checks": found.checks}, "--check").to(Settings)
    if path:
        copies = (path.with_name(f"{path.name}.old{number or ''}") for number in count())
        common.show(f"Kept the old file as {path.rename(next(copy for copy in copies if not copy.exists()))}")

    common.show(f"Wrote {trust.write_trusted(root, 'config.yaml', HEADER + checks_section(found.checks, []))}")
    for command in found.checks:
        common.show(f"  check: {command}")
    if not (root / ".git").exists():
        _offer_repository(yes)
    failing = _try(root, compare) if found.checks and not no_try and (root / ".git").exists() else []
    if left_out := [command for command in found.linters if command in failing]:
        kept = [command for command in found.checks if command not in left_out]
        trust.write_trusted(root, "config.yaml", HEADER + checks_section(kept, left_out))
    for command in left_out:
        common.show(f"Left out of the config until it passes, or every run would have to fix it first: {command}")
    for part in found.untested:
        common.show(f"No test was found for {part}")
    if not found.tests:
        common.show("No test command was found, so results are not tested. Set one: crew init --force --check CMD")


def _try(root: Path, compare: bool) -> list[str]:
    """Returns the checks that fail."""
    from crew.cli.output import summary
    from crew.workspace.worktrees.installs import install_commands
    from crew.workspace.worktrees.tree_scan import scan_tree

    try:
        state = run_checks(Flags(), "all" if compare else "ask")
    except Refused as error:
        common.show(f"They were not tried. {error}")
        return []
    common.show(summary.checked(state) if state.delivered else f"They were not tried. {state.reason}")
    if state.exit_code == 130:
        raise typer.Exit(130)
    failing = [each for each in summary.tried(state) if not each["passed"]]
    if unexplained := [each for each in failing if not each["cause"] and not each["differences"]]:
        output = "\n".join(ran.output for ran in state.checks if not ran.passed)
        if re.search(NOT_INSTALLED, output) and (installs := install_commands(root, scan_tree(root).manifests)):
            common.show(f"If the project's packages are not installed yet, run: {'; '.join(installs[:5])}")
        if any(each["differences"] is None for each in unexplained):
            common.show("To see whether that fails in your own shell too: crew check --compare")
    return [each["run"] for each in failing]


def _offer_repository(yes: bool) -> None:
    import subprocess

    need = "crew changes files only in a git repository."
    agreed = yes or (common.at_terminal() and typer.confirm(f"{need} Run `git init` here?", err=True))
    if not agreed or subprocess.run("git init", shell=True, stdin=subprocess.DEVNULL).returncode:
        common.show(f"{need} Run `git init` before you ask it to.")
