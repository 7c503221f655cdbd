"""A worktree starts from the user's build output and its own, and never tests old code for it."""

import os
import random

import pytest

from crew.workspace import sandbox
from crew.workspace.sandbox import bubblewrap
from crew.workspace.worktrees import mirror, provision
from tests.support.context import seated
from tests.support.scratch import commit, git, make_repo, write_files
from tests.support.shells import borrowed, sh, terminal, worktree

MAKEFILE = "all: $(patsubst %.src,dist/%,$(wildcard *.src))\ndist/%: %.src\n\tmkdir -p dist; cp $< $@; echo made $*\n"
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(t C)\nenable_testing()\nadd_executable(t a.c b.c)\nadd_test(t t)"


@pytest.fixture
def built(tmp_path):
    root = make_repo(tmp_path / "p", {".gitignore": "dist\n", "Makefile": MAKEFILE, "a.src": "a", "b.src": "b"})
    sh(root, "make -s")
    return root


@pytest.mark.needs("make")
@pytest.mark.mounts
def test_a_build_redoes_only_what_changed(built, mode):
    def made(files):
        with borrowed(built, files, mode) as run:
            return sorted(run.out("make -s", check=True).split()[1::2])

    assert made({"a.src": "new"}) == (["a", "b"] if mode == "allow" else ["a"])
    assert made({"a.src": "new"}) == []
    assert made({"a.src": "new", "b.src": "broken"}) == ["b"]
    assert made({}) == ["a", "b"]
    assert sh(built, "make -s; cat dist/*") == "ab"


@pytest.mark.needs("make")
def test_whatever_the_user_and_earlier_checks_built_a_check_builds_its_own_tree(built, mode):
    choose, files = random.Random(7).choice, {"a.src": "a", "b.src": "b"}
    for _ in range(12):
        if choose([True, False, False]):
            files[choose(list(files))] = choose("xyz")
            commit(built, {name: text for name, text in files.items() if (built / name).read_text() != text})
        if choose([True, False]):
            sh(built, "make -s")
        changes = {name: choose("xyz") for name in ("a.src", "b.src", "c.src") if choose([True, False])}
        with borrowed(built, changes, mode) as run:
            assert run.out("make -s >/dev/null; cat dist/*", check=True) == "".join((files | changes).values())


@pytest.mark.needs("make")
def test_nothing_that_an_agent_leaves_reaches_a_check_or_the_next_agent(built, mode):
    with worktree(built, mode) as agent:
        agent.out("make -s; echo forged > dist/a")
    with borrowed(built, {}, mode) as check, worktree(built, mode) as second:
        assert check.checkout.path != agent.checkout.path == second.checkout.path
        assert [run.out("make -s >/dev/null; cat dist/a") for run in (check, second)] == ["a", "a"]


@pytest.mark.mounts
def test_without_a_build_a_check_finds_nothing_of_the_last(repo):
    commit(repo, {".gitignore": "*.db\n.env\nlocal\n"})
    write_files(repo, {"test.db": "user's", ".env": "private", "local/.env": "private", "local/data": "x"})
    for _ in range(2):
        with borrowed(repo) as run:
            assert run.out("cat *.db local/data; ls -A local; test ! -e .env") == "user'sxdata"
            run.out("echo left | tee test.db other.db")


@pytest.mark.mounts
def test_overlaid_packages_take_no_room_and_the_users_stay_as_they_are(repo, overlays):
    commit(repo, {".gitignore": "node_modules\ndata\n", "web/index.js": ""})
    write_files(repo, {"web/node_modules/a/x": "1", "web/node_modules/b/x": "2", "data/x": "3", "data/.env": "private"})
    with worktree(repo) as run:
        assert run.out("cat web/node_modules/*/x data/x") == "123" and "private" not in run("cat data/.env").output
        assert not os.listdir(run.checkout.path / "web/node_modules")
        run.out("cd web/node_modules; printf 4 >> a/x; rm -r b")
        assert run.out("cat web/node_modules/*/x") == "14"
        with terminal(run.checkout, writes=False) as reader:
            assert reader.out("touch web/node_modules/cache; cat web/node_modules/*/x") == "14"
        assert not (run.checkout.path / "web/node_modules/cache").exists()
    with worktree(repo) as run:
        assert run.out("cat web/node_modules/*/x") == "12"
    assert sh(repo, "cat web/node_modules/*/x") == "12"


@pytest.mark.mounts
def test_with_no_overlay_a_large_folder_is_shown_read_only_until_it_is_written(repo, monkeypatch):
    monkeypatch.setattr(bubblewrap, "can_overlay", lambda folder: False)
    monkeypatch.setattr(mirror, "MAX_COPY", 0)
    commit(repo, {".gitignore": "data\n"})
    write_files(repo, {"data/x": "1"})
    for _ in range(2):
        with borrowed(repo) as run:
            assert run.out("cat data/x") + run.out("printf 2 >> data/x && cat data/x", check=True) == "112"
    assert (repo / "data/x").read_text() == "1"


