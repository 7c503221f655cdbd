"""Memory's part in a run: what a task is told of it, and what the run's checks teach it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.errors import CrewError
from crew.journal import events as ev
from crew.journal.conversations import Conversation
from crew.journal.state import TaskState
from crew.journal.usage import context_used
from crew.memory import lessons
from crew.memory.bank import MemoryBank
from crew.memory.injection import inject, preferences
from crew.memory.privacy import Scrubber
from crew.text import headline
from crew.workspace.secrets import is_secret

FIX_FINDING = "A review of the finished work found this. Put it right, and change nothing else.\n\n"


@contextmanager
def memory_optional(run: Run) -> Iterator[None]:
    """No run fails for want of its memory."""
    try:
        yield
    except (CrewError, sqlite3.Error, OSError) as error:
        run.warn(f"Memory is not being used: {error}")


def with_memories(run: Run, job: Job) -> Job:
    """They go at the end of the turn's own message, so nothing that was sent before changes."""
    if not run.settings.memory.enabled or job.turn in run.state.tasks[job.task].turns:
        return job
    with memory_optional(run), MemoryBank(run.config.root) as bank:
        if bank.count():
            rows = Conversation(run.journal, job.session).messages()
            known = "\n".join(row.text for row in rows if row.role == "user")
            text, memories = inject(bank, job.prompt, context_used(run.journal, job.session) if rows else 0, known)
            bank.give(f"{run.id}/{job.task}", memories)
            if text := "\n\n".join(filter(None, [preferences(bank, known), text])):
                return replace(job, prompt=f"{job.prompt}\n\n{text}")
    return job


def after_task(run: Run, event: ev.Event) -> None:
    """Listens to a run. Only checks that crew ran count: an outage or a stop says nothing about a memory."""
    if not isinstance(event, ev.TaskEnded):
        return
    state = run.state
    began, landed = state.tasks[event.task].started or 0, event.task in state.landed
    own = (c for c in state.checks if c.at >= began and (c.task == event.task or (landed and c.stage == "merge")))
    if event.status == "failed" and _failures(run, event.error or "", event.at):
        _score_memories(run, [event.task], passed=False)
    elif event.status == "done" and any(check.passed for check in own):
        _score_memories(run, [event.task], passed=True)


def after_run(run: Run, status: ev.RunStatus) -> None:
    """The final checks judge the writers that had none of their own. Fixes wait until now, when they are applied."""
    result = run.state.delivered
    writers = [task for task in run.state.tasks.values() if task.writes and task.status == "done"]
    if result and (result.verified if status == "done" else status == "failed" and not all(result.checks.values())):
        _score_memories(run, [task.id for task in writers], passed=status == "done")
    checked = any(not check.passed and not check.experiment for check in run.state.checks)
    fixers = [task for task in writers if checked or task.prompt.startswith(FIX_FINDING)]
    if fixers and run.settings.memory.enabled:
        with memory_optional(run), MemoryBank(run.config.root) as bank:
            _record_fixes(run, bank, fixers, approved=status == "done")


def _score_memories(run: Run, tasks: list[str], *, passed: bool) -> None:
    if run.settings.memory.enabled:
        with memory_optional(run), MemoryBank(run.config.root) as bank:
            for rule in [rule for task in tasks for rule in bank.judge(f"{run.id}/{task}", passed)]:
                run.emit(ev.Notice(f"New rule {rule.id}: {headline(rule.text, 200)}"))


def _failures(run: Run, text: str, at: float) -> list[ev.CheckRan]:
    """The failed checks that a prompt or an error reports."""
    failed = (check for check in run.state.checks if not check.passed and not check.experiment)
    return [check for check in failed if check.at <= at and f"`{check.command}` failed:\n" in text]


def _record_fixes(run: Run, bank: MemoryBank, tasks: list[TaskState], *, approved: bool) -> None:
    turns = _turns(run)
    scrub = Scrubber(bank.root, [prompt.text for own in turns.values() for prompt, _ in own])
    for task in tasks:
        for failure, diffs in _fixed_failures(run, task, turns.get(task.id, []), scrub, approved):
            changes = lessons.edits(diffs)
            files = [path for path in changes or task.files if not is_secret(path) and (bank.root / path).exists()]
            text = lessons.lesson(failure, changes, task.result or "", scrub)
            bank.add(text, files, kind="fix", source=f"{task.agent}, run {run.id}", scrub=scrub)


def _turns(run: Run) -> dict[str, list[tuple[ev.Prompted, list[str]]]]:
    """By task, each prompt with the diffs of the edits that followed it."""
    turns: dict[str, list[tuple[ev.Prompted, list[str]]]] = {}
    events: list[ev.Event] = run.journal.of_kind(run.id, ev.Prompted, ev.ToolReturned)
    for event in events:
        if isinstance(event, ev.Prompted):
            turns.setdefault(event.task, []).append((event, []))
        elif isinstance(event, ev.ToolReturned) and event.diff and event.task in turns:
            turns[event.task][-1][1].append(event.diff)
    return turns


def _fixed_failures(
    run: Run, task: TaskState, turns: list[tuple[ev.Prompted, list[str]]], scrub: Scrubber, approved: bool
) -> Iterator[tuple[str, list[str]]]:
    """What the task put right, each with the edits of its last try at it."""
    # A finding that its author disputed, or that the user may have overruled, is no lesson.
    if task.prompt.startswith(FIX_FINDING) and approved and task.files and not run.state.amendments:
        finding = headline(scrub(task.prompt.removeprefix(f"{FIX_FINDING}- ").rpartition("\n\n")[0]), 240)
        yield f"A review found: {finding}", [diff for _, diffs in turns for diff in diffs]
    last = {check.command: (check, p.at, diffs) for p, diffs in turns for check in _failures(run, p.text, p.at)}
    for check, asked, diffs in last.values():
        later = [c for c in run.state.checks if c.command == check.command and c.at > asked and not c.experiment]
        if any(c.passed and not c.flaky and c.task in (None, task.id) for c in later):
            sign = headline(scrub(lessons.symptom(check.output)), 160)
            yield f"`{headline(scrub(check.command), 100)}` failed" + (f' with "{sign}".' if sign else "."), diffs
