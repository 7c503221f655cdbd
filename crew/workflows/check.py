"""Runs the checks on the user's files as a run would, and asks no model."""

from crew.engine.delivery.deliver import report
from crew.engine.preflight import preflight
from crew.engine.run import Run
from crew.engine.verify.accept import Candidate, accept, raise_unless_accepted
from crew.engine.verify.checks import Checks, configured, warn_of_left_out
from crew.errors import Refused
from crew.workspace.snapshots.snapshot import snapshot


async def work(run: Run) -> str:
    if not configured(run):
        raise Refused("There is no check. Find the project's with `crew init`, or give one with --check CMD.")
    await preflight(run, [], writes=True)
    now = await snapshot(run.repo, run.checkout)
    warn_of_left_out(run)
    checks = Checks(run, "check", now)
    checks.add(configured(run))
    await checks.baseline()
    candidate = Candidate("check", "", "", run.checkout, checks, now, now)
    verdict = await accept(run, candidate, "0")
    await report(run, candidate)
    raise_unless_accepted(verdict)
    return ""
