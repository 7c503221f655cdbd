"""A project's status as plain text."""

import textwrap

from crew.journal import display
from crew.text import clip, headline
from crew.workflows.project.overview import Overview


def status_text(view: Overview) -> str:
    project, (status, reason, then) = view.project, view.ending
    head = [project.title or "Project", f"stage: {project.stage}", status, display.spend(view.run.usage)]
    said = [f"{line.sender.upper()}: {line.text}\n{line.diff}" for line in view.latest]
    facts = {
        "Covered": ", ".join(project.covered) if project.stage == "interview" else "",
        "Read": view.to_read,
        "Team": ", ".join(project.team),
        "Skills": ", ".join([*project.skills, *(f"{each.name} (suggested)" for each in project.suggestions)]),
        "Branch": project.branch if project.landings else "",
        "Budget": view.budget,
        "App": f"running {view.app.url or ''}" if view.app.running else "",
    }
    lines = [f"  {name:<8} {text}" for name, text in facts.items() if text]
    lines += [f"  Lesson   {lesson}" for lesson in project.lessons]
    lines += [f"  Message  {m.sender}: {headline(m.text, 200)}" for m in project.board if m.to == "customer"][-5:]
    lines += [f"  Warning  {warning}" for warning in view.run.warnings]
    ending = [reason, then and f"Next: crew project action {then}", view.run.answer if status == "done" else None]
    parts = [" · ".join(head), *(said if view.in_talks else []), _phases(view), "\n".join(lines), _inbox(view)]
    return "\n\n".join(part.rstrip() for part in [*parts, "\n".join(filter(None, ending))] if part)


def _phases(view: Overview) -> str:
    project, lines = view.project, []
    width = max((len(phase.id) for phase in project.phases), default=0)
    for number, phase in enumerate(project.phases, 1):
        steps = view.steps(phase)[: len(phase.plan.steps)]
        count = f"{sum(status == 'done' for _, _, status in steps)}/{len(steps)}"
        manual = " (starts when you say)" * (phase.status == "pending" and not project.autoruns(phase))
        lines.append(f"  {number:>2} {phase.id:<{width}}  {phase.status:<8} {count:>5}  {phase.plan.title}{manual}")
    return "\n".join(lines)


def _inbox(view: Overview) -> str:
    lines = ["Inbox"] if view.inbox else []
    for item in view.inbox:
        options = " / ".join(item.options) + " / or your own words" * (item.kind == "card")
        more = "\n".join(filter(None, [clip(item.detail, 4000), options.removeprefix(" / or ")]))
        lines.append(f"  {item.id}  " + textwrap.indent(f"{item.text}\n{more}", " " * 6).strip())
    return "\n".join(lines)
