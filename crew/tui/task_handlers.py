"""What the steering keys do to a task."""

from crew.journal.state import TaskState
from crew.journal.store import Control
from crew.tui.base_app import BaseApp
from crew.tui.dialogs import Ask
from crew.tui.screens.zoom import Zoom


async def zoom(app: BaseApp, task: TaskState) -> None:
    app.push_screen(Zoom(task.id))


async def note(app: BaseApp, task: TaskState) -> None:
    if task.status == "done":
        return app.toast(f"{task.id} has finished, so it would not read a note.")
    if not (text := await app.ask(Ask(f"Note to {task.id}", "What should it know or do?"))):
        return None
    if str(task.status) == "done":  # it went on while the user typed
        return app.toast(f"{task.id} finished before your note was sent.", error=True)
    app.session.send(Control("send", task.id, text))
    return app.toast(f"{task.id} reads it {'before its next step' if task.status == 'running' else 'when it runs'}.")


async def cancel(app: BaseApp, task: TaskState) -> None:
    text = "It fails, and tasks that need it are skipped. The rest go on, and you can retry it."
    if task.status != "running" or task.stage == "merging":
        app.toast(f"{task.id} is {task.stage or task.status}, so it cannot be cancelled.")
    elif await app.confirm(f"Cancel {task.id}?", text, "Cancel it", "Keep working"):
        app.session.send(Control("cancel", task.id))


async def retry(app: BaseApp, task: TaskState) -> None:
    if app.session.live and task.status == "failed":
        app.session.send(Control("retry", task.id))
        app.toast(f"Asked to retry {task.id}.")
    elif not app.session.live and task.status != "done":
        app.go("resume")
    else:
        app.toast(f"{task.id} is {task.status}. Only a failed task can be retried.")
