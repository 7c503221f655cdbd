"""Runs a check's command under a Recording, as the executor does."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from crew.engine.verify.reports.recording import Recording
from tests.support import scratch


@dataclass(repr=False)
class Recorded:
    code: int
    output: str
    tests: list | None

    @property
    def statuses(self):
        assert self.tests is not None, self
        return {test.id: test.status for test in self.tests}

    def __getitem__(self, id):
        assert id in self.statuses, self
        return next(test for test in self.tests if test.id == id)

    def __repr__(self):
        return f"exit {self.code}\n{self.output}\n{self.tests}"


def record(tree, command, files=None, junit=(), seen_at=None, prefix="report", **variables):
    """With `seen_at`, it runs in bubblewrap with a read-only system, a private /tmp and the tree at that path."""
    tree.mkdir(exist_ok=True)
    scratch.write_files(tree, files or {})
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=tree.parent))
    recording = Recording(folder, tree, junit)
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables}
    env["RUSTUP_HOME"] = scratch.OUTER.get("RUSTUP_HOME", f"{scratch.OUTER['HOME']}/.rustup")
    argv = ["sh", "-c", command]
    if seen_at:
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        for source, target in ((folder, folder), (env["HOME"], env["HOME"]), (tree, seen_at)):
            mounts += ["--bind", source, target]
        argv = ["bwrap", *mounts, "--chdir", seen_at, *argv]
    output = b""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, cwd=tree, env=env | recording.environment(env), **pipes) as process:
        while data := process.stdout.read1(61):
            recording.feed(data)
            output += data
    return Recorded(process.returncode, output.decode(errors="replace"), recording.tests())
