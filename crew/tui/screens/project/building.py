"""The tabs of the build: the plan's board, the review of each phase, and the running product."""

from functools import partial

from crew.journal.display import plural
from crew.journal.state import TaskState
from crew.tui.screens.project.chats import APPROVE_PLAN, TO_CTO
from crew.tui.screens.project.rows import WHOLE, Do, Row, Scene, markdown, only
from crew.tui.theme import spelled_out
from crew.tui.transcript.entries import Log, note, rule
from crew.workflows.project import docs, review
from crew.workflows.project.schemas import Step
from crew.workflows.project.state import AT_WORK, Phase, Project

MARKS = {"stuck": "waiting"} | dict.fromkeys(AT_WORK, "running")
RUN_APP = Do("Run app", "app-start", then="App")


def _buttons(scene: Scene, phase: Phase) -> list[Do]:
    project, on = scene.view.project, {"phase": phase.id}
    auto = project.autoruns(phase)
    switch = Do(f"Auto-run: {'on' if auto else 'off'}", "set-autorun", on | {"value": not auto})
    if project.stage == "plan":
        return [APPROVE_PLAN, switch] * (project.unanswered("cto") is None)
    skip, rerun = Do("Skip", "skip-phase", on), Do("Rebuild", "rerun-phase", on)
    if phase.status in AT_WORK and scene.view.run.status == "running":
        return [Do("Watch the agents", ":watch"), Do("Pause", "pause"), Do("Stop", "stop")]
    return {
        "pending": [*[Do("Start", "start-phase", on)] * (phase is project.current), switch, skip],
        "done": [Do("Review", ":review", on), Do("Rerun QA", "rerun-qa", on), rerun, _roll_back(phase)],
        "skipped": [Do("Build it", "rerun-phase", on)],
    }.get(phase.status, [rerun, skip])


def _roll_back(phase: Phase) -> Do:
    return Do("Roll back", "rollback-phase", {"phase": phase.id})


def _commands(log: Log, title: str, commands: list[str]) -> None:
    if commands:
        log.add(rule(title)).write(spelled_out("\n".join(commands)), "bash")


def _phase(scene: Scene, phase: Phase) -> Log:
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


def board(scene: Scene) -> list[Row]:
    view, project, rows = scene.view, scene.view.project, []
    if not project.phases:
        return only("The CTO is planning." if project.stage == "plan" else "The plan follows the specification.")
    for number, phase in enumerate(project.phases, 1):
        buttons, steps = _buttons(scene, phase), {step.id: step for step in phase.plan.steps}
        typing = TO_CTO if project.stage == "plan" else _changing(phase)
        status, text = MARKS.get(phase.status, phase.status), partial(_phase, scene, phase)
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


def _changing(phase: Phase) -> Do:
    return Do("Report a fault, or ask for a change", "change-request", {"phase": phase.id}, then="CTO")


def _review(project: Project, phase: Phase) -> Row:
    on = {"phase": phase.id}
    buttons = [Do("See the diff", ":diff", on), RUN_APP, Do("Rerun QA", "rerun-qa", on, then="Plan"), _roll_back(phase)]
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


def reviews(scene: Scene) -> list[Row]:
    project = scene.view.project
    return [_review(project, phase) for phase in project.phases if project.landed(phase)] or only(
        "No phase is built yet."
    )


def product(scene: Scene) -> list[Row]:
    app, file = scene.view.app, docs.read(scene.config.root, docs.RUN)
    if not file:
        return only("The CTO writes the run file with the plan.")

    def text() -> Log:
        log = Log().add(rule(f"{docs.FOLDER}/{docs.RUN}")).write(spelled_out(file), "yaml")
        if app.log:
            log.add(rule("log")).write(app.log)
        where = f" at {app.url}" if app.url else ""
        return log.add(note(f"Running{where}", "running") if app.running else note("Not running."))

    return [Row("app", "", text, [Do("Stop app", "app-stop") if app.running else RUN_APP], follow=True)]
