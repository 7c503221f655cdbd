"""The team's message board."""

from crew.engine.run import Run
from crew.journal import events as ev
from crew.text import clip
from crew.workflows.project.state import Message, Project
from crew.workflows.project.store import Store
from crew.workflows.project.tools import POSTED

RECENT = 20


def shown(message: Message) -> str:
    return f"From {message.sender} to {message.to}: {clip(message.text, 4000)}"


def ask_agent(store: Store, event: ev.Event) -> None:
    if isinstance(event, ev.Saved) and event.key.startswith(POSTED):
        with store.change() as project:
            project.post(Message(key=event.key, **event.value))


def news(run: Run, project: Project, task: str, *, afresh: bool = False) -> list[str]:
    """The messages for a task's agent that the task has not been given yet. From now on it has."""
    agent, key = run.state.tasks[task].agent, f"told/{task}"
    told = 0 if afresh else run.state.saved.get(key, 0)
    if run.state.saved.get(key) != len(project.board):
        run.emit(ev.Saved(key, len(project.board)))
    theirs = (m for m in project.board[told:] if m.to in (agent, "all") and not m.bug and f"/{task}/" not in m.key)
    return [shown(message) for message in theirs][-RECENT:]


def deliver(run: Run, project: Project) -> None:
    """Pass new messages to the agents that are at work."""
    for task in list(run.working):
        if f"told/{task}" in run.state.saved:
            for text in news(run, project, task):
                run.emit(ev.NoteSent(task, text))
