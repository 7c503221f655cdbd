"""The team's message board."""

from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.journal import events as ev
from crew.text import clip
from crew.workflows.project.state import BoardMessage, Project
from crew.workflows.project.store import Store

RECENT = 20
_SEEN: Memo[int] = Memo("told")
"""By task, how many of the board's messages there were when it last got any."""


def shown(message: BoardMessage) -> str:
    return f"From {message.sender} to {message.to}: {clip(message.text, 4000)}"


def save_posted(store: Store, event: ev.Event) -> None:
    if isinstance(event, ev.MessagePosted):
        with store.change() as project:
            project.post(BoardMessage(key=event.key, sender=event.sender, to=event.to, text=event.text))


def unread(run: Run, project: Project, task: str, *, afresh: bool = False) -> list[str]:
    """The messages for a task's agent that the task has not been given yet. From now on it has."""
    agent, told = run.state.tasks[task].agent, 0 if afresh else _SEEN.get(run, task) or 0
    if _SEEN.get(run, task) != len(project.board):
        _SEEN.set(run, len(project.board), task)
    theirs = (m for m in project.board[told:] if m.to in (agent, "all") and not m.bug and f"/{task}/" not in m.key)
    return [shown(message) for message in theirs][-RECENT:]


def forward(run: Run, project: Project) -> None:
    """Pass new messages to the agents that are running."""
    for task in list(run.working):
        if _SEEN.get(run, task) is not None:
            for text in unread(run, project, task):
                run.emit(ev.NoteSent(task, text))
