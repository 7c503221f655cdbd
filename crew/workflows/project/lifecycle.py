"""Beginning a project, and seeing to it that it has a driver."""

import itertools
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from crew.config.load import Config
from crew.errors import Refused
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.workflows import launch
from crew.workflows.project import actions, docs
from crew.workflows.project.next_actions import due_work
from crew.workflows.project.store import Store

IGNORED = """\
.env
.env.*
!.env.example
*.log
.DS_Store
node_modules/
.venv/
venv/
__pycache__/
*.egg-info/
.pytest_cache/
.mypy_cache/
.ruff_cache/
.coverage
coverage/
.next/
/build/
/dist/
/target/
"""


def begin(config: Config, request: Request, brief: str = "") -> Store:
    """Nothing is spent here, and no driver is started."""
    from crew.workspace.git.command import Git

    root = config.root
    if not (root / ".git").exists():
        if Path.home().resolve().is_relative_to(root):
            raise Refused(f"{root} is no place for a project. Make a folder for it, and start there.")
        if not (root / ".gitignore").exists():
            (root / ".gitignore").write_text(IGNORED)
        Git(root)("init", "--initial-branch=main")
    spec, journal = docs.read(root, docs.SPEC), Journal(root)
    store = Store(root, journal, journal.create())
    with store.change() as project:
        project.rules = config.settings.project
        project.log("The project began.")
    if brief or spec:
        actions.perform(store, "brief" if brief else "spec-written", {"text": brief} if brief else {})
    request = replace(request, workflow="project", prompt=f"Project {root.name}")
    journal.append(store.run, ev.RunStarted(asdict(request), config.settings.budget.model_dump()))
    journal.append(store.run, ev.RunEnded("waiting", 3, "The project has begun."))
    return store


def put_aside(store: Store) -> Path | None:
    """Move a project's documents out of the way of the next one's."""
    if store.journal.is_live(store.run):
        raise Refused("The project is running. First: crew project action stop")
    actions.perform(store, "app-stop")
    if not (names := docs.listed(store.root)):
        return None
    places = (docs.path(store.root, f"earlier/{number}") for number in itertools.count(1))
    (folder := next(place for place in places if not place.exists())).mkdir(parents=True)
    for name in names:
        docs.path(store.root, name).rename(folder / name)
    return folder


def needed(store: Store, *, anyway: bool = False) -> bool:
    """Whether there is work that no driver will see, or with `anyway` just no driver. The caller must start one."""
    while store.journal.is_live(store.run):
        if store.read().listening:
            return False
        time.sleep(0.05)  # it is either starting or leaving
    if not (anyway or due_work(store.read())):
        return False
    with store.change() as project:
        project.called = True
    return True


def wake(store: Store) -> None:
    """Start a driver in the background, if one is needed."""
    if needed(store):
        with suppress(Refused):  # somebody else just did
            launch.detach(store.journal, store.root, store.journal.state(store.run).request, store.run)
