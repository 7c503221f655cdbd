"""The tabs in which the user is asked or told something: the interview, the CTO's chat and the inbox."""

from functools import partial

from crew.text import escape_unprintable
from crew.tui.screens.inbox import with_options
from crew.tui.screens.project.rows import WHOLE, Row, TabData, Trigger, markdown, only, with_diff
from crew.tui.transcript.entries import Log, LogEntry, kept, note
from crew.workflows.project import docs
from crew.workflows.project.overview import Item
from crew.workflows.project.schemas import TOPICS
from crew.workflows.project.state import CUSTOMER, Card, Head, Project

WELCOME = """\
**What do you want built?**

Say it in your own words. The CEO asks until the picture is whole, then writes a specification for you to approve."""
FINISH = Trigger("End the interview", "finalize-spec")
APPROVE_PLAN = Trigger("Approve the plan", "approve-plan", then="Plan")
TO_CTO = Trigger("Tell the CTO what to change, or ask", "cto-chat", then="CTO")
OWN_SPEC = Trigger("Write my own spec", ":edit-spec")
OPTIONS = {
    "retry": "tries again; a failed step starts afresh",
    "continue": "gives the team more attempts, keeping its work",
    "skip": "goes on without what failed",
    "accept": "puts the phase in your folder as it is",
    "pause": "leaves this open",
}


def _chat(data: TabData, head: Head) -> Log:
    project, log = data.view.project, Log(WHOLE)
    for line in project.chats[head]:
        if line.sender == head:
            log.add().say(line.text)
        else:
            log.add(LogEntry("user", kept(line.text)) if line.sender == CUSTOMER else note(line.text))
        with_diff(log, line.diff)
    if project.unanswered(head) is not None and data.view.run.status == "running":
        log.add(note(f"The {head.upper()} is working on it…", "running"))
    return log


def _coverage(project: Project, log: Log) -> Log:
    covered, left = ([topic for topic in TOPICS if (topic in project.covered) == done] for done in (True, False))
    log.add(note(f"Covered: {', '.join(covered) or 'nothing yet'}", "done"))
    return log.add(note(f"Open: {', '.join(left)}", "pending", joined=True)) if left else log


def _answers(question: str, options: list[str]) -> list[Trigger]:
    return [Trigger(option, "answer", {"id": question, "option": str(n)}) for n, option in enumerate(options, 1)]


def _card(project: Project, card: Card) -> Row:
    def text() -> Log:
        log = Log().add(note(project.chats["ceo"][-1].text)).say(f"**{card.asks.question}**")
        log.add().say("\n".join(f"- {text}{' *(recommended)*' * (not n)}" for n, text in enumerate(card.asks.options)))
        return _coverage(project, log.add(LogEntry("user", kept(card.answer))) if card.answer else log)

    return Row(
        card.id,
        card.asks.topic.capitalize(),
        text,
        [*_answers(card.id, card.asks.options), FINISH],
        Trigger("Or type your own answer" if card.asks.options else "Your answer", "answer", {"id": card.id}),
        "done" if card.answer else "waiting",
        wanted=card.answer is None,
    )


def interview(data: TabData) -> list[Row]:
    project, root = data.view.project, data.config.root
    if project.stage == "interview" and not project.chats["ceo"]:
        brief = Trigger("Give a brief instead", "brief", asks="What to build. The CEO will ask nothing")
        return [Row("welcome", "", partial(markdown, WELCOME), [brief, OWN_SPEC], Trigger("I want…", "chat"))]
    talking, resting = project.stage in ("interview", "spec"), project.unanswered("ceo") is None
    buttons = {
        "interview": [FINISH],
        "spec": [Trigger("Approve the spec", "approve-spec"), Trigger("Edit it", ":edit-spec")],
    }
    offered, typing = buttons.get(project.stage, []) * resting, Trigger("Tell the CEO", "chat") if talking else None

    def conversation() -> Log:
        return _coverage(project, _chat(data, "ceo")) if project.stage == "interview" else _chat(data, "ceo")

    rows = [Row("chat", "Conversation", conversation, offered, typing, wanted=not resting, follow=True)]
    rows += [_card(project, card) for card in project.cards]
    if project.stage != "interview":
        fresh, status = project.chats["ceo"][-1], "waiting" if talking else "done"
        text = partial(markdown, docs.read(root, docs.SPEC))
        new = fresh.sender == CUSTOMER or fresh.text.startswith("The specification is in")
        rows.append(Row("spec", "Specification", text, offered, typing, status, wanted=new and not fresh.diff))
    return rows


def _deciding(order: str, name: str = "") -> list[Trigger]:
    return [
        Trigger(f"{verb} {name}".strip(), f"{verb.lower()}-change-order", {"id": order}) for verb in ("Apply", "Reject")
    ]


def cto(data: TabData) -> list[Row]:
    project = data.view.project
    if not project.chats["cto"]:
        return only("The CTO starts once you have approved the specification.")
    buttons = [trigger for item in data.view.inbox if item.kind == "order" for trigger in _deciding(item.id, item.id)]
    buttons += [APPROVE_PLAN] * (project.stage == "plan" and project.unanswered("cto") is None)
    typing = TO_CTO if project.stage == "plan" else Trigger("Report a fault, or ask for a change", "change-request")
    return [Row("chat", "", partial(_chat, data, "cto"), buttons, typing, follow=True)]


def _item(item: Item) -> Row:
    def text() -> Log:
        if item.kind == "order":
            return with_diff(markdown(item.text), item.detail)
        head, _, rest = escape_unprintable(f"{item.text}\n{item.detail}").strip().partition("\n")
        log = Log(WHOLE).add(note(head, "waiting"))
        if rest:
            log.write(rest)
        meanings = [f"{option.capitalize()} {OPTIONS[option]}." for option in item.options if item.kind == "escalation"]
        return log.add(note("\n".join(meanings))) if len(meanings) > 2 else with_options(log, item.options)

    on = {"id": item.id}
    if item.kind == "order":
        buttons, typing = _deciding(item.id), Trigger("Or reject it, saying why", "reject-change-order", on)
    elif item.kind == "escalation":
        buttons = [Trigger(option.capitalize(), "resolve", on | {"option": option}) for option in item.options]
        again = "continue" if "continue" in item.options else "retry"
        typing = Trigger(f"Or {again}, with advice for the team", "resolve", on | {"option": again})
    else:
        buttons, typing = _answers(item.id, item.options), Trigger("Or type your own answer", "answer", on)
    label = {"order": "Change order", "card": "Question"}.get(item.kind, item.kind.capitalize())
    return Row(item.id, f"{label} {item.id}", text, buttons, typing, "waiting")


def inbox(data: TabData) -> list[Row]:
    status, reason, _ = data.view.ending
    gate = f"No questions. {reason}" if status == "waiting" else "Nothing waits for you."
    return [_item(item) for item in data.view.inbox] or only(gate)
