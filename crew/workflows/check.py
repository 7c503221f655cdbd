"""Runs the checks on the user's files as a run would, and asks no model."""

from contextlib import suppress

from crew.engine.delivery.deliver import report
from crew.engine.jobs import CheckResult
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.engine.verify.accept import Candidate, accept, raise_unless_accepted
from crew.engine.verify.as_user import differences, run_as_user
from crew.engine.verify.checks import Checks, configured, warn_of_left_out
from crew.errors import CrewError, Refused, Stop
from crew.journal import events as ev
from crew.workspace.snapshots.snapshot import snapshot

ASK_COMPARE = """\
These failed or skipped tests in the sandbox:
{}
Run them as you in your own tree, with no sandbox, to see whether they do there too?"""
TRIED: Memo[list[ev.Tried]] = Memo("tried")


async def work(run: Run) -> str:
    if not configured(run):
        raise Refused("There is no check. Find the project's with `crew init`, or give one with --check CMD.")
    await preflight(run, [], writes=True)
    now = await snapshot(run.repo, run.checkout)
    warn_of_left_out(run)
    checks = Checks(run, "check", now)
    checks.add(configured(run))
    results = await checks.on_base_so_far([])
    candidate = Candidate("check", "", "", run.checkout, checks, now, now)
    verdict = await accept(run, candidate, "0")
    await report(run, candidate)
    compared, tried = await _to_compare(run, list(results.values())), []
    for check in checks.all:
        ours, unlike = results[check.run], None
        if check.run in compared:
            run.emit(ev.Notice(f"Running `{check.run}` as you, in your tree."))
            unlike = differences(run, ours, await run_as_user(run, check))
        tried.append(ev.Tried(run=check.run, passed=ours.passed, cause=ours.cause, differences=unlike))
    TRIED.set(run, tried)
    raise_unless_accepted(verdict)
    if any(each["differences"] for each in tried):
        raise CrewError("A check does otherwise in your shell than in crew.")
    return ""


async def _to_compare(run: Run, results: list[CheckResult]) -> list[str]:
    """The project's code runs outside the sandbox only when the user says so."""
    if (wanted := run.request.params.get("compare")) == "all":
        return [result.command for result in results]
    doubtful = [r.command for r in results if not r.passed or any(test.status == "skipped" for test in r.tests or ())]
    if wanted == "ask" and doubtful and run.attended:
        with suppress(Stop):  # they have left
            listing = "\n".join(f"  {command}" for command in doubtful)
            answer = await run.ask("compare", None, ASK_COMPARE.format(listing), ["yes", "no"], "permission")
            return doubtful if (answer or "").strip().lower() in ("y", "yes") else []
    return []
