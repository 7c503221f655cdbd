import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from crew import paths
from crew.workspace import sandbox
from crew.workspace.shell.allow import allowed
from crew.workspace.shell.shell import Denied
from tests.support.scratch import KEY_VARIABLE, commit, git, make_repo, write_files
from tests.support.shells import terminal


def test_writes_reach_only_the_workspace_a_private_temp_folder_and_caches(repo, home):
    name = f"/tmp/{home.name}-{os.getpid()}"
    with terminal(repo) as run, terminal(repo) as other:
        run.out(f'echo a > made && echo b > {name} && mkdir -p "$PIP_CACHE_DIR" && mktemp && git status')
        assert run.out(f"cat {name}") == "b"
        assert other(f"cat {name}").code
        (repo / "link").symlink_to(home)
        assert run("touch ../made").code
        run("touch ~/made link/made")
    assert not (home / "made").exists()
    assert (repo / "made").exists() and not os.path.exists(name)
    assert not list((paths.cache_home() / "tmp").iterdir())


def test_git_is_read_only_in_nested_repositories_too(repo):
    make_repo(repo / "nested")
    with terminal(repo) as run:
        for command in ("touch .git/hooks/pre-commit", "git config a.b c", "mv .git old", "git -C nested config a.b c"):
            assert run(command).code, command
        run.out("git init -q own")
        run.out("git -C own config a.b c")


@pytest.mark.parametrize("files", [{}, {".crew/notes.md": "x"}, {".crew/config.yaml": "{}"}])
def test_crews_settings_cannot_be_written_or_made(repo, files):
    commit(repo, files)
    before = sorted(os.listdir(repo))
    with terminal(repo) as run:
        with terminal(repo) as brief:
            brief("true")
        assert run("mkdir -p .crew; echo 'checks: [x]' > .crew/config.yaml").code
        assert run("mv .crew old").code
        assert git(repo, "status", "--porcelain") == ""
    assert sorted(os.listdir(repo)) == before


def test_credentials_and_crews_state_are_hidden(repo, home):
    secrets = [".ssh/id_rsa", ".aws/credentials", ".netrc", ".claude.json", ".codex/auth.json", ".config/gh/hosts.yml"]
    secrets += [".config/crew/config.yaml", ".local/state/crew/other/journal", ".local/share/opencode/auth.json"]
    write_files(home, dict.fromkeys(secrets, "private") | {".local/state/crew/shown/log": "shown"})
    write_files(home, {".npmrc": "fund=false\n//registry.example/:_authToken=private\n"})
    commit(repo, {"tests/fixture.pem": "tracked", ".env.example": "sample"})
    write_files(repo, {".env": "private", "deep/er/server.key": "private", "given.env": "given"})
    with terminal(repo, readable=[paths.state_home() / "shown"], workspace={"copy": ["given.env"]}) as run:
        seen = run(f"cat .env deep/er/server.key $npm_config_userconfig; cd; cat .npmrc {' '.join(secrets)}").output
        assert "private" not in seen and "fund=false" in seen
        visible = "tests/fixture.pem .env.example given.env ~/.local/state/crew/shown/log"
        assert run.out(f"cat {visible}") == "trackedsamplegivenshown"
        run("echo x > .env; rm -f .env")
        run.out("echo mine > made.key")
        assert run.out("cat made.key") == "mine"
    assert (repo / ".env").read_text() == "private"


