"""The keys that steer one task, wherever it is shown."""

from dataclasses import dataclass

from textual.binding import Binding, BindingType
from textual.message import Message

from crew.journal.state import TaskState

KEYS: list[BindingType] = [
    Binding("n", "steer('note')", "Note"),
    Binding("x", "steer('cancel')", "Cancel"),
    Binding("r", "steer('retry')", "Retry"),
]
ZOOM = Binding("enter", "steer('zoom')", "Zoom", key_display="enter")


@dataclass
class Steer(Message):
    how: str
    """A function of `crew.tui.task_handlers`."""
    task: TaskState | None
