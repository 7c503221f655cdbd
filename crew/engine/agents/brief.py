"""The views of a run's brief that agents get. The brief itself is in the journal."""

import re
from collections.abc import Iterable, Sequence

from crew.config.definitions.plans import Task
from crew.engine.agents.memory_hooks import FIX_FINDING
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.engine.verify.baseline import unheard_old_failures
from crew.journal import events as ev
from crew.journal.conversations import Conversation
from crew.journal.state import TaskState
from crew.text import bullets, clip, headline, listed, sections

AMENDED = """\
From crew: the user has added to the request. This overrides what you were told wherever the two differ. Act on it \
only as far as it concerns your own task."""
ADDED = "The user added: "
RESEARCH_LIMIT, REPORT_LIMIT = 8000, 3000
_HEARD: Memo[int] = Memo("heard amendments")


def unheard(run: Run, session: str, given: Sequence[str] = ()) -> list[str]:
    """What crew has learned and a conversation has not been told, in it or in `given`. From now on it has."""
    notes, amendments = [], run.state.amendments
    if new := amendments[_HEARD.get(run, session) or 0 :]:
        _HEARD.set(run, len(amendments), session)
        prompts = [row.text for row in Conversation(run.journal, session).messages() if row.role == "user"]
        known = "\n".join([*given, *prompts, ""])
        others = (each.text for each in new if each.heard_by != session)
        if texts := [text for text in others if f"{ADDED}{text}\n" not in known and f"- {text}\n" not in known]:
            notes.append(f"{AMENDED}\n{bullets(texts)}")
    return [*notes, *filter(None, [unheard_old_failures(run, session)])]


def has_news(run: Run, session: str) -> bool:
    return bool(run.state.old_failures) or len(run.state.amendments) > (_HEARD.get(run, session) or 0)


def requirements(run: Run, brief: ev.Briefed) -> list[str]:
    """Each later word of the user's is one too."""
    return [*brief.requirements, *(ADDED + each.text for each in run.state.amendments)]


def shared(run: Run, brief: ev.Briefed, goal: str) -> str:
    """What every agent of a planned run gets. The parts that never change come first, so that caches hold."""
    return sections(
        earlier_in_the_conversation=brief.context,
        request=goal,
        assumptions=bullets(brief.assumptions),
        out_of_scope=bullets(brief.out_of_scope),
        requirements="\n".join(f"{number}. {text}" for number, text in enumerate(requirements(run, brief), 1)),
    )


def research(brief: ev.Briefed, task: Task | None = None) -> str:
    """All of it, or the answers that name a file which the task names."""
    answers: Iterable[str] = brief.research
    if task:
        paths = {*task.files, *re.findall(r"[\w./-]+\.[a-z]\w*", task.prompt)}
        answers = (answer for answer in answers if any(path.rpartition("/")[2] in answer for path in paths))
    return "\n\n".join(clip(answer, RESEARCH_LIMIT) for answer in answers)


def reports(tasks: Iterable[TaskState]) -> str:
    """What each task says that it did, assumed and left undone."""
    return "\n\n".join(
        f"## {task.id}{'' if task.status == 'done' else f' ({task.stage or task.status})'}\n"
        + f"Its task: {headline(task.prompt.removeprefix(FIX_FINDING), 300 if task.result else REPORT_LIMIT)}\n"
        + (f"It changed: {listed(task.files, 30)}\n" if task.files else "")
        + clip(task.error or task.result or "", REPORT_LIMIT)
        for task in tasks
    )
