"""What the user can do from the main screen. Keys, the palette, `/names` and the help screen all come from here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AppAction:
    name: str
    """What follows the slash. Without `screen`, it calls the function of that name in `crew.tui.handlers`."""
    title: str
    help: str
    key: str = ""
    screen: str = ""
    """`module:Class` in `screens`, imported on first use and made with no arguments."""
    shown: bool = False
    """Whether the footer shows its key."""


ACTIONS = {
    action.name: action
    for action in [
        AppAction("crew", "Crew", "Switch between the conversation and the whole crew", "ctrl+g", shown=True),
        AppAction("inbox", "Inbox", "Answer questions, permissions and plans", "ctrl+o", "inbox:Inbox", True),
        AppAction("diff", "Review", "See the diff and checks; apply or undo", "ctrl+r", "review:ReviewPage", True),
        AppAction("runs", "Runs", "Open a past run or conversation", "ctrl+l", shown=True),
        AppAction("new", "New conversation", "Start afresh; an active run carries on", "ctrl+n"),
        AppAction("agent", "Agent", "Choose who leads the next request", "f2"),
        AppAction("model", "Model", "Choose the model for the next request", "f3"),
        AppAction("attach", "Attach", "Add an image or PDF to the next message"),
        AppAction("pause", "Pause", "Let working agents finish their tasks, then stop"),
        AppAction("stop", "Stop", "Stop the run now; it can be resumed"),
        AppAction("resume", "Resume", "Carry on a stopped, waiting or failed run"),
        AppAction("trust", "Trust", "Read this project's crew files and trust them"),
        AppAction("theme", "Theme", "Switch between dark and light"),
        AppAction("help", "Help", "List every key and command", "f1", "help:Help", True),
        AppAction("quit", "Quit", "Leave; an active run can carry on", "ctrl+q"),
        AppAction("memory", "Memory", "Search, add and forget what agents remember", screen="memory:Memories"),
        AppAction(
            "project",
            "Project",
            "Build a whole product, from an interview to its last phase",
            "f4",
            "project.page:ProjectPage",
        ),
    ]
}
