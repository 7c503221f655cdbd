"""The team: role templates, and the agents that are made from them."""

from functools import cache
from pathlib import Path
from typing import Any

from crew import paths
from crew.config import documents, layers, trust
from crew.config.definitions.agents import Agent
from crew.config.fields import name_problem
from crew.config.settings import AgentFile
from crew.config.syntax import dump_yaml
from crew.errors import suggest
from crew.workflows.project.schemas import Hire
from crew.workflows.project.state import CUSTOMER, Project

HEADS = ("ceo", "cto", "qa")
EXISTING = "existing"
"""In place of a template: the user has an agent of that name, which joins as it is."""

WAY_OF_WORKING = """\
You are given one step of a planned project. Read the code that it touches and the project's documents in .crew/project
first, and follow the conventions and contracts exactly: teammates are building against them right now. Decide small
open points yourself. Build the whole step, wired into the real entry point, with no stubs, and nothing beyond it.

Write tests of behaviour that would fail without your change, and run them and the step's verify command. crew then runs
the checks and sends back any failure or conflict. Fix the cause; never delete, skip or weaken a test. crew commits and
merges, so never commit, stash or switch branch, and leave .crew alone. Remove scratch files.

A reply without tool calls ends your step, and is all that later steps learn from you. Say what now works, the public
names that you added, what you ran, and what you assumed. If something is not done, say that first."""


@cache
def templates() -> dict[str, AgentFile]:
    files = layers.in_folder("agents", paths.builtin("agents") / "roles")
    return {name: documents.read(path).to(AgentFile) for name, path in files.items()}


@cache
def _tools() -> list[str]:
    return documents.read(paths.builtin("agents") / "craftsman.yaml").to(AgentFile).tools


def problem(hire: Hire) -> str | None:
    if hire.name in (*HEADS, CUSTOMER, "all", "crew", "captain"):
        return f"'{hire.name}' cannot be hired. Choose another name."
    if hire.template and hire.template not in (*templates(), EXISTING):
        return f"There is no template '{hire.template}'. {suggest(hire.template, templates())}"
    if not hire.template and hire.name not in templates() and not (hire.prompt.strip() and hire.description.strip()):
        return f"'{hire.name}' needs a template, or a description and a prompt."
    return name_problem(hire.name)


def _fields(hire: Hire) -> dict[str, Any]:
    template = templates().get(hire.template or hire.name) or AgentFile(category="deep")
    parts = [
        f"You are {hire.name.title()}, a member of a small software team.",
        template.prompt,
        hire.prompt,
        WAY_OF_WORKING,
    ]
    return {
        "name": hire.name,
        "description": hire.description.strip() or template.description or "One of your own agents",
        "category": template.category,
        "listed": False,
        "writes": True,
        "tools": _tools(),
        "prompt": "\n\n".join(part.strip() for part in parts if part.strip()) + "\n",
    }


def agent(hire: Hire) -> Agent:
    return Agent.model_construct(**_fields(hire))


def files(project: Project) -> dict[str, str]:
    """The agent file of each member that crew made, by its path in .crew."""
    made = (hire for hire in project.team.values() if hire.template != EXISTING)
    return {f"agents/{hire.name}.yaml": dump_yaml(_fields(hire)) for hire in made}


def write_files(root: Path, project: Project, before: dict[str, str]) -> None:
    """`before` are the files as crew last wrote them. One that the user has edited since stays."""
    for name, text in files(project).items():
        file = root / ".crew" / name
        if not file.exists() or (text != before.get(name) and documents.read_text(file) in (text, before.get(name))):
            trust.write_trusted(root, name, text)
        elif text != before.get(name):
            project.log(f".crew/{name} has edits of yours, so it was not rewritten.")
