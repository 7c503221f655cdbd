"""Where the demo runs: a copy of the sample, with settings of its own."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crew.demo.run_script import SAMPLE, build_script
from crew.demo.script import Script
from crew.demo.server import ScriptedServer
from crew.errors import Refused
from crew.workspace.git.command import Git

USERS_OWN = ("CREW_", "GIT_", "OPENAI_")
"""Variables that could change what the demo does, or hand it a key."""


@contextmanager
def demo_project(
    pace: float,
    script: Callable[[str, float], Script] = build_script,
    name: str = "tally",
    sample: Path | None = SAMPLE,
) -> Iterator[Path]:
    """Moves this process into a new project, for good, and serves the scripted model. The project stays afterwards."""
    if not shutil.which("git"):
        raise Refused("crew needs git, and found none. Install git.")
    folder = Path(tempfile.mkdtemp(prefix="crew-demo-")).resolve()
    project, python = folder / name, Path(sys.executable)
    for variable in [variable for variable in os.environ if variable.startswith(USERS_OWN)]:
        del os.environ[variable]
    os.environ |= {
        "XDG_CONFIG_HOME": str(folder / "config"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "no_proxy": "*",
        "PATH": os.pathsep.join([str(python.parent), *os.get_exec_path()]),
    }
    if sample:
        shutil.copytree(sample, project, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile)
        (project / ".gitignore").write_text("__pycache__/\n")
        git = Git(project).using("user.name=crew demo", "user.email=demo@localhost")
        git("init", "-b", "main")
        git("add", "-A")
        git("commit", "-m", f"Start {name}")
    project.mkdir(exist_ok=True)
    os.chdir(project)
    with ScriptedServer(script(shlex.quote(python.name), pace)) as server:
        settings = {
            "checks": [],  # The script's plan brings its own, so none are offered.
            "providers": {"demo": server.provider()},
            "model": "demo/scripted",
            "models": {"demo/scripted": {"input_price": 0, "output_price": 0}},
            # The only commands are the sample's tests, so the demo also runs where no sandbox does.
            "permissions": {"shell": "allow"},
        }
        (folder / "config/crew").mkdir(parents=True)
        (folder / "config/crew/config.yaml").write_text(json.dumps(settings))
        yield project
