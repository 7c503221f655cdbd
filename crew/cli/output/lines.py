"""Events as plain lines, for a pipe and for `crew logs`."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from crew.journal import events as ev
from crew.journal.display import duration, subject
from crew.text import headline


def line(event: ev.Event) -> str | None:
    """What is worth a line of progress."""
    match event:
        case ev.PhaseStarted():
            return f"== {event.name}"
        case ev.Notice():
            return f"warning: {event.text}" if event.warning else event.text
        case ev.TaskMoved(stage="working"):
            return f"[{event.task}] " + (f"attempt {event.attempt}" if (event.attempt or 1) > 1 else "working")
        case ev.TaskEnded():
            why = (event.error or "").strip().partition(":\n")[0]  # what follows is a command's output
            return f"[{event.task}] {event.status}" + (f": {headline(why, 160)}" if why else "")
        case ev.ToolCalled():
            return f"[{event.task}] {event.tool} {subject(event)}".rstrip()
        case ev.ToolReturned(error=True):
            ending = re.search(r"^\[((?:exit code|Ended after) .*)\]$", event.output, re.MULTILINE)
            why = ending[1] if ending else event.output.strip().partition("\n")[0]
            return f"[{event.task}] {event.tool or 'call'} failed: {headline(why, 160)}"
        case ev.CheckRan():
            result = "flaky" if event.flaky else "passed" if event.passed else "FAILED"
            if event.experiment:
                result = f"{'passes' if event.passed else 'fails'} {event.experiment}"
            who = event.task or "check"
            stage = "experiment" if event.experiment else event.stage
            return f"[{who}] {stage}: {headline(event.command)} {result} ({duration(event.seconds)})"
        case ev.Landed() if event.tasks:
            return f"[merge] landed {', '.join(event.tasks)}"
        case ev.Asked():
            return question(event)
    return None


def question(asked: ev.Asked) -> str:
    options = f"\n({' / '.join(asked.options)})" if asked.options else ""
    return f"{asked.body}\n[{asked.task or 'crew'}] {asked.id}: {asked.text}{options}".lstrip("\n")


def transcript(events: Iterable[ev.Event]) -> Iterator[str]:
    """Streamed text comes whole, once its agent does something else."""
    said: dict[str, list[str]] = {}
    for event in events:
        if isinstance(event, ev.Said):
            said.setdefault(event.task, []).append("" if event.thinking else event.text)
            continue
        for task in list(said) if isinstance(event, ev.RunEnded) else [getattr(event, "task", "")]:
            if text := "".join(said.pop(task, [])).strip():
                yield f"[{task}] said:\n{_indent(text)}"
        if full := _full_line(event):
            yield full
    yield from (f"[{task}] is saying:\n{_indent(''.join(parts))}" for task, parts in said.items())


def _full_line(event: ev.Event) -> str | None:
    """The same, with what was said and what came back."""
    match event:
        case ev.Prompted() | ev.NoteSent():
            return f"[{event.task}] was told:\n{_indent(event.text)}"
        case ev.ModelChosen():
            return f"[{event.task}] model {event.model} ({event.billing})"
        case ev.ToolReturned():
            return _indent(event.diff or event.output)
        case ev.CheckRan(passed=False):
            return f"{line(event)}\n{_indent(event.output)}"
        case ev.Answered():
            return f"{event.id} answered: {event.text}"
        case ev.RunEnded():
            return f"== {event.status}" + (f": {event.reason}" if event.reason else "")
    return line(event)


def _indent(text: str) -> str:
    return textwrap.indent(text.rstrip(), "    ")
