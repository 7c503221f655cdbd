"""What the user can do from the main screen. Keys, the palette, `/names` and the help screen all come from here."""

from crew.tui.screens.page import Action

ACTIONS = {
    action.name: action
    for action in [
        Action("crew", "Crew", "Switch between the conversation and the whole crew", "ctrl+g", shown=True),
        Action(
            "inbox", "Inbox", "Answer questions, permissions and plans", "ctrl+o", "crew.tui.screens.inbox:Inbox", True
        ),
        Action(
            "diff", "Review", "See the diff and checks; apply or undo", "ctrl+r", "crew.tui.screens.review:Review", True
        ),
        Action("runs", "Runs", "Open a past run or conversation", "ctrl+l", shown=True),
        Action("new", "New conversation", "Start afresh; a run at work carries on", "ctrl+n"),
        Action("agent", "Agent", "Choose who leads the next request", "f2"),
        Action("model", "Model", "Choose the model for the next request", "f3"),
        Action("attach", "Attach", "Add an image or PDF to the next message"),
        Action("pause", "Pause", "Let working agents finish their tasks, then stop"),
        Action("stop", "Stop", "Stop the run now; it can be resumed"),
        Action("resume", "Resume", "Carry on a stopped, waiting or failed run"),
        Action("trust", "Trust", "Read this project's crew files and trust them"),
        Action("theme", "Theme", "Switch between dark and light"),
        Action("help", "Help", "List every key and command", "f1", "crew.tui.screens.help:Help", True),
        Action("quit", "Quit", "Leave; a run at work can carry on", "ctrl+q"),
        Action(
            "memory", "Memory", "Search, add and forget what agents remember", screen="crew.tui.screens.memory:Memories"
        ),
        Action(
            "project",
            "Project",
            "Build a whole product, from an interview to its last phase",
            key="f4",
            screen="crew.tui.screens.project.page:ProjectPage",
        ),
    ]
}
