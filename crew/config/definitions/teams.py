"""Saved plans. The user's layer like agents do. Those that agents define stay in the state folder, out of the tree."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crew import paths
from crew.config import layers
from crew.config.definitions.plans import Plan, dump_plan, load_plan, parse_plan
from crew.config.load import Config
from crew.config.trust import write_atomically
from crew.errors import Refused, suggest
from crew.text import mask


@dataclass(frozen=True)
class Team:
    id: str
    path: Path
    source: str
    """project, user, or agent."""


def _drafts(config: Config) -> Path:
    return paths.project_state(config.root) / "teams"


def saved_teams(config: Config) -> dict[str, Team]:
    drafts = {name: Team(name, path, "agent") for name, path in layers.in_folder("teams", _drafts(config)).items()}
    own = {name: Team(name, path, layers.layer_of(path, "teams")) for name, path in config.files("teams").items()}
    return dict(sorted((drafts | own).items()))


def load_team(config: Config, name: str) -> Plan:
    teams = saved_teams(config)
    if not (team := teams.get(name.strip().lower())):
        raise Refused(f"There is no saved plan '{name}'. {suggest(name, teams)}")
    return load_plan(team.path, config).model_copy(update={"plan_id": team.id})


def find_plan(config: Config, name: str) -> Plan:
    """The plan in the file `name`, or the saved plan of that id."""
    path = Path(os.path.expanduser(name))
    like_a_file = path.suffix.lower() in (*layers.YAML, ".json") or os.sep in name
    if path.is_file() or (like_a_file and name.lower() not in saved_teams(config)):
        return load_plan(path, config)
    return load_team(config, name)


def define_team(config: Config, plan_id: str, tasks: Any, checks: Any = None) -> Plan:
    """Check and keep an agent's plan. It may replace another agent's, and never the user's."""
    plan = parse_plan({"plan_id": plan_id, "tasks": tasks, "checks": checks or []}, config)
    name = str(plan.plan_id).lower()
    if name in layers.find("teams", config.root):
        raise Refused(f"The user has a saved plan '{name}'. Run that one, or choose another plan_id.")
    write_atomically(_drafts(config) / f"{name}.yaml", dump_plan(without_secrets(plan)).encode())
    return plan


def without_secrets(plan: Plan) -> Plan:
    """As it may be stored. Its prompts would be masked on their way to a model in any case."""
    return plan.model_copy(update={"tasks": [t.model_copy(update={"prompt": mask(t.prompt)}) for t in plan.tasks]})


def as_data(plan: Plan) -> dict[str, Any]:
    """For the journal."""
    return without_secrets(plan).model_dump(mode="json", exclude_defaults=True)
