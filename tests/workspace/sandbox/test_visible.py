"""What commands can read outside the project."""

import asyncio
import os
import resource
from pathlib import Path

import pytest

from crew.config.settings import Settings
from crew.workspace import sandbox
from crew.workspace.sandbox import visible
from crew.workspace.shell import trial
from crew.workspace.shell.confinement import User
from tests.support.scratch import commit, make_repo, write_files
from tests.support.shells import terminal, worktree


def programs(folder, files):
    write_files(folder, {name: f"#!/bin/sh\n{text}\n" for name, text in files.items()})
    for name in files:
        (folder / name).chmod(0o755)


@pytest.mark.parametrize("shell", [terminal, worktree])
def test_the_home_folder_is_hidden_but_for_toolchains_settings_and_path_dependencies(home, monkeypatch, shell):
    private = [".bashrc", "Downloads/key", "work/shop/app.py", "work/lib/.env", ".local/share/app/db", "work/new/a.py"]
    write_files(
        home, dict.fromkeys(private, "private") | {"work/new/setup.py": "", "work/shop/lib/a": "", "data/a": "5"}
    )
    write_files(
        home, {"sdks/v1/lib/text": "1", ".pyenv/versions/text": "2", "work/lib/package.json": "3", "t/lib/a": "4"}
    )
    programs(
        home, {"sdks/v1/bin/one": "cat ~/sdks/current/lib/text", "t/bin/four": "cat ~/t/lib/a", "work/shop/bin/x": ""}
    )
    (home / "work/shop/.git").mkdir()
    (home / "sdks/current").symlink_to("v1")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/four").symlink_to("../../t/bin/four")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home}/sdks/current/bin:{home}/.local/bin:{home}/work/shop/bin")
    write_files(
        home, {".gitconfig": '[user]\nname = Me\n[url "https://private@a.test"]\ninsteadOf = a:\n[b]\ntoken = private'}
    )
    repo = make_repo(home / "work/app")
    commit(repo, {"CMakeLists.txt": "add_subdirectory(../lib lib)\ninclude(../../Downloads)"})
    write_files(repo, {"CMakeLists.txt": "add_subdirectory(../lib lib)\nadd_subdirectory(../new new)"})
    told = []
    with shell(repo, permissions={"read": "~/data"}, user=User(tell=told.append)) as run:
        shown = (
            "one; cat ~/.pyenv/versions/text ~/work/lib/package.json; four; cat ~/data/a; git config --global user.name"
        )
        assert run.out(shown) == "12345Me"
        assert "private" not in run(f"git config -l; cd; cat .gitconfig {' '.join(private)}").output
        hint = f"hides {home}/Downloads/key. To let commands read it, add it to permissions.read"
        assert hint in run("cat ~/Downloads/key").output and hint in told[-1]
        assert run("python3 -c 'import absent'").hints == ()
        assert f"keeps {home}/.pyenv/new read-only" in run("mkdir -p ~/.pyenv/new").output


@pytest.mark.skipif(not sandbox.MOUNTS, reason="needs mounts")
@pytest.mark.parametrize("shell", [terminal, worktree])
def test_a_tool_can_write_its_cache_in_a_home_folder_that_is_dropped(home, shell):
    write_files(home, {".bashrc": "mine", ".lint/old": "mine", ".pyenv/version": "3", "kept/a": ""})
    repo = make_repo(home / "work/app")
    commit(repo, {"lint": "cd; mkdir -p .lint .config/lint && echo 1 >.lint/old && cat .lint/old .pyenv/version"})
    with shell(repo, permissions={"write": "~/kept"}) as run:
        assert run.out("sh lint", check=True) == "1\n3"
        assert run.out("echo 2 >~/kept/a") == ""
        assert "nothing written there is kept" in run.out('echo x >>"$HOME/.bashrc"')
        assert run("mkdir ../beside").code and run("echo x >~/.pyenv/version").code
    assert [(home / name).read_text() for name in (".bashrc", ".lint/old", "kept/a")] == ["mine", "mine", "2\n"]
    assert not (home / ".config/lint").exists()
    with shell(repo, permissions={"write": "~/results"}) as run:
        assert "create it and add it to permissions.write" in run("mkdir ~/results").output


def test_tokens_among_the_toolchains_and_in_addresses_stay_hidden(repo, home, monkeypatch):
    tokens = [".local/share/gem/credentials", "rust/credentials.toml"]
    write_files(home, dict.fromkeys(tokens, "private") | {".npmrc": "registry=http://me:private@a.test/"})
    commit(repo, {"Cargo.toml": ""})
    monkeypatch.setenv("CARGO_HOME", str(home / "rust"))
    with terminal(repo) as run:
        seen = run(f"cat $npm_config_userconfig; cd; cat {' '.join(tokens)}").output
    assert "private" not in seen.replace("/private/", "") and "a.test" in seen


def test_a_link_that_an_agent_makes_shows_nothing_more(repo, home, monkeypatch):
    write_files(home, {"shop/package.json": "private"})
    commit(repo, {"web/package.json": '{"dependencies": {"lib": "file:../lib"}}'})
    monkeypatch.setenv("PYTHONPATH", str(repo / "src"))
    with terminal(repo) as run:
        run.out("for name in lib src node_modules; do ln -s ~/shop $name; done")
    with terminal(repo) as run:
        assert "private" not in run("cat ~/shop/package.json").output


def test_a_local_repository_is_shown_if_it_holds_only_packages(repo, home):
    write_files(home, {"store/g/a/1/a-1.pom": "shown", "notes/a.pom": "", "notes/deep/todo": "private"})
    write_files(repo, {"pom.xml": f"<url>file://{home}/store</url><url>file://{home}/notes</url>"})
    with terminal(repo) as run:
        assert run("cat ~/store/g/a/1/a-1.pom ~/notes/deep/todo 2>/dev/null").output == "shown"


def test_all_but_the_systems_folders_are_hidden():
    hidden = set(visible.private_folders())
    assert {Path("/var/tmp").resolve(), Path.home().resolve()} <= hidden and Path("/usr") not in hidden


def test_a_secret_stays_hidden_when_its_folder_is_renamed(repo):
    write_files(repo, {"api/conf/.env": "private"})
    with terminal(repo) as run:
        run("mv api/conf api/moved; mv api other")
        assert "private" not in run("grep -r priv .").output
    with terminal(repo) as run:
        assert "private" not in run("grep -r priv .").output


def test_a_macs_limit_of_open_files_is_raised(repo):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with terminal(repo) as run:
            assert int(run.out("ulimit -n")) >= min(1024, limits[1] % 2**63)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_the_trial_passes_leaves_nothing_and_notices_a_sandbox_that_does_not_hold(home, monkeypatch):
    assert asyncio.run(trial.problem(Settings())) is None
    assert [path.parent.name for path in home.rglob("*") if path.is_file()] == ["sandbox-trials"]
    real = sandbox.prefix

    def leaky(rules, *rest):
        return real({path: rule for path, rule in rules.items() if path.name not in (".git", ".env")}, *rest)

    monkeypatch.setattr(sandbox, "prefix", leaky)
    assert asyncio.run(trial.problem(Settings())) is None
    assert "could write .git, could read a secret file" in asyncio.run(trial.problem(Settings(), again=True))

    monkeypatch.setattr(sandbox, "prefix", lambda rules, *rest: real({**rules, home.resolve(): "write"}, *rest))
    assert "could write outside the project" in asyncio.run(trial.problem(Settings(), again=True))
