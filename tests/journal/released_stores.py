"""The stores that commit 767d96b writes, as one archive: making it, and unpacking it anywhere.

The archive stands for what users have on their disks, so a change of format gets a migration, never a new archive.
Make it again only to add a case. That takes a checkout of 767d96b with crew installed in its `.venv`:

    git worktree add ../released 767d96b && (cd ../released && uv sync)
    uv run python -m tests.journal.released_stores ../released

It holds a user's `home`, the repositories `work` and `product`, and `released.json`, with what that crew printed about
them. Nothing is rewritten but the folder they lay in and the names of the state folders, which follow from it.
"""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

from crew.demo.server import Reply, ScriptedServer, call, cast
from tests.support import mcp_server, scratch
from tests.support.pictures import PNG
from tests.support.project import UNATTENDED, UNSANDBOXED, phase, plan, small
from tests.support.scratch import git, wait_for, write_files

RELEASE = "767d96b"
ARCHIVE = Path(__file__).with_suffix(".tar.xz")
REPOSITORIES = ("work", "product")
STATES = "home/.local/state/crew/projects"
PLACEHOLDERS = ["@ROOT@", *(f"@STATE-OF-{name}@" for name in REPOSITORIES)]
CHECK = "test ! -e broken"
APPROVE = call("submit_review", approved=True)


def write(path, content=None):
    return call("write", path=path, content=content or f"{Path(path).stem}\n")


def unpack(root):
    """Returns what the released crew printed."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # Python 3.11.4 added filters
        archive.extractall(root)
    _relocate(root, PLACEHOLDERS, _places(root))
    return json.loads((root / "released.json").read_text())


def _places(root):
    """What `PLACEHOLDERS` stand for. The names of the state folders are part of the format, so crew is not asked."""
    digests = {name: hashlib.sha256(os.fsencode(root / name)).hexdigest()[:10] for name in REPOSITORIES}
    return [str(root), *(f"{name}-{digest}" for name, digest in digests.items())]


def _files(root):
    return [path for path in sorted(root.rglob("*")) if path.is_file()]


def _relocate(root, old, new):
    for was, now in zip(old[1:], new[1:], strict=True):
        (root / STATES / was).rename(root / STATES / now)
    pairs = list(zip(old, new, strict=True))
    for path in _files(root):
        data = changed = path.read_bytes()
        if path.suffix == ".db":
            _replace_in_database(path, pairs)
        elif b"\0" not in data:
            for was, now in pairs:
                changed = changed.replace(was.encode(), now.encode())
            if changed != data:
                path.write_bytes(changed)


def _replace_in_database(path, pairs):
    columns = """
        SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.type = 'TEXT'"""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        for table, column in db.execute(columns).fetchall():
            db.executemany(f"UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE instr({column}, ?1)", pairs)


def _pack(root, checkout):
    for unwanted in ("home/.config/crew/config.yaml", "home/.cache", *(f"{name}/.git/hooks" for name in REPOSITORIES)):
        shutil.rmtree(path) if (path := root / unwanted).is_dir() else path.unlink(missing_ok=True)
    for path in root.rglob("*.db"):
        _vacuum(path)  # also folds in the log that a killed process left
    _relocate(root, _places(root), PLACEHOLDERS)
    for path in root.rglob("*.db"):
        _vacuum(path)
    for path in _files(root):
        found = [word for word in (root.name, str(checkout), sys.prefix) if word.encode() in path.read_bytes()]
        assert not found, f"{path} still names {found}"

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(root.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def _vacuum(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM")


class User:
    """Someone at the released crew's command line, who notes the id of each run under a name."""

    def __init__(self, crew, server):
        self.crew, self.server, self.runs = crew, server, {}
        self.stuck = threading.Event()

    def __call__(self, *args, code=0):
        result = self.crew(*args)
        assert result.code == code, result
        return result

    def hang(self, request):
        """A step of a script at which `kill` ends the run."""
        self.stuck.set()
        self.server.closing.wait()
        return "Never heard."

    def run(self, name, script, *args, code=0):
        self.server.script = script
        self.runs[name] = self(*args, "--json", code=code).json["run"]

    def kill(self, name, script, *args, once=lambda: True):
        self.server.script = script
        self.stuck.clear()
        process = self.crew.start(*args)
        wait_for(lambda: self.stuck.is_set() or process.poll() is not None, 100)
        assert process.poll() is None, self.crew.finish(process)
        wait_for(once)
        os.killpg(process.pid, signal.SIGKILL)
        self.crew.finish(process)
        self.runs[name] = self("status", "latest", "--json").json["run"]