@pytest.mark.mounts
def test_file_tools_take_the_paths_that_commands_print(repo, overlays):
    write_files(repo, {"node_modules/.store/a/index.js": "installed\n", "node_modules/b/.env": "private"})
    (repo / "node_modules/a").symlink_to(".store/a")
    (repo / "node_modules/out").symlink_to("/etc")
    with worktree(repo) as run, seated(repo, checkout=run.checkout) as seat:
        assert seat("bash", command="pwd").text == str(repo)
        assert not seat("write", path=f"{repo}/made.py", content="made\n").error and not (repo / "made.py").exists()
        for top in (repo, run.checkout.path):
            assert "made" in seat("read", path=f"{top}/made.py").text
            assert seat("bash", command=f"cat {top}/made.py").text == "made"
        assert "installed" in seat("read", path="node_modules/a/index.js").text
        assert "index.js:1" in seat("grep", pattern="installed", path="node_modules/a").text
        assert seat("read", path="node_modules/b/.env").error and seat("read", path="node_modules/out/passwd").error


@pytest.mark.needs("make")
@pytest.mark.mounts
def test_what_an_overlay_cannot_do_turns_it_into_a_copy(built, overlays):
    with borrowed(built) as run:
        assert run.out("rm -r dist && make -s | wc -l", check=True) == "2"
    write_files(built, {"node_modules/a/x": "1", "node_modules/b/x": "2", "node_modules/c/x": "3"})
    rename = """python3 -c 'import os; os.rename("node_modules/a", "node_modules/z")'"""
    with worktree(built) as run:
        run.out("rm -r node_modules/b node_modules/c; mkdir node_modules/c")
        assert "Run that again" in run(rename).output
        assert run.out(f"{rename}; ls node_modules; cat node_modules/*/*").split() == ["c", "z", "1"]
        assert list(provision.overlays(run.checkout)) == ["dist"]


@pytest.mark.slow
@pytest.mark.needs("cmake", "cc")
@pytest.mark.parametrize("check", ["ctest --test-dir build", "cmake --build build && ctest --test-dir build"])
def test_cmake_tests_the_worktrees_sources(tmp_path, check):
    files = {"a.c": "int b(void);\nint main(void) { return b(); }", "b.c": "int b(void) { return 0; }"}
    root = make_repo(tmp_path / "p", {".gitignore": "build\n", "CMakeLists.txt": CMAKE, **files})
    sh(root, "cmake -B build && cmake --build build")
    for returned in (1, 0):
        with borrowed(root, {"b.c": f"int b(void) {{ return  {returned}; }}"}) as run:
            done = run(check, check=True)
            assert bool(done.code) == bool(returned) and "a.c.o" not in done.output, done.output
    with borrowed(root, {"b.c": "not C"}, "allow", workspace={"copy": ["build"]}) as run:
        assert run(f"test -d build && {check}", check=True).code
    sh(root, "build/t")


@pytest.mark.slow
@pytest.mark.needs("cc")
@pytest.mark.parametrize("shell", ["auto", "allow"])
def test_an_extension_module_is_compiled_again(tmp_path, shell):
    pytest.importorskip("setuptools")
    setup = "from setuptools import *\nsetup(name='p', packages=['p'], ext_modules=[Extension('p.n', ['p/n.c'])])"
    files = {".gitignore": "*.so\nbuild\n", "setup.py": setup, "p/__init__.py": "", "p/n.c": "int n() { return 1; }"}
    root = make_repo(tmp_path / "project", files)
    sh(root, "python3 setup.py build_ext --inplace")
    check = """python3 -c 'import ctypes, glob; print(ctypes.CDLL(glob.glob("p/*.so")[0]).n())'"""
    for changes, expected in (({"p/n.c": "int n() { return 2; }"}, "2"), ({}, "1"), ({"p/n.c": "not C"}, "failed")):
        with borrowed(root, changes, shell) as run:
            assert expected in run(check, check=True).output


@pytest.mark.parametrize(("shell", "mounts"), [("auto", True), ("auto", False), ("allow", False)])
def test_branches_tags_and_siblings_are_as_in_the_users_shell(repo, monkeypatch, shell, mounts):
    monkeypatch.setattr(sandbox, "MOUNTS", sandbox.MOUNTS and mounts)
    write_files(repo.parent, {"shared/index.js": "sibling"})
    commit(repo, {"web/package.json": '{"description": "uses file:../../shared"}'})
    git(repo, "tag", "-a", "v2", "-m", "Two")
    with borrowed(repo, {}, shell) as run:
        assert run.out("git describe --dirty; git diff main; cat ../shared/index.js").split() == ["v2", "sibling"]
        run("git tag mine")
    with borrowed(repo, {"new": "x"}, shell) as run:
        assert run.out("git diff --name-only main; git tag").split() == ["new", "v2"]
    assert git(repo, "tag") == "v2"
