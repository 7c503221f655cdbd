"""Talking to the CEO, the CTO and the team, and approving what they hand in."""

from crew.errors import Refused, suggest
from crew.journal.store import Control
from crew.workflows.project import approvals, docs, planning, roles
from crew.workflows.project.actions.base import Act, action
from crew.workflows.project.state import CUSTOMER, BoardMessage, Line, Order, Project

TO_CEO, TO_CTO = "Sent to the CEO.", "Sent to the CTO."


def _tell_ceo(project: Project, text: str, *, write: bool = False) -> str:
    """With the answers to the open cards, which then go."""
    approvals.at_stage(project, "interview", "spec")
    answers = [f"- {card.asks.question} {card.answer}" for card in project.cards if card.answer is not None]
    project.cards = []
    project.chats["ceo"].append(
        Line(sender=CUSTOMER, text="\n".join([*answers, "", text]).strip(), due="spec" if write else "reply")
    )
    return TO_CEO


@action()
def chat(act: Act, text: str) -> str:
    """Say something to the CEO: in the interview, or about the specification. Later it goes to the CTO."""
    if act.project.stage in ("interview", "spec"):
        return _tell_ceo(act.project, text)
    return str(cto_chat(act, text))


@action()
def brief(act: Act, text: str) -> str:
    """Skip the interview: the CEO writes the specification from this text."""
    return _tell_ceo(act.project, text, write=True)


@action()
def finalize_spec(act: Act) -> str:
    """End the interview: the CEO writes the specification, and assumes the rest."""
    if not act.project.chats["ceo"]:
        raise Refused("The CEO has been told nothing yet. Say what you want with `chat` or `brief`.")
    return _tell_ceo(act.project, "That is all. Write the specification.", write=True)


@action()
def spec_written(act: Act, text: str = "") -> str:
    """Use .crew/project/spec.md as you wrote it, or make `text` the specification."""
    approvals.at_stage(act.project, "interview", "spec")
    approvals.require_idle(act.project, "ceo")
    texts = {docs.SPEC: text} if text else {}
    diff = docs.diff(act.store.root, texts) if docs.read(act.store.root, docs.SPEC) else ""
    docs.write(act.store.root, texts)
    approvals.written_spec(act.store, act.project)
    act.project.chats["ceo"].append(Line(sender=CUSTOMER, text="I wrote the specification myself.", diff=diff))
    act.project.log("You wrote the specification.")
    return "The specification is yours."


@action()
def approve_spec(act: Act) -> str:
    """Approve the specification, so that the CTO plans it."""
    approvals.spec(act.store, act.project)
    return "The specification is approved."


@action()
def approve_plan(act: Act) -> str:
    """Approve the plan, which hires the team and starts the build."""
    approvals.plan(act.store, act.project)
    return "The plan is approved."


@action()
def cto_chat(act: Act, text: str) -> str:
    """Say something to the CTO. In review it edits the plan; after that it proposes change orders."""
    approvals.at_stage(act.project, "plan", "build", "done")
    act.project.chats["cto"].append(
        Line(sender=CUSTOMER, text=text, due="reply" if act.project.stage == "plan" else "orders")
    )
    return TO_CTO


@action()
def change_request(act: Act, text: str, phase: str = "") -> str:
    """Report a fault or ask for a change. The CTO answers with change orders."""
    return str(cto_chat(act, f"About {act.project.name(act.project.phase(phase)).lower()}: {text}" if phase else text))


def _order(project: Project, id: str) -> Order:
    """With no id, the only one that is open."""
    proposed = {order.id: order for order in project.orders if order.status == "proposed"}
    id = id or (next(iter(proposed)) if len(proposed) == 1 else "")
    if found := proposed.get(id) or proposed.get(f"o{id}"):
        return found
    raise Refused(f"Give the id of an open change order. Open now: {', '.join(proposed) or 'none'}.")


@action()
def apply_change_order(act: Act, id: str = "") -> str:
    """Make a change that the CTO proposed."""
    project, root = act.project, act.store.root
    order, hired = _order(project, id), roles.files(project)
    new = planning.rewritten(order.change)
    if moved := [
        name for name, text in order.replaces.items() if docs.read(root, name) not in (text, new[name].strip())
    ]:
        raise Refused(f"{', '.join(moved)} changed since {order.id} was proposed. Reject it, and ask the CTO again.")
    docs.write(root, planning.amend(root, project, order.change))
    roles.write_files(root, project, hired)
    order.status = "applied"
    project.log(f"You applied change order {order.id}.")
    return f"Change order {order.id} is applied."


@action()
def reject_change_order(act: Act, id: str = "", text: str = "") -> str:
    """Turn down a change that the CTO proposed. With `text`, it hears why and may propose another."""
    order = _order(act.project, id)
    order.status = "rejected"
    act.project.log(f"You rejected change order {order.id}.")
    if text:
        cto_chat(act, f"I rejected {order.id}: {text}")
    return f"Change order {order.id} is rejected."


def _chosen(options: list[str], option: str, text: str) -> str:
    """An option goes by its words or by its number from 1."""
    named = {str(number): each for number, each in enumerate(options, 1)} | {each.lower(): each for each in options}
    if option and option.lower() not in named:
        raise Refused(f"'{option}' is no option here. {suggest(option, options)} For your own words, use 'text'.")
    if not option and not text:
        raise Refused("Give 'text', or one of the suggested answers as 'option'.")
    return ". ".join(filter(None, [named.get(option.lower()), text]))


@action()
def answer(act: Act, id: str = "", text: str = "", option: str = "") -> str:
    """Answer a card of the interview, or an agent's question. With no `id`, the first that is open."""
    project, store = act.project, act.store
    cards, questions = {card.id: card for card in project.cards}, store.journal.state(store.run).questions
    unanswered = [*(card.id for card in project.cards if card.answer is None), *questions]
    id = id or next(iter(unanswered), "")
    if id in questions:
        store.journal.send(store.run, Control("answer", id, _chosen(questions[id].options, option, text)))
        return "Answered."
    if id not in cards:
        raise Refused(f"There is no such question. Open now: {', '.join(unanswered) or 'none'}.")
    cards[id].answer = _chosen(cards[id].asks.options, option, text)
    return "Answered." if any(card.answer is None for card in project.cards) else _tell_ceo(project, "")


@action()
def send_message(act: Act, text: str, to: str = "all") -> str:
    """Write on the message board, to a member of the team, `qa` or `all`. They read it at their next step."""
    project = act.project
    if to in ("ceo", "cto"):
        return _tell_ceo(project, text) if to == "ceo" else str(cto_chat(act, text))
    if to not in (known := ["all", "qa", *project.team]):
        raise Refused(f"Nobody on the team is called '{to}'. {suggest(to, known)}")
    project.post(BoardMessage(key=f"{CUSTOMER}/{project.count('message')}", sender=CUSTOMER, to=to, text=text))
    return f"Posted to {to}."
