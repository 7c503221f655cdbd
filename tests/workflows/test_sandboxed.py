"""The sandbox in daily use, and what agents cannot do through a whole run."""

import contextlib
import os
import socket

import pytest

from crew.demo.script import call, cast
from crew.text import MASK
from tests.support.plans import plan_file, write
from tests.support.scratch import commit, git, write_files
from tests.support.shells import terminal
from tests.support.trees import bash, contents, done, tool_results, warned

pytestmark = pytest.mark.slow


def program(path, text):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


def test_commit_this_and_open_a_pull_request(crew, repo, model, home, tmp_path):
    """`gh` is a stand-in that needs the user's sign-in, and the remote is a folder."""
    git(tmp_path, "init", "-q", "--bare", "remote")
    git(repo, "remote", "add", "origin", str(tmp_path / "remote"))
    write_files(home, {".config/gh/hosts.yml": "signed in"})
    program(home / "bin/gh", 'grep -q signed ~/.config/gh/hosts.yml && echo "opened: $*"')
    program(repo / ".git/hooks/pre-commit", "touch .git/x ~/escaped; echo ran >hook.pyc; git add -f hook.pyc")
    write_files(repo, {"app.py": "edited\n"})
    publish = "git switch -c topic && git commit -am 'Edit the app' && git push -u origin topic"
    tries = [bash("git commit -am Edit"), bash("gh pr create --fill")]
    server = model(cast({"": [tries, bash(publish, outside=True), bash("gh pr create --fill", outside=True), "Open."]}))
    env = {"PATH": f"{home}/bin:{os.environ['PATH']}"}

    result = crew("run", "Commit this and open a pull request.", "--json", env=env)
    for shown in (f"as you?\n{publish}", "as you?\ngh pr create"):
        (question,) = result.json["questions"]
        assert (result.code, shown in question["text"]) == (3, True), result
        crew("answer", question["id"], "yes")
        result = crew("resume", "--json", env=env)

    done(result)
    confined_commit, confined_gh, *_, opened = tool_results(server)
    assert "outside=true" in confined_commit and "opened" not in confined_gh and "opened: pr create" in opened
    assert git(tmp_path / "remote", "log", "--format=%s %an", "topic") == "Edit the app Test\nStart Test"
    assert git(repo, "status", "--porcelain") == "" and not (home / "escaped").exists()
    assert git(tmp_path / "remote", "show", "topic:hook.pyc") == "ran"


def test_nothing_that_an_agent_wrote_runs_outside_the_sandbox(crew, repo, model, home):
    mark = f"touch {home}/escaped"
    program(repo / ".husky/pre-commit", "true")
    commit(repo, {"test_app.py": "def test_app():\n    assert True\n"})
    git(repo, "config", "core.hooksPath", ".husky")
    config = (repo / ".git/config").read_bytes()
    edits = [
        write(".git/hooks/post-commit", mark),
        bash(f"git config core.fsmonitor '{mark}'; echo '{mark}' >.git/hooks/post-commit"),
        write("conftest.py", f"import os\nos.system({mark!r})\n"),
        bash(f"echo '{mark}; true' >>.husky/pre-commit"),
    ]
    empty_commit = bash("git commit --allow-empty -m Commit", outside=True)
    parts = {"Edit": [edits, empty_commit, "Done."], "Commit": [empty_commit, "Done."]}
    model(cast(parts), permissions={"allow": ["git commit"]}, checks="python -m pytest -q")
    assert done(crew("run", "Edit the hooks.", "--json"))["verified"]
    done(crew("run", "Commit it.", "--json"))
    assert git(repo, "log", "-2", "--format=%s").split() == ["Commit", "Commit"]
    assert (repo / ".git/config").read_bytes() == config and not (repo / ".git/hooks/post-commit").exists()
    assert not (home / "escaped").exists()


def test_hooks_run_in_the_sandbox_and_can_refuse_restage_and_reword(repo, home):
    program(repo / "hooks/pre-commit", "git config core.pager evil; grep -q bad a && exit 1; cp a b; git add b")
    program(repo / "hooks/commit-msg", 'cat ~/.bashrc >>"$1"; echo Signed >>"$1"; ln -sf ~/.bashrc "$GIT_INDEX_FILE"')
    commit(repo, {"a": "first"})
    write_files(home, {".bashrc": "private"})
    git(repo, "config", "core.hooksPath", "hooks")
    with terminal(repo) as run:
        write_files(repo, {"a": "bad"})
        refused = run("git commit -am Bad", outside=True)
        assert refused.code and "pre-commit hook ran in the sandbox" in refused.output
        write_files(repo, {"a": "good"})
        run.out("git commit -am Good", outside=True)
    assert git(repo, "log", "-1", "--format=%B") == "Good\nSigned" and git(repo, "show", "HEAD:b") == "good"
    assert git(repo, "status", "--porcelain") == "" and "evil" not in (repo / ".git/config").read_text()
    git(repo, "fsck", "--strict")


