"""The tabs to look things up in and to set things in: documents and roles, skills, settings, activity and usage."""

from functools import partial, reduce
from itertools import groupby
from typing import Any

from crew.config.definitions.skills import read_skills
from crew.journal import display
from crew.journal.usage import tally
from crew.skills.sources import CATALOG
from crew.text import clock, headline
from crew.tui.screens.project.rows import WHOLE, Row, TabData, Trigger, markdown, only
from crew.tui.transcript.entries import Log, note, rule
from crew.workflows.project import docs, roles
from crew.workflows.project.state import Project

SWITCHES = {
    "approve_spec": ("Approve the spec", "the project waits until you approve the specification."),
    "approve_plan": ("Approve the plan", "the project waits until you approve the plan."),
    "auto_run": ("Auto-run", "each phase starts when the one before it is built."),
}
VALUES = {
    ("project", "qa_rounds"): ("QA rounds", "How often QA's failures go back to be fixed, before you are asked."),
    ("budget", "usd"): ("Budget, $", "The whole project stops at this spend."),
    ("budget", "tokens"): ("Budget, tokens", "The whole project stops at this many tokens."),
    ("max_parallel",): ("Agents at once", "It holds from the next phase."),
    ("max_attempts",): ("Attempts", "How often a step is tried, before you are asked."),
    ("model",): ("Model", "As provider/model, for each agent that has none of its own."),
}


def _document(data: TabData, name: str) -> Log:
    text = docs.read(data.config.root, name)
    return markdown(text) if name.endswith(".md") else Log().write(text, "yaml")


def _role(data: TabData, name: str) -> Row:
    agent = data.config.agent(name)
    facts = (
        f"Model: {', '.join(agent.model) or f'as for {agent.category}'}. Skills: {', '.join(agent.skills) or 'none'}."
    )

    def text() -> Log:
        return markdown(f"**{agent.description}**").add(note(facts, joined=True), rule("prompt")).say(agent.prompt)

    typing = Trigger(
        "Give it another model, as provider/model", "update-config", into=("patch", "agents", name, "model")
    )
    return Row(f"role/{name}", name, text, typing=typing, aside="role")


def documents(data: TabData) -> list[Row]:
    names = sorted(docs.listed(data.config.root), key=lambda name: name != docs.SPEC)
    members = [name for name in (*data.view.project.team, *roles.HEADS) if name in data.config.agents]
    return [*(Row(name, name, partial(_document, data, name)) for name in names), *map(partial(_role, data), members)]


def _skill(project: Project, name: str, about: str) -> Row:
    suggestion = next((each for each in project.suggestions if each.name == name), None)
    has, on = project.skills.get(name), {"id": name}
    buttons = [Trigger("Accept all", "skill-accept-suggestions")] * bool(suggestion)
    buttons += [Trigger("Give to all", "skill-select", on)] * (has != [])
    buttons += [Trigger("Give to…", "skill-select", on, ("agents",), f"To whom? {', '.join([*project.team, 'qa'])}")]
    buttons += [Trigger("Remove", "skill-remove", on)] * (has is not None or bool(suggestion))

    def text() -> Log:
        log = markdown(about)
        if suggestion:
            to = ", ".join(suggestion.agents) or "the team"
            log.add(note(f"The CTO suggests it for {to}: {suggestion.reason}", "waiting"))
        return log if has is None else log.add(note(f"Given to {', '.join(has) or 'the team'}.", "done"))

    status = "waiting" if suggestion else "pending" if has is None else "done"
    return Row(
        name, name, text, buttons, Trigger("Add a skill from a git address", "skill-add-url", into=("url",)), status
    )


def skills(data: TabData) -> list[Row]:
    project = data.view.project
    about = {name: f"{text}\n\nChoosing it downloads it." for name, (_, text) in CATALOG.items()}
    installed = read_skills(data.config.root, data.config.settings).active
    here = {name: skill.description for name, skill in installed.items() if skill.offered}
    names = dict.fromkeys([*(each.name for each in project.suggestions), *project.skills, *here, *about])
    return [_skill(project, name, (about | here).get(name, "")) for name in names]


def settings(data: TabData) -> list[Row]:
    rows = []
    for key, (label, about) in SWITCHES.items():
        on = getattr(data.view.project.rules, key)
        switch = Trigger(f"Turn {'off' if on else 'on'}", "update-config", {"patch": {key: not on}})
        shown = "on" if on else "off"
        text = partial(markdown, f"**{shown.capitalize()}.** When it is on, {about}")
        rows.append(Row(key, label, text, [switch], aside=shown))
    for keys, (label, about) in VALUES.items():
        value: Any = reduce(getattr, keys, data.config.settings)
        shown = (", ".join(value) or "detected") if isinstance(value, list) else f"{value:,.10g}"
        typing = Trigger("A new value, for this project", "update-config", into=("patch", *keys))
        text = partial(markdown, f"**{shown}**\n\n{about}")
        rows.append(Row(keys[-1], label, text, typing=typing, aside=headline(shown, 12)))
    return rows


def timeline(project: Project) -> Log:
    log = Log(WHOLE)
    for minute, events in groupby(project.timeline, lambda event: clock(event[0])):
        log.add(rule(minute)).say("\n".join(f"- {headline(text, 600)}" for _, text in events))
    return log


def _messages(project: Project) -> Log:
    log = Log(WHOLE)
    for each in project.board:
        log.add(rule(f"{each.sender} → {each.to}{' · bug' * each.bug} · {clock(each.at)}")).say(each.text)
    return log if project.board else log.add(note("Nobody has written yet."))


def _usage(data: TabData) -> Log:
    view, (total, groups) = data.view, tally(data.journal, data.view.run.id)
    log = markdown(f"**{display.spend(total)}**").add(note(f"The budget is {view.budget}.", joined=True))
    phases = {phase.id: used for phase in view.project.phases if (used := view.usage(phase)).tokens}
    for title, spent in {"phase": phases, "agent": groups["agent"], "model": groups["model"]}.items():
        lines = [f"{headline(n, 24):<24} {display.count(u.tokens):>7} {display.cost(u):>8}" for n, u in spent.items()]
        if lines:
            log.add(rule(f"by {title}")).write("\n".join(lines))
    return log


def activity(data: TabData) -> list[Row]:
    project = data.view.project
    writing = [Trigger(f"Write to {name}", "send-message", {"to": name}, asks=f"To {name}") for name in project.team]
    to_all, count = Trigger("Write to the whole team", "send-message"), str(len(project.board) or "")
    return [
        Row("timeline", "Timeline", partial(timeline, project), follow=True),
        Row("messages", "Messages", partial(_messages, project), writing, to_all, aside=count, follow=True),
        Row("usage", "Usage", partial(_usage, data), aside=display.count(data.view.run.usage.tokens)),
    ]


def no_project() -> list[Row]:
    text = (
        "This folder has no project. In one, a team interviews you, plans the product in phases, and builds and tests "
        "each. A folder without git becomes a repository."
    )
    return only(text, Trigger("Begin a project here", ":begin"))
