"""From a run's events to the entries of its transcripts."""

import json
from pathlib import PurePath

from crew.journal import display
from crew.journal import events as ev
from crew.journal.state import RunState
from crew.tui.theme import one_line
from crew.tui.transcript.entries import Log, LogEntry, kept, note, rule, step


class TranscriptBuilder:
    """Builds one agent's transcript."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._calls: dict[str, LogEntry] = {}

    def apply(self, event: ev.Event) -> None:
        log = self.log
        match event:
            case ev.Said():
                log.say(event.text, thinking=event.thinking)
            case ev.ToolCalled():
                arguments = _arguments(event)
                self._calls[event.call] = step(event.tool, display.subject(event) or arguments, "running", arguments)
                log.add(self._calls[event.call])
            case ev.ToolReturned() if entry := self._calls.pop(event.call, None):
                body = kept(event.output if event.diff else f"{entry.body}\n\n{event.output.rstrip()}")
                log.change(entry, status="failed" if event.error else "done", body=body, diff=kept(event.diff or ""))
            case ev.Prompted():
                log.add(step("brief", event.text.strip().partition("\n")[0], body=event.text))
            case ev.NoteSent():
                log.add(LogEntry("user", kept(event.text)))
            case ev.CheckRan():
                log.add(check(event))
            case ev.Notice():
                log.add(note(event.text, "stopped" if event.warning else ""))
            case ev.TaskEnded() | ev.RunEnded():
                while self._calls:
                    log.change(self._calls.popitem()[1], status="stopped")
                log.add(*([note(event.error, "failed")] if isinstance(event, ev.TaskEnded) and event.error else []))


class ConversationBuilder:
    """Shows a whole run as a conversation: all that the lead does, and the milestones of the rest."""

    def __init__(self, log: Log, state: RunState) -> None:
        self._log, self._state, self._lead = log, state, TranscriptBuilder(log)
        self._begun = self._ended = self._spoke = False

    def apply(self, event: ev.Event) -> None:
        log, state = self._log, self._state
        task = getattr(event, "task", None)
        leads = task is not None and task == state.task_ids.get("lead")
        match event:
            case ev.ToolCalled() if event.tool in {"todo", "ask"}:
                if leads:
                    log.add()  # The todo list and the question show these, so they only end the paragraph.
            case ev.Said() | ev.ToolCalled() | ev.ToolReturned() | ev.NoteSent():
                if leads:
                    self._lead.apply(event)
                    self._spoke = self._spoke or isinstance(event, ev.Said)
                elif isinstance(event, ev.NoteSent):
                    log.add(step(f"you to {task}", event.text, body=event.text))
            case ev.RunStarted():
                self._begin()
            case ev.Prompted() if leads:
                self._spoke = False
                log.add()
            case ev.PhaseStarted() if log.entries and log.entries[-1].kind == "rule":
                log.change(log.entries[-1], title=one_line(event.name))  # a resume passes through those already done
            case ev.PhaseStarted():
                log.add(rule(event.name))
            case ev.TaskEnded() if not leads:
                said, took = event.error or event.result or event.status, display.task_time(state.tasks[event.task])
                log.add(step(event.task, said, event.status, said, took))
            case ev.CheckRan() if (not event.passed and not event.experiment) or event.stage == "final":
                log.add(check(event))
            case ev.Notice() if event.warning and len(event.text) < 400:
                log.add(note(event.text, "stopped"))
            case ev.Notice():
                log.add(step("warning" if event.warning else "crew", event.text, "stopped" * event.warning, event.text))
            case ev.Asked():
                log.add(step(f"{task or 'crew'} asks", event.text, "waiting", f"{event.text}\n\n{event.body}"))
            case ev.Answered():
                log.add(step("you answered", event.text, body=event.text))
            case ev.Changed() if self._ended:
                log.add(note("You took the run's changes back." if event.undo else "You applied the run's changes."))
            case ev.RunEnded():
                self._ended = True
                self._lead.apply(event)
                if event.answer and not self._spoke:
                    log.say(event.answer)
                log.add(*ending(state))

    def _begin(self) -> None:
        request = self._state.request
        if not self._begun:
            self._log.add(
                LogEntry("user", kept(str(request.params.get("title") or request.prompt or request.workflow)))
            )
            self._log.add(*(note(f"attached {PurePath(file).name}", joined=True) for file in request.attachments))
        elif self._ended:
            self._log.add(note("Resumed."))
        self._begun, self._ended = True, False


def _arguments(call: ev.ToolCalled) -> str:
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in call.args.items()
    )


def check(ran: ev.CheckRan) -> LogEntry:
    title = (f"check {ran.experiment}" if ran.experiment else f"{ran.task or ran.stage} check") + " (flaky)" * ran.flaky
    status = "" if ran.experiment else "done" if ran.passed else "failed"
    return step(title, ran.command, status, ran.output.strip(), display.duration(ran.seconds))


def location(state: RunState) -> str:
    result = state.delivered
    if not result or not result.files:
        return ""
    where = "in your tree" if result.applied else f"on branch {result.branch}" if result.branch else "not applied"
    return f"{display.plural(len(result.files), 'file')} {where}"


def outcome(state: RunState) -> tuple[str, str]:
    """The status to mark a run with, and the words. A result that was not checked never looks like one that was."""
    result = state.delivered
    if state.status != "done":
        return state.status, "Working" if state.status == "running" else state.status.capitalize()
    if result and result.verified:
        return "done", display.done_words(result)
    if result and (result.files or result.checks):
        return "stopped", display.done_words(result)
    return "done", "Done"


def ending(state: RunState) -> list[LogEntry]:
    status, words = outcome(state)
    figures = [words, display.run_time(state), *([display.spend(state.usage)] if state.usage.tokens else [])]
    entries = [note(" · ".join(figures), status)]
    if state.status == "waiting" and state.questions:
        return [*entries, note("It carries on once you answer: ctrl+o", joined=True)]
    if state.request.standalone:
        reason = state.reason and state.reason.partition(" Go on with: ")[0]
        return [*entries, *(note(text, joined=True) for text in (reason, "f4 opens the project") if text)]
    if state.reason:
        entries.append(note(state.reason, joined=True))
    if where := location(state):
        entries.append(note(f"{one_line(where)} · ctrl+r to review", joined=True))
    if state.status in {"stopped", "failed", "waiting"}:
        entries.append(note("/resume carries on from here", joined=True))
    return entries
