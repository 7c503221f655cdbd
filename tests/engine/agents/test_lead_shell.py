"""The lead's commands run in a worktree of its own, and it feels like the user's tree."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from crew.demo.script import call, cast
from tests.support.plans import write
from tests.support.scratch import commit, git, make_repo, wait_for, write_files
from tests.support.trees import bash, contents, done, tool_results, warned

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap")]
both_ways = pytest.mark.parametrize("flags", [(), ("--allow-shell",)], ids=["mounted", "no-mount"])


@both_ways
def test_git_tells_the_truth_and_installs_land_in_the_users_environment(crew, repo, model, flags):
    commit(repo, {".gitignore": "node_modules/\n.venv/\n", "staged.txt": "old\n", "same.txt": "same\n"})
    write_files(repo, {"staged.txt": "new\n", "node_modules/old/index.js": "1", "app.py": "mine\n"})
    git(repo, "add", "staged.txt")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    install = """mkdir node_modules/new && mkdir -p web/node_modules/a && echo 2 > web/node_modules/a/index.js
        echo "$PWD/lib" > "$(python -c 'import site; print(site.getsitepackages()[0])')/own.pth" """
    look = "git status --short --branch; git diff --stat; pwd; cat web/node_modules/a/index.js"
    server = model(cast({"": [write("new.txt"), bash(install), bash(look), "Done."]}))

    report = done(crew("run", "Go.", "--json", *flags))

    status = git(repo, "status", "--short", "--branch") + "\n" + git(repo, "diff", "--stat")
    assert tool_results(server)[-1].split() == [*status.split(), str(repo), "2"]
    assert (repo / "node_modules/new").is_dir() and (repo / "web/node_modules/a/index.js").is_file()
    assert next(repo.glob(".venv/lib/*/site-packages/own.pth")).read_text() == f"{repo}/lib\n"
    assert report["files"] == ["new.txt"] and not warned(report, "git does not track")


@both_ways
def test_a_server_sees_edits_and_saves_and_what_it_writes_is_the_runs(crew, repo, model, flags):
    commit(repo, {"page": "first\n", "theme": "dark\n"})
    serve = "while sleep 0.05; do cat page theme | cmp -s - built || cat page theme > built; done"

    def once_built(text, step, save={}):  # noqa: B006
        def reply(request):
            write_files(repo, save)
            wait_for(lambda: (repo / "built").exists() and (repo / "built").read_text() == text)
            return step

        return reply

    edit = call("edit", path="page", old="first", new="second")
    steps = [once_built("first\ndark\n", edit), once_built("second\nlight\n", "Done.", {"theme": "light\n"})]
    model(cast({"": [bash(serve, background=True), *steps]}))

    assert done(crew("run", "Go.", "--json", *flags))["files"] == ["built", "page"]
    assert crew("undo").code == 0 and git(repo, "status", "--short").split() == ["M", "theme"]


def test_a_save_during_a_command_is_merged_or_wins(crew, repo, model):
    lines = "".join(f"{number}\n" for number in range(10))
    commit(repo, {"merged": lines, "contested": "old\n", ".gitignore": "node_modules/\n"})
    (signals := repo / "node_modules").mkdir()
    wait = "touch node_modules/began; until [ -e node_modules/saved ]; do sleep 0.02; done"
    server = model(cast({"": [bash(f"sed -i s/0/zero/ merged; echo theirs > contested; {wait}"), "Done."]}))

    process = crew.start("run", "Go.", "--json")
    wait_for((signals / "began").exists, 90)
    assert (repo / "contested").read_text() == "old\n"
    write_files(repo, {"merged": lines.replace("9", "nine"), "contested": "mine\n", "node_modules/saved": ""})
    report = done(crew.finish(process))

    assert (repo / "merged").read_text() == lines.replace("9", "nine").replace("0", "zero")
    assert (repo / "contested").read_text() == "mine\n" and report["files"] == ["merged"]
    assert warned(report, "contested was saved") and "The user changed contested" in tool_results(server)[0]
    crew("undo")
    assert (repo / "merged").read_text() == lines.replace("9", "nine")


def test_git_clean_is_undone_and_cannot_reach_what_is_too_large_or_secret(crew, repo, model):
    commit(repo, {".gitignore": "*.db\n*.img\nup/\n.env\n"})
    write_files(repo, {"app.db": "a year of data", "up/scan.pdf": "only copy", ".env": "KEY=1", "disk.img": ""})
    (repo / "app.db").chmod(0o600)
    before = contents(repo)
    os.truncate(repo / "disk.img", 101 * 2**20)
    server = model(cast({"": [bash("echo x > disk.img; cat .env; git clean -fdx"), "Done."]}))

    report = done(crew("run", "Go.", "--json"))

    assert "cannot change disk.img" in tool_results(server)[0] and "KEY" not in tool_results(server)[0]
    assert report["files"] == [] and warned(report, "app.db, up/scan.pdf") and not (repo / "app.db").exists()
    assert (repo / "disk.img").stat().st_size == 101 * 2**20
    os.truncate(repo / "disk.img", 0)
    assert crew("undo").code == 0 and contents(repo) == before and (repo / "app.db").stat().st_mode & 0o777 == 0o600


def test_a_database_that_the_users_server_has_open_keeps_what_it_writes_later(crew, repo, model):
    commit(repo, {".gitignore": "app.db*\n"})
    read = """python3 -c "import sqlite3; print(*sqlite3.connect('app.db').execute('SELECT * FROM t'))" """
    server = model(cast({"": [bash(read), bash(read), "Done."]}))
    with closing(sqlite3.connect(repo / "app.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES ('early')")
        report = done(crew("run", "Go.", "--json"))
        db.execute("INSERT INTO t VALUES ('late')")

    with closing(sqlite3.connect(repo / "app.db")) as db:
        assert db.execute("SELECT * FROM t").fetchall() == [("early",), ("late",)]
    assert all("early" in result for result in tool_results(server)) and warned(report, "has them open")


def test_private_folders_a_submodule_and_the_removal_of_packages(crew, repo, model, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.txt": "old\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "sub")
    commit(repo, {".gitignore": "node_modules/\nup/\n"})
    write_files(repo, {"up/scan.pdf": "only copy", "node_modules/a/index.js": "1"})
    (repo / "up").chmod(0o700)
    change = "rm -r up; mkdir -m 700 own; (umask 077; echo 1 > own/new); echo new > sub/lib.txt; git -C sub status -s"
    server = model(cast({"": [bash(change), bash("rm -rf node_modules"), bash("ls; echo 2 > other"), "Done."]}))

    done(crew("run", "Go.", "--json"))

    assert "M lib.txt" in tool_results(server)[0] and "node_modules" not in tool_results(server)[2]
    assert [(repo / name).stat().st_mode & 0o777 for name in ("own", "own/new")] == [0o700, 0o600]
    assert (repo / "sub/lib.txt").read_text() == "new\n" and not (repo / "node_modules").exists()
    assert crew("undo").code == 0 and not git(repo, "status", "--porcelain")
    assert (repo / "up").stat().st_mode & 0o777 == 0o700


@pytest.mark.needs("ty")
def test_a_language_server_sees_a_commands_file_and_its_rename_is_undone(crew, repo, model):
    commit(repo, {"main.py": "from app import greet\n"})
    rename = call("tools", name="rename", args={"path": "app.py", "line": 1, "symbol": "greet", "new_name": "welcome"})
    steps = [call("lsp", action="symbols", path="app.py"), bash("cp main.py late.py"), rename, bash("cat late.py")]
    server = model(cast({"": [*steps, "Done."]}))

    assert done(crew("run", "Go.", "--json"))["files"] == ["app.py", "late.py", "main.py"]
    assert tool_results(server)[-1] == "from app import welcome"
    assert crew("undo").code == 0 and not git(repo, "status", "--porcelain")


def test_what_an_approved_command_removes_is_undone(crew, repo, model):
    commit(repo, {".gitignore": "*.db\n"})
    write_files(repo, {"app.db": "a year of data"})
    steps = [bash("echo 1 > new"), bash("git add new && git commit -m New && git clean -fdx", outside=True), "Done."]
    model(cast({"": steps}), permissions={"allow": ["git"]})

    done(crew("run", "Go.", "--json"))

    assert git(repo, "show", "HEAD:new") == "1" and not (repo / "app.db").exists()
    assert crew("undo").code == 0 and (repo / "app.db").read_text() == "a year of data"


def test_a_stash_in_mid_run_is_neither_verified_nor_committed(crew, repo, model):
    def stash(request):
        git(repo, "stash")
        return write("new.txt")

    model(cast({"": [bash("echo more >> app.py"), stash, "Done."]}), checks=["true"])
    result = crew("run", "Go.", "--json", "--commit")

    assert (result.code, result.json["verified"]) == (1, False) and warned(result.json, "`git stash`: app.py")
    assert git(repo, "log", "--format=%s") == "Start"
