"""The keys that steer one task, wherever it is shown."""

from textual.binding import Binding, BindingType

from crew.journal.state import TaskState
from crew.journal.store import Control
from crew.tui.screens.dialogs import Ask, Choice
from crew.tui.screens.page import Crew

KEYS: list[BindingType] = [
    Binding("n", "steer('note')", "Note"),
    Binding("x", "steer('cancel')", "Cancel"),
    Binding("r", "steer('retry')", "Retry"),
]
ZOOM = Binding("enter", "steer('zoom')", "Zoom", key_display="enter")


def steer(app: Crew, how: str, task: TaskState | None) -> None:
    if task:
        {"zoom": _zoom, "note": _note, "cancel": _cancel, "retry": _retry}[how](app, task)


def _zoom(app: Crew, task: TaskState) -> None:
    from crew.tui.screens.zoom import Zoom

    app.push_screen(Zoom(task.id))


def _note(app: Crew, task: TaskState) -> None:
    def send(text: str | None) -> None:
        if text and task.status == "done":
            app.tell(f"{task.id} finished before your note was sent.", error=True)
        elif text:
            app.desk.order(Control("send", task.id, text))
            app.tell(
                f"{task.id} reads it " + ("before its next step." if task.status == "running" else "when it runs.")
            )

    if task.status == "done":
        app.tell(f"{task.id} has finished, so it would not read a note.")
    else:
        app.push_screen(Ask(f"Note to {task.id}", "What should it know or do?"), send)


def _cancel(app: Crew, task: TaskState) -> None:
    def cancel(choice: str | None) -> None:
        if choice == "cancel":
            app.desk.order(Control("cancel", task.id))

    if task.status != "running" or task.stage == "merging":
        app.tell(f"{task.id} is {task.stage or task.status}, so it cannot be cancelled.")
    else:
        text = "It fails, and tasks that need it are skipped. The rest go on, and you can retry it."
        app.push_screen(Choice(f"Cancel {task.id}?", text, {"keep": "Keep working", "cancel": "Cancel it"}), cancel)


def _retry(app: Crew, task: TaskState) -> None:
    if app.desk.live and task.status == "failed":
        app.desk.order(Control("retry", task.id))
        app.tell(f"Asked to retry {task.id}.")
    elif not app.desk.live and task.status != "done":
        app.resume()
    else:
        app.tell(f"{task.id} is {task.status}. Only a failed task can be retried.")