def test_an_agents_socket_is_hidden_and_local_services_are_open(repo, home, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "agent"))
    with socket.socket(socket.AF_UNIX) as agent, socket.create_server(("127.0.0.1", 0)) as server:
        agent.bind("agent")
        with terminal(repo) as run:
            assert run("test -S ~/agent").code
            run.out(f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")


@pytest.mark.parametrize("mode", ["auto", "allow"])
def test_secret_variables_reach_no_command(repo, monkeypatch, mode):
    secret = {"ANTHROPIC_API_KEY": "a", "GATEWAY": "b", "GH_TOKEN": "c", "DATABASE_URL": "postgres://u:hunter2@db"}
    plain = {"HTTPS_PROXY": "http://u:hunter2@127.0.0.1:1", "GIT_AUTHOR_NAME": "d", "SSL_CERT_FILE": "e"}
    for name, value in (secret | plain).items():
        monkeypatch.setenv(name, value)
    providers = {"work": {"type": "anthropic", "api_key_env": "GATEWAY"}}
    with terminal(repo, mode, providers=providers) as run:
        inside, outside = (set(run.out("compgen -e", outside=flag).split()) for flag in (False, True))
    assert inside & {*secret, *plain, KEY_VARIABLE} == set(plain)
    assert outside & {*secret, *plain} == {*plain, "GH_TOKEN", "DATABASE_URL"}


def test_a_provider_cli_gets_its_own_sign_in_and_key(repo, home, tmp_path):
    write_files(home, {".claude/state": "1", ".claude.json": "2", ".codex/auth.json": "private"})
    (tmp_path / "empty").mkdir()
    script = f"cd; cat .claude/state .claude.json .codex/* {repo}/app.py; echo $A_KEY | tee .claude/new .claude.json"

    async def output(shell):
        options = {"env": {"A_KEY": "3"}, "writable": [home / ".claude", home / ".claude.json"], "hidden": [repo]}
        return await (await shell.spawn(["sh", "-c", script], **options)).stdout.read()

    with terminal(tmp_path / "empty", writes=False) as run:
        assert run.wait(output(run.shell)) == b"123\n"
    assert (home / ".claude/new").read_text() == (home / ".claude.json").read_text() == "3\n"


@pytest.mark.parametrize("mode", ["auto", "allow"])
def test_a_read_only_agent_changes_nothing(repo, mode):
    with terminal(repo, mode, writes=False) as run:
        for command in ("echo x > app.py", "sed -i s/a/b/ app.py", "git branch other", "touch new"):
            assert run(command).code, command
        assert "greet" in run.out("cat app.py > $TMPDIR/copy; git status -s; cat $TMPDIR/copy")
        with pytest.raises(Denied):
            run("touch new", outside=True)
    assert git(repo, "status", "--porcelain") == "" and git(repo, "branch") == "* main"


def test_with_no_sandbox_each_command_is_asked_for(repo, no_sandbox):
    assert "No permissions" in sandbox.problem()
    with terminal(repo, allow=["git status"]) as run:
        run.out("git status -s")
        run.out("touch one")
        run.answer = False
        with pytest.raises(Denied):
            run("touch two", check=True)
        assert run.asked == [("touch one", False), ("touch two", False)]
    with terminal(repo, "allow") as run, terminal(repo, "allow", writes=False) as reader:
        run.out("touch three")
        assert not run.asked and not reader.shell.usable
        with pytest.raises(Denied):
            reader("true")
    assert git(repo, "status", "--porcelain") == "?? one\n?? three"


def test_ask_keeps_the_sandbox_and_deny_keeps_the_checks(repo):
    with terminal(repo, "ask") as run:
        assert run("touch ../made").code and run.asked == [("touch ../made", False)]
    with terminal(repo, "deny", ["true"]) as run:
        assert run("true", check=True).code == 0 and not run.shell.usable
        for outside in (False, True):
            with pytest.raises(Denied):
                run("true", outside=outside)


def test_an_allowed_command_is_not_a_program_that_an_agent_planted(repo, monkeypatch):
    monkeypatch.setenv("PATH", f"{repo}/.venv/bin:{os.environ['PATH']}")
    with terminal(repo, allow=["git commit *"]) as run:
        run.out("mkdir -p .venv/bin; printf '#!/bin/sh\\nexit 9' > .venv/bin/git; chmod +x .venv/bin/git")
        run.out("git commit --allow-empty -m 'By the lead'", outside=True)
        assert run.out("git log -1 --format=%s", outside=True) == "By the lead"
        assert run.asked == [("git log -1 --format=%s", True)]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git commit", True),
        ("git  commit -m 'Fix $(this) && that;\n\nMore'", True),
        ('git add -A && git commit -m "Say \\"é\\"" HEAD~1\n', True),
        ("docker compose up", True),
        ("git commit -m x && other", False),
        ("git commit -m x; other", False),
        ("git commit -m x\nother", False),
        ("git commit -m x | other", False),
        ("git commit -m x & other", False),
        ('git commit -m "$(other)"', False),
        ('git commit -m "`other`"', False),
        ("git commit -m $'\\'' ; other '", False),
        ("git commit -F <(other)", False),
        ("git commit > file", False),
        ("git commit # '\nother\n'", False),
        ("git commit -m 'open", False),
        ("GIT_EDITOR=other git commit", False),
        ("git -c alias.commit=x commit", False),
        ("git commit-tree", False),
        ("git", False),
        ("", False),
    ],
)
def test_allow_patterns_match_only_plain_commands(command, expected):
    assert allowed(command, ["git commit *", "git add", "docker comp*", "", "'"]) is expected


def test_the_seatbelt_profile_puts_narrow_rules_last_and_no_path_in_its_text():
    rules = {Path('/a"b/c/d/.env'): "hide", Path('/a"b/c'): "write", Path('/a"b'): "hide"}
    _, _, profile, *parameters, _ = sandbox.seatbelt.prefix(rules, None, [3128])
    assert parameters == ['-DP0=/a"b', '-DP1=/a"b/c', '-DP2=/a"b/c/d/.env', '-DP3=/a"b/c/d']
    reads = re.findall(r'\((\w+) (file-read[^(]*)\(subpath \(param "(P.)', profile)
    assert [(verb, name) for verb, _, name in reads] == [("deny", "P0"), ("allow", "P1"), ("deny", "P2")]
    assert len({operations for _, operations, _ in reads}) == 1  # A wildcard would not undo a denial by name.
    assert re.findall(r'deny file-write-unlink \(literal \(param "(P.)', profile) == ["P1", "P3"]
    assert profile.index('"localhost:*"') < profile.index('(deny network-outbound (remote ip "localhost:3128"))')
    assert 'a"b' not in profile and profile.count("(") == profile.count(")")


@pytest.mark.slow
@pytest.mark.needs("unshare")
def test_all_this_holds_for_a_user_who_is_not_root(tmp_path, pytestconfig):
    user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    tests = [sys.executable, "-m", "pytest", "-q", __file__, f"--basetemp={tmp_path}/base", "-p", "no:cacheprovider"]
    flows = ["tests/workflows/test_sandboxed.py", "tests/workspace/worktrees/test_provision.py", "--slow"]
    chosen = ["-k", "(test_sandbox.py and not not_root) or hook or pull_request or in_a_whole_run"]
    done = subprocess.run([*user, *tests, *flows, *chosen], cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
