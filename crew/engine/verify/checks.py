"""The checks of one plan: their results by tree, and which of their failures the base has too."""

import asyncio
import hashlib
import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from crew.config.settings import Check
from crew.engine.concurrency import cancel
from crew.engine.jobs import CheckResult, describe
from crew.engine.run import Run
from crew.engine.run_log import Memo
from crew.engine.verify.baseline import baseline_policy, stop_for_environment, stops_for_environment, waits_for_baseline
from crew.engine.verify.comparison import Failures, compare
from crew.engine.verify.flaky import Flake
from crew.errors import CrewError
from crew.journal import events as ev
from crew.text import listed
from crew.workspace.disk import write_whole
from crew.workspace.git.merge import overlay
from crew.workspace.snapshots.index import left_out
from crew.workspace.worktrees.copy_deps import not_copied

SLOW_SECONDS = 60.0
"""Checks that take longer than this on the base do not hold up each merge, unless they say `when: merge`."""
LEFT_OUT = "named like a secret, over 100 MB or in another repository"
EDIT_ROUNDS = 3
_SLOW: Memo[bool] = Memo("slow")
_GREEN: Memo[bool] = Memo("green")


def configured(run: Run) -> list[Check]:
    return [*run.settings.checks, *(Check(run=command) for command in run.request.checks)]


def warn_of_left_out(run: Run) -> None:
    """Call this after a snapshot of the user's tree that worktrees will be made from."""
    if paths := not_copied(run.config.root, left_out(run.repo), run.settings.workspace.copy_):
        run.warn(
            f"Tasks and checks do not get these untracked files, as {LEFT_OUT}: {listed(paths)}. "
            "Name any that they need in workspace.copy."
        )


