"""ctest: its progress lines, or its log where it printed none. No variable switches its JUnit report on."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from crew.engine.verify.reports.cases import Report, Reported, Status
from crew.engine.verify.reports.reader import Excerpts, Place, Reader, lines

PROGRESS = re.compile(r" *(\d+/\d+ +)?Test +#(\d+): (.+?) \.*(?:   |\*\*\*)(\S.*?) +[\d.]+ sec$")
SKIPPED = ("Skipped", "Not Run (Disabled)")


class CTest(Reader):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._runs: list[dict[str, tuple[str, str]]] = []
        self._started: set[str] = set()
        self._output = Excerpts()

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return {"CTEST_OUTPUT_ON_FAILURE": env.get("CTEST_OUTPUT_ON_FAILURE", "1")}

    def line(self, line: str) -> None:
        if line.startswith("Test project /") and not self._started:
            self._runs.append({})
        elif not self._runs:
            return
        elif match := re.match(r" +Start +(\d+): ", line):
            self._started.add(match[1])
            self._output.end()
        elif (match := PROGRESS.match(line)) and match[2] in self._started:
            self._started.remove(match[2])
            self._runs[-1][match[2]] = match[3], match[4]
            self._output.end()
            if _status(match[4]) == "failed":
                self._output.begin(match[3])
        elif re.match(r"\d+% tests passed", line):
            self._output.end()
        else:
            self._output.add(line)

    def runs(self) -> list[Report]:
        if self._runs:
            return [
                [
                    Reported(name, _status(word), message=f"{word}\n{self._output.get(name)}")
                    for name, word in run.values()
                ]
                for run in self._runs
            ]
        logs = (folder / "Testing/Temporary/LastTest.log" for folder in self.place.build_folders)
        return [list(_logged(log, self.place)) for log in logs if self.place.is_new(log)]


def _status(word: str) -> Status:
    return "passed" if word == "Passed" else "skipped" if word in SKIPPED else "failed"


def _logged(log: Path, place: Place) -> Iterator[Reported]:
    # The log itself says "Test Passed." of a test that was skipped or not found. Two lists beside it tell those.
    lists: dict[str, Status] = {"LastTestsDisabled.log": "skipped", "LastTestsFailed.log": "failed"}
    statuses = {
        line.strip().partition(":")[2]: status
        for name, status in lists.items()
        if place.is_new(log.with_name(name))
        for line in lines(log.with_name(name))
    }
    names, output, inside = [], Excerpts(), False
    for line in (line.rstrip() for line in lines(log)):
        if inside:
            inside = not line.endswith("<end of output>")
            output.add(line.removesuffix("<end of output>").strip("-"))
        elif match := re.match(r"\d+/\d+ Test: (.*)", line):
            names.append(match[1])
            output.end()
            if statuses.get(match[1]) == "failed":
                output.begin(match[1])
        else:
            inside = line == "Output:"
    return (Reported(name, statuses.get(name, "passed"), message=output.get(name)) for name in names)
