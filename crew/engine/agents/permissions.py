"""Giving a task or a check its shell, and asking the user where the rules say so."""

from collections.abc import Sequence
from pathlib import Path

from crew.engine.agents.lead_shell import LeadShell
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.errors import Stop
from crew.text import mask
from crew.workspace.checkout import Checkout
from crew.workspace.shell import network
from crew.workspace.shell.confinement import User
from crew.workspace.shell.shell import Shell

_USES: Memo[int] = Memo("permit")
_YES = {"y", "yes", "allow", "approve"}


async def _permitted(run: Run, key: str, task: str | None, text: str) -> bool:
    answer = await run.ask(key, task, text, ["yes", "no"], "permission")
    return (answer or "").strip().lower() in _YES


def _user(run: Run, task: str | None) -> User:
    async def allows_host(host: str) -> bool:
        """One answer serves the whole run. A command cannot wait for a user who is not there."""
        key, text = f"permit/host/{host}", f"May commands connect to this host? `always` is for this project.\n{host}"
        if not run.attended and not run.has_answer(key):
            return False
        try:
            answer = (await run.ask(key, task, text, ["yes", "always", "no"], "permission") or "").strip().lower()
        except Stop:
            return False
        if answer == "always":
            network.remember(run.checkout.origin, host)
        return answer in {*_YES, "always"}

    return User(allows_host, run.warn)


def agent_shell(run: Run, task: str, checkout: Checkout, writes: bool, readable: Sequence[Path]) -> Shell:
    async def approve(command: str, outside: bool) -> bool:
        # An answer serves for one use, and is still there for that use after a resume.
        key = mask(f"{task}/{outside}/{command}")
        uses = _USES.get(run, key) or 0
        where = " outside the sandbox, as you" if outside else ""
        permitted = await _permitted(run, f"permit/{key}/{uses}", task, f"May {task} run this{where}?\n{command}")
        _USES.set(run, uses + 1, key)
        return permitted

    if writes and checkout.is_users:
        return LeadShell(run, task, approve=approve, readable=readable, user=_user(run, task))
    return Shell(checkout, run.settings, writes=writes, approve=approve, readable=readable, user=_user(run, task))


def check_shell(run: Run, checkout: Checkout) -> Shell:
    async def approve(command: str, outside: bool) -> bool:
        return await _permitted(
            run, f"permit/check/{command}", None, f"May crew run this check from now on?\n{command}"
        )

    return Shell(checkout, run.settings, writes=True, approve=approve, user=_user(run, None))