def _set_up(you, repo):
    files = {
        ".gitignore": "local.cfg\n",
        "local.cfg": "port = 1\n",
        ".crew/config.yaml": f"checks: [{CHECK}]\n",
        ".crew/commands/hello.md": "Greet $ARGUMENTS.\n",
    }
    scratch.commit(repo, files)
    you("trust", "--yes")
    you("memory", "add", "Invoices are rounded half to even.", "--file", "app.py")
    you("memory", "add", "Changelogs are written in the imperative.", "--user")


def _team(you, name, *tasks):
    """Saves a plan. A task's prompt is `Do <id>.`"""
    file = you.crew.cwd.parent / f"{name}.json"
    file.write_text(json.dumps({"tasks": [{"prompt": f"Do {task['id']}."} | task for task in tasks]}))
    you("team", "create", file)
    file.unlink()


def _writers(*names):
    return {f"Do {name}.": [write(f"{name}.txt"), f"Wrote {name}."] for name in names}


def _finished_runs(you):
    _team(you, "pair", {"id": "left"}, {"id": "right", "depends_on": ["left"]})
    you.run("applied", cast(_writers("left", "right")), "team", "run", "pair")

    reads = [call("read", path="app.py"), call("read", path="local.cfg")]
    edits = [call("edit", path="app.py", old="Hello", new="Welcome"), write("local.cfg", "port = 2\n")]
    you.run("in place", cast({"": [reads, edits, "Changed both."]}), "run", "Welcome people on port 2.")

    you.run("undone", cast({"": [write("regret.txt"), "Wrote it."]}), "run", "Write a regret.")
    you("undo")

    define = call("team_create", plan_id="scouts", tasks=[{"id": "scout", "prompt": "Do scout."}])
    lead = [define, call("team_run", plan_id="scouts"), "The scouts are back."]
    you.run("agent's team", cast({"@captain": lead} | _writers("scout")), "run", "Send scouts.")


def _unfinished_runs(you, repo):
    you.run("unapplied", cast({"": [write("later.txt"), "Wrote it."]}), "run", "Write it for later.", "--no-apply")

    _team(you, "chain", {"id": "a"}, {"id": "b", "depends_on": ["a"]}, {"id": "c", "depends_on": ["b"]})
    _team(you, "hard", {"id": "hard", "verify": "test -e proof.txt"})
    half = [[write("half.txt"), call("bash", command="echo More. >> README.md")], you.hang]
    you.kill("plan", cast(_writers("a") | {"Do b.": half}), "team", "run", "chain")
    you.run("failed", cast(_writers("hard")), "team", "run", "hard", code=1)

    tasks = [{"id": "u1", "prompt": "Do u1."}, {"id": "u2", "prompt": "Do u2.", "depends_on": ["u1"]}]
    parts = {
        "@captain": "The digest.",
        "@assessor": "1. A hidden requirement.",
        "@strategist": [call("submit_plan", tasks=tasks, checks=["test -e u2.txt"])],
        "@critic": [APPROVE],
        "Do u2.": [write("u2.txt"), you.hang],
    }
    you.kill("ultrawork", cast(parts | _writers("u1")), "run", "ultrawork: add two files")

    rounds = cast({f"This is round {n}": [write(f"round{n}.txt"), f"Note {n}."] for n in (1, 2)})
    you.run("loop", rounds, "loop", "Count to three.", "--until", "test -e round3.txt", "--max-iterations", 2, code=3)

    def lead_waits():
        events = map(json.loads, you("logs", "--json").out.splitlines())
        return any(event.get("stage") == "waiting" for event in events)

    parts = {"@captain": [call("background", prompt="Do job."), "Started."], "Do job.": [write("job.txt"), you.hang]}
    you.kill("background", cast(parts), "run", "Start a job.", once=lead_waits)

    write_files(repo.parent, {"shot.png": PNG})
    parts = {"@spotter": "A login form.", "@captain": [write("form.txt"), you.hang]}
    you.kill("attachment", cast(parts), "run", "Build this.", "--attach", repo.parent / "shot.png")
    (repo.parent / "shot.png").unlink()

    ask = call("ask", question="Which port?", options=["80", "8123"])
    you.run("question", cast({"": [ask]}), "run", "Add a server.", code=3)


