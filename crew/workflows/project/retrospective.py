"""The end of a project: what it taught, for the user's later ones."""

from contextlib import suppress

from crew.engine.agents.ask import adviser, submission
from crew.engine.agents.memory_hooks import memory_optional
from crew.engine.run import Run
from crew.errors import CrewError, Refused
from crew.journal.display import plural
from crew.memory.bank import MemoryBank
from crew.text import bullets, clip, headline, mask, sections
from crew.workflows.project import docs, git
from crew.workflows.project.state import Project
from crew.workflows.project.store import Store

HOLD = """\
The project is built. Hold the retrospective from the record below, and hand it in with `submit_lessons`. `summary` says
what was built, what went wrong and why. `lessons` go to the planners of this customer's later projects: at most five,
each one sentence that would change a plan and that holds beyond this codebase. Draw them from what happened, such as QA
failures, steps that were too big, rollbacks and the customer's corrections. If nothing was learned, give none."""
MOST_LESSONS, MOST_RECALLED = 5, 15
SOURCE = "retrospective"


async def hold(run: Run, store: Store) -> None:
    project = store.read()
    turn = f"retrospective-{len(project.landings)}-{project.counts.get('rollback', 0)}"
    run.phase("retrospective")
    record = sections(
        timeline=clip(bullets([headline(text, 600) for _, text in project.timeline]), 30_000),
        the_customer_said=clip(
            bullets([line.text for line in project.chats["cto"] if line.sender == "customer"]), 8000
        ),
        steps_that_took_several_attempts=bullets([task.id for task in run.state.tasks.values() if task.attempts > 1]),
        lessons_that_are_kept_already=bullets(project.lessons),
    )
    held = await submission(
        run,
        adviser(run, "retrospective", "retrospective", "cto", "Hold the retrospective"),
        turn,
        f"{HOLD}\n\n{record}",
        "submit_lessons",
    )
    new = [mask(lesson) for lesson in held["lessons"][:MOST_LESSONS]]
    lessons = list(dict.fromkeys([*project.lessons, *new]))
    _remember(run, new)
    docs.write(
        store.root,
        {"retrospective.md": f"# Retrospective\n\n{held['summary']}\n\n## Lessons\n\n{bullets(lessons) or 'None.'}"},
    )
    try:
        await git.commit(run, project, turn, None, "Hold the retrospective")
    except CrewError as error:
        run.warn(f"The retrospective is in your files. {error}")
    with store.change() as project:
        project.lessons = lessons
        project.log(f"The retrospective found {plural(len(new), 'lesson')}.")
        if project.stage == "build" and not project.current and not project.rollback:
            project.stage = "done"


def _remember(run: Run, lessons: list[str]) -> None:
    if not run.settings.memory.enabled:
        return
    with memory_optional(run), MemoryBank(run.config.root) as bank:
        for lesson in lessons:
            with suppress(Refused):  # too long, or nothing but a secret
                bank.add(lesson, scope="user", source=SOURCE)


def recalled(run: Run) -> list[str]:
    """The newest lessons. They are about planning, so a search by the product's words would miss them."""
    if run.settings.memory.enabled:
        with memory_optional(run), MemoryBank(run.config.root) as bank:
            found = bank.stores["user"].where("source = ? ORDER BY 1 DESC LIMIT ?", SOURCE, MOST_RECALLED)
            return [memory.text for memory in found]
    return []


def closing(project: Project) -> str:
    built = [phase for phase in project.phases if phase.status == "done"]
    return f"{project.title} is in your folder: {plural(len(built), 'phase')}, committed on branch {project.branch}."
