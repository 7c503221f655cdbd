"""Cargo: a target runner asks each test binary for its log file, and a script around rustdoc keeps the doc tests."""

import os
import platform
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from crew.engine.verify.reports.cases import Report, Reported, Status
from crew.engine.verify.reports.reader import Excerpts, Place, Reader, lines, read

STATUS: dict[str, Status] = {"ok": "passed", "failed": "failed", "FAILED": "failed", "ignored": "skipped"}
DOC_TEST = re.compile(r"test ((\S.*?) - (.*?) ?\(line (\d+)\))(?: - [\w ]+)? \.\.\. (ok|FAILED|ignored)")


class Cargo(Reader):
    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._output, self._errors = Excerpts(), Excerpts()
        self._not_compiled: set[str] = set()

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        folder, tree = self.place.folder, self.place.tree
        home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/")) / ".cargo")
        places = (home, tree / ".cargo", *tree.glob("*/.cargo"))
        settings = "\n".join(read(place / name) for place in places for name in ("config", "config.toml"))
        machine = platform.machine().replace("arm64", "aarch64").upper()
        systems = ["APPLE_DARWIN"] if sys.platform == "darwin" else ["UNKNOWN_LINUX_GNU", "UNKNOWN_LINUX_MUSL"]
        switches = {}
        # A runner or rustdoc of the user's stays. Cargo splits the runner at spaces.
        if not re.search(r"^[^#\n]*\brunner\s*=", settings, re.MULTILINE) and " " not in str(folder):
            for name in (f"CARGO_TARGET_{machine}_{system}_RUNNER" for system in systems):
                switches[name] = f"{folder}/cargo.sh {env.get(name, '')}".strip()
        if not (env.get("RUSTDOC") or env.get("CARGO_BUILD_RUSTDOC") or re.search(r"\brustdoc\s*=", settings)):
            switches["RUSTDOC"] = str(folder / "rustdoc.sh")
        return switches

    def line(self, line: str) -> None:
        if match := re.match(r"---- (.+) stdout ----$", line):
            self._output.begin(match[1])
        elif line == "failures:" or line.startswith("test result: "):
            self._output.end()
        elif not line.startswith("note: run with `RUST_BACKTRACE"):
            self._output.add(line)
        if (match := re.match(r"error: could not compile `(.+?)`", line)) and len(self._not_compiled) < 1000:
            self._not_compiled.add(match[1])
        elif re.match(r"error(?:\[E\d+\])?: ", line):
            self._errors.begin("")
        elif not line:
            self._errors.end()
        self._errors.add(line)

    def runs(self) -> list[Report]:
        return [
            *(self._binary(folder) for folder in sorted(self.place.folder.glob("cargo-*/"))),
            *(self._doc_tests(folder) for folder in sorted(self.place.folder.glob("rustdoc-*/"))),
            *([Reported("", "failed", message=self._errors.get(""), group=crate)] for crate in self._not_compiled),
        ]

    def _binary(self, folder: Path) -> Report:
        source = read(folder / "source").rstrip("\n")
        # A reason may stand between the outcome and the name, and may have several lines.
        parts = re.split(r"^(ok|failed|ignored)(?=[ :])", read(folder / "log"), flags=re.MULTILINE)[1:]
        logged = [(word, rest.rstrip().rpartition(" ")[2]) for word, rest in zip(parts[::2], parts[1::2], strict=True)]
        run = [Reported(name, STATUS[word], source, self._output.get(name)) for word, name in logged]
        if read(folder / "status").strip() != "0" and all(result.status != "failed" for result in run):
            run.append(Reported("", "failed", source, read(folder / "errors") or "The test binary stopped early."))
        elif not (folder / "log").exists():  # with a harness of its own, the binary is one test
            run.append(Reported("", "passed", source))
        return run

    def _doc_tests(self, folder: Path) -> Report:
        root = read(folder / "root").rstrip("\n")
        found = [match for line in lines(folder / "output") if (match := DOC_TEST.match(line))]
        return [  # the line is no part of the name, since any edit above moves it
            Reported(
                f"{match[3]} (doc)".strip(), STATUS[match[5]], os.path.join(root, match[2]), self._output.get(match[1])
            )
            for match in sorted(found, key=lambda match: int(match[4]))
        ]
