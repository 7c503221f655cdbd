"""The settings and agents of a project's run: those that were loaded, with the project's own laid over them."""

from dataclasses import replace
from typing import Any

from crew.config import documents
from crew.config.documents import Document
from crew.config.fields import fold, keys_of
from crew.config.load import Config
from crew.config.merging import Merged, leaves
from crew.config.references import routing_problems, settings_problems
from crew.config.settings import ProjectSettings as Rules
from crew.config.settings import Settings
from crew.errors import Refused
from crew.workflows.project import roles
from crew.workflows.project.state import RUNNING, Project

CHANGEABLE = ("project", "budget", "limits", "max_parallel", "max_attempts", "model", "categories", "agents")
OF_AN_AGENT = ("model", "category", "effort")


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    merged = Merged()
    for layer in layers:
        merged.add(layer, Document(layer))
    return merged.data


def settings(base: Config, project: Project) -> Settings:
    return Settings.model_validate(_merged(base.settings.model_dump(exclude_unset=True), project.config))


def patch(base: Config, project: Project, given: dict[str, Any]) -> None:
    """Change the project's settings. A key of the `project` section may stand alone."""
    alone = {key: value for key, value in given.items() if fold(key) in keys_of(Rules)}
    given = _merged(
        {key: value for key, value in given.items() if key not in alone}, {"project": alone} if alone else {}
    )
    layer = Document(given, "patch").to(Settings).model_dump(exclude_unset=True)
    others = [key for key in layer if key not in CHANGEABLE]
    others += [
        f"agents.{n}.{key}" for n, fields in layer.get("agents", {}).items() for key in fields if key not in OF_AN_AGENT
    ]
    if others:
        raise Refused(f"Set {', '.join(others)} in a config file. A project can change: {', '.join(CHANGEABLE)}.")
    project.config = _merged(project.config, layer)
    config = configured(base, project)
    found = list(settings_problems(config.settings))
    for name in layer.get("agents", {}):
        agent = config.agent(name)
        found += routing_problems(config.settings, ("agents", name), agent.model, agent.category)
    if found:
        raise documents.refusal(Document(given, "patch").problem(*problem) for problem in found)
    project.rules = config.settings.project


def apply_flags(project: Project, flags: dict[str, Any]) -> None:
    """A flag that is new, such as a larger --budget, wins over an earlier patch."""
    old = dict(leaves(project.flags))
    for keys, value in leaves(flags):
        if old.get(keys) != value:
            section = project.config.get(str(keys[0]), {}) if len(keys) > 1 else project.config
            section.pop(str(keys[-1]), None)
    project.flags = flags


def configured(base: Config, project: Project) -> Config:
    """Nothing is read again, so no file that an agent wrote can come into force here."""
    base.add_skills(project.skills)
    hired = {name: roles.agent(hire) for name, hire in project.team.items() if name not in base.disabled_agents}
    agents = hired | dict(base.agents)
    for name, agent in agents.items():
        given = [skill for skill, to in project.skills.items() if name in (to or project.team)]
        update = project.config.get("agents", {}).get(name, {}) | {"skills": list(dict.fromkeys(agent.skills + given))}
        agents[name] = agent.model_copy(update=update)
    own = settings(base, project)
    if (phase := project.current) and phase.status in RUNNING:
        # The checks of earlier phases go on running, so their set-up does too.
        plans = [other.plan for other in project.phases if other.status == "done" or other is phase]
        setup = dict.fromkeys([*own.workspace.setup, *(command for plan in plans for command in plan.setup)])
        workspace = own.workspace.model_copy(update={"setup": list(setup)})
        own = own.model_copy(update={"workspace": workspace})
    return replace(base, settings=own, agents=agents)
