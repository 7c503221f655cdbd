"""Giving a task or a check its shell, and asking the user where the rules say so."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from crew.engine.agents.lead_shell import LeadShell
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.journal.state import RunState
from crew.text import listed, mask
from crew.workspace.checkout import Checkout
from crew.workspace.git import hooks
from crew.workspace.shell.shell import Shell

RECENT_RUNS = 100
_USES: Memo[int] = Memo("permit")


async def _permitted(run: Run, key: str, task: str | None, text: str) -> bool:
    answer = await run.ask(key, task, text, ["yes", "no"], "permission")
    return (answer or "").strip().lower() in {"y", "yes", "allow", "approve"}


def _period(run: Run, state: RunState) -> hooks.Period:
    end = math.inf if state.status == "running" else state.updated + 0.25
    return hooks.Period(state.started, end, state.changes[0].before if state.changes else "HEAD")


def agent_shell(run: Run, task: str, checkout: Checkout, writes: bool, readable: Sequence[Path]) -> Shell:
    async def approve(command: str, outside: bool) -> bool:
        # An answer serves for one use, and is still there for that use after a resume.
        key = mask(f"{task}/{outside}/{command}")
        uses = _USES.get(run, key) or 0
        where = " outside the sandbox, as you" if outside else ""
        if outside and re.search(r"\b(git|gh)\b", command) and hooks.installed(run.repo):
            where += " (your git hooks may then run code that an agent wrote)"
        permitted = await _permitted(run, f"permit/{key}/{uses}", task, f"May {task} run this{where}?\n{command}")
        _USES.set(run, uses + 1, key)
        return permitted

    async def changed_hooks(command: str) -> list[str]:
        if not hooks.installed(run.repo) and "core.hookspath" not in run.repo.config:
            return []
        states = [run.state, *(run.journal.state(name) for name in run.journal.runs()[:RECENT_RUNS] if name != run.id)]
        results = [state.delivered for state in states if state.delivered]
        incoming = {path for result in results if result.branch and result.branch in command for path in result.files}
        edited = await hooks.unreviewed(run.repo, [_period(run, state) for state in states], incoming)
        if edited:
            run.warn(
                f"git's hooks are off for the agent's commands, because an agent may have changed {listed(edited)}. "
                "Read that after the run, and `touch` it to turn them on again."
            )
        return edited

    if writes and checkout.is_users:
        return LeadShell(run, task, approve=approve, readable=readable, changed_hooks=changed_hooks)
    return Shell(checkout, run.settings, writes=writes, approve=approve, readable=readable, changed_hooks=changed_hooks)


def check_shell(run: Run, checkout: Checkout) -> Shell:
    async def approve(command: str, outside: bool) -> bool:
        return await _permitted(
            run, f"permit/check/{command}", None, f"May crew run this check from now on?\n{command}"
        )

    return Shell(checkout, run.settings, writes=True, approve=approve)
