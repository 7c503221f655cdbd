"""Giving the team skills, and running the product."""

from crew.errors import Refused, suggest
from crew.workflows.project import app, roles
from crew.workflows.project.actions.base import Act, Done, action


def _install(source: str) -> tuple[str, list[str]]:
    """Into the user's own folder, where no agent can change it."""
    from crew.skills.install import add

    folder, warnings = add(source)
    return folder.name, warnings


def _known_agents(act: Act, agents: list[str] | None) -> list[str]:
    known = [*act.project.team, *roles.HEADS]
    for name in agents or []:
        if name not in known:
            raise Refused(f"Nobody on the team is called '{name}'. {suggest(name, known)}")
    return agents or []


def _give(act: Act, name: str, agents: list[str], warnings: list[str]) -> str:
    with act.store.change() as project:
        project.skills[name] = agents
        project.suggestions = [suggestion for suggestion in project.suggestions if suggestion.name != name]
        project.log(text := f"{', '.join(agents) or 'The team'} got the skill {name}.")
    return " ".join([text, *warnings])


@action(slow=True, aside=True)
def skill_select(act: Act, id: str, agents: list[str] | None = None, value: bool = True) -> str:
    """Give a skill to `agents`, or to the whole team. One from the catalog is installed first."""
    from crew.skills.sources import CATALOG

    if not value:
        return str(skill_remove(act, id, agents))
    agents, skills = _known_agents(act, agents), act.store.config().skills
    fetch = id in CATALOG and id not in (*skills.active, *skills.off, *skills.broken)
    name, warnings = _install(id) if fetch else (skills.get(id).name, [])
    return _give(act, name, agents, warnings)


@action(slow=True, aside=True)
def skill_add_url(act: Act, url: str, agents: list[str] | None = None) -> str:
    """Install a skill from a git or GitHub address, and give it to `agents`, or to the whole team."""
    agents = _known_agents(act, agents)
    name, warnings = _install(url)
    return _give(act, name, agents, warnings)


@action(slow=True, aside=True)
def skill_accept_suggestions(act: Act) -> str:
    """Take every skill that the CTO suggests."""
    known = [*act.project.team, *roles.HEADS]
    said = [skill_select(act, s.name, [name for name in s.agents if name in known]) for s in act.project.suggestions]
    return "\n".join(map(str, said)) or "The CTO suggests no skills."


@action(slow=True, aside=True)
def skill_remove(act: Act, id: str, agents: list[str] | None = None) -> str:
    """Take a skill from `agents` or the whole team, or turn down a suggestion. It stays installed."""
    agents = _known_agents(act, agents)
    with act.store.change() as project:
        if id not in (known := [*project.skills, *(suggestion.name for suggestion in project.suggestions)]):
            raise Refused(f"The project has no skill '{id}'. {suggest(id, known)}")
        had = project.skills.pop(id, None)
        if agents and had is not None and (keep := [name for name in had or project.team if name not in agents]):
            project.skills[id] = keep
        project.suggestions = [suggestion for suggestion in project.suggestions if suggestion.name != id]
    return f"{id} is taken from {', '.join(agents) or 'the team'}."


@action(slow=True, aside=True)
def app_start(act: Act) -> Done:
    """Start the product in your folder, as .crew/project/run.yaml says. It runs on until `app-stop`."""
    started = app.start(act.store, act.confirm)
    text = (
        f"The app is running{f' at {started.url}' if started.url else ''}." if started.running else "The app has ended."
    )
    return Done(f"{text}\n{started.log}".strip())


@action(slow=True, aside=True)
def app_stop(act: Act) -> str:
    """Stop the product, and all that it started."""
    return "The app is stopped." if app.stop(act.store) else "The app is not running."
