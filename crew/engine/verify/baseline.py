"""Failures that the project had before the run: what agents are told of them, and what the user wants done."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from crew import paths
from crew.engine.jobs import CheckResult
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
ENVIRONMENT = """\
`{}` fails before any change because of crew's environment, which no agent can fix. {}"""
GO_ON = "Then run `crew trust` and `crew resume`. To go on as it is, pass --baseline accept or set `baseline: accept`."
_TOLD: Memo[int] = Memo("told of old failures")


def unheard_old_failures(run: Run, session: str) -> str | None:
    """What a conversation has not yet been told of the checks that fail on the base. From now on it has."""
    if len(old := run.state.old_failures) == (_TOLD.get(run, session) or 0):
        return None
    _TOLD.set(run, len(old), session)
    accepted = (run.request.baseline or run.settings.baseline) == "accept"
    lines = [f"- `{command}`" + (f": {listed(tests, 40)}" if tests else "") for command, tests in old.items()]
    return "\n".join([OLD_FAILURES, *lines, ACCEPTED if accepted else TO_BE_FIXED])


def _mark(run: Run, command: str) -> Path:
    """It exists if crew's environment made the check fail on the last base that it ran on."""
    name = hashlib.sha256(command.encode(errors="replace")).hexdigest()[:24]
    return paths.project_state(run.config.root) / "red-by-environment" / name


def stops_for_environment(run: Run) -> bool:
    return run.request.baseline == "stop" or not (run.request.baseline or run.settings.baseline == "accept")


def waits_for_baseline(run: Run, commands: Iterable[str]) -> bool:
    """Work starts beside the baseline, unless that is likely to stop it."""
    if (run.request.baseline or run.settings.baseline) == "stop":
        return True
    return stops_for_environment(run) and any(_mark(run, command).exists() for command in commands)


def stop_for_environment(run: Run, on_base: list[CheckResult]) -> None:
    for result in on_base:
        if result.cause:
            _mark(run, result.command).parent.mkdir(parents=True, exist_ok=True)
            _mark(run, result.command).touch()
        else:
            _mark(run, result.command).unlink(missing_ok=True)
    causes = [ENVIRONMENT.format(result.command, result.cause) for result in on_base if result.cause]
    if causes and stops_for_environment(run):
        run.blocked = "\n".join([*causes, GO_ON])
        raise Stop(run.blocked)


async def baseline_policy(run: Run) -> str:
    """What to do about the base's failures. Call it only once that matters, since it may ask."""
    if chosen := run.request.baseline or run.settings.baseline:
        return chosen
    answer = None
    if run.state.old_failures and (run.attended or run.has_answer("baseline")):
        names = [name for command, tests in run.state.old_failures.items() for name in tests or [f"`{command}`"]]
        try:
            answer = await run.ask("baseline", None, ASK_BASELINE.format(listed(names)), ["fix", "accept"])
        except Stop:  # they have left
            run.withdraw_question("baseline")
    return "accept" if (answer or "").strip().lower().startswith("accept") else "fix"
