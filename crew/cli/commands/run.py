import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from crew.cli import common, completion
from crew.cli.flags import Flags, with_flags
from crew.errors import Refused

app = typer.Typer()

Prompt = Annotated[list[str], typer.Argument(metavar="PROMPT", help="What to do. `-` reads it from stdin.")]
Agent = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The agent that leads. Default: captain.", autocompletion=completion.agents),
]
Category = Annotated[str | None, typer.Option(metavar="NAME", help="The kind of model that leads.")]


@app.command()
@with_flags
def run(
    flags: Flags,
    prompt: Prompt,
    agent: Agent = None,
    category: Category = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="An image or PDF. Repeatable."),
    ] = None,
    continue_: Annotated[bool, typer.Option("--continue", "-c", help="Go on with the latest conversation.")] = False,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Go on with this conversation.")] = None,
) -> None:
    """Handle a request or a /command. With the word "ultrawork" in it: plan, build in parallel, check and review."""

    from crew.cli import work
    from crew.cli.commands import steer
    from crew.workflows import requests

    text = work.read_prompt(prompt)
    if continue_ and session is not None:
        raise Refused("--continue and --session exclude each other. --continue picks the latest conversation.")
    config, request = work.prepare(flags)
    request = replace(request, agent=agent, category=category, attachments=[str(p.resolve()) for p in attach or []])
    if continue_ or session is not None:
        request = requests.continuing(common.journal(), request, session)
    request = requests.from_text(config, request, text)
    if request.workflow != requests.STOP:
        work.start(flags, config, request)
    journal = common.journal()
    if not (live := next(filter(journal.is_live, journal.runs()), None)):
        raise Refused("No run is in progress, so there is nothing to stop.")
    with redirect_stdout(sys.stderr if flags.json else sys.stdout):
        steer.stop(live)
    if flags.json:
        common.show_json(journal.state(live).report())


@app.command()
@with_flags
def plan(
    flags: Flags,
    prompt: Prompt,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Write the plan file here.")
    ] = None,
) -> None:
    """Research, plan and review a request, and stop there with a plan file."""

    from crew.cli import work

    text = work.read_prompt(prompt)
    if output and not output.parent.is_dir():
        raise Refused(f"The folder {output.parent} does not exist. Make it, or name another file.")
    config, request = work.prepare(flags)
    params = {"output": str(output.resolve())} if output else {}
    work.start(flags, config, replace(request, workflow="plan", prompt=text, params=params))


@app.command()
@with_flags
def resume(
    flags: Flags,
    name: common.RunName = None,
    max_iterations: Annotated[int | None, typer.Option(metavar="N", min=1, help="For a loop: its limit now.")] = None,
) -> None:
    """Carry on a stopped, waiting or failed run. Finished work is not done again."""

    from crew.cli import work

    journal = common.journal()
    state = journal.state(journal.find(name))
    if state.status == "done":
        work.conclude(flags, state)
    request = state.request
    if max_iterations and request.workflow != "loop":
        raise Refused(f"Run {state.id} is no loop, so --max-iterations does not apply.")
    if max_iterations:
        request = replace(request, params=request.params | {"rounds": max_iterations})
    work.start(flags, *work.prepare(flags, request), state.id)


@app.command()
def commands(as_json: common.Json = False) -> None:
    """List the /commands that `crew run` and the terminal UI take."""
    from crew.config.definitions.commands import list_commands

    config = common.config()
    found, problems = list_commands(config)
    for problem in [*config.warnings, *problems]:
        common.tell(f"warning: {problem}")
    facts = [{"name": c.name, "usage": c.usage, "source": c.layer, **c.front.model_dump()} for c in found]
    rows = ([c.usage, c.layer, c.front.description] for c in found)
    common.show_list(as_json, facts, ("command", "from", "does"), rows)


@app.command()
@with_flags
def loop(
    flags: Flags,
    prompt: Prompt,
    until: Annotated[str | None, typer.Option(metavar="CMD", help="The goal is met when this passes.")] = None,
    max_iterations: Annotated[int, typer.Option(metavar="N", min=1, help="Stop after this many rounds.")] = 25,
    agent: Agent = None,
    category: Category = None,
) -> None:
    """Work on a goal in rounds, until it is met, nothing moves any more, or a limit is reached."""

    from crew.cli import work
    from crew.workflows.requests import for_loop

    goal = work.read_prompt(prompt)
    config, request = work.prepare(flags)
    work.start(flags, config, for_loop(replace(request, agent=agent, category=category), goal, until, max_iterations))
