"""pytest where the command's own PYTHONPATH leaves the hook out, and tox, which filters the environment."""

import contextlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from crew.engine.verify.reports import junit
from crew.engine.verify.reports.cases import Report, Reported
from crew.engine.verify.reports.reader import Place, Reader, joined, read

CONFIGURATION = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
LAST_LINE = re.compile(r"=* ?(?:\d+ \w+(?:, \d+ \w+)*|no tests ran) in \d+\.\d+")


class Python(Reader):
    """Asks pytest for JUnit XML. The hook, where it loads, takes the option away again."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._report = place.folder / "pytest.xml"
        self._kept = 0

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        if any(re.search(r"--junit-?xml|no:junitxml", read(self.place.tree / name)) for name in CONFIGURATION):
            return {}
        option = shlex.quote(f"--junitxml={self._report}")
        (self.place.folder / "pytest.option").write_text(option, encoding="utf-8")
        return {"PYTEST_ADDOPTS": joined(option, env.get("PYTEST_ADDOPTS"))}

    def line(self, line: str) -> None:
        if LAST_LINE.match(line):  # the next pytest would write over the report
            with contextlib.suppress(OSError):
                self._report.rename(self._report.with_name(f"pytest{self._kept}.xml"))
                self._kept += 1

    def runs(self) -> list[Report]:
        reports = [junit.parse(file) for file in sorted(self.place.folder.glob("pytest*.xml"))]
        return [[self._located(result) for result in report] for report in reports if report is not None]

    def _located(self, result: Reported) -> Reported:
        """The report has `tests.test_a.T` where pytest's id has `tests/test_a.py::T`."""
        parts = (result.group or result.name).split(".")
        name = [result.name] if result.group else []
        for cut in range(len(parts), 0, -1):
            file = Path(*parts[:cut]).as_posix() + ".py"
            if os.path.isfile(self.place.tree / file):
                return Reported("::".join(parts[cut:] + name), result.status, file, result.message)
        return result


def keeping_the_hook(command: str) -> str:
    """The command, with the hook's folder added wherever it sets PYTHONPATH for a program."""
    assignment = r"(?m)(?:^|[;&|(]) *(?:export +|\w+=\S* +)*?PYTHONPATH=(?=[^\s;])"
    return re.sub(assignment, r"\g<0>${CREW_TEST_REPORTS}:", command)


def through_tox(switches: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """Lets the switches into tox's environments, except where the user's own value would go in with one."""
    names = [name for name in ("CREW_TEST_REPORTS", "PYTHONPATH", "PYTEST_ADDOPTS") if name in switches]
    names = [name for name in names if not env.get(name)]
    sections = ("testenv", "env_run_base", "tool.tox.env_run_base")
    overrides = [f"{section}.pass_env+={name}" for section in sections for name in names]
    return {"TOX_OVERRIDE": joined(env.get("TOX_OVERRIDE"), *overrides, separator=";")}
