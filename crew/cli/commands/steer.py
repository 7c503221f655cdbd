from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crew.cli import common
from crew.errors import Refused
from crew.journal.locks import wait_while

if TYPE_CHECKING:
    from crew.journal.store import Control, Journal

app = typer.Typer()

Text = Annotated[list[str], typer.Argument(metavar="TEXT")]
InRun = Annotated[str | None, typer.Option("--run", metavar="RUN", help="Default: the latest that fits.")]


def _stop_or_pause(kind: Literal["pause", "stop"], name: str | None) -> str:
    from crew.journal.store import Control

    journal = common.journal()
    run = journal.find(name) if name else next(filter(journal.is_live, journal.runs()), None) or journal.find()
    if not journal.is_live(run):
        raise Refused(f"Run {run} is not running: it is {journal.state(run).status}.")
    _send_and_wait(journal, run, Control(kind))
    return run


def _send_and_wait(journal: "Journal", run: str, control: "Control") -> None:
    """Returns once an active run has acted on it, so that what the user does next comes after it."""
    journal.send(run, control)
    wait_while(
        lambda: journal.is_live(run) and (control.kind == "stop" or control in dict(journal.controls(run)).values()),
        f"Run {run} was told, and has not acted on it yet.",
    )


@app.command()
def pause(name: common.RunName = None) -> None:
    """Let working agents finish their tasks, then stop the run."""
    common.show(
        f"Run {_stop_or_pause('pause', name)} will stop once its working agents have finished. `crew resume` goes on."
    )


@app.command()
def stop(name: common.RunName = None) -> None:
    """Stop a run now. It can be resumed."""
    common.show(f"Stopped run {_stop_or_pause('stop', name)}. `crew resume` goes on.")


@app.command()
def send(task: Annotated[str, typer.Argument(metavar="TASK")], text: Text, name: InRun = None) -> None:
    """Send a note to an agent, which reads it before its next step."""
    from crew.journal.store import Control

    journal = common.journal()
    live = (state for state in map(journal.state, filter(journal.is_live, journal.runs())) if task in state.tasks)
    state = (None if name else next(live, None)) or journal.state(journal.find(name))
    found = state.task(task)
    if state.status == "done" or (found.status == "done" and found.session != state.session):
        raise Refused(f'Task {found.id} has finished. To go on with it: crew run --session {found.session} "…"')
    _send_and_wait(journal, state.id, Control("send", found.id, " ".join(text).strip()))
    common.show(f"Sent to {found.id}." + ("" if state.status == "running" else " It reads it after `crew resume`."))


@app.command()
def answer(question: Annotated[str, typer.Argument(metavar="ID")], text: Text, name: InRun = None) -> None:
    """Answer an agent's question or request for permission."""
    from crew.journal.store import Control

    journal, question, known = common.journal(), question.strip().lower(), list[str]()
    for state in map(journal.state, [journal.find(name)] if name else journal.runs()):
        if question in state.questions:
            journal.send(state.id, Control("answer", question, " ".join(text).strip()))
            hint = "" if state.status == "running" else f" To go on: crew resume {state.id}"
            return common.show(f"Answered.{hint}")
        known += state.questions
    raise Refused(f"There is no open question '{question}'. Open now: {', '.join(known) or 'none'}.")
