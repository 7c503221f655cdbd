"""Passing a gate, whether the user does it or the settings do."""

from crew.errors import Refused
from crew.workflows.project import docs, roles
from crew.workflows.project.state import Head, Line, Project, Stage
from crew.workflows.project.store import Store


def require_idle(project: Project, head: Head) -> None:
    if project.unanswered(head) is not None:
        raise Refused(f"The {head.upper()} has not answered yet. Wait for that, or if nothing is running, `resume`.")


def at_stage(project: Project, *stages: Stage) -> None:
    if project.stage not in stages:
        raise Refused(f"That is for the {' or '.join(stages)} stage, and the project is at: {project.stage}.")


def written_spec(store: Store, project: Project) -> None:
    """Take the specification as it is in the file."""
    if not (text := docs.read(store.root, docs.SPEC)):
        raise Refused(f"{docs.FOLDER}/{docs.SPEC} is missing or empty. Write the specification there.")
    project.title = text.splitlines()[0].strip("# ")[:80]
    project.stage, project.cards = "spec", []


def spec(store: Store, project: Project) -> None:
    at_stage(project, "spec")
    require_idle(project, "ceo")
    written_spec(store, project)
    project.stage = "plan"
    project.chats["cto"].append(Line(sender="crew", text="The specification is approved. Plan it.", due="plan"))
    project.log("The specification is approved.")


def plan(store: Store, project: Project) -> None:
    at_stage(project, "plan")
    require_idle(project, "cto")
    project.stage = "build"
    roles.write_files(store.root, project, {})
    project.log(f"The plan is approved. The team: {', '.join(project.team)}.")
