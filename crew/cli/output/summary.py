"""How a run ended: for the terminal, and as Markdown for a pull request."""

import re
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from textwrap import indent

from crew.errors import Refused
from crew.journal import display
from crew.journal.events import Delivered, Tried
from crew.journal.state import RunState, TaskState
from crew.text import clip, headline, listed, mask, printable

SECTION_LIMIT = 6000
TASK_HEADER = ("task", "agent", "model", "state", "time", "tokens", "cost")


def task_row(task: TaskState) -> list[str]:
    state = (task.stage or task.status) + (f" (try {task.attempts})" if task.attempts > 1 else "")
    tokens = display.count(task.usage.tokens) if task.usage.tokens else ""
    cost = display.cost(task.usage) if task.usage.tokens else ""
    return [task.id, task.agent, task.model or "", state, display.task_time(task), tokens, cost]


def verdict(state: RunState) -> str:
    return display.done_words(state.delivered) if state.status == "done" else state.status.capitalize()


def _counts(result: Delivered, command: str) -> str:
    return display.test_counts(result.tests.get(command))


def _check_lines(result: Delivered) -> list[str]:
    lines = []
    for command, passed in result.checks.items():
        lines.append(f"  Check    {'passed' if passed else 'FAILED'}: {command} {_counts(result, command)}".rstrip())
    lines += [f"  Tests    {note}" for note in result.evidence]
    if result.unchecked and result.checks:
        lines.append(f"  Unchecked: no check can fail for {listed(result.unchecked, 12)}")
    return lines


def checked(state: RunState) -> str:
    """For `crew check`, where there is no change and so no failure is old or new."""
    if not (result := state.delivered):
        return f"crew: {state.reason}"
    lines = [f"\n`{ran.command}` failed:\n{ran.output}" for ran in state.checks if not ran.passed]
    tests = {command: counts | {"old_failures": []} for command, counts in result.tests.items()}
    lines.append("")
    notes = {each["run"]: each for each in tried(state)}
    for command, passed in result.checks.items():
        lines += _check_lines(replace(result, checks={command: passed}, tests=tests, evidence=[]))
        if each := notes.get(command):
            same = ["It does the same in your shell."] if each["differences"] == [] else []
            lines += [indent(note, " " * 11) for note in (*same, *(each["differences"] or ()), each["cause"]) if note]
    return "\n".join([*lines, *(f"  Tests    {note}" for note in result.evidence)])


def tried(state: RunState) -> list[Tried]:
    return list(state.memos.get("tried", []))


def closing(state: RunState) -> str:
    if state.status == "running":
        return f"Run {state.id} is running. Follow it with `crew watch` or `crew logs -f`; end it with `crew stop`."
    result = state.delivered
    lines = [f"\n{verdict(state)} · run {state.id} · {display.run_time(state)} · {display.spend(state.usage)}"]
    if state.reason:
        lines.append(state.reason)
    if result and result.files:
        where = "in your tree" if result.applied else f"on branch {result.branch}" if result.branch else "not applied"
        lines.append(f"  Files    {len(result.files)} {where}: {listed(result.files, 12)}")
        if not result.checks and state.status == "done":
            lines.append("  Checks   none. Add one with --check CMD, or for every run with `crew init`.")
    if result:
        lines += _check_lines(result)
    shown = [each for each in state.requirements if each["met"] is not None or (result and result.accepted)]
    lines += [f"  Required {display.requirement_line(each)}" for each in shown]
    lines += [f"  Assumed  {headline(text, 300)}" for text in state.assumptions]
    lines += [f"  Warning  {warning}" for warning in state.warnings]
    lines += [f"  Asked    {asked.id}: {asked.text}" for asked in state.questions.values()]
    if steps := _next_steps(state):
        lines.append(f"  Next     {' · '.join(f'crew {step}' for step in steps)}")
    return "\n".join(lines)


def _next_steps(state: RunState) -> list[str]:
    if state.request.standalone:
        return [f"{state.request.workflow} status"]
    result = state.delivered
    steps = [f"answer {question} TEXT" for question in state.questions]
    if state.status != "done":
        steps += ["logs", "resume"] if state.status == "failed" else ["resume"]
    if result and result.files:
        steps += ["diff", "undo" if result.applied else "apply"]
    return steps


