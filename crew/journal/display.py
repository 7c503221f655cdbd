"""A run's figures in the words that every view of it uses."""

import re
import time

from crew.journal import events as ev
from crew.journal.state import RunState, TaskState, Usage
from crew.text import headline, listed

MARKS = {"pending": "·", "running": "▶", "done": "✓", "failed": "✗", "skipped": "-"}
NO_PRICE = "has no known price"
"""In the warning about that, which is said once in a conversation and is of no use to a reviewer."""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def count(tokens: int) -> str:
    return str(tokens) if tokens < 1000 else f"{tokens / 1000:.1f}k" if tokens < 999_950 else f"{tokens / 1e6:.2f}M"


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def cost(usage: Usage) -> str:
    if not usage.priced:
        return "unknown" if usage.unpriced else "-"
    dollars = f"${usage.billed_usd:.2f}" if not 0 < usage.billed_usd < 0.1 else f"${usage.billed_usd:.4f}"
    return f"{dollars}+" if usage.unpriced else dollars


def spend(usage: Usage) -> str:
    cached = f" ({usage.cached_tokens / usage.input_tokens:.0%} of input cached)" if usage.cached_tokens else ""
    money = {"unknown": ", cost unknown", "-": ", not billed" if usage.tokens else ""}.get(
        cost(usage), f", {cost(usage)}"
    )
    return f"{count(usage.tokens)} tokens{cached}{money}"


def task_time(task: TaskState) -> str:
    return duration(max((task.ended or time.time()) - task.started, 0)) if task.started else ""


def run_time(state: RunState) -> str:
    return duration(max(state.worked + (time.time() - state.updated if state.status == "running" else 0), 0))


def run_title(state: RunState, width: int = 60) -> str:
    return headline(state.request.params.get("title") or state.request.prompt or state.request.workflow, width)


def subject(call: ev.ToolCalled) -> str:
    """The argument that best says what a tool call is about."""
    named = (call.args.get(name) for name in ("command", "pattern", "path", "query", "url", "prompt", "text", "name"))
    if call.tool == "apply_patch":
        return headline(", ".join(re.findall(r"^\*\*\* \w+ File: (.+)", str(call.args.get("input")), re.MULTILINE)))
    return headline(next((value for value in named if isinstance(value, str)), ""))


def test_counts(tests: ev.TestCounts | None) -> str:
    """As in "(41 passed, 1 failed). Old failures: test_a"."""
    if tests is None:
        return ""
    counts = {"passed": tests["passed"], "failed": tests["failed"], "skipped": tests["skipped"]}
    parts = [f"({', '.join(f'{n} {status}' for status, n in counts.items() if n) or 'no tests'})"]
    named = {"New": tests["new_failures"], "Old": tests["old_failures"]}
    return ". ".join(parts + [f"{kind} failures: {listed(names)}" for kind, names in named.items() if names])


def done_words(result: ev.Delivered | None) -> str:
    """For a run that is done. A result that was not checked never looks like one that was."""
    if result and result.verified:
        return "Done and checked"
    if not result or not result.checks:
        return "Done, not checked"
    return "Done, but not all of it is checked" if all(result.checks.values()) else "Done, but not every check passes"


def requirement_line(requirement: ev.Requirement) -> str:
    status = {True: "Met", False: "NOT met", None: "Not judged"}[requirement["met"]]
    proof = f" ({headline(requirement['proof'], 200)})" if requirement["proof"] else ""
    return f"{status}: {headline(requirement['text'], 300)}{proof}"
