import shlex
import sys
from dataclasses import replace

import typer

from crew import debug_log
from crew.cli import common
from crew.cli.flags import Debug, Flags

app = typer.Typer()


@app.command()
def demo(json: common.Json = False, debug: Debug = None) -> None:
    """Watch a real run on a small sample project, with a scripted model. It needs no key and costs nothing."""
    from crew.cli import work
    from crew.demo.environment import demo_project
    from crew.demo.run_script import REQUEST
    from crew.workflows.requests import for_prompt

    debug_log.enable(debug)
    flags = Flags(json=json, no_input=True, require_verified=True, tui=not json and common.at_terminal())
    with demo_project(pace=1.0 if sys.stderr.isatty() else 0.05) as project:
        common.tell("The model in this demo is scripted. The worktrees, checks and merges are real.")
        common.tell(f'In {project}:\n  crew run "{REQUEST}"\n')
        config, request = work.prepare(flags)
        state = work.execute(flags, config, for_prompt(replace(request, params={"scripted": True}), REQUEST))
    try:
        work.conclude(flags, state)
    finally:
        common.tell(f"\nThat was a scripted model. To look around:\n  cd {shlex.quote(str(project))}")
        common.tell("  crew diff     # the change\n  crew logs     # what each agent did")