class Checks:
    def __init__(self, run: Run, key: str, base: str) -> None:
        self._run, self._key, self.base = run, key, base
        self._checks: dict[str, Check] = {}
        self._goals: set[str] = set()
        self._baselines: dict[str, asyncio.Future[list[CheckResult]]] = {}
        """By command, the run on the base that has it."""
        self._gates: list[tuple[list[Check], asyncio.Future[list[CheckResult]], float]] = []
        """Checks that may gate merges, their run on the base, and the moment from which they count as slow."""
        self._red: set[str] = set()

    @property
    def all(self) -> list[Check]:
        return list(self._checks.values())

    def is_goal(self, command: str) -> bool:
        return command in self._goals

    def add(self, checks: Iterable[Check], *, goals: bool = False, baseline: bool = True) -> None:
        """Add checks, and start running them on the base. `goals` describe the work to come, so they may fail there."""
        new = {check.run: check for check in checks if check.run not in self._checks}
        self._checks |= new
        self._goals.update(new if goals else ())
        if baseline and new:
            gates = [check for check in new.values() if check.when != "final"]
            for group in filter(None, (gates, [check for check in new.values() if check not in gates])):
                running = self._start_baseline(group)
                if group is gates:
                    self._gates.append((group, running, time.monotonic() + SLOW_SECONDS))

    def drop(self, commands: Sequence[str]) -> None:
        self._checks = {command: check for command, check in self._checks.items() if command not in commands}
        self._gates = [([c for c in group if c.run in self._checks], base, slow) for group, base, slow in self._gates]

    async def aclose(self) -> None:
        await cancel(self._baselines.values())

    async def baseline(self) -> list[CheckResult]:
        """The checks that fail on the base, of those that have been started there."""
        return [result for result in (await self.on_base_so_far([])).values() if not result.passed]

    async def on_base_so_far(self, needed: Iterable[CheckResult]) -> dict[str, CheckResult]:
        """The base's results for the `needed` checks, and for any others that have been started there."""
        if missing := [self._checks[result.command] for result in needed if result.command not in self._baselines]:
            self._start_baseline(missing)
        runs = dict.fromkeys(self._baselines.values())
        return {result.command: result for running in runs for result in await asyncio.shield(running)}

    async def stop_if_red(self) -> None:
        if not waits_for_baseline(self._run, self._checks):
            return
        failures = [result for result in await self.baseline() if result.command not in self._goals]
        if failures and (self._run.request.baseline or self._run.settings.baseline) == "stop":
            raise CrewError(f"A check fails before any work, and --baseline is stop.\n{describe(failures)}")

    async def on(
        self, commit: str, stage: str, checks: Sequence[Check] | None = None, *, fresh: bool = False
    ) -> list[CheckResult]:
        """Each check runs once for a tree, unless it is wanted `fresh`."""
        run, checks = self._run, self.all if checks is None else checks
        if not checks:
            return []
        tree = await run.repo.tree_of(commit)
        files = {check.run: self._file(tree, check.run) for check in checks}
        known = (
            {}
            if fresh
            else {c: CheckResult.from_json(json.loads(f.read_bytes())) for c, f in files.items() if f.exists()}
        )
        if missing := [check for check in checks if check.run not in known]:
            red = [check.run for check in missing if stage == "proof" or self._is_red(check.run)]
            for result in await run.executor.check(commit, missing, stage, red):
                known[result.command] = result
                if not result.cause or not stops_for_environment(run):  # A resume may have the setting that cures it.
                    write_whole(files[result.command], json.dumps(asdict(result)))
        return [known[check.run] for check in checks]

    async def on_result(
        self, commit: str, stage: str, checks: Sequence[Check] | None = None, *, fresh: bool = False, carry: bool = True
    ) -> tuple[str, list[Failures]]:
        """The commit with what the checks change in its files, if that is to be carried, and how they do there."""
        repo = self._run.repo
        for left in reversed(range(EDIT_ROUNDS + 1)):
            results = await self.on(commit, stage, checks, fresh=fresh)
            changed = await repo.changed(self.base, commit)
            doubtful = [result for result in results if not result.passed or result.failed or result.edits]
            before = await self.on_base_so_far(doubtful) if doubtful else {}
            edits = [(r, paths) for r in results if carry and (paths := await self._edits(r, commit, before, changed))]
            if not edits:
                break
            result, paths = edits[0]
            if not left:
                raise CrewError(f"`{result.command}` changes {listed(paths)} each time, so no tree passes it as it is.")
            self._run.emit(ev.Notice(f"`{result.command}` changed {listed(paths)}, which is now part of the result."))
            tree = await overlay(repo, commit, str(result.edits), paths)
            commit = await repo.commit(tree, [commit], "Changed by a check")
        results = [await self._judge_flaky(r, commit, stage) if r.flaky else r for r in results]
        return commit, [compare(before.get(result.command), result, changed) for result in results]

    async def _edits(
        self, result: CheckResult, commit: str, before: dict[str, CheckResult], changed: dict[str, str]
    ) -> list[str]:
        """What a check also rewrites on the base, such as a time stamp, is its own habit and no part of the work."""
        if not result.edits:
            return []
        repo, on_base = self._run.repo, before[result.command].edits
        habit = await repo.changed(self.base, on_base) if on_base else {}
        return [path for path in await repo.changed(commit, result.edits) if path in changed or path not in habit]

    async def _judge_flaky(self, result: CheckResult, commit: str, stage: str) -> CheckResult:
        check, base = self._checks[result.command], (await self.on_base_so_far([result]))[result.command]
        flake = Flake(self._run, check, result, commit, stage)
        judged = await flake.judge(self.base, base if base.passed else None)
        if judged.passed:
            write_whole(self._file(await self._run.repo.tree_of(commit), check.run), json.dumps(asdict(judged)))
        return judged

    async def gating(self) -> list[Check]:
        """The checks that a merge must pass, once it is known how they do on the base."""
        run = self._run
        for group, running, deadline in self._gates:
            if optional := [check.run for check in group if check.when == "auto" and not _SLOW.get(run, check.run)]:
                await asyncio.wait([running], timeout=max(deadline - time.monotonic(), 0))
                for command in () if running.done() else optional:
                    _SLOW.set(run, True, command)
                    run.emit(ev.Notice(f"Checks are slow, so `{command}` gates the result but not each merge."))
            if running.done() or any(check.when == "merge" for check in group):
                await asyncio.shield(running)
        return [c for c in self.all if c.when == "merge" or (c.when == "auto" and not _SLOW.get(run, c.run))]

    async def gate(self, commit: str) -> tuple[str, str]:
        """The commit to land, and what keeps it from landing. A check that was red gates merges once it has passed,
        and until then only by the tests that passed on the base."""
        if not (gating := await self.gating()):
            return commit, ""
        commit, found = await self.on_result(commit, "merge", gating)
        blocking = []
        for each in (each for each in found if not each.passed):
            base = (await self.on_base_so_far([each.result]))[each.result.command]
            passed_before = {test.id for test in base.tests or () if test.status == "passed"}
            if not self._is_red(base.command) or any(test.id in passed_before for test in each.new):
                blocking.append(each)
        for each in found if not blocking else ():
            if each.passed and self._is_red(each.result.command):
                _GREEN.set(self._run, True, f"{self._key}/{each.result.command}")
        return commit, "\n\n".join(each.describe(fix_old=False) for each in blocking)

    async def problem(self, found: Iterable[Failures]) -> str:
        """The failures that keep the run from being done, for the agent that must fix them."""
        failures = [each for each in found if not each.passed]
        known = {test for tests in self._run.state.old_failures.values() for test in tests}

        def only_old(each: Failures) -> bool:
            """A goal is there to be made to pass, apart from what the project's own checks fail at too."""
            goal = self.is_goal(each.result.command)
            return not each.any_new and (not goal or (bool(each.old) and all(test.id in known for test in each.old)))

        if any(each.old or only_old(each) for each in failures) and await baseline_policy(self._run) == "accept":
            return "\n\n".join(
                each.describe(fix_old=not all(test.id in known for test in each.old))
                for each in failures
                if not only_old(each)
            )
        return "\n\n".join(each.describe(fix_old=True) for each in failures)

    def _file(self, tree: str, command: str) -> Path:
        # A resume after a failure runs them again: the user may have mended what was missing.
        key = f"{self._run.state.failures}/{tree}/{command}"
        return self._run.folder / "checks" / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:24]}.json"

    def _is_red(self, command: str) -> bool:
        return command in self._red and not _GREEN.get(self._run, f"{self._key}/{command}")

    def _start_baseline(self, checks: list[Check]) -> asyncio.Future[list[CheckResult]]:
        running = asyncio.ensure_future(self._run_baseline(checks))
        self._baselines |= dict.fromkeys((check.run for check in checks), running)
        return running

    async def _run_baseline(self, checks: list[Check]) -> list[CheckResult]:
        run, results = self._run, await self.on(self.base, "baseline", checks)
        stop_for_environment(run, [r for r in results if any(r.command == check.run for check in configured(run))])
        for result in (result for result in results if not result.passed):
            self._red.add(result.command)
            tests = [test.id for test in result.failed]
            if not self.is_goal(result.command) and run.state.old_failures.get(result.command) != tests:
                run.emit(ev.BaselineFailed(result.command, tests))
                run.warn(f"`{result.command}` failed before any change{f': {listed(tests, 5)}' if tests else '.'}")
        return results
