"""JUnit XML, and the files in that format that a check names."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from crew.engine.verify.reports.cases import Report, Reported, Status
from crew.engine.verify.reports.reader import joined

FRAMEWORK_FRAMES = ("at org.junit.", "at junit.", "at java.base/", "at org.apache.maven.", "at org.gradle.", "at jdk.")


def parse(file: Path) -> Report | None:
    """None if it is not a whole JUnit report."""
    from junitparser import JUnitXml, JUnitXmlError

    try:
        return list(_results(JUnitXml.fromfile(str(file))._elem)) if file.is_file() else None
    except (OSError, SyntaxError, ValueError, JUnitXmlError):
        return None


def _results(suite: Any, above: str = "") -> Iterator[Reported]:
    # junitparser's own iteration leaves out the cases that are in no suite, as Node writes them.
    for element in suite:
        if element.tag == "testsuite":
            yield from _results(element, element.get("name", ""))
        elif element.tag == "testcase":
            problems = [child for child in element if child.tag in ("failure", "error")]
            skipped = element.find("skipped") is not None or element.get("status") in ("disabled", "notrun")
            status: Status = "failed" if problems else "skipped" if skipped else "passed"
            message = "\n".join(_message(problem.get("message", ""), problem.text or "") for problem in problems)
            group = element.get("classname", above)
            yield Reported(element.get("name", ""), status, element.get("file", ""), message, group)


def _message(summary: str, text: str) -> str:
    text = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith(FRAMEWORK_FRAMES))
    return text if summary in text else joined(summary, text, separator="\n")


def java_run(files: Sequence[Path], module: Path, tree: Path) -> Report:
    """The tests in a Maven or Gradle module's reports, as `module/package::Class::method`."""
    run = []
    for result in (result for file in sorted(files) for result in parse(file) or []):
        package, _, name = result.group.rpartition(".")
        stem = result.group.partition("$")[0].replace(".", "/")
        kinds = (("java", "java"), ("kotlin", "kt"), ("groovy", "groovy"), ("scala", "scala"))
        sources = (module / "src/test" / language / f"{stem}.{suffix}" for language, suffix in kinds)
        file = next((str(source.relative_to(tree)) for source in sources if os.path.isfile(source)), "")
        group = str(module.relative_to(tree) / package)
        run.append(replace(result, name=joined(name, result.name, separator="::"), file=file, group=group))
    return run


class NamedFiles:
    def __init__(self, tree: Path, patterns: Sequence[str]) -> None:
        self._tree, self._patterns = tree, patterns
        self._before = self._versions()

    def _versions(self) -> set[tuple[Path, int, int, int]]:
        names = (
            name
            for pattern in self._patterns
            for name in (pattern, *glob.glob(pattern, root_dir=self._tree, recursive=True, include_hidden=True))
        )
        stats = ((file, file.stat()) for name in names if (file := self._tree / name).is_file())
        return {(file, stat.st_mtime_ns, stat.st_ino, stat.st_size) for file, stat in stats}

    def added_to(self, runs: list[Report]) -> list[Report]:
        """The files that changed since this was made, and those of the runs that the files do not repeat."""
        reports = (parse(file) for file, *_ in sorted(self._versions() - self._before))
        named = [report for report in reports if report is not None]
        known = {_last_word(result) for report in named for result in report}
        return named + [run for run in runs if sum(_last_word(result) in known for result in run) <= len(run) / 2]


def _last_word(result: Reported) -> str:
    """What two reports of one test agree on, however they write its file and suite."""
    return re.split(r"::|[ #]", result.name)[-1]
