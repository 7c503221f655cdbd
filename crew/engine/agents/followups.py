"""What keeps an agent talking after its reply: a late note, its background work, its unfinished todos."""

import asyncio

from crew.engine.agents.background import BackgroundJobs
from crew.engine.jobs import Job
from crew.engine.run import POLL_SECONDS, Run
from crew.engine.run_log import Memo
from crew.journal import events as ev
from crew.text import bullets

TODOS = """\
Your todo list still has open items:
{}

Finish them, and update the list. Drop any that is no longer needed or cannot be done, and say why. Then give your \
whole report again, since it replaces the last one."""
_PROMPTS: Memo[str] = Memo("news")
_LATE_NOTES: Memo[str] = Memo("lead/next")
_SENT_BACK: Memo[int] = Memo("todos")


def open_todos(run: Run, task: str) -> list[str]:
    return [item["text"] for item in run.state.tasks[task].todos if item["status"] != "done"]


async def follow_up(run: Run, job: Job, turn: str, background: BackgroundJobs) -> str | None:
    """The prompt of a further turn, if the agent needs one."""
    key = f"{job.task}/{turn}"
    if not _PROMPTS.get(run, key):
        await background.wait()
        sent_back, todos = _SENT_BACK.get(run, job.task) or 0, open_todos(run, job.task) if job.finishes_todos else []
        if not _save_notes(run, job.task, _PROMPTS, key) and todos and sent_back < run.settings.max_attempts:
            _SENT_BACK.set(run, sent_back + 1, job.task)
            _PROMPTS.set(run, TODOS.format(bullets(todos)), key)
    return _PROMPTS.get(run, key)


def _save_notes(run: Run, task: str, memo: Memo[str], key: str) -> bool:
    """Save the task's unread notes as a prompt, and only then mark them read, so that a crash loses none."""
    if text := "\n\n".join(run.state.tasks[task].notes).strip():
        memo.set(run, text, key)
    run.take_notes(task)
    return bool(text)


async def close_to_notes(run: Run) -> None:
    """Afterwards each note that `sessions.send_to_lead` accepted is in the run's state, and it accepts no more."""
    run.emit(ev.NotesClosed(True))
    while run.journal.controls(run.id):
        await asyncio.sleep(POLL_SECONDS / 5)


def notes_so_far(run: Run, task: str, turn: str) -> str | None:
    """What the user has sent the lead since its last turn. It goes on taking notes."""
    if not _LATE_NOTES.get(run, turn):
        _save_notes(run, task, _LATE_NOTES, turn)
    return _LATE_NOTES.get(run, turn)


async def late_notes(run: Run, task: str, turn: str) -> str | None:
    """What the user sent the lead since its last turn. If nothing, it takes no more."""
    if not _LATE_NOTES.get(run, turn):
        await close_to_notes(run)
        if _save_notes(run, task, _LATE_NOTES, turn):
            run.emit(ev.NotesClosed(False))
    return _LATE_NOTES.get(run, turn)
