"""A check in the user's own tree and shell, and how that differs from the same check in crew."""

import asyncio
import shlex
import tempfile
from pathlib import Path

from crew.config.settings import Check
from crew.engine.jobs import CheckResult
from crew.engine.run import Run
from crew.engine.verify.reports.recording import Recording
from crew.text import clip, listed
from crew.workspace.programs import users_path
from crew.workspace.shell import environment, hints
from crew.workspace.shell.output import Observer
from crew.workspace.shell.shell import Shell


async def run_as_user(run: Run, check: Check) -> CheckResult:
    """With no sandbox. Call it only when the user has asked for that."""

    async def asked(command: str, outside: bool) -> bool:
        return True

    permissions = run.settings.permissions.model_copy(update={"shell": "allow"})
    settings = run.settings.model_copy(update={"permissions": permissions})
    with tempfile.TemporaryDirectory(prefix="crew-reports-", ignore_cleanup_errors=True) as folder:
        recording = Recording(Path(folder), run.config.root, check.junit)
        async with Shell(run.checkout, settings, writes=True, approve=asked) as shell:
            done = await shell.run(
                f"export PATH={shlex.quote(users_path())}\n{check.run}",
                timeout=check.timeout,
                outside=True,
                observer=Observer(Path(folder), lambda: recording),
            )
        tests = await asyncio.to_thread(recording.tests)
    return CheckResult(check.run, done.code == 0 and not done.timed_out, clip(done.output, 2000), tests)


def differences(run: Run, ours: CheckResult, theirs: CheckResult) -> list[str]:
    """Each in a sentence, and then why."""
    found = []
    if ours.passed != theirs.passed:
        found.append(f"It {'fails' if ours.passed else 'passes'} in your shell.")
    here, there = ({test.id: test.status for test in result.tests or ()} for result in (ours, theirs))
    unlike: dict[tuple[str, str], list[str]] = {}
    for test in (here | there) if here and there else ():
        if here.get(test) != there.get(test):
            unlike.setdefault((there.get(test, "not run"), here.get(test, "not run")), []).append(test)
    found += [f"In your shell {yours}, in crew {crews}: {listed(tests, 5)}" for (yours, crews), tests in unlike.items()]
    if not found or ours.cause:
        return found
    if ours.passed and not theirs.passed:
        return [
            *found,
            f"A worktree has no stale build output, hidden files or secret variables. Yours said:\n{theirs.output}",
        ]
    withheld = hints.withheld(run.config.root, environment.withheld(environment.without_secrets(run.settings)))
    unknown = (
        "crew found no cause. If `crew check --allow-shell` is like your shell, it is the sandbox: see permissions."
    )
    return [*found, *(withheld or [unknown])]
