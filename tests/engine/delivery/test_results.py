"""Apply, undo and gc, as a user meets them."""

import re
import shlex
import subprocess

import pytest

from crew.demo.script import call, cast
from tests.support.plans import Hold, plan_file, write, writer
from tests.support.scratch import FILES, commit, git, write_files
from tests.support.trees import bash, contents, done

slow = pytest.mark.slow
LINES = "".join(f"line {number}\n" for number in range(12))


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


def test_undo_takes_back_only_the_runs_change_and_can_be_undone(crew, repo, model):
    commit(repo, {"long.txt": LINES, ".gitignore": "local.ini\n"})
    write_files(repo, {"local.ini": "a = 1\n", "draft.txt": "mine\n"})
    edits = [edit("long.txt", "line 0", "crew"), edit("local.ini", "1", "2"), bash("rm app.py; echo new >made.txt")]
    model(cast({"": [edits, "Done."]}))
    done(crew("run", "Change things.", "--json"))
    head = commit(repo, {"long.txt": (repo / "long.txt").read_text() + "by hand\n"})
    write_files(repo, {"later.txt": "later\n"})
    after = contents(repo)

    result = crew("undo")
    assert "local.ini" in result.out, result
    expected = {"long.txt": LINES + "by hand\n", "local.ini": "a = 1\n", "draft.txt": "mine\n", "later.txt": "later\n"}
    assert {name: data.decode() for name, (data, _) in contents(repo).items()} == {
        **FILES,
        **expected,
        ".gitignore": "local.ini\n",
    }
    assert git(repo, "rev-parse", "HEAD") == head
    assert "Restored" in crew("undo").out and contents(repo) == after

    write_files(repo, {"made.txt": "mine now\n"})
    before, result = contents(repo), crew("undo")
    assert (result.code, "made.txt" in result.err, contents(repo)) == (1, True, before), result


@slow
def test_the_same_lines_changed_during_a_run_leave_the_users_files_and_keep_the_branch(crew, repo, model):
    hold = Hold([write("app.py", "theirs\n"), write("other.txt")])
    model(cast({"": [hold, "Done."]}))
    process = crew.start("team", "run", plan_file(repo, "a"), "--json")
    hold.wait()
    write_files(repo, {"app.py": "staged\n"})
    git(repo, "add", "app.py")
    write_files(repo, {"app.py": "mine\r\n"})
    before, index = contents(repo), (repo / ".git/index").read_bytes()
    hold.release()
    result = crew.finish(process)
    report = result.json
    assert (result.code, report["applied"], "app.py" in report["reason"]) == (1, False, True), result
    assert crew("apply").code == 1
    assert "Kept run" in crew("gc", "--days", "0").out
    assert (contents(repo), (repo / ".git/index").read_bytes()) == (before, index)
    assert git(repo, "show", f"{report['branch']}:app.py") == "theirs"

    write_files(repo, FILES)
    assert crew("apply").code == 0
    assert (repo / "app.py").read_text() == "theirs\n"


@slow
def test_gc_keeps_a_killed_tasks_work_and_resume_restores_it(crew, repo, model):
    hold = Hold("Done.")
    model(cast({"": [[write("half.txt", "half\n"), bash("echo A=1 >.env")], hold]}))
    process = crew.start("team", "run", plan_file(repo, "a"))
    hold.wait()
    assert "running" in crew("gc", "--days", "0").out
    process.kill()
    process.wait()
    hold.release()

    said = crew("gc", "--days", "0").out
    assert "Removed 1 worktree" in said and "Kept run" in said, said
    assert "+half" in git(repo, *shlex.split(re.search(r"See it: git (.+)", said)[1]))
    assert (repo / re.search(r"can take are in (.+)", said)[1] / ".env").read_text() == "A=1\n"
    done(crew("resume", "--json"))
    assert (repo / "half.txt").read_text() == "half\n"


@slow
def test_gc_frees_all_that_is_applied_and_the_rest_only_when_told(crew, repo, model, home):
    model(writer)
    applied = done(crew("team", "run", plan_file(repo, "a"), "--json"))
    assert git(repo, "status", "--porcelain", "--ignored") == "?? a.txt"
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    unapplied = done(crew("team", "run", plan_file(repo, "b"), "--json", "--no-apply"))
    patch = crew("diff").out
    subprocess.run(["git", "apply", "--check"], cwd=repo, input=patch, text=True, check=True)

    assert f"Removed branch {applied['branch']}" in crew("gc").out
    assert not list(home.glob(".local/state/**/tree"))
    assert crew("undo", applied["run"]).code == 0 and not (repo / "a.txt").exists()
    assert crew("apply", applied["run"]).code == 0 and (repo / "a.txt").exists()

    said = crew("gc", "--days", "0").out
    assert f"Removed run {applied['run']}" in said and f"Kept run {unapplied['run']}" in said, said
    git(repo, "gc", "-q", "--prune=now")
    assert crew("diff").out == patch
    assert crew("gc", "--discard", unapplied["run"]).code == 2
    assert crew("gc", "--discard", unapplied["run"], "--yes").code == 0
    assert git(repo, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert crew("gc").out == "There is nothing to free.\n"


@slow
def test_files_that_no_snapshot_takes_are_named(crew, repo, model):
    commit(repo, {".gitignore": "data/\n*.gen\n.env\n"})
    write_files(repo, {"deploy.pem": "key", "given.pem": "key", "data/rows.csv": "1\n", ".env": "A=1"})
    model(cast({"": [[write("a.txt"), bash("echo work >table.gen")], "Done."]}), workspace={"copy": "given.pem"})
    plan = plan_file(repo, "a", checks=["cat given.pem data/rows.csv", "cat .env"])
    warnings = "\n".join(done(crew("team", "run", plan, "--json", "--baseline", "accept"))["warnings"])
    assert re.search(r"untracked files.*: deploy.pem\. .*workspace.copy", warnings), warnings
    assert "lacks your ignored files: .env." in warnings and "rows.csv` failed" not in warnings
    assert (repo / re.search(r"table.gen. Copies are in (.+)", warnings)[1] / "table.gen").read_text() == "work\n"


@slow
@pytest.mark.parametrize(
    ("move", "applied"), [("switch -qc old HEAD~", False), ("switch -qc new", True), ("commit -q --amend -m New", True)]
)
def test_a_result_is_not_put_on_another_branch_that_the_user_went_to(crew, repo, model, move, applied):
    commit(repo, {"later.txt": "1"})
    model(cast({"": [write("a.txt"), lambda _: git(repo, *move.split()) or "Done."]}))
    result = crew("team", "run", plan_file(repo, "a"), "--json")
    assert (result.code == 0, (repo / "a.txt").exists()) == (applied, applied), result
    if not applied:
        assert "another branch" in result.json["reason"] and crew("apply").code == 0 and (repo / "a.txt").exists()
