from pathlib import Path
from typing import Annotated, Any

import typer

from crew.cli import common, completion
from crew.cli.flags import Flags, with_flags
from crew.errors import Refused

app = typer.Typer(name="team", help="Save, look at and run plans.", no_args_is_help=True)

PlanName = Annotated[
    str,
    typer.Argument(metavar="FILE|ID", help="A plan file, or the id of a saved plan.", autocompletion=completion.plans),
]


@app.command()
def create(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A plan file.")],
    plan_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Default: its plan_id, or else the file's name.")
    ] = None,
    user: Annotated[bool, typer.Option("--user", help="Save it for all your projects, not in .crew/teams.")] = False,
    yes: common.Yes = False,
    as_json: common.Json = False,
) -> None:
    """Check a plan file, and save it to run by its id."""
    from crew import paths
    from crew.config import documents, layers, trust
    from crew.config.definitions.plans import load_plan
    from crew.config.fields import name_problem

    config = common.config(trust=True)  # nothing runs here
    plan, text = load_plan(file, config), documents.read_text(file)
    name = (plan_id or plan.plan_id or file.stem).lower()
    if problem := name_problem(name):
        raise Refused(f"{problem} Give one with --id.")
    folder = paths.config_home() / "teams" if user else config.root / ".crew/teams"
    old = layers.in_folder("teams", folder).get(name)
    if old and documents.read_bytes(old) != text.encode() and not old.samefile(file):
        common.confirm(f"{old} holds another plan. Replace it?", yes)
    path = old or folder / f"{name}{'.json' if file.suffix.lower() == '.json' else '.yaml'}"
    if user:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    else:
        trust.write_trusted(config.root, f"teams/{path.name}", text)
    if as_json:
        return common.show_json({"plan_id": name, "path": str(path), "tasks": len(plan.tasks)})
    return common.show(f"Saved {name} as {path}. Run it with: crew team run {name}")


@app.command()
@with_flags
def run(flags: Flags, name: PlanName) -> None:
    """Run a plan as it is written."""
    from crew.cli import work
    from crew.config.definitions.teams import find_plan
    from crew.workflows.requests import for_plan

    config, request = work.prepare(flags)
    work.start(flags, config, for_plan(request, find_plan(config, name), Path(name).name))


@app.command("list")
def list_(as_json: common.Json = False) -> None:
    """List the saved plans, and how each last ran."""
    from crew.config.definitions.teams import load_team, saved_teams
    from crew.journal.teams import executions

    config = common.config(trust=True)
    ran, listed = executions(common.journal()), list[dict[str, Any]]()
    for name, team in saved_teams(config).items():
        try:
            tasks, problem = len(load_team(config, name).tasks), None
        except Refused as error:
            tasks, problem = 0, str(error)
            common.tell(f"warning: {error}")
        last = {"run": ran[name].state.id, "status": ran[name].status} if name in ran else {"run": None, "status": None}
        facts = {"plan_id": name, "source": team.source, "path": str(team.path), "tasks": tasks, "problem": problem}
        listed.append(facts | last)
    rows = [
        [t["plan_id"], t["source"], str(t["tasks"] or "invalid"), t["status"] or "never run", t["run"] or ""]
        for t in listed
    ]
    empty = "There are no saved plans. Save one with: crew team create FILE"
    common.show_list(as_json, listed, ("plan", "from", "tasks", "last run", "run"), rows, empty)


@app.command()
def show(
    name: PlanName,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    as_json: common.Json = False,
) -> None:
    """Draw a plan's graph."""
    from crew.cli.output import graph
    from crew.config.definitions.teams import find_plan
    from crew.text import headline

    plan = find_plan(common.config(trust=True), name)
    if as_json:
        return common.show_json(plan.model_dump(mode="json"))
    if mermaid:
        return common.show(graph.mermaid(plan.tasks))
    checks = [f"check: {headline(check.run, 1000)}" for check in plan.checks]
    checks += [f"verify {task.id}: {headline(task.verify, 1000)}" for task in plan.tasks if task.verify]
    return common.show("\n\n".join(filter(None, [graph.graph(plan.tasks), "\n".join(checks)])))


@app.command()
def status(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="Default: every plan that has run.", autocompletion=completion.plans),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Show the status of a plan's last run, task by task."""
    from crew.cli.output import summary
    from crew.config.definitions.teams import load_team
    from crew.journal.teams import executions

    ran = list(executions(common.journal(), name).values())
    if not name:
        data = [execution.report() for execution in ran]
        rows = [[execution.plan_id, execution.status, execution.progress, execution.state.id] for execution in ran]
        return common.show_list(as_json, data, ("plan", "status", "tasks", "run"), rows, "No plan has run.")
    if not ran:
        plan = load_team(common.config(trust=True), name)
        if as_json:
            tasks = [{"id": task.id, "agent": task.agent, "status": "pending"} for task in plan.tasks]
            return common.show_json({"plan_id": plan.plan_id, "run": None, "status": None, "tasks": tasks})
        return common.show(f"{plan.plan_id} has never run. Start it with: crew team run {plan.plan_id}")
    (execution,) = ran
    if as_json:
        return common.show_json(execution.report())
    common.show(f"{execution.plan_id}: {execution.status} in run {execution.state.id}\n")
    common.show_table(summary.TASK_HEADER, map(summary.task_row, execution.tasks.values()))
    return common.show(f"\n{execution.reason}") if execution.reason else None
