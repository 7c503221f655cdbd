"""Starting, repeating, skipping, reviewing and taking back phases, and deciding on those that are stuck."""

import asyncio
from dataclasses import asdict

from crew.errors import Refused, suggest
from crew.workflows.project import approvals, review
from crew.workflows.project.actions.base import Act, Done, action
from crew.workflows.project.state import CUSTOMER, RUNNING, BoardMessage, Escalation, Phase, Project


def _phase(project: Project, name: str) -> Phase:
    """With no name, the one that is begun or next."""
    approvals.at_stage(project, "build", "done")
    if found := project.phase(name) if name else project.current:
        return found
    raise Refused("Every phase is built. Name one as 'phase'.")


def _require_idle(act: Act, *phases: Phase) -> None:
    project = act.project
    if project.rollback:
        raise Refused("A rollback is under way. Wait for it, or if nothing is running, `resume`.")
    for phase in phases:
        if phase.status == "landing":
            raise Refused(f"{project.name(phase)} is going into your folder. Wait for that, or `resume` it.")
        if phase.status in RUNNING and act.store.journal.is_live(act.store.run):
            raise Refused(f"{project.name(phase)} is being built. First `stop` it, or `pause` and wait.")


@action()
def set_autorun(act: Act, value: bool = True, phase: str = "", all: bool = False) -> str:
    """Whether a phase starts by itself when its turn comes. With `all`, or no `phase`, every phase."""
    project = act.project
    every = all or not phase
    for each in project.phases if every else [project.phase(phase)]:
        each.autorun = None if every else value
    if every:
        project.config.setdefault("project", {})["auto_run"] = value
        project.rules = project.rules.model_copy(update={"auto_run": value})
    return f"Auto-run is {'on' if value else 'off'} for {'every phase' if every else project.phase(phase).id}."


@action()
def start_phase(act: Act, phase: str = "") -> str:
    """Start the next phase."""
    project, found = act.project, _phase(act.project, phase)
    if found.status != "pending":
        raise Refused(f"{project.name(found)} is {found.status}. To build it anew, use `rerun-phase`.")
    if project.current and found is not project.current:
        raise Refused(f"{project.name(project.current)} comes first. Build it, or use `skip-phase`.")
    found.progress.ordered, project.paused = True, False
    return f"{project.name(found)} starts."


def _again(act: Act, phase: Phase, *, qa_only: bool) -> str:
    _require_idle(act, phase)
    act.project.restart(phase, ordered=True, qa_only=qa_only)
    act.project.paused = False
    act.project.log(text := f"{act.project.name(phase)} {'goes to QA again' if qa_only else 'is built again'}.")
    return text


@action()
def rerun_phase(act: Act, phase: str = "") -> str:
    """Run a phase's steps again, in fresh conversations, on your files as they are now."""
    found = _phase(act.project, phase)
    if found.status == "pending":
        return str(start_phase(act, phase))
    if found.status not in ("done", "skipped"):
        _require_idle(act, found)
        act.confirm(f"Start {act.project.name(found).lower()} over, without the work done on it so far?")
    return _again(act, found, qa_only=False)


@action()
def rerun_qa(act: Act, phase: str = "") -> str:
    """Have QA test a built phase again, on your files as they are now, and its failures fixed."""
    project = act.project
    if not phase and project.landings and not project.inbox:
        phase = project.landings[-1].phase
    found = _phase(project, phase)
    if stuck := next((item for item in project.inbox if (item.phase, item.trouble) == (found.id, "qa")), None):
        return str(resolve(act, "retry", stuck.id))
    if found.status != "done":
        raise Refused(f"{project.name(found)} is {found.status}, so there is nothing to test yet.")
    return _again(act, found, qa_only=True)


@action()
def skip_phase(act: Act, phase: str = "") -> str:
    """Leave a phase out. `rerun-phase` brings it back."""
    project, found = act.project, _phase(act.project, phase)
    if found.status == "done":
        raise Refused(f"{project.name(found)} is built. To take it out, use `rollback-phase`.")
    _require_idle(act, found)
    project.restart(found)
    found.status = "done" if project.landed(found) else "skipped"
    project.log(text := f"{project.name(found)} is skipped.")
    return text


@action()
def rollback_phase(act: Act, phase: str) -> str:
    """Take a phase and all after it out of your files. Your own edits stay, and a tag keeps what is discarded."""
    project, found = act.project, _phase(act.project, phase)
    if not project.landed(found):
        raise Refused(f"{project.name(found)} is not in your files, so there is nothing to roll back.")
    _require_idle(act, *project.phases)
    begun = [other.id for other in project.phases if other.status in (*RUNNING, "stuck")]
    names = dict.fromkeys([*(landing.phase for landing in project.since(found)), *begun])
    act.confirm(f"Roll back {', '.join(names)}? Your own edits stay, and git keeps what is discarded.")
    project.rollback = found.id
    project.count("rollback")
    return f"Rolling back {', '.join(names)}."


@action(slow=True, aside=True)
def review_phase(act: Act, phase: str = "") -> Done:
    """Show a built phase's files, diff, checks, QA result and manual test steps. With no `phase`, the latest."""
    project = act.project
    found = project.phase(phase or (project.landings[-1].phase if project.landings else "1"))
    seen, diff = review.of(project, found), asyncio.run(review.diff(act.store.root, project, found))
    with act.store.change() as changing:
        changing.phase(found.id).reviewed = True
    return Done(f"{seen.markdown}\n\n{diff}", {"review": asdict(seen) | {"diff": diff}})


@action()
def resolve(act: Act, option: str, id: str = "", text: str = "") -> str:
    """Decide on an escalation: retry, continue, skip, accept or pause. `text` is advice for the team."""
    project, option = act.project, option.lower().replace("_", "-").removesuffix("-step")
    item = next((item for item in project.inbox if id in ("", item.id)), None)
    if not item:
        raise Refused(f"There is no such escalation. Open now: {', '.join(i.id for i in project.inbox) or 'none'}.")
    if option not in item.options:
        raise Refused(f"'{option}' is no option for {item.id}. {suggest(option, item.options)}")
    if text:
        project.post(BoardMessage(key=f"{CUSTOMER}/{project.count('message')}", sender=CUSTOMER, to="all", text=text))
    project.paused = option == "pause"
    project.log(f"You chose to {option} for {project.name(project.phase(item.phase)).lower()}.")
    if option != "pause":
        project.inbox.remove(item)
        _decide(project, item, option)
    return "Paused. The escalation stays open." if project.paused else f"Resolved {item.id}: {option}."


def _decide(project: Project, item: Escalation, option: str) -> None:
    phase = project.phase(item.phase)
    progress = phase.progress
    if item.trouble == "rollback":
        project.rollback = phase.id if option == "retry" and project.landed(phase) else None
        project.count("rollback")
        return
    phase.status = "building"
    progress.resolved += 1
    if option == "accept":
        progress.waived += ["step", "checks", "qa"]
    elif option == "skip" and item.trouble == "step":
        progress.skipped += item.failed
    elif option == "skip":
        progress.waived.append(item.trouble)
    elif option == "retry" and item.trouble == "step":
        progress.retries |= dict.fromkeys(item.failed + item.blocked, progress.resolved)
    elif item.trouble == "qa" and progress.rounds:
        progress.rounds_from = len(progress.rounds) - (option == "continue")
        progress.rounds[-1].retest = option == "retry"
