"""Whether the new tests prove anything, found by running them on the base's code."""

from crew.engine.verify.change import Change
from crew.engine.verify.comparison import compare, function_of
from crew.journal.display import plural
from crew.text import listed


async def proof_of(change: Change) -> list[str]:
    checks = change.checks
    added = {test.id: test for each in change.inventories.values() for test in each.added}
    unreported = not any(result.tests for result in change.results.values()) and any(
        change.changed[path] != "D" for path in change.tests
    )
    if not checks.all or not (added or unreported):
        return []
    if len(change.tests) == len(change.changed):
        return [f"{plural(len(added), 'new test')}, and no other change."] if added else []
    commit = await change.mixed(change.base, change.tests, await change.other_sections(change.base))
    results = await checks.on(commit, "proof")
    if unreported:
        before = await checks.on_base_so_far([result for result in results if not result.passed])
        fails = any(compare(before.get(result.command), result, change.tests).any_new for result in results)
        return [f"With only the changes to the tests, the checks {'fail' if fails else 'do no worse than before'}."]
    statuses = {test.id: test.status for result in results for test in result.tests or ()}
    # A parameter such as the time gives a case another name in each run.
    functions = {function_of(test) for result in results for test in result.tests or () if test.status == "passed"}
    added = {name: test for name, test in added.items() if name in statuses or function_of(test) not in functions}
    # A test that cannot load has failed. One that a runner never reached has shown nothing.
    absent = "failed" if any(test.whole_file for result in results for test in result.failed) else "skipped"
    words = {
        "failed": "fail without the change",
        "passed": "pass without the change too",
        "skipped": "did not run without the change",
    }
    return [
        f"New tests that {what}: {listed(names)}"
        for status, what in words.items()
        if (names := [name for name in added if statuses.get(name, absent) == status])
    ]
