"""Pausing, stopping and resuming the work, and changing its settings."""

from typing import Any

from crew.config.merging import leaves
from crew.journal.locks import wait_while
from crew.journal.store import Control
from crew.workflows.project import configuring
from crew.workflows.project.actions.base import Act, action


@action(aside=True)
def pause(act: Act) -> str:
    """Let working agents finish their steps, and start no more."""
    act.project.paused = True
    act.project.log("You paused the project.")
    return "Paused. Agents that are running finish their steps."


@action(slow=True, aside=True)
def stop(act: Act) -> str:
    """Stop all work now. Nothing is lost: `resume` goes on."""
    store = act.store
    with store.change() as project:
        project.paused = True
        project.log("You stopped the project.")
    store.journal.send(store.run, Control("stop"))
    wait_while(lambda: store.journal.is_live(store.run), "The project was told to stop, and has not yet.")
    return "Stopped."


@action()
def resume(act: Act) -> str:
    """Go on after a pause, a stop, a limit or a crash."""
    act.project.paused = False
    return "Going on."


@action()
def update_config(act: Act, patch: dict[str, Any]) -> str:
    """Change this project's gates, budget, limits or models. `patch` is shaped like config.yaml."""
    configuring.patch(act.store.config(), act.project, patch)
    changed = (f"{'.'.join(map(str, keys))} to {value}" for keys, value in leaves(patch))
    act.project.log(f"You set {', '.join(changed)}.")
    return "The settings are changed."
