"""Gradle: the XML that its test tasks always write. An older report counts if Gradle says that it is up to date."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from crew.engine.verify.reports.cases import Report, Reported
from crew.engine.verify.reports.junit import java_run
from crew.engine.verify.reports.reader import Excerpts, Place, Reader, joined, lines

TASK = re.compile(r"(?:> Task )?((?::[\w.-]+)+)(?: (UP-TO-DATE|FROM-CACHE|NO-SOURCE|SKIPPED|FAILED))?$")
NOT_COMPILED = re.compile(r"Execution failed for task '(\S*:compile\w+)'")
COMPILER_ERROR = re.compile(r"\S.*\.(?:java|groovy):\d+: error|e: ")
TASK_DETAILS = "org.gradle.api.internal.tasks.execution.ExecuteTaskBuildOperationDetails"


class Gradle(Reader):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._outcomes: dict[str, str] = {}
        self._not_compiled: set[str] = set()
        self._errors = Excerpts()

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Asks for a trace of the tasks, since `--quiet` prints none."""
        trace, options = "-Dorg.gradle.internal.operations.trace", env.get("GRADLE_OPTS", "")
        if trace in options or " " in str(self.place.folder):
            return {}
        added = f"{trace}={self.place.folder}/gradle {trace}.tree=false {trace}.filter={TASK_DETAILS}"
        return {"GRADLE_OPTS": joined(options, added)}

    def line(self, line: str) -> None:
        if (match := TASK.match(line)) and len(self._outcomes) < 100_000:
            self._outcomes[match[1]] = match[2] or ""
        elif (match := NOT_COMPILED.match(line)) and len(self._not_compiled) < 1000:
            self._not_compiled.add(match[1])
        elif COMPILER_ERROR.match(line):
            self._errors.begin("")
        elif not line:
            self._errors.end()
        self._errors.add(line)

    def runs(self) -> list[Report]:
        self._outcomes = _traced(self.place.folder / "gradle-log.txt") | self._outcomes
        runs = [[Reported("", "failed", message=self._errors.get(""), group=task)] for task in self._not_compiled]
        for folder in self.place.build_folders:
            for task in sorted(folder.glob("test-results/*/")) if folder != self.place.tree else ():
                current = self._up_to_date(folder.parent, task.name)
                if files := [file for file in task.glob("TEST-*.xml") if current or self.place.is_new(file)]:
                    runs.append(java_run(files, folder.parent, self.place.tree))
        return runs or ([[]] if any(task.endswith(":test") for task in self._outcomes) else [])

    def _up_to_date(self, module: Path, task: str) -> bool:
        parts = module.relative_to(self.place.tree).parts
        builds = (cut for cut in range(len(parts), 0, -1) if self._is_build(parts[:cut]))
        project = parts[next(builds, 0) :]
        # A project is named after its folders, or else often after the last alone, or all joined by hyphens.
        names = (":".join(project), *project[-1:], "-".join(project))
        paths = (f":{name}:{task}" if name else f":{task}" for name in names)
        outcome = next((self._outcomes[path] for path in paths if path in self._outcomes), "")
        return outcome in ("UP-TO-DATE", "FROM-CACHE")

    def _is_build(self, parts: tuple[str, ...]) -> bool:
        return any(self.place.tree.joinpath(*parts).glob("settings.gradle*"))


def _traced(file: Path) -> dict[str, str]:
    """How each task ended. The format is Gradle's internal one, so the printed outcomes are read as well."""
    tasks, outcomes = {}, {}
    for line in lines(file):
        try:
            event = json.loads(line)
            if event.get("detailsClassName") == TASK_DETAILS:
                tasks[event["id"]] = event["details"]["taskPath"]
            elif "result" in event:
                outcomes[tasks[event["id"]]] = event["result"]["skipMessage"] or ""
        except (ValueError, KeyError, TypeError):
            continue
    return outcomes
