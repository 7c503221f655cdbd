"""Whether the checks can fail for the changed source, found by breaking it."""

import asyncio
import hashlib
import json
import re
from pathlib import PurePosixPath

from crew.engine.concurrency import together
from crew.engine.run_log import Memo
from crew.engine.verify import files, sections
from crew.engine.verify.change import Change
from crew.engine.verify.comparison import compare
from crew.workspace.git.merge import overlay

ROUNDS = 3
"""Runs for the new files of one part. A failure shows only the files that it names to be in use."""
AT_ONCE = 3
MOST_EDITED = 200
"""A larger group of files is made unreadable, which takes one text for all."""
_CAN_FAIL: Memo[bool] = Memo("can fail")


async def unchecked_files(change: Change) -> list[str]:
    """The changed source files for which no check fails when they are broken."""
    run, changed = change.run, change.changed
    if not (sources := [path for path, how in changed.items() if how != "D" and files.is_source(path)]):
        return []
    tree = await run.repo.files(change.tip)
    others = [path for path in changed if not files.is_source(path) and not files.is_test(path)]
    setting = [[check.run for check in change.checks.all], await overlay(run.repo, change.base, change.tip, others)]
    tested = {files.package_of(path, tree) for path in change.reported_files if files.is_code(path)}
    turns = asyncio.Semaphore(AT_ONCE)

    async def of_part(part: list[str]) -> list[str]:
        # A check's own script, broken along with the code, would fail in its place.
        part = [path for path in part if path not in change.scripts] or part
        key = hashlib.sha256(json.dumps([part, setting]).encode()).hexdigest()[:16]
        if _CAN_FAIL.get(run, key):
            return []
        async with turns:
            found = await _unnoticed(change, part, files.package_of(part[0], tree) in tested)
        if not found:
            _CAN_FAIL.set(run, True, key)
        return found

    return sorted(path for found in await together(*map(of_part, files.parts(sources, tree))) for path in found)


async def _unnoticed(change: Change, part: list[str], tested: bool) -> list[str]:
    """New files are broken apart from the others, since nothing may use them yet."""
    added = [path for path in part if change.changed[path] == "A"]
    new = [path for path, (_, text) in (await change.texts(added)).items() if text.strip()]
    old = [path for path in part if change.changed[path] != "A"]
    for number in range(ROUNDS if new else 0):
        if (said := await _failure(change, new, tested)) is None:
            if number:
                return new
            break
        named = set(re.findall(r"[\w.-]*\w", said))
        rest = [path for path in new if PurePosixPath(path).name not in named]
        if len(rest) in (0, len(new)) or number == ROUNDS - 1:
            return []
        new = rest
    return new + (old if old and await _failure(change, old, tested) is None else [])


async def _failure(change: Change, paths: list[str], tested: bool) -> str | None:
    """What a check says when these files are broken. None if none fails.

    Where the package has tests, the code must be seen to run: a linter would fail even if they ran a stale copy.
    """
    results = change.results
    if not (checks := [check for check in change.checks.all if not results[check.run].ran_no_test]):
        return None
    texts = await change.texts(paths if tested and len(paths) <= MOST_EDITED else [])
    raising = {path: text for path, (_, new) in texts.items() if (text := sections.failing_when_run(path, new))}
    commit = await change.mixed(change.tip, [], raising or dict.fromkeys(paths, sections.UNREADABLE))
    may_only_read = {check.run for check in checks if raising and results[check.run].tests is None}
    go_on_after = [check.run for check in checks if check.run in may_only_read or not results[check.run].passed]
    for result in await change.run.executor.check(commit, checks, "broken-code", go_on_after):
        counts = result.command not in may_only_read or sections.RAISED in result.output
        if counts and compare(results[result.command], result, paths).any_new:
            return "\n".join([result.output, *(test.message for test in result.failed)])
    return None
