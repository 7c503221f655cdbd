"""Taking files and conversation back together, and telling a conversation of an undo that left it as it was."""

import secrets
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from crew.engine.delivery import results
from crew.engine.delivery.revert import reversal, since_undo, spans_of
from crew.errors import CrewError, Refused
from crew.journal import events as ev
from crew.journal import sessions
from crew.journal.conversations import Conversation
from crew.journal.store import Journal
from crew.text import listed
from crew.workspace.git.repo import Repo, open_repo


@dataclass
class Rewound:
    runs: list[str]
    """Newest first."""
    session: str | None = None
    copy: str | None = None
    """The conversation as it was, under a new id."""
    undone: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def last_standing(journal: Journal) -> str:
    """The latest run, or if that is rewound already, the last one that its conversation still has."""
    latest = journal.state(journal.find())
    if not latest.session:
        return latest.id
    if not (runs := Conversation(journal, latest.session).runs()):
        raise Refused("The latest conversation is back at its start. Name a run: `crew status` lists them.")
    return runs[-1]


async def rewind(root: Path, run_id: str) -> Rewound:
    """Undo the run and the later ones of its conversation, and take them out of that conversation."""
    journal = Journal(root)
    session = journal.state(run_id).session
    held = Conversation(journal, session).runs() if session else []
    report = Rewound(held[held.index(run_id) :][::-1] if run_id in held else [run_id])
    if session and (other := sessions.running_in(journal, session, "")):
        raise Refused(f"Run {other} is still running in that conversation. Wait for it, or `crew stop` it.")
    states = [journal.state(run) for run in report.runs]
    standing = [state for state in states if since_undo(state.changes) or results.is_undoing(state)]
    if not standing and run_id not in held:
        raise Refused(f"Neither your files nor a conversation have anything of run {run_id}.")
    if standing and (repo := await open_repo(root)):
        with ExitStack() as locks:
            for state in standing:
                locks.enter_context(journal.take_over(state.id))
            spans = [span for state in reversed(standing) for span in await spans_of(repo, state.changes)]
            if conflicts := (await reversal(repo, run_id, spans)).conflicts:
                raise CrewError(f"The same lines were edited since, in: {listed(conflicts)}. Nothing was changed.")
    for state in standing:
        changes = await results.undo(root, state.id)
        if changes.applied:  # That finished a redo which had been cut short.
            changes = await results.undo(root, state.id)
        report.undone.append(state.id)
        report.files = sorted({*report.files, *changes.files})
        report.notes += changes.notes
    if session and run_id in held:
        report.session, report.copy = session, f"s-{secrets.token_hex(4)}"
        for state in states:
            journal.append(state.id, ev.Rewound(at=state.updated))
        Conversation(journal, session).cut(run_id, copy=report.copy)
    return report


async def undone_since(journal: Journal, repo: Repo, session: str) -> list[str]:
    """What to tell a conversation of the undos that came after its last turn."""
    conversation, notes = Conversation(journal, session), []
    heard = conversation.updated()
    for run in conversation.runs():
        changes = journal.of_kind(run, ev.Changed)
        known = [change for change in changes if change.at <= heard]
        if known and (last := changes[-1]).undo != known[-1].undo:
            files = listed(await repo.changed(last.before, last.after), 30)
            verb = "undid" if last.undo else "restored"
            notes.append(f"The user {verb} your earlier changes to: {files}. Read the files before you rely on them.")
    return notes
