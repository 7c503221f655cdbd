"""The CTO's side: mapping the code, planning, editing the plan in review, and proposing change orders."""

from dataclasses import replace
from functools import partial
from typing import Any

from crew.engine.agents.ask import adviser, ask_agent
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.engine.verify.checks import configured
from crew.errors import CrewError, Refused
from crew.skills.sources import CATALOG
from crew.text import bullets, clip, mask, sections
from crew.workflows.project import board, docs, planning, retrospective, roles
from crew.workflows.project.schemas import DOCUMENTS, Change, Hire
from crew.workflows.project.state import ANSWERED, Line, Order, Project
from crew.workflows.project.store import Store

MAP = """\
This folder holds a codebase that the team will build on. Map it before you plan, and reply with the map in Markdown:
what it does, its stack, its folders and entry points, how data is stored, its conventions, the exact commands that
install, test and start it, and what is fragile. Give paths. State only what you saw."""
PLAN = """\
Plan this project, and hand everything in with one call of `edit_plan`: the four documents, `run`, the hires and the
phases."""
REVIEW = "The customer is reviewing the plan. Make what they ask for with `edit_plan`, or just answer."
ORDERS = """\
The plan is approved, so only the customer can change it. Answer with `propose_changes`: a fix phase with a new id, a
change to phases that are not begun, a hire or a note. If nothing needs to change, just answer."""


def the_cto(run: Run) -> Job:
    return adviser(run, "cto", "cto", "cto", "Design and plan the project")


async def answer(run: Run, store: Store) -> None:
    project = store.read()
    number = project.unanswered("cto")
    assert number is not None
    line = project.chats["cto"][number]
    tool = "propose_changes" if line.due == "orders" else "edit_plan"
    if line.due != "orders":
        run.phase("plan")
    prompt = await _first_prompt(run, store) if line.due == "plan" else _later_prompt(store, project, line)
    for attempt in range(run.settings.max_attempts):
        turn = f"{number}.{run.state.failures}.{attempt}" if attempt else str(number)
        work = await ask_agent(run, replace(the_cto(run), tools=[tool]), turn, prompt)
        try:
            with store.change() as project:
                _take(run, store, project, number, work.text, work.submitted)
            return
        except Refused as error:
            problem = str(error)
        prompt = f"Nothing was changed.\n{problem}\n\nPut that right, and call `{tool}` again with all of it."
    if line.due == "plan":
        raise CrewError(f"The CTO's plan cannot run. {problem}\n`crew project action resume` lets it try again.")
    with store.change() as project:
        _take(run, store, project, number, f"I could not make a valid change, so nothing changed. {problem}", None)


def _take(run: Run, store: Store, project: Project, number: int, said: str, handed: dict[str, Any] | None) -> None:
    chat, due = project.chats["cto"], project.chats["cto"][number].due
    changes = [_with_own_agents(run, project, Change(**change)) for change in (handed or {}).get("changes", [])]
    if due == "plan" and (missing := [n for n in (*DOCUMENTS, "run") if not (changes and getattr(changes[0], n))]):
        raise Refused(f"crew reads only `edit_plan`, and has not been given: {', '.join(missing)}.")
    chat[number].due = None
    if not changes:
        chat.append(Line(sender="cto", text=mask(said)))
        project.log(ANSWERED + mask(said))
    for change in changes:
        texts = planning.amend(store.root, project.model_copy(deep=True) if due == "orders" else project, change)
        diff, summary = docs.diff(store.root, texts), mask(change.summary)
        if due == "orders":
            replaces = {name: docs.read(store.root, name) for name in planning.rewritten(change)}
            project.orders.append(Order(id=f"o{project.count('order')}", change=change, diff=diff, replaces=replaces))
            summary = f"Change order {project.orders[-1].id}: {summary}"
        else:
            diff = "" if due == "plan" and not docs.read(store.root, "architecture.md") else diff
            docs.write(store.root, texts)
        chat.append(Line(sender="cto", text=summary, diff=diff))
        project.log(f"The CTO {'proposed' if due == 'orders' else 'planned'}: {summary}")


def _with_own_agents(run: Run, project: Project, change: Change) -> Change:
    """A hire that has the name of an agent that the user has already is that agent."""
    hires = []
    for hire in change.hires:
        member = project.team.get(hire.name)
        theirs = member.template == roles.EXISTING if member else hire.name in run.config.agents
        if hire.name in run.config.disabled_agents or (theirs and not run.config.agent(hire.name).writes):
            raise Refused(f"The name '{hire.name}' is taken by an agent that cannot build. Hire under another name.")
        if hire.template == roles.EXISTING and not theirs:
            raise Refused(f"There is no agent '{hire.name}' yet. Give it a template, or a description and a prompt.")
        hires.append(Hire(name=hire.name, template=roles.EXISTING) if theirs else hire)
    if unknown := {skill.name for skill in change.skills} - _skills(run).keys():
        raise Refused(f"There is no skill {', '.join(sorted(unknown))}. Suggest only those that were listed.")
    return change.model_copy(update={"hires": hires})


def _skills(run: Run) -> dict[str, str]:
    offered = {name: skill.description for name, skill in run.config.skills.active.items() if skill.offered}
    return {name: description for name, (_, description) in CATALOG.items()} | offered


async def _first_prompt(run: Run, store: Store) -> str:
    spec = sections(specification=docs.read(store.root, docs.SPEC))
    mapped = await run.step("project/has-code", partial(_has_code, run))
    if mapped:
        work = await ask_agent(run, the_cto(run), "map", f"{MAP}\n\n{spec}")
        docs.write(store.root, {"codebase.md": work.text})
    facts = sections(
        role_templates=bullets([f"{name}: {role.description}" for name, role in roles.templates().items()]),
        skills=bullets([f"{name}: {clip(text, 200)}" for name, text in _skills(run).items()]),
        checks_that_run_in_every_phase=bullets([check.run for check in configured(run)]),
        lessons_from_earlier_projects=bullets(retrospective.recalled(run)),
    )
    return f"{PLAN}\n\n{facts}" if mapped else f"{PLAN} The folder holds no code yet.\n\n{spec}\n\n{facts}"


async def _has_code(run: Run) -> bool:
    files = await run.repo.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return any(name and not name.startswith((".crew/", ".gitignore")) for name in files.split("\0"))


def _later_prompt(store: Store, project: Project, line: Line) -> str:
    if line.due != "orders":
        return f"{REVIEW}\n\n{sections(the_customer_says=line.text)}"
    return f"{ORDERS} The documents and the plan are in {docs.FOLDER}.\n\n" + sections(
        the_customer_says=line.text,
        phases=bullets([f"{phase.id}: {phase.status}" for phase in project.phases]),
        your_earlier_orders=bullets([f"{order.id}: {order.status}" for order in project.orders]),
        escalations=bullets([f"{item.phase}: {item.text}" for item in project.inbox]),
        message_board=bullets([board.shown(message) for message in project.board[-board.RECENT :]]),
    )
