"""Whether the tests hold the new code to less than they did."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from crew.engine.jobs import CheckResult
from crew.engine.verify import files, sections
from crew.engine.verify.assertions import Loss, has_assertions, lost_assertions
from crew.engine.verify.change import Change
from crew.engine.verify.comparison import compare, function_of
from crew.engine.verify.reports.cases import TestCase, failure_list
from crew.journal.display import plural
from crew.text import clip, listed, mask

MOST_SEARCHED = 400
"""Names that the repository is searched for, to see who uses a file."""


@dataclass
class Findings:
    questions: list[str] = field(default_factory=list)
    """What Critic must approve, a line each."""
    details: list[str] = field(default_factory=list)
    """The tests by name, with their output."""

    def add(self, question: str, detail: str) -> None:
        if question not in self.questions:
            self.questions.append(question)
            self.details.append(f"{question}\n{detail}")

    def add_tests(self, what: str, tests: Iterable[TestCase], note: str = "") -> None:
        if named := {test.id: test for test in tests}:
            self.add(f"Tests that {what}: {listed(named)}", failure_list(list(named.values())) + note)


async def weakened_tests(change: Change) -> Findings:
    """Tests that no longer run, that the new code fails as they were, or that assert less."""
    found, reported, helpers = Findings(), change.reported_files, await _helpers(change)
    asserting = (p for p in change.changed if files.is_test(p) or p in reported or p.endswith(".rs"))
    texts = await change.texts(asserting)
    lost = lost_assertions(texts)
    earlier = await _earlier_tests(change, helpers, found)
    found.add_tests("no longer run", await _gone(change, earlier, lost, texts))
    found.add_tests("are now skipped", (test for each in change.inventories.values() for test in each.skipped))
    # Where tests stand among the code, they were not put back, except in Rust.
    untried = {path for path in lost if not (files.is_test(path) or path in helpers or path.endswith(".rs"))}
    if fewer := [path for path, loss in lost.items() if loss.unanswered or path in untried]:
        lines = "\n".join(f"{path}: {line}" for path in fewer for line in lost[path].lines)
        found.add(f"Assertions were taken out of {listed(fewer)}", mask(clip(lines, 8000)))
    return found


async def _gone(
    change: Change, earlier: list[CheckResult], lost: dict[str, Loss], texts: dict[str, tuple[str, str]]
) -> list[TestCase]:
    """A new test stands for a missing one only if that one, as it was, passes on the new code."""
    moved = [test for each in change.inventories.values() for test in each.moved]
    ran, known = _statuses(earlier), _statuses(change.before.values())
    # A parameter such as the time gives a case another name in each run.
    varying = {function_of(test) for result in earlier for test in result.tests or () if test.id not in known}
    renamed = [test for each in change.inventories.values() for test in each.renamed]
    renamed = [test for test in renamed if test.id in ran or function_of(test) not in varying]
    others = [path for path in change.changed if not files.is_source(path)]
    if any(test.id not in ran for test in (*moved, *renamed)) and set(others) - set(change.tests):
        # A build file may be what names them.
        commit = await change.mixed(change.tip, others, await change.other_sections(change.tip))
        ran = _statuses(await change.checks.on(commit, "old-tests")) | ran
    words = {path: set(re.findall(r"\w+", new)) for path, (_, new) in texts.items()}
    running = {_function(test) for result in change.results.values() for test in result.tests or ()}
    in_rust = any(path.endswith(".rs") for path in lost)

    def altered(test: TestCase) -> bool:
        return test.file in lost or (in_rust if test.file.endswith(".rs") else bool(lost) and not test.file)

    def switched_off(test: TestCase) -> bool:
        name = _function(test)
        return name.lower().startswith("test") and name in words.get(test.file, ()) and name not in running

    return [
        *(test for each in change.inventories.values() for test in each.missing),
        *(test for test in moved if ran.get(test.id) != "passed" and (test.id in ran or altered(test))),
        *(test for test in renamed if ran.get(test.id) != "passed" or altered(test) or switched_off(test)),
    ]


def _function(test: TestCase) -> str:
    return function_of(test)[1].rpartition("::")[2]


def _statuses(results: Iterable[CheckResult]) -> dict[str, str]:
    return {test.id: test.status for result in results for test in result.tests or ()}


async def _earlier_tests(change: Change, helpers: set[str], found: Findings) -> list[CheckResult]:
    """Runs the base's tests and scripts on the new code."""
    changed = change.changed
    scripts = [p for p in change.scripts if changed[p] != "A" and not p.endswith("package.json")]
    edits = await change.other_sections(change.tip)
    listed_anew = [p for p, how in changed.items() if how != "M" and files.is_source(p) and p not in change.scripts]
    adapted = {
        path: text
        for path, (old, new) in (await change.texts(scripts)).items()
        if (text := sections.script_for(old, new, listed_anew)) != old
    }
    tests, ran = await _removable(change), list[CheckResult]()
    # A helper may be the product after all, and the earlier one would then cover for the new: so it gets its own run.
    for paths in [tests, *([[*tests, *helpers]] if helpers else [])]:
        if not change.checks.all or not (paths or scripts or edits):
            continue
        put_back = [*paths, *scripts]
        results = await _run(change, put_back, {p: t for p, t in edits.items() if p not in scripts} | adapted)
        if scripts and any(result.tests is None and change.results[result.command].tests for result in results):
            # The earlier script cannot even start the tests. That the new one runs them all is known by their names.
            put_back, results = paths, await _run(change, paths, edits)
        await _judge(change, results, sorted({*put_back, *edits}), found)
        ran += results
    return ran


