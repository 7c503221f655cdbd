"""Go: `-exec` runs each test binary through a script that keeps its verbose output.

`-json` in GOFLAGS would change the output of `go list`, `go env` and `go build` too.
"""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from crew.engine.verify.reports.cases import Report, Reported, Status
from crew.engine.verify.reports.reader import Excerpts, Place, Reader, joined, lines, read

STATUS: dict[str, Status] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
EVENT = r" *(?:=== (RUN|CONT|NAME|PAUSE) *|--- (PASS|FAIL|SKIP): )(\S*)"
NOT_BUILT = re.compile(r"FAIL\t(\S+) \[(?:build|setup) failed\]")


class Go(Reader):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._ran = False
        self._not_built: set[str] = set()
        self._errors = Excerpts()

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        flags = env.get("GOFLAGS") or _saved_flags(env)
        if re.search(r"-exec\b", flags):
            return {}
        script = str(self.place.folder / "go.sh")
        return {"GOFLAGS": joined(flags, f"\"-exec='{script}'\"" if " " in script else f"-exec={script}")}

    def line(self, line: str) -> None:
        if line.startswith("?") and line.endswith("\t[no test files]"):
            self._ran = True
        elif match := re.match(r"# (\S+?)(?:_test)?(?: \[\S+\])?$", line):
            self._errors.begin(match[1])
        elif (match := NOT_BUILT.match(line)) and len(self._not_built) < 10_000:
            self._not_built.add(match[1])
        elif re.match(r"\S+\.go:\d+|\t", line):
            self._errors.add(line)
        else:
            self._errors.end()

    def runs(self) -> list[Report]:
        runs = [_package(folder) for folder in sorted(self.place.folder.glob("go-*/"))]
        for package in self._not_built:
            message = self._errors.get(package) or "".join(self._errors.texts.values())
            runs.append([Reported("", "failed", message=message, group=package)])
        return runs or ([[]] if self._ran else [])


def _saved_flags(env: Mapping[str, str]) -> str:
    """What `go env -w` saved, which the variable would hide."""
    home = Path(env.get("HOME", "/"))
    linux = Path(env.get("XDG_CONFIG_HOME") or home / ".config")
    file = env.get("GOENV") or (home / "Library/Application Support" if sys.platform == "darwin" else linux) / "go/env"
    match = re.search(r"^GOFLAGS=(.*)", read(Path(file)), re.MULTILINE)
    return match[1].strip() if match else ""


def _package(folder: Path) -> Report:
    package = read(folder / "package").rstrip("\n")
    declared = (re.match(r"(.*):func (\w+)", line) for line in lines(folder / "functions"))
    files = {match[2]: os.path.join(package, match[1]) for match in declared if match}
    # Since Go 1.20 the runner's own lines start with a control character, which tells them from what tests print.
    event = re.compile(("\x16" if (folder / "marked").exists() else "^") + EVENT)
    statuses: dict[str, Status | None] = {}
    output, last = Excerpts(), Excerpts()
    last.begin("")
    for line in lines(folder / "output"):
        if not (match := event.search(line)):
            line = re.sub(r"[\x0e\x0f\x16]", "", line.rstrip())
            output.add(line if line not in STATUS else "")
            last.add(line)
        elif name := match[3]:
            if statuses.get(name) != "failed":
                statuses[name] = STATUS.get(match[2])
            output.begin(name)
            if statuses[name] in ("passed", "skipped"):
                output.end()
                output.texts.pop(name, None)
    run = [
        Reported(name, status or "failed", files.get(name.partition("/")[0], ""), output.get(name), package)
        for name, status in statuses.items()  # one with no status was running when the binary died
    ]
    if read(folder / "status").strip() != "0" and all(result.status != "failed" for result in run):
        run.append(Reported("", "failed", next(iter(files.values()), ""), last.get(""), package))
    return run
