"""The CEO's side of the interview."""

from dataclasses import replace
from typing import Any

from crew.engine.agents.ask import adviser, ask_agent, submission
from crew.engine.run import Run
from crew.text import bullets, mask, sections
from crew.workflows.project import approvals, docs
from crew.workflows.project.schemas import TOPICS, Question
from crew.workflows.project.state import Card, Line, Project
from crew.workflows.project.store import Store

NO_MORE = "Ask nothing more. Write the specification now with `submit_spec`, and list what you had to assume."


async def answer(run: Run, store: Store) -> None:
    project = store.read()
    number = project.unanswered("ceo")
    assert number is not None
    line, ceo = project.chats["ceo"][number], adviser(run, "ceo", "ceo", "ceo", "Interview the customer")
    run.phase("interview")
    prompt = sections(the_customer_says=line.text, the_specification_as_it_stands=docs.read(store.root, docs.SPEC))
    if line.due == "spec" or run.request.no_input:
        said, handed = "", await submission(run, ceo, str(number), f"{prompt}\n\n{NO_MORE}", "submit_spec")
    else:
        work = await ask_agent(run, replace(ceo, tools=["ask_cards", "submit_spec"]), str(number), prompt)
        said, handed = work.text, work.submitted or {}
    with store.change() as project:
        project.chats["ceo"][number].due = None
        reply = _spec(store, project, handed) if "spec" in handed else _round(project, handed, said)
        project.chats["ceo"].append(reply)


def _round(project: Project, handed: dict[str, Any], said: str) -> Line:
    if cards := handed.get("cards"):
        project.cards = [Card(id=f"c{project.count('card')}", asks=Question(**card)) for card in cards]
        project.covered = [topic for topic in TOPICS if topic in handed["covered"]]
        project.log(f"The CEO asked about: {', '.join(dict.fromkeys(card.asks.topic for card in project.cards))}.")
    return Line(sender="ceo", text=mask(handed.get("message") or said))


def _spec(store: Store, project: Project, handed: dict[str, Any]) -> Line:
    title = " ".join(handed["title"].split())
    body = handed["spec"].strip().removeprefix(f"# {title}").strip()
    assumptions = bullets(handed["assumptions"]) or "None."
    texts = {docs.SPEC: f"# {title}\n\n{body}\n\n## Assumptions\n\n{assumptions}"}
    diff = docs.diff(store.root, texts) if docs.read(store.root, docs.SPEC) else ""
    docs.write(store.root, texts)
    approvals.written_spec(store, project)
    project.covered = list(TOPICS)
    project.log("The CEO wrote the specification.")
    text = f"The specification is in {docs.FOLDER}/{docs.SPEC}. What I assumed:\n{assumptions}"
    return Line(sender="ceo", text=mask(text), diff=diff)
