"""Making a planned run's brief: the conversation so far, the research and the requirements."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from crew.engine.agents import brief as views
from crew.engine.agents.ask import adviser, ask_agent, opinion
from crew.engine.concurrency import together
from crew.engine.jobs import Job
from crew.engine.run import Run
from crew.errors import Stop
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.display import test_counts
from crew.journal.state import RunState
from crew.text import bullets, clip, listed, mask, sections
from crew.workspace.checkout import Checkout

RESEARCH = """\
This request will be planned by Strategist and built by others. Your part now is to order the research; change nothing.
Call `research` once, with the questions that a planner must have answered: how the code concerned works, its \
conventions, how it is tested, how an outside library behaves. A small request may need one question. If it needs \
none, say so in a line. The planner gets the answers and our conversation so far, so repeat neither, and write no plan.
If the user states a preference for all future work, `remember` it as one, in the same reply."""
ASSESS = """\
List the requirements of this request, stated and hidden, for the planner, the builders and the final review. Hand \
them in with `submit_requirements`."""
CONVERSATION_LIMIT, MESSAGE_LIMIT, MOST_DOUBTS = 16_000, 6000, 3


async def make_brief(run: Run, key: str, lead: Job, goal: str, checkout: Checkout | None) -> ev.Briefed:
    if key not in run.state.briefs:
        context = await run.step(f"{key}/context", partial(_earlier, run))
        answers, assessed = await together(
            _research(run, key, lead, goal, checkout), _assess(run, key, context, goal, checkout)
        )
        run.emit(ev.Briefed(key, context, research=answers["research"], **assessed))
    return run.state.briefs[key]


async def _earlier(run: Run) -> str:
    """What was said in the conversation before this request, and how its last planned run ended."""
    if not (session := run.request.session):
        return ""
    journal, said = run.journal, list[str]()
    runs = [journal.state(name) for name in sessions.runs_of(journal, session) if name != run.id]
    for state in runs:
        told = [f"User: {text}" for text in (state.request.prompt, *(each.text for each in state.amendments))]
        said += [*told, f"Lead: {state.answer or state.reason or '(no answer)'}"]
    recent = "\n\n".join(clip(text, MESSAGE_LIMIT) for text in said)[-CONVERSATION_LIMIT:]
    built = next((state for state in reversed(runs) if state.delivered or state.tips), None)
    return mask(f"{recent}\n\n{earlier_work(built) if built else ''}".strip())


def earlier_work(state: RunState) -> str:
    result, planned = state.delivered, [task for task in state.tasks.values() if task.writes and state.briefs]
    where = "in the user's files" if result and result.applied else "not in the user's files"
    checks, tests = (result.checks, result.tests) if result else ({}, {})
    ran = (f"`{c}` {'passed' if ok else 'failed'} {test_counts(tests.get(c))}" for c, ok in checks.items())
    return sections(
        its_last_change=f"Run {state.id} ({state.status}) changed {listed(result.files, 60)}, which is {where}."
        if result
        else None,
        its_tasks=clip(views.reports(planned), CONVERSATION_LIMIT),
        its_checks=bullets(line.rstrip() for line in ran),
    )


async def _research(run: Run, key: str, lead: Job, goal: str, checkout: Checkout | None) -> dict[str, Any]:
    said = await ask_agent(run, lead, f"{key}/research", f"{RESEARCH}\n\n{sections(request=goal)}", checkout)
    asked = (task for task in run.state.tasks.values() if task.parent == lead.task)
    answers = [f"Q: {task.prompt}\n{task.result or f'No answer. {task.error}'}" for task in asked]
    return {"research": [*answers, *([said.text] if said.submitted is None and said.text else [])]}


async def _assess(run: Run, key: str, context: str, goal: str, checkout: Checkout | None) -> dict[str, Any]:
    if "assessor" not in run.config.agents:
        return {}
    assessor = adviser(run, f"{key}/assessor", "assessor", "assessor", "List the hidden requirements")
    prompt = f"{ASSESS}\n\n{sections(earlier_in_the_conversation=context, request=goal)}"
    said = await opinion(run, replace(assessor, tools=["submit_requirements"]), prompt, checkout)
    if said.submitted is None:
        items = re.split(r"(?m)^\d+[.)] +", said.text)
        return {"requirements": [item.strip() for item in items[len(items) > 1 :] if item.strip()]}
    found = {name: list(texts) for name, texts in said.submitted.items()}
    for number, doubt in enumerate(found.pop("doubts")):
        if number >= MOST_DOUBTS or not await _settled_by_user(run, f"{key}/doubt/{number}", assessor.task, doubt):
            found["assumptions"].append(mask(f"{doubt['question']} Assumed: {doubt['assumed']}"))
    return found


async def _settled_by_user(run: Run, key: str, task: str, doubt: dict[str, Any]) -> bool:
    """Their answer amends the request. With nobody there the run goes on."""
    if not (run.attended or run.has_answer(key)):
        return False
    options = [mask(option) for option in dict.fromkeys([doubt["assumed"], *doubt["options"]])]
    try:
        return bool(await run.ask(key, task, doubt["question"], options))
    except Stop:
        run.withdraw_question(key)
        return False
