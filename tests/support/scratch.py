"""A scratch user, a scratch project and the installed `crew` command, for tests and benchmarks alike."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

BIN = Path(sys.executable).parent
WIRES = ("openai-compatible", "anthropic", "openai", "google")
KEY_VARIABLE, KEY = "SCRIPTED_API_KEY", "dummy-key-for-the-scripted-model"
FILES = {
    "README.md": "# Sample\n",
    "app.py": 'def greet(name):\n    return f"Hello, {name}"\n',
    ".gitignore": "__pycache__/\n.venv/\nnode_modules/\n",
}
OUTER = dict(os.environ)
"""The environment that the tests were started in."""


def clean_environment(home):
    """Only what programs need to run and to install packages. Bytecode is cached, whatever the caller's setting."""
    home.mkdir(parents=True, exist_ok=True)
    kept = ("TMPDIR", "SSL_CERT_", "REQUESTS_CA_", "NODE_EXTRA_CA_", "PIP_", "UV_", "NPM_CONFIG_", "PYTEST_XDIST_")
    kept += ("CREW_TEST_NO_MOUNTS",)
    return {name: value for name, value in OUTER.items() if name.upper().startswith(kept)} | {
        "PATH": f"{BIN}{os.pathsep}{OUTER['PATH']}",
        "HOME": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_STATE_HOME": str(home / ".local/state"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        KEY_VARIABLE: KEY,
    }


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.rstrip("\n")


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder, files=None, message="Change"):
    """Writes `files`, commits everything, and returns the commit."""
    write_files(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def make_repo(folder, files=FILES):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    with (folder / ".git/config").open("a") as config:
        config.write("[user]\n\tname = Test\n\temail = test@example.com\n[gc]\n\tauto = 0\n")
    commit(folder, files, "Start")
    return folder.resolve()


def configure(home, **settings):
    """Merges `settings` into the user's config file."""

    def merged(old, new):
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return new
        return old | {key: merged(old.get(key), value) for key, value in new.items()}

    path = home / ".config/crew/config.yaml"
    write_files(
        home, {path: yaml.safe_dump(merged(yaml.safe_load(path.read_text()) if path.exists() else {}, settings))}
    )


def use_model(home, server, wire="openai-compatible", name="local", **settings):
    """Adds `server` as the provider `name`, and makes `name/m` the model unless `settings` has another."""
    configure(home, providers={name: server.provider(wire) | {"api_key_env": KEY_VARIABLE}}, model=f"{name}/m")
    configure(home, **settings)


def wait_for(condition, seconds=30):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s"
        time.sleep(0.02)
    return value


@dataclass(repr=False)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self
        return json.loads(self.out)

    def __repr__(self):
        return f"exit {self.code}\n--- stdout\n{self.out}\n--- stderr\n{self.err}"


class Crew:
    """Runs the installed command. In `env`, None removes a variable. Leaving the block ends what still runs."""

    def __init__(self, cwd, environment=os.environ, servers=(), program=BIN / "crew"):
        self.cwd, self.environment, self.servers, self.program = cwd, environment, servers, program
        self.processes = []

    def __call__(self, *args, input=None, timeout=120, **options):
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        return self.finish(self.start(*args, stdin=stdin, **options), input, timeout)

    def start(self, *args, cwd=None, env=None, **options):
        variables = {
            name: str(value) for name, value in {**self.environment, **(env or {})}.items() if value is not None
        }
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults |= {"text": True, "start_new_session": True}
        process = subprocess.Popen(
            [self.program, *map(str, args)], cwd=cwd or self.cwd, env=variables, **defaults | options
        )
        self.processes.append(process)
        return process

    def finish(self, process, input=None, timeout=120):
        """Waits for a started command. If a model's script raised, so does this."""
        try:
            out, err = process.communicate(input, timeout)
        finally:
            for server in self.servers:
                server.check()
        return Result(process.returncode, out, err)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            with process:
                process.kill()
