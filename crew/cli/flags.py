"""The options of every command that starts or resumes work."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from crew import debug_log
from crew.errors import Refused

Baseline = Literal["fix", "accept", "stop"]
Debug = Annotated[Path | None, Option(metavar="FILE", help="Log requests, commands and timings. Secrets are masked.")]


@dataclass(frozen=True)
class Flags:
    model: Annotated[
        list[str] | None, Option("--model", "-m", metavar="PROVIDER/MODEL", help="The model. Repeat for fallbacks.")
    ] = None
    check: Annotated[list[str] | None, Option(metavar="CMD", help="A command that must pass. Repeatable.")] = None
    baseline: Annotated[Baseline | None, Option(help="If a check fails before any work. Default: ask, else fix.")] = (
        None
    )
    require_verified: Annotated[bool, Option("--require-verified", help="Exit 1 unless checks ran and passed.")] = False
    no_apply: Annotated[bool, Option("--no-apply", help="Leave the result on a branch, not in your files.")] = False
    commit: Annotated[bool, Option("--commit", help="Commit the result on your branch.")] = False
    max_parallel: Annotated[int | None, Option(metavar="N", min=1, help="Agents that work at once.")] = None
    budget: Annotated[float | None, Option(metavar="USD", min=0, help="Stop at this spend.")] = None
    max_tokens: Annotated[int | None, Option(metavar="N", min=1, help="Stop at this many tokens.")] = None
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="Stop after this long.")] = None
    wait_for_quota: Annotated[bool, Option("--wait-for-quota", help="Wait for a used-up quota to reset.")] = False
    no_input: Annotated[bool, Option("--no-input", help="Agents note assumptions instead of asking.")] = False
    trust: Annotated[bool, Option("--trust", help="Trust the project's .crew/ files for this run.")] = False
    allow_shell: Annotated[bool, Option("--allow-shell", help="Run commands with no sandbox and no asking.")] = False
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False
    events: Annotated[Path | None, Option(metavar="FILE", help="Write every event as JSON Lines.")] = None
    summary: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Write a Markdown report for a pull request.")
    ] = None
    debug: Debug = None
    tui: Annotated[bool, Option("--tui", help="Follow the run in the terminal UI.")] = False
    background: Annotated[bool, Option("--background", help="Detach: the run outlives the terminal.")] = False


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command, whose first parameter is a Flags, each of the flags as an option."""
    shared = inspect.signature(Flags).parameters
    _, *own = inspect.signature(command).parameters.values()

    def wrapper(**values: Any) -> None:
        flags = Flags(**{name: values.pop(name) for name in shared})
        try:
            debug_log.enable(flags.debug)
            command(flags, **values)
        except Refused as error:
            if flags.summary and flags.summary.parent.is_dir():
                from crew.cli.output.summary import write_refusal

                write_refusal(flags.summary, error)
            raise

    parameters = [*own, *shared.values()]
    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return wrapper
