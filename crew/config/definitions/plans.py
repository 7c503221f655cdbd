"""Plan files."""

import os
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from crew.config import documents
from crew.config.documents import Document
from crew.config.fields import Command, Filled, Keys, Models, Name, Paths, Section, Word, Words, listed, name_problem
from crew.config.load import Config
from crew.config.references import routing_problems
from crew.config.settings import Checks
from crew.errors import Refused, suggest
from crew.text import clip

MAX_TASKS = 10_000


class Task(Section):
    id: Word
    """A short name that is unique in the plan."""
    prompt: Filled
    """What to do. The agent sees only this, the user's request and its dependencies' results."""
    agent: Name = "cadet"
    """Who does it."""
    depends_on: Words = []
    """The tasks whose results and changes it needs."""
    model: Models = []
    """Its model or fallback chain. Comes before `category` and the agent's own."""
    category: Name | None = None
    """The kind of work, which picks the model."""
    files: Paths = []
    """What it expects to change. Tasks that name the same file do not run together."""
    writes: bool | None = None
    """True: changing nothing is a failure. False: read-only. Unset: as its agent may."""
    verify: Annotated[Command | None, BeforeValidator(lambda value: None if value == "" else value)] = None
    """A shell command that must pass before its change is merged."""


class Plan(Section):
    plan_id: Word | None = None
    """The name under which it is saved."""
    checks: Checks = []
    """Checks to add to the configured ones."""
    tasks: Annotated[list[Task], BeforeValidator(listed)]
    """The work. Tasks run at once unless `depends_on` or `files` orders them."""


def _cycles(tasks: list[Task]) -> list[list[str]]:
    """One cycle from each group of tasks that wait for one another, from its first task in the plan and back to it."""
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError:
        import networkx as nx

        position = {task.id: index for index, task in enumerate(tasks)}
        graph: nx.DiGraph[str] = nx.DiGraph([(task.id, other) for task in tasks for other in task.depends_on])
        found = []
        for group in nx.strongly_connected_components(graph):
            first = min(group, key=lambda name: position.get(name, 0))
            if last := next((name for name in graph.predecessors(first) if name in group), None):
                found.append([*nx.shortest_path(graph, first, last), first])
        return sorted(found)
    return []


class _Checker:
    """Collects all that is wrong with one plan."""

    def __init__(self, document: Document, config: Config) -> None:
        self.document = document
        self.config = config
        self.problems: list[str] = []
        self.ids: dict[str, str] = {}

    def report(self, keys: Keys, message: str | None) -> None:
        if message:
            self.problems.append(self.document.problem(keys, message))

    def plan(self) -> Plan:
        plan = self.document.to(Plan)
        if not 0 < len(plan.tasks) <= MAX_TASKS:
            message = f"A plan has 1 to {MAX_TASKS:,} tasks, each with an `id` and a `prompt`."
            raise Refused(self.document.problem(("tasks",), f"There are {len(plan.tasks):,}. {message}"))
        self.report(("plan_id",), plan.plan_id and name_problem(plan.plan_id))
        for index, task in enumerate(plan.tasks):
            self.report(("tasks", index, "id"), name_problem(task.id))
            if task.id.lower() in self.ids:
                self.report(("tasks", index, "id"), f"The id '{task.id}' is repeated. Give each task its own.")
            self.ids.setdefault(task.id.lower(), task.id)
        tasks = [self.task(task, ("tasks", index)) for index, task in enumerate(plan.tasks)]
        position = {task.id: index for index, task in enumerate(tasks)}
        for cycle in _cycles(tasks):
            message = f"There is a cycle: {clip(' -> '.join(cycle), 600)}. Remove one of these dependencies."
            self.report(("tasks", position[cycle[0]], "depends_on"), message)
        if self.problems:
            raise documents.refusal(self.problems)
        return plan.model_copy(update={"tasks": tasks})

    def task(self, task: Task, at: Keys) -> Task:
        """The task with its names as crew spells them."""
        for keys, message in routing_problems(self.config.settings, at, task.model, task.category):
            self.report(keys, message)
        needs = [self.dependency(task, name, (*at, "depends_on", n)) for n, name in enumerate(task.depends_on)]
        files = [self.file(name, (*at, "files", n)) for n, name in enumerate(task.files)]
        update = {"depends_on": list(dict.fromkeys(needs)), "files": list(dict.fromkeys(files))}
        return task.model_copy(update={"agent": self.agent(task, at), **update})

    def agent(self, task: Task, at: Keys) -> str:
        try:
            agent = self.config.agent(task.agent)
        except Refused as error:
            self.report((*at, "agent"), str(error))
            return task.agent
        if task.writes and not agent.writes:
            message = f"Task '{task.id}' must write, but {agent.name} is read-only. Give it to an agent that writes."
            self.report((*at, "writes"), message)
        return agent.name

    def dependency(self, task: Task, name: str, at: Keys) -> str:
        if found := self.ids.get(name.lower()):
            return found
        # Looking for a near name is slow, and only the first problems are shown.
        others = (other for other in self.ids.values() if other != task.id)
        hint = suggest(name, others) if len(self.problems) < documents.MAX_PROBLEMS else ""
        self.report(at, f"Task '{task.id}' depends on '{name}', which is not in the plan. {hint}")
        return name

    def file(self, name: str, at: Keys) -> str:
        path = os.path.relpath(self.config.root / name.replace("\\", "/"), self.config.root)
        if path.partition("/")[0] == "..":
            self.report(at, f"'{name}' is outside the project. Write a path relative to its top.")
        return path


def load_plan(path: Path, config: Config) -> Plan:
    return _Checker(documents.read(path), config).plan()


def parse_plan(data: Any, config: Config) -> Plan:
    """A plan from a model or the journal. Refused gives every reason."""
    return _Checker(Document(data), config).plan()


def dump_plan(plan: Plan) -> str:
    from crew.config.syntax import dump_yaml

    data = plan.model_dump(mode="json", exclude_defaults=True)
    if "checks" in data:
        data["checks"] = [check if len(check) > 1 else check["run"] for check in data["checks"]]
    return dump_yaml(data)
