"""Offering checks to a run whose project has none."""

import hashlib
import re
from asyncio import to_thread
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from crew import paths
from crew.config import documents, layers, trust
from crew.config.settings import Check
from crew.engine.run import Run
from crew.engine.verify.checks import Checks, configured
from crew.errors import Stop
from crew.journal import events as ev
from crew.text import listed
from crew.workspace.disk import write_whole
from crew.workspace.snapshots.snapshot import snapshot

OFFER = """\
This project has no checks, so nothing would test the work. crew found these:
{}
Use them from now on? They go into .crew/config.yaml."""


async def offer_checks(run: Run) -> None:
    """If a run that may write has no check and somebody is there, offer those that `crew init` would find."""
    asks = run.attended and not run.request.no_input and not run.state.tasks
    if not asks or not run.has_repo or configured(run) or "checks" in run.settings.model_fields_set:
        return
    from crew.engine.detect.survey import HEADER, checks_section, survey

    root, file = run.config.root, layers.config_file(run.config.root / ".crew")
    if file and (file.suffix == ".json" or not trust.is_recorded(root, file, trust.digest(file))):
        return
    found = await to_thread(survey, root)
    declined = paths.project_state(root) / "declined-checks" / hashlib.sha256(repr(found.checks).encode()).hexdigest()
    if not found.checks or declined.exists():
        return
    answer = None
    with suppress(Stop):  # they have left
        listing = "\n".join(f"  {command}" for command in found.checks)
        answer = await run.ask("offer checks", None, OFFER.format(listing), ["yes", "no"])
    if (answer or "").strip().lower() not in ("y", "yes"):
        if answer:
            declined.parent.mkdir(parents=True, exist_ok=True)
            write_whole(declined, "")
        return
    left_out = await _failing(run, found.linters)
    kept = [command for command in found.checks if command not in left_out]
    if file and not trust.is_recorded(root, file, trust.digest(file)):  # It changed while they were asked.
        run.warn(f"{file} has changed, so these checks are for this run alone.")
    else:
        before = documents.read_bytes(file).decode("utf-8-sig", "replace") if file else HEADER
        _save(run, file.name if file else "config.yaml", before, checks_section(kept, left_out))
    settings = run.settings.model_copy(update={"checks": [Check(run=command) for command in kept]})
    run.reconfigure(replace(run.config, settings=settings))
    if left_out:
        run.warn(f"Left out, as they do not pass now: {listed(left_out)}")
    for part in found.untested:
        run.warn(f"No test was found for {part}")


def _save(run: Run, name: str, before: str, section: str) -> None:
    if re.search(r"(?m)^(\{|\.\.\.|checks\b)|\0", before):  # No key can be added at its end.
        run.warn(f"These checks are for this run alone. To keep them, add them to .crew/{name}.")
    else:
        run.emit(
            ev.Notice(f"Wrote {trust.write_trusted(run.config.root, name, f'{before.rstrip()}{chr(10)}{section}')}")
        )


async def _failing(run: Run, commands: Sequence[str]) -> list[str]:
    if not commands:
        return []
    now = await snapshot(run.repo, run.checkout)
    results = await Checks(run, "offer", now).on(now, "verify", [Check(run=command) for command in commands])
    return [result.command for result in results if not result.passed]
