"""Failures that the project had before the run: what agents are told of them, and what the user wants done."""

from contextlib import suppress

from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.errors import Stop
from crew.text import listed

OLD_FAILURES = "From crew: these checks failed before this run changed anything, so your work did not cause that."
ACCEPTED = "The user accepts that. Leave those failures, and the files behind them, unless your task is to fix them."
TO_BE_FIXED = "Fix them only if your task covers them. crew sends any that must still be fixed to an agent afterwards."
ASK_BASELINE = """\
These failed before any change: {}
Fix them too, or accept that they go on failing? To settle it for every run, set `baseline` in the config."""
_TOLD: Memo[int] = Memo("told of old failures")


def unheard_old_failures(run: Run, session: str) -> str | None:
    """What a conversation has not yet been told of the checks that fail on the base. From now on it has."""
    if len(old := run.state.old_failures) == (_TOLD.get(run, session) or 0):
        return None
    _TOLD.set(run, len(old), session)
    accepted = (run.request.baseline or run.settings.baseline) == "accept"
    lines = [f"- `{command}`" + (f": {listed(tests, 40)}" if tests else "") for command, tests in old.items()]
    return "\n".join([OLD_FAILURES, *lines, ACCEPTED if accepted else TO_BE_FIXED])


async def baseline_policy(run: Run) -> str:
    """What to do about the base's failures. Call it only once that matters, since it may ask."""
    if chosen := run.request.baseline or run.settings.baseline:
        return chosen
    answer = None
    if run.state.old_failures and (run.attended or run.has_answer("baseline")):
        names = [name for command, tests in run.state.old_failures.items() for name in tests or [f"`{command}`"]]
        with suppress(Stop):  # they have left
            answer = await run.ask("baseline", None, ASK_BASELINE.format(listed(names)), ["fix", "accept"])
    return "accept" if (answer or "").strip().lower().startswith("accept") else "fix"