def _conversation(you):
    lesson = call("remember", text="Greetings must never be translated.")
    todos = call("todo", items=[{"text": "Read the app", "status": "done"}])
    first = Reply("Let me look.", [call("read", path="app.py"), lesson, todos], thinking="The answer is in app.py.")
    script = cast({"": [first, "It greets by name.", "Nobody calls it."]})
    you.run("first turn", script, "run", "What does the app do?", "--model", "claude/m")
    you.run("conversation", script, "run", "--continue", "Who calls it?", "--model", "claude/m")


def _project(you):
    two = phase("two", "walls", "roof", "paint")
    two["steps"][1]["depends_on"], two["steps"][2]["depends_on"] = ["walls"], ["roof"]
    post = call("post_message", to="all", text="The ground is soft.")
    parts = {"Make one.": [[write("one.txt"), post], "Made."], "Make roof.": [write("roof.txt"), you.hang]}
    parts = {f"@backend {marker}": part for marker, part in parts.items()}
    you.kill("project", small(plan(phase("one"), two), **parts), "project", "start", "--brief", "A house.")


def _printed(you):
    lists = ["status", "sessions", "usage", "team list", "team status pair", "team status scouts", "team status chain"]
    lists += ["memory list", "memory list --user"]
    lists += [f"status {run}" for run in you.runs.values()] + [f"sessions show {you.runs['conversation']}"]
    return {
        "json": {command: you(*command.split(), "--json").json for command in lists},
        "diff": {name: you("diff", run).out for name, run in you.runs.items()},
    }


def main(checkout):
    assert git(checkout, "rev-parse", "HEAD").startswith(RELEASE), f"{checkout} is not at {RELEASE}"
    assert not git(checkout, "status", "--short", "--untracked-files=no"), f"{checkout} has changes"
    with tempfile.TemporaryDirectory() as folder, ScriptedServer(cast({})) as server:
        root = Path(folder).resolve()
        environment = scratch.clean_environment(root / "home")
        environment |= {f"{name.upper()}_MCP_URL": server.url for name in mcp_server.BUILT_IN}
        os.environ.clear()
        os.environ.update(environment)
        scratch.use_model(root / "home", server, "anthropic", "claude")
        scratch.use_model(root / "home", server, project=UNATTENDED, max_attempts=2, **UNSANDBOXED)
        work, product = (scratch.make_repo(root / name) for name in REPOSITORIES)
        with scratch.Crew(work, servers=[server], program=checkout / ".venv/bin/crew") as crew:
            you = User(crew, server)
            _set_up(you, work)
            _finished_runs(you)
            _unfinished_runs(you, work)
            _conversation(you)
            printed = _printed(you)
            crew.cwd = product
            _project(you)
            printed |= {"project": you("project", "status", "--json").json, "runs": you.runs}
        (root / "released.json").write_text(json.dumps(printed, indent=1))
        _pack(root, checkout)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
