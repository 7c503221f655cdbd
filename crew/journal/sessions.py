"""Finding, reading and searching a project's conversations, and getting the user's words into one."""

from dataclasses import dataclass

from crew.errors import Refused, suggest
from crew.journal import events as ev
from crew.journal.conversations import Conversation, Message
from crew.journal.database import transaction
from crew.journal.state import RunState, TaskState
from crew.journal.store import Control, Journal
from crew.text import headline, mask

BACKGROUND = "<background "
"""How a note starts that is a background job's result, and not the user's word."""
SPOKEN = "role IN ('user', 'assistant', 'tool')"


@dataclass(frozen=True)
class Session:
    id: str
    run: str
    """The last run that carried it on."""
    task: str
    agent: str
    updated: float
    messages: int
    title: str


@dataclass(frozen=True)
class Match:
    session: str
    agent: str
    message: int
    """Its number in the transcript, from 1."""
    role: str
    excerpt: str


def _select(journal: Journal, where: str, values: tuple[str, ...], limit: int) -> list[Session]:
    rows = journal.db.execute(
        f"SELECT id, run, task, agent, updated, (SELECT count(*) FROM messages WHERE session = id AND {SPOKEN}), "
        f"(SELECT substr(text, 1, 2000) FROM messages WHERE session = id AND {SPOKEN} ORDER BY seq LIMIT 1) "
        f"FROM (SELECT * FROM sessions WHERE {where} ORDER BY updated DESC LIMIT ?)",
        (*values, limit),
    )
    return [Session(*row[:6], headline(row[6] or "", 100)) for row in rows]  # type: ignore[call-arg]


def recent(journal: Journal, limit: int = 20) -> list[Session]:
    """Newest first."""
    return _select(journal, "1", (), limit)


def find(journal: Journal, name: str) -> Session:
    """The conversation whose id is or holds `name`, or that of the lead of the run `name`."""
    name = name.strip().lower().encode(errors="replace").decode()
    wanted = journal.state(name).session if name in journal.runs() else None
    found = _select(journal, "instr(id, ?)", (wanted or name,), 2) if name else []
    if len(found) > 1:
        raise Refused(f"Several conversations match '{name}'. Give more of the id.")
    if not found:
        raise Refused(f"There is no conversation '{name}'. {suggest(name, (s.id for s in recent(journal, 10)))}")
    return found[0]


def latest(journal: Journal) -> Session:
    """The last conversation that the user had with a lead."""
    for state in map(journal.state, journal.runs()):
        if (task := lead_of(state)) and (found := _select(journal, "id = ?", (task.session,), 1)):
            return found[0]
    raise Refused('This project has no conversation to continue. Start one with: crew run "your request"')


def runs_of(journal: Journal, session: str) -> list[str]:
    """Those that have a task in the conversation, oldest first, but for those that were rewound."""
    sql = "SELECT run FROM events WHERE kind = 'task_added' AND json_extract(data, '$.session') = ? ORDER BY seq"
    runs = dict.fromkeys(run for (run,) in journal.db.execute(sql, (session,)))
    return [run for run in runs if not journal.of_kind(run, ev.Rewound)]


def transcript(journal: Journal, session: str) -> list[Message]:
    return [row for row in Conversation(journal, session).messages() if row.role in ("user", "assistant", "tool")]


def search(journal: Journal, query: str, limit: int = 20, skip: str = "") -> list[Match]:
    """The newest messages that hold every word, in any letter case. `skip` is a conversation to leave out."""
    if not (words := query.casefold().split()):
        raise Refused("Give a word to search for.")
    journal.db.create_function("holds", 1, lambda text: all(map(text.casefold().__contains__, words)))
    rows = journal.db.execute(
        f"SELECT session, agent, (SELECT count(*) FROM messages WHERE session = m.session AND seq <= m.seq "
        f"AND {SPOKEN}), role, text FROM (SELECT seq, session, role, text FROM messages WHERE {SPOKEN} "
        "AND session != ? AND holds(text) ORDER BY seq DESC LIMIT ?) m JOIN sessions ON id = session ORDER BY seq DESC",
        (skip, limit),
    )
    return [
        Match(session, agent, number, role, headline(text[max(text.casefold().find(words[0]) - 40, 0) :], 160))
        for session, agent, number, role, text in rows
    ]


def running_in(journal: Journal, session: str, besides: str) -> str | None:
    """The run, other than `besides`, that continues the conversation right now."""
    for found in _select(journal, "id = ? AND run != ?", (session, besides), 1):
        if journal.is_live(found.run) and (state := journal.state(found.run)).status == "running":
            task = state.tasks[found.task]
            return found.run if task.status != "done" or task is lead_of(state) else None
    return None


def leads(state: RunState) -> list[TaskState]:
    """The tasks that the user has talked to. A loop has one for each round."""
    return [state.tasks[task] for key, task in state.task_ids.items() if is_lead(key)]


def is_lead(key: str) -> bool:
    return key == "lead" or key.startswith("lead/turn/")


def lead_of(state: RunState) -> TaskState | None:
    return next(reversed(leads(state)), None)


def send_to_lead(journal: Journal, run: str, text: str) -> bool:
    """Send a note to the run's lead. False, with nothing sent, if it takes none now: it has ended or not begun."""
    with transaction(journal.db):  # so that the lead closes either before this looks or after it has sent
        state = journal.state(run)
        if not (task := lead_of(state)) or state.status != "running" or state.notes_closed:
            return False
        journal.send(run, Control("send", task.id, mask(text)))
    return True


def take_unread(journal: Journal, session: str) -> list[str]:
    """The notes that the conversation's last run ended without reading. That run no longer has them."""
    notes: list[str] = []
    for found in _select(journal, "id = ?", (session,), 1):
        state = journal.state(found.run)
        if notes := list(state.tasks[found.task].notes):
            journal.append(found.run, ev.NotesRead(found.task, len(notes), at=state.updated))
        for number, (kind, target, text) in journal.controls(found.run):
            if kind == "send" and target == found.task:
                notes.append(mask(text))
                journal.acknowledge(number)
    return notes