async def _run(change: Change, paths: list[str], edits: dict[str, str]) -> list[CheckResult]:
    """All checks run, since one may build for the next."""
    return await change.checks.on(await change.mixed(change.tip, paths, edits), "old-tests")


async def _judge(change: Change, results: list[CheckResult], put_back: list[str], found: Findings) -> None:
    before = await change.checks.on_base_so_far([result for result in results if not result.passed])
    reported = change.reported_files
    has_runner = all(path in reported or path.endswith("conftest.py") for path in put_back)
    for result in results:
        base, tip = before.get(result.command), change.results[result.command]
        # One that failed on the base and was then rewritten to pass has not been met by the new code either.
        still_failing = {test.id for test in tip.failed}
        if failing := [test for test in result.failed if test.id not in still_failing]:
            ran = _statuses([result])
            left = sum(test.id not in ran for test in (base and base.tests) or ())
            note = f"\nThe runner left out {plural(left, 'earlier test')} then. Judge those by the diff."
            found.add_tests("fail as they were before the change", failing, note if left else "")
        elif not result.passed and (tip.passed or compare(base, result, change.changed).any_new):
            only_reads_them = has_runner and tip.tests is None and not files.scripts_of(result.command, put_back)
            is_goal = change.checks.is_goal(result.command) and base and not base.passed
            if not only_reads_them and not is_goal:
                what = f"`{result.command}` fails with the earlier version of {listed(put_back)}"
                found.add(what, clip(result.output, 4000))


async def _removable(change: Change) -> list[str]:
    """The changed tests, less the new ones that a build file lists and so cannot do without."""
    if not any(change.changed[path] == "A" for path in change.tests):
        return change.tests
    builds = (p for p in change.changed if not (files.is_source(p) or files.is_test(p) or files.is_data(p)))
    texts = await change.texts(path for path in builds if path not in change.scripts)
    named = {word for _, new in texts.values() for word in re.findall(r"[\w.-]+", new)}
    return [p for p in change.tests if change.changed[p] != "A" or PurePosixPath(p).name not in named]


async def _helpers(change: Change) -> set[str]:
    """The changed files outside the tests that only tests use: data, and source that asserts."""
    edited = [path for path, how in change.changed.items() if how != "A" and path not in change.scripts]
    sources = [path for path in edited if files.is_source(path) and not path.endswith(".rs")]
    if not change.checks.all or not any(map(files.is_source, change.changed)):
        return set()
    asserting = [path for path, (old, _) in (await change.texts(sources)).items() if has_assertions(old)]
    names = {path: [PurePosixPath(path).stem] for path in asserting}
    names |= {path: list(PurePosixPath(path).parts[:-3:-1]) for path in edited if files.is_data(path)}
    users = await _users(change, list(dict.fromkeys(name for each in names.values() for name in each)))
    reported = change.reported_files

    def only_for_tests(path: str) -> bool:
        """By the file's own name, or failing that by its folder's."""
        for name in names[path]:
            if code := {user for user in users.get(name, ()) if user != path}:
                return all(files.is_test(user) or user in reported for user in code)
        return path in reported

    found = set(filter(only_for_tests, names))
    return found if any(files.is_source(path) and path not in found for path in change.changed) else set()


async def _users(change: Change, names: list[str]) -> dict[str, set[str]]:
    """The files of code that have each name as a word."""
    users: dict[str, set[str]] = {}
    patterns = [part for name in names[:MOST_SEARCHED] if "\n" not in name for part in ("-e", name)]
    if patterns:
        options = ("-IFwoz", "--no-color", "--no-line-number", "--no-column")
        found = await asyncio.to_thread(change.run.repo.own, "grep", *options, *patterns, change.tip, ok=(0, 1))
        for line in found.split("\n"):
            path, _, name = line.removeprefix(f"{change.tip}:").partition("\0")
            if files.is_code(path):
                users.setdefault(name, set()).add(path)
    return users
