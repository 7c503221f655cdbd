"""Stops after the reviewed plan. Its answer is the plan file."""

from dataclasses import replace
from pathlib import Path

from crew.config.definitions.plans import dump_plan
from crew.engine.run import Run
from crew.engine.verify.checks import Checks, configured
from crew.errors import CrewError
from crew.journal import events as ev
from crew.workflows.lead import lead_job
from crew.workflows.planning import make_plan, prepare
from crew.workflows.requests import title
from crew.workspace import sandbox
from crew.workspace.snapshots.snapshot import snapshot


async def work(run: Run) -> str:
    can_run = run.settings.permissions.shell == "allow" or sandbox.available()
    checked = run.has_repo and (bool(configured(run)) or can_run)
    await prepare(run, writes=checked)
    checks = None
    if checked:
        checks = Checks(run, "main", await snapshot(run.repo, run.checkout))
        run.cleanup.push_async_callback(checks.aclose)
        checks.add(configured(run))
        await checks.stop_if_red()
    lead = replace(lead_job(run, writes=False), tools=["research"])
    plan = await make_plan(run, "main", lead, title(run.request.prompt), checks, builds=False)
    text = dump_plan(plan)
    if output := run.request.params.get("output"):
        try:
            Path(output).write_text(text, encoding="utf-8")
        except OSError as error:
            raise CrewError(f"Cannot write {output}: {error.strerror}. Mend that, then `crew resume`.") from None
        run.emit(ev.Notice(f"The plan is in {output}. Run it with: crew team run {output}"))
    return text
