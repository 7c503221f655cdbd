"""Checking a change to the plan, and making it."""

from pathlib import Path

from crew.config import documents
from crew.config.definitions.plans import parse_plan
from crew.config.fields import name_problem
from crew.config.load import Config
from crew.config.settings import Settings
from crew.config.syntax import dump_yaml
from crew.errors import Refused, suggest
from crew.workflows.project import docs, roles
from crew.workflows.project.schemas import DOCUMENTS, Change, PhasePlan
from crew.workflows.project.state import RUNNING, Phase, Project

MOST_PHASES = 50


def amend(root: Path, project: Project, change: Change) -> dict[str, str]:
    """Make the change in `project`, and return the documents to write. Refused gives every reason against it."""
    problems = [problem for hire in change.hires if (problem := roles.problem(hire))]
    problems += [f"'{name}' is not on the team." for name in change.dismiss if name not in project.team]
    team = project.team | {hire.name: hire for hire in change.hires}
    project.team = {name: hire for name, hire in team.items() if name not in change.dismiss}
    known = {*project.skills, *(suggestion.name for suggestion in project.suggestions)}
    project.suggestions += [suggestion for suggestion in change.skills if suggestion.name not in known]
    ids = [plan.id for plan in change.phases]
    problems += [f"The phase id '{name}' is repeated." for name in ids if ids.count(name) > 1]
    problems += [problem for name in change.remove_phases if (problem := _remove(project, name))]
    problems += [problem for plan in change.phases if (problem := _place(project, plan))]
    if not 0 < len(project.phases) <= MOST_PHASES:
        problems.append(f"A plan has 1 to {MOST_PHASES} phases.")
    if not problems:
        problems += [problem for phase in project.phases if (problem := _problem(root, project, phase))]
    if problems:
        raise documents.refusal(problems)
    return _texts(root, change) | {docs.PLAN: markdown(project)}


def _remove(project: Project, name: str) -> str | None:
    phase = next((phase for phase in project.phases if phase.id == name), None)
    if not phase:
        return f"There is no phase '{name}' to remove. {suggest(name, [phase.id for phase in project.phases])}"
    if phase.status in RUNNING or project.landed(phase):
        return f"Phase '{name}' is built or being built, so it cannot be removed. Add a phase that changes its result."
    project.restart(phase)
    project.phases.remove(phase)
    return None


def _place(project: Project, plan: PhasePlan) -> str | None:
    if problem := name_problem(plan.id) or (plan.id.isdigit() and f"Give phase '{plan.id}' a word as its id."):
        return problem
    after, plan = plan.after, plan.model_copy(update={"after": None})
    phase = next((phase for phase in project.phases if phase.id == plan.id), None)
    if phase is None:
        project.phases.append(phase := Phase(plan=plan))
        project.restart(phase)
    elif phase.status in (*RUNNING, "done"):
        if plan.steps != phase.plan.steps or (phase.status != "done" and plan != phase.plan):
            return f"Phase '{plan.id}' is built or being built, so its steps cannot change. Add a phase with a new id."
    elif plan != phase.plan:
        project.restart(phase)
    phase.plan = plan
    if after:
        others = [other.id for other in project.phases if other is not phase]
        if after not in others:
            return f"Phase '{plan.id}' is to follow '{after}', which is not in the plan. {suggest(after, others)}"
        project.phases.remove(phase)
        project.phases.insert(others.index(after) + 1, phase)
    return None


def _problem(root: Path, project: Project, phase: Phase) -> str | None:
    if phase.status in ("done", "skipped"):
        return None
    if not phase.plan.checks:
        return f"Phase '{phase.id}' has no checks. Give the commands that prove it."
    team = Config(root, Settings(), {name: roles.agent(hire) for name, hire in project.team.items()})
    try:
        parse_plan({"tasks": [step.model_dump() for step in phase.plan.steps]}, team)
    except Refused as error:
        return f"Phase '{phase.id}': {str(error).replace('tasks[', 'steps[')}"
    return None


def rewritten(change: Change) -> dict[str, str]:
    """The documents that the change replaces whole."""
    texts = {f"{name}.md": text for name in DOCUMENTS if (text := getattr(change, name))}
    return texts | ({docs.RUN: dump_yaml(change.run.model_dump(exclude_defaults=True))} if change.run else {})


def _texts(root: Path, change: Change) -> dict[str, str]:
    texts, notes = rewritten(change), docs.read(root, docs.NOTES)
    if change.note and change.note.strip() not in notes:
        texts[docs.NOTES] = f"{notes}\n- {change.note.strip()}"
    return texts


def describe(plan: PhasePlan) -> str:
    lines = [f"- Accepted when: {item}" for item in plan.acceptance]
    lines += [f"- Check: `{command}`" for command in plan.checks]
    lines += [f"- Set-up: `{command}`" for command in plan.setup]
    for step in plan.steps:
        after = f", after {', '.join(step.depends_on)}" if step.depends_on else ""
        lines += ["", f"### {step.id} ({step.agent}{after})", "", step.prompt.strip()]
        facts = [f"Files: {', '.join(step.files)}."] * bool(step.files) + [f"Verify: `{step.verify}`"] * bool(
            step.verify
        )
        lines += ["", " ".join(facts)] if facts else []
    return "\n".join(lines)


def markdown(project: Project) -> str:
    team = [
        f"- **{name}**: {roles.agent(hire).description} {hire.prompt}".strip() for name, hire in project.team.items()
    ]
    phases = [f"## {phase.plan.title} ({phase.id})\n\n{describe(phase.plan)}" for phase in project.phases]
    intro = "crew writes this file and never reads it. To change the plan, ask the CTO."
    return "\n\n".join(["# Plan", intro, "## Team", "\n".join(team), *phases])