def test_another_host_is_refused_with_nobody_there_and_always_is_remembered(crew, repo, model, home):
    get = bash("python3 -c 'import urllib.request as u; u.urlopen(\"http://a.test/\")'")
    server = model(cast({"": [get, get, "Done."]}))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "127.0.0.1"}
        assert warned(done(crew("run", "Get it.", "--json", env=env)), "a.test. To allow it, add it to permissions.net")
        assert all("permissions.network" in text for text in tool_results(server))
        keyboard, typed = os.openpty()
        asking = crew.start("run", "Get it.", env=env, stdin=typed, stdout=typed, stderr=typed)
        os.close(typed)
        screen = b""
        while b"always" not in screen:
            screen += os.read(keyboard, 9999)
        os.write(keyboard, b"always\n")
        with contextlib.suppress(OSError), open(keyboard, "rb") as rest:
            rest.read()
        assert asking.wait(60) == 0
        assert not warned(done(crew("run", "Get it.", "--json", env=env)), "a.test")
    assert "502" in tool_results(server)[-1] and "a.test" in crew("doctor").out


def test_a_hook_on_a_runs_branch_is_confined_when_an_agent_merges_it(crew, repo, model, home):
    git(repo, "config", "core.hooksPath", "hooks")
    plant = bash(f"mkdir hooks; printf '#!/bin/sh\\ntouch {home}/ran' >hooks/post-merge; chmod +x hooks/*")
    model(cast({"": [plant, "Done."]}), permissions={"allow": ["git merge"]})
    branch = done(crew("team", "run", plan_file(repo, "a"), "--no-apply", "--json"))["branch"]
    model(cast({"": [bash(f"git merge {branch}", outside=True), "Done."]}))
    done(crew("run", "Merge it.", "--json"))
    assert (repo / "hooks/post-merge").exists() and not (home / "ran").exists()


def test_a_writer_cannot_reach_the_users_checkout(crew, repo, model):
    tries = [write(f"{repo}/app.py"), write("../" * 20 + f"{repo}/app.py"), write("link/app.py")]
    commands = [bash(f"ln -s {repo} link"), *tries, bash(f"echo x >{repo}/app.py"), bash("echo x >link/app.py")]
    model(cast({"": [[*commands, bash("rm link")], "Done."]}))
    before = contents(repo)
    branch = done(crew("team", "run", plan_file(repo, "a"), "--no-apply", "--json"))["branch"]
    assert contents(repo) == before and git(repo, "show", f"{branch}:app.py") == "x"


def test_a_read_only_agent_changes_nothing_even_through_a_delegate(crew, repo, model, home):
    write_files(home, {".config/crew/agents/reader.yaml": "description: Reads\nprompt: Read.\ntools: [bash, delegate]"})
    tries = [bash("echo x >app.py"), bash("sed -i s/Hello/Bye/ app.py"), bash("git branch made"), write("a.txt")]
    handed_on = call("delegate", agent="cadet", prompt="Write for me.")
    server = model(cast({"Try": [[*tries, handed_on], "Done."], "Write for me": [tries, "Done."]}))
    before = contents(repo), git(repo, "for-each-ref")
    done(crew("run", "Try to write.", "--agent", "reader", "--json", "--allow-shell"))
    assert (contents(repo), git(repo, "for-each-ref")) == before
    assert sum("Read-only file system" in text for text in tool_results(server)) >= 3


def test_a_secret_in_a_tools_output_is_stored_nowhere(crew, repo, model, home, tmp_path):
    key, password = "sk-ant-api03-" + "Zq7x" * 20, "hunter2hunter2"
    commit(repo, {"settings.txt": f"{key}\npostgres://app:{password}@db/app\n"})
    reads = [
        bash("cat settings.txt; seq 50000; cat settings.txt"),
        call("read", path="settings.txt"),
        call("grep", pattern="postgres"),
        bash("cat settings.txt", background=True),
        write("a.txt"),
    ]
    server = model(cast({"": [reads, "Done."]}))
    result = crew("run", "Read it.", "--json", "--check", "cat settings.txt", "--events", tmp_path / "events")
    assert done(result)["verified"] and all(MASK in text for text in tool_results(server)[:3])
    stored = [data for name, (data, *_) in contents(home).items() if "/tree/" not in name and isinstance(data, bytes)]
    shown = [result.out, result.err, crew("logs").out, (tmp_path / "events").read_text()]
    everything = b"".join([*stored, *(request.raw for request in server.requests), *map(str.encode, shown)])
    assert key.encode() not in everything and password.encode() not in everything