def markdown(state: RunState) -> str:
    """It fits in a pull request's body, which GitHub limits to 65,536 characters."""
    result = state.delivered
    parts = [f"## {verdict(state)}: {_text(display.run_title(state, 100))}".removesuffix(": ")]
    parts += [_block(clip(state.reason, 4000)) if state.reason else "", _quoted(clip(state.answer or "", 8000))]
    if result:
        checks = [
            f"{'Passed' if ok else '**Failed**'}: {_code(command)} {_text(_counts(result, command))}".rstrip()
            for command, ok in result.checks.items()
        ]
        parts.append(_bullets("Checks", [*checks, *map(_text, result.evidence)]))
        parts.append(_bullets("No check can fail for", [_code(file) for file in result.unchecked]))
        parts.append(_bullets("Files", [_code(file) for file in result.files]))
    parts.append(_bullets("Requirements", [_prose(display.requirement_line(each)) for each in state.requirements]))
    parts.append(_bullets("Assumptions", [_prose(headline(text, 600)) for text in state.assumptions]))
    warnings = [warning for warning in state.warnings if display.NO_PRICE not in warning]
    parts.append(_bullets("Warnings", [_prose(headline(warning, 600)) for warning in warnings]))
    if state.tasks:
        rows = [[name.capitalize() for name in TASK_HEADER], ["---"] * len(TASK_HEADER)]
        rows += [[_text(cell) for cell in task_row(task)] for task in state.tasks.values()]
        parts.append(_section("Tasks", [f"| {' | '.join(row)} |" for row in rows]))
    if state.id:
        branch = f" on branch {_code(result.branch)}" if result and result.branch else ""
        parts.append(f"crew run {state.id}{branch}: {display.run_time(state)}, {display.spend(state.usage)}.")
    return printable("\n\n".join(part.strip() for part in parts if part)) + "\n"


def write_refusal(path: Path, error: Refused) -> None:
    """So that a script never finds no report, or that of an earlier run."""
    path.write_text(markdown(RunState("", status="refused", reason=mask(str(error)))), encoding="utf-8")


def _bullets(title: str, items: list[str]) -> str:
    return _section(title, [f"- {item}" for item in items])


def _section(title: str, lines: list[str]) -> str:
    fit = sum(size <= SECTION_LIMIT for size in accumulate(len(line) + 1 for line in lines))
    more = [f"\n… and {len(lines) - fit} more."] if fit < len(lines) else []
    return "\n".join([f"### {title}\n", *lines[:fit], *more]) if lines else ""


def _escaped(text: str, marks: str) -> str:
    """GitHub finds @names and #numbers even when they are escaped, so a word joiner goes between."""
    text = re.sub(f"[{re.escape(marks)}]", r"\\\g<0>", printable(text))
    return re.sub(r"[@#](?=\w)", "\\g<0>\u2060", text)


def _text(text: str) -> str:
    return _escaped(" ".join(text.split()), "\\`*_[]<>|#&~")


def _prose(line: str) -> str:
    """Code spans, emphasis and lists stay. Links, images, HTML and headings become text."""
    parts = re.split("`([^`]+)`", line)
    return "".join(_code(part) if n % 2 else _escaped(part, "\\`[]<|#&~") for n, part in enumerate(parts))


def _quoted(text: str) -> str:
    """A model's Markdown, set apart so that it cannot pass for what crew found."""
    parts = re.split(r"(?ms)^```\w*\n(.*?)\n```$", printable(text).strip())
    shown = [_block(part) if n % 2 else "\n".join(map(_prose, part.split("\n"))) for n, part in enumerate(parts)]
    return "\n".join(f"> {line}".rstrip() for line in "\n".join(shown).strip().splitlines())


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def _code(text: str) -> str:
    text = " ".join(printable(text).split())
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}"


def _block(text: str) -> str:
    text = printable(text)
    return f"{_fence(text, 3)}\n{text}\n{_fence(text, 3)}"
