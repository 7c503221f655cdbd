"""What keeps an agent talking after its reply: a late note, its background work, its unfinished todos."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import replace

from crew.engine.agents.background import Background
from crew.engine.jobs import AttemptResult, Job
from crew.engine.run import POLL_SECONDS, Run
from crew.errors import Stop
from crew.journal import events as ev
from crew.journal.sessions import CLOSED
from crew.workspace.worktrees.checkout import Checkout

TODOS = """\
Your todo list still has open items:
{}

Finish them, and update the list. Drop any that is no longer needed or cannot be done, and say why. Then give your \
whole report again, since it replaces the last one."""


def hold_to_todos(run: Run, task: str) -> None:
    """From now on the task is sent back to the todos that it leaves open, up to `max_attempts` times."""
    if f"todos/{task}" not in run.state.saved:
        run.emit(ev.Saved(f"todos/{task}", 0))


def open_todos(run: Run, task: str) -> list[str]:
    return [item["text"] for item in run.state.tasks[task].todos if item["status"] != "done"]


async def converse(
    run: Run, job: Job, checkout: Checkout, speak: Callable[[Run, Job, Checkout], Awaitable[AttemptResult]]
) -> AttemptResult:
    """Have the agent `speak`, and again for as long as there is news for it. No background work outlasts this."""
    background = run.one(Background)
    background.take_up(job.task, checkout)
    try:
        work = await speak(run, job, checkout)
        for number in itertools.count(1):
            turn = f"{job.turn}+{number}"
            if work.error or not (prompt := await _news(run, job.task, f"news/{job.task}/{turn}")):
                break
            more = await speak(run, replace(job, turn=turn, prompt=prompt, media=[]), checkout)
            submitted = work.submitted if more.submitted is None else more.submitted
            work = replace(more, text=more.text or work.text, submitted=submitted)
        await background.abandon(job.task)
    except Stop:
        await background.drain(job.task)  # replies that are paid for are kept
        raise
    finally:
        await background.suspend(job.task)
    return work


async def _news(run: Run, task: str, key: str) -> str:
    saved = run.state.saved
    if key not in saved:
        await run.one(Background).wait(task)
        sent_back, todos = saved.get(f"todos/{task}"), open_todos(run, task)
        if not _note_down(run, task, key) and todos and sent_back is not None and sent_back < run.settings.max_attempts:
            run.emit(ev.Saved(f"todos/{task}", sent_back + 1))
            run.emit(ev.Saved(key, TODOS.format("\n".join(f"- {text}" for text in todos))))
    return str(saved.get(key, ""))


def _note_down(run: Run, task: str, key: str) -> bool:
    """Save the task's unread notes as a prompt, and only then mark them read, so that a crash loses none."""
    if text := "\n\n".join(run.state.tasks[task].notes).strip():
        run.emit(ev.Saved(key, text))
    run.take_notes(task)
    return bool(text)


async def close_to_notes(run: Run) -> None:
    """Afterwards each note that `sessions.send_to_lead` accepted is in the run's state, and it accepts no more."""
    run.emit(ev.Saved(CLOSED, True))
    while run.journal.controls(run.id):
        await asyncio.sleep(POLL_SECONDS / 5)


async def last_words(run: Run, task: str, key: str) -> str:
    """What the user sent the lead since its last turn. If nothing, it takes no more."""
    if key not in run.state.saved:
        await close_to_notes(run)
        if _note_down(run, task, key):
            run.emit(ev.Saved(CLOSED, False))
    return str(run.state.saved.get(key, ""))
