"""Whole runs in repositories as people really have them, and with suites as they really are."""

import socket
import sys

import pytest

from crew.demo.script import call, cast
from tests.support.plans import events, plan_file, together, write, writer
from tests.support.scratch import FILES, commit, git, write_files
from tests.support.trees import bash, contents, done, tool_results, warned

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("state", ["no commit", "no identity", "detached"])
def test_any_repository_will_do_from_a_subfolder_of_an_odd_path(crew, tmp_path, model, state):
    root = tmp_path / "my projéct's [1]"
    write_files(root, FILES | {"sub dir/é.txt": "x"})
    git(root, "init", "-q")
    if state != "no commit":
        git(root, "add", "-A")
        git(root, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Start")
    if state == "detached":
        git(root, "switch", "-q", "--detach")
    before, folder = contents(root), root / "sub dir"
    model(writer)
    plan = plan_file(root, "a", "b", checks="test -e 'sub dir/é.txt'")
    assert done(crew("team", "run", plan, "--json", cwd=folder))["verified"]
    assert contents(root).keys() - before.keys() == {"a.txt", "b.txt"}
    assert crew("undo", cwd=folder).code == 0 and contents(root) == before
    assert done(crew("run", "Do c.", "--json", "--commit", "--check", "test -e c.txt", cwd=folder))["verified"]
    assert git(root, "show", "--name-only", "--format=") == "c.txt"


def test_outside_a_repository_questions_work_and_writing_names_git_init(crew, tmp_path, model):
    write_files(folder := tmp_path / "plain", FILES)
    server = model(cast({"": [[call("grep", pattern="greet"), write("a.txt"), bash("touch b.txt")], "It greets."]}))
    report = done(crew("run", "What does it do?", "--json", cwd=folder))
    assert report["answer"] == "It greets." and warned(report, "git init")
    assert "def greet" in tool_results(server)[0]
    result = crew("team", "run", plan_file(folder, "a"), cwd=folder)
    assert (result.code, "git init" in result.err) == (2, True), result
    assert contents(folder).keys() == FILES.keys()


def test_a_shallow_clone_with_no_sandbox_works_with_allow_shell(crew, repo, tmp_path, model, no_sandbox):
    commit(repo, {"second": "2"})
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    server = model(cast({"": [together(2, lambda request: bash(f"git log --format=%s >{request.prompt[3]}")), "Ok."]}))
    arguments = ("-C", tmp_path / "shallow", "team", "run", plan_file(repo, "a", "b", checks="git status"), "--json")
    result = crew(*arguments)
    assert (result.code, "--allow-shell" in result.json["reason"], server.requests) == (2, True, []), result
    assert done(crew(*arguments, "--allow-shell"))["verified"]
    assert all("Change" in (tmp_path / "shallow" / name).read_text() for name in "ab")


def test_agents_see_an_unpushed_branch_with_its_edits_and_the_runs_branch_holds_none_of_them(crew, repo, model):
    git(repo, "switch", "-qc", "topic")
    head = commit(repo, {"one": "unpushed "})
    write_files(repo, {"README.md": "edited ", "three": "untracked"})
    model(cast({"": [bash("cat one README.md three >seen"), "Done."]}))
    report = done(crew("team", "run", plan_file(repo, "a"), "--json"))
    assert (repo / "seen").read_text() == "unpushed edited untracked"
    assert git(repo, "diff", "--name-only", head, report["branch"]) == "seen"
    assert git(repo, "rev-parse", "HEAD", f"{report['branch']}^").split() == [head, head]


def test_a_check_that_failed_only_once_is_cleared_after_its_author_has_looked(crew, repo, model):
    """The package cache is the one folder that lasts from a check's first try to its second."""
    model(writer)
    check = 'test ! -e a.txt || test -e "$XDG_CACHE_HOME/seen" || { mkdir -p "$XDG_CACHE_HOME/seen"; exit 1; }'
    report = done(crew("team", "run", plan_file(repo, "a", checks=check), "--json"))
    assert report["verified"] and report["tasks"][0]["attempts"] == 2
    assert warned(report, "flaky")


@pytest.mark.parametrize("shell", ["auto", "allow"])
def test_a_suite_on_a_fixed_port_convicts_no_task(crew, repo, model, shell):
    """In the sandbox, not even while the user's own server has the port."""
    with socket.create_server(("127.0.0.1", 0)) as users:
        suite = f"import socket, time\nheld = socket.create_server({users.getsockname()})\ntime.sleep(1)\n"
        commit(repo, {"suite.py": suite})
        if shell == "allow":
            users.close()
        model(cast({"": [writer, together(3, "Done.")]}), permissions={"shell": shell})
        tasks = [{"id": name, "verify": f"{sys.executable} suite.py"} for name in "abc"]
        report = done(crew("team", "run", plan_file(repo, *tasks), "--json"))
    assert report["verified"] and [task["attempts"] for task in report["tasks"]] == [1, 1, 1]
    assert warned(report, "port in use") == (shell == "auto")


@pytest.mark.parametrize("when", ["auto", "final"])
def test_a_slow_suite_holds_up_no_merge_and_still_decides_the_result(crew, repo, model, home, when):
    """The suite cannot end before the chain's last task has begun."""

    def last(request):
        write_files(repo.parent, {"go": ""})
        return write("b.txt")

    check = {"run": f"until test -e {repo.parent}/go; do sleep 0.1; done; test ! -e a.txt -o -e fix.txt", "when": when}
    model(cast({"Do a.": writer, "Do b.": [last, "Done."], "fails its checks": [write("fix.txt"), "Fixed."]}))
    write_files(home, {"site/sitecustomize.py": "from crew.engine.verify import checks\nchecks.SLOW_SECONDS = 0.1"})
    plan = plan_file(repo, "a", {"id": "b", "depends_on": "a"}, checks=[check])
    report = done(crew("team", "run", plan, "--json", env={"PYTHONPATH": home / "site"}))
    assert report["verified"] and [task["id"] for task in report["tasks"]] == ["a", "b", "fix-checks"]
    assert [event.stage for event in events(repo, "check_ran") if event.stage == "merge"] == []


def test_a_branch_named_crew_does_not_stand_in_the_way(crew, repo, model):
    git(repo, "switch", "-qc", "crew")
    model(writer)
    branch = done(crew("team", "run", plan_file(repo, "a"), "--no-apply", "--json"))["branch"]
    assert git(repo, "show", f"{branch}:a.txt") == "written"
    assert crew("apply", branch).code == 0 and (repo / "a.txt").exists()
