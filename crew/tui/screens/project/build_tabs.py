"""The tabs of the build: the plan's board, the review of each phase, and the running product."""

from functools import partial

from crew.journal.display import plural
from crew.journal.state import TaskState
from crew.text import escape_unprintable
from crew.tui.screens.project.chat_tabs import APPROVE_PLAN, TO_CTO
from crew.tui.screens.project.rows import WHOLE, Row, TabData, Trigger, markdown, only
from crew.tui.transcript.entries import Log, note, rule
from crew.workflows.project import docs, review
from crew.workflows.project.schemas import Step
from crew.workflows.project.state import RUNNING, Phase, Project

MARKS = {"stuck": "waiting"} | dict.fromkeys(RUNNING, "running")
RUN_APP = Trigger("Run app", "app-start", then="App")


def _buttons(data: TabData, phase: Phase) -> list[Trigger]:
    project, on = data.view.project, {"phase": phase.id}
    auto = project.autoruns(phase)
    switch = Trigger(f"Auto-run: {'on' if auto else 'off'}", "set-autorun", on | {"value": not auto})
    if project.stage == "plan":
        return [APPROVE_PLAN, switch] * (project.unanswered("cto") is None)
    skip, rerun = Trigger("Skip", "skip-phase", on), Trigger("Rebuild", "rerun-phase", on)
    if phase.status in RUNNING and data.view.run.status == "running":
        return [Trigger("Watch the agents", ":watch"), Trigger("Pause", "pause"), Trigger("Stop", "stop")]
    return {
        "pending": [*[Trigger("Start", "start-phase", on)] * (phase is project.current), switch, skip],
        "done": [Trigger("Review", ":review", on), Trigger("Rerun QA", "rerun-qa", on), rerun, _roll_back(phase)],
        "skipped": [Trigger("Build it", "rerun-phase", on)],
    }.get(phase.status, [rerun, skip])


def _roll_back(phase: Phase) -> Trigger:
    return Trigger("Roll back", "rollback-phase", {"phase": phase.id})


def _commands(log: Log, title: str, commands: list[str]) -> None:
    if commands:
        log.add(rule(title)).write(escape_unprintable("\n".join(commands)), "bash")


def _phase(data: TabData, phase: Phase) -> Log:
    plan, log = phase.plan, Log(WHOLE)
    if plan.acceptance:
        log.add(rule("accepted when")).say("\n".join(f"- {item}" for item in plan.acceptance))
    _commands(log, "checks", plan.checks)
    _commands(log, "set-up", plan.setup)
    for number, each in enumerate(phase.progress.rounds, 1):
        verdict = each.verdict
        log.add(rule(f"QA, round {number}"), note(verdict.summary, "failed" if verdict.failures else "done"))
        log.add(*(note(f"{failure.owner}: {failure.text}", joined=True) for failure in verdict.failures))
    log.add(rule(plural(len(plan.steps), "step")))
    for step in plan.steps:
        log.add().say(f"**{step.id}** ({_who(step)}): {step.prompt}")
    return log


def _who(step: Step) -> str:
    return step.agent + (f", after {', '.join(step.depends_on)}" if step.depends_on else "")


def _step(step: Step | None, task: TaskState | None) -> Log:
    log = Log(WHOLE).add(note(_who(step) if step else task.agent if task else ""))
    log.say(step.prompt if step else task.prompt if task else "")
    _commands(log, "verified by", [step.verify] if step and step.verify else [])
    if task and task.result:
        log.add(rule("report")).say(task.result)
    if task and task.error:
        log.add(rule("why it failed")).write(task.error)
    return log.add(rule("files")).write("\n".join(task.files)) if task and task.files else log


def board(data: TabData) -> list[Row]:
    view, project, rows = data.view, data.view.project, []
    if not project.phases:
        return only("The CTO is planning." if project.stage == "plan" else "The plan follows the specification.")
    for number, phase in enumerate(project.phases, 1):
        buttons, steps = _buttons(data, phase), {step.id: step for step in phase.plan.steps}
        typing = TO_CTO if project.stage == "plan" else _changing(phase)
        status, text = MARKS.get(phase.status, phase.status), partial(_phase, data, phase)
        if status == "running" and view.run.status != "running":
            status = "stopped"
        label, wanted = f"{number} {phase.plan.title}", phase is project.current
        rows.append(Row(phase.id, label, text, buttons, typing, status, wanted=wanted))
        tasks = view.tasks(phase)
        for name, agent, status in view.steps(phase):
            task = tasks.get(f"steps/{phase.step_name('steps', name)}") if name in steps else view.run.tasks[name]
            text = partial(_step, steps.get(name), task)
            rows.append(Row(f"{phase.id}/{name}", name, text, buttons, typing, status, agent, nested=True))
    return rows


def _changing(phase: Phase) -> Trigger:
    return Trigger("Report a fault, or ask for a change", "change-request", {"phase": phase.id}, then="CTO")


def _review(project: Project, phase: Phase) -> Row:
    on = {"phase": phase.id}
    buttons = [
        Trigger("See the diff", ":diff", on),
        RUN_APP,
        Trigger("Rerun QA", "rerun-qa", on, then="Plan"),
        _roll_back(phase),
    ]
    return Row(
        phase.id,
        f"{project.phases.index(phase) + 1} {phase.plan.title}",
        lambda: markdown(review.of(project, phase).markdown.partition("\n\n")[2]),
        buttons,
        _changing(phase),
        "done",
        "" if phase.reviewed else "new",
        wanted=phase.id == project.landings[-1].phase,
    )


def reviews(data: TabData) -> list[Row]:
    project = data.view.project
    return [_review(project, phase) for phase in project.phases if project.landed(phase)] or only(
        "No phase is built yet."
    )


def product(data: TabData) -> list[Row]:
    app, file = data.view.app, docs.read(data.config.root, docs.RUN)
    if not file:
        return only("The CTO writes the run file with the plan.")

    def text() -> Log:
        log = Log().add(rule(f"{docs.FOLDER}/{docs.RUN}")).write(escape_unprintable(file), "yaml")
        if app.log:
            log.add(rule("log")).write(app.log)
        where = f" at {app.url}" if app.url else ""
        return log.add(note(f"Running{where}", "running") if app.running else note("Not running."))

    return [Row("app", "", text, [Trigger("Stop app", "app-stop") if app.running else RUN_APP], follow=True)]
