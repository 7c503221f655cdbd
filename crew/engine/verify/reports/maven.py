"""Maven: the XML that Surefire and Failsafe always write."""

import re

from crew.engine.verify.reports.cases import Report, Reported
from crew.engine.verify.reports.junit import java_run
from crew.engine.verify.reports.reader import Excerpts, Place, Reader

NOT_COMPILED = re.compile(r"\[ERROR\] Failed to execute goal \S+:(?:testC|c)ompile .*?on project (\S+):")


class Maven(Reader):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._ran = False
        self._errors = Excerpts()

    def line(self, line: str) -> None:
        if line in ("[INFO] No tests to run.", "[INFO] Tests are skipped."):
            self._ran = True
        elif match := NOT_COMPILED.match(line):
            self._errors.begin(match[1])
        elif "[Help 1]" in line or not line.startswith("[ERROR]"):
            self._errors.add(line if "[Help 1]" in line else "")
            self._errors.end()
        else:
            self._errors.add(line.removeprefix("[ERROR] "))

    def runs(self) -> list[Report]:
        runs = [[Reported("", "failed", message=text, group=project)] for project, text in self._errors.texts.items()]
        for folder in self.place.build_folders:
            files = [file for kind in ("surefire", "failsafe") for file in folder.glob(f"{kind}-reports/TEST-*.xml")]
            if folder != self.place.tree and (new := [file for file in files if self.place.is_new(file)]):
                runs.append(java_run(new, folder.parent, self.place.tree))
        return runs or ([[]] if self._ran else [])
