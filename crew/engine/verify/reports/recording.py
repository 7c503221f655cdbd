"""Switching the runners' reports on for one run of a check, and reading them."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from crew.engine.verify.reports.cargo import Cargo
from crew.engine.verify.reports.cases import TestCase, combine
from crew.engine.verify.reports.ctest import CTest
from crew.engine.verify.reports.go import Go
from crew.engine.verify.reports.gradle import Gradle
from crew.engine.verify.reports.hooked import Hooked
from crew.engine.verify.reports.junit import NamedFiles
from crew.engine.verify.reports.maven import Maven
from crew.engine.verify.reports.python import Python, through_tox
from crew.engine.verify.reports.reader import Place, Reader

LINE_BYTES = 4000
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Recording:
    """One run of one check. Make it when the tree is ready, just before the command starts.

    `folder` is empty, outside the tree, and seen by the command at the same path. `junit` has the paths or globs,
    relative to the tree, of the JUnit XML files that the command writes.
    """

    def __init__(self, folder: Path, tree: Path, junit: Sequence[str] = ()) -> None:
        for hook in (Path(__file__).parent / "hooks").glob("*.*"):
            shutil.copyfile(hook, folder / hook.name)
            (folder / hook.name).chmod(0o755)
        # The file system's clock, which is coarser than the system's, is the one that dates reports.
        place = Place(folder, tree, started=folder.stat().st_mtime_ns)
        self._folder = folder
        self._roots = [str(tree), os.path.realpath(tree)]
        self._tree = tree
        self._named = NamedFiles(tree, junit)
        self._readers: list[Reader] = [kind(place) for kind in (Hooked, Python, Go, Cargo, CTest, Maven, Gradle)]
        self._partial = b""

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables to set on top of `env`."""
        if env.get("PWD"):
            self._roots.append(env["PWD"])
        # A hook records only while this names its folder. A runner unsets it for its tests, which may start another.
        switches = {"CREW_TEST_REPORTS": str(self._folder)}
        for reader in self._readers:
            switches |= reader.environment(env)
        return switches | through_tox(switches, env)

    def feed(self, data: bytes) -> None:
        """Takes all of the command's output, as it comes."""
        *lines, rest = (self._partial + data).split(b"\n")
        self._partial = rest[:LINE_BYTES]
        for raw in lines:
            line = ESCAPES.sub("", raw[:LINE_BYTES].decode(errors="replace")).rstrip().rpartition("\r")[2]
            for reader in self._readers:
                reader.line(line)

    def tests(self) -> list[TestCase] | None:
        """None if no known runner ran, and empty if one ran no test. It blocks, and is called after the command."""
        if self._partial:
            self.feed(b"\n")
        runs = self._named.added_to([run for reader in self._readers for run in reader.runs()])
        return combine(runs, self._tree, self._roots) if runs else None
