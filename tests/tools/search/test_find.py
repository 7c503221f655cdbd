import asyncio
import shutil

import pytest

from crew.workspace.git.repo import open_repo
from crew.workspace.worktrees.pool import Pool
from tests.support.context import seated
from tests.support.scratch import commit, git, make_repo, write_files


@pytest.fixture(params=["repository", "plain folder"])
def anywhere(request, repo):
    commit(repo, {".gitignore": "build/\n", "src/[id]/é b.ts": "needle\r\n", "src/a.py": "one\nneedle = 12\ntwo\n"})
    write_files(repo, {"new.py": "needle\n", "build/out.py": "needle\n", "node_modules/p/i.js": "needle\n"})
    write_files(repo, {".env": "needle\n", "blob": b"needle\0"})
    if request.param == "plain folder":
        shutil.rmtree(repo / ".git")
    with seated(repo) as seat:
        yield seat


def test_grep_sees_new_files_but_not_ignored_installed_or_secret_ones(anywhere):
    assert sorted(anywhere("grep", pattern="needle").text.split("\n")) == [
        "new.py:1:needle",
        "src/[id]/é b.ts:1:needle",
        "src/a.py:2:needle = 12",
    ]
    assert anywhere("grep", pattern="(?i)NEEDLE$", path="src").text == "src/[id]/é b.ts:1:needle"
    assert anywhere("grep", pattern=r"\d+", around=1).text == "src/a.py:1:one\nsrc/a.py:2:needle = 12\nsrc/a.py:3:two"
    assert anywhere("grep", pattern="needle", glob="*.ts").text == "src/[id]/é b.ts:1:needle"
    assert anywhere("grep", pattern="--version").text == "No matches."
    assert "parenthesis" in anywhere("grep", pattern="greet(").text


@pytest.mark.parametrize("path", ["build", "build/out.py", "node_modules/p", "src/[id]", "src/[id]/é b.ts", "src/a.py"])
def test_a_path_that_is_named_is_searched(anywhere, path):
    (line,) = anywhere("grep", pattern="needle", path=path).text.split("\n")
    assert line.startswith(path)


def test_glob(anywhere, repo):
    assert anywhere("glob", pattern="*.py").text == "app.py\nnew.py\nsrc/a.py"
    assert anywhere("glob", pattern="src/**/*.{ts,py}").text == "src/[id]/é b.ts\nsrc/a.py"
    assert anywhere("glob", pattern="*", path="src/[id]").text == "src/[id]/é b.ts"
    assert anywhere("glob", pattern=f"{repo}/src/*.py").text == "src/a.py"
    assert "only `**` crosses" in anywhere("glob", pattern="src/*.ts").text
    assert anywhere("grep", pattern="needle", glob="!*.ts").error
    (repo / "app.py").unlink()
    assert anywhere("glob", pattern="./*.py").text == "new.py"


def test_tracked_files_that_match_an_ignore_rule_and_inner_repositories_are_searched(seat, repo, tmp_path):
    commit(repo, {"kept.log": "needle\n"})
    library = make_repo(tmp_path / "library", {"lib.py": "needle\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendor")
    commit(repo, {".gitignore": "*.log\n"})
    make_repo(repo / "inner", {"in.py": "needle\n"})
    assert seat("grep", pattern="needle").text == "kept.log:1:needle\nvendor/lib.py:1:needle\ninner/in.py:1:needle"
    assert seat("glob", pattern="*.py").text == "app.py\ninner/in.py\nvendor/lib.py"


def test_grep_does_not_follow_symlinks_out(seat, repo, tmp_path):
    commit(repo, {"docs/page": "public"})
    write_files(tmp_path, {"other/page": "hidden"})
    shutil.rmtree(repo / "docs")
    (repo / "docs").symlink_to(tmp_path / "other")
    (repo / "link").symlink_to(tmp_path / "other/page")
    assert seat("grep", pattern="hidden").text == "No matches."


def test_long_results_are_bounded_and_say_so(seat, repo):
    commit(repo, {f"many/{n}.txt": "needle\n" * 200 for n in range(320)} | {"a.min.js": "x" * 200_000 + "needle"})
    lines = seat("grep", pattern="needle").text.split("\n")
    assert len(lines) == 201 and len(lines[0]) < 400 and "There are more" in lines[-1]
    assert seat("glob", pattern="*.txt").text.endswith("[20 more. Narrow the pattern or the path.]")


def test_the_users_git_settings_change_nothing(seat, repo):
    for setting in ("color.ui=always", "grep.column=true", "grep.patternType=fixed", "core.fsmonitor=touch ran"):
        git(repo, "config", *setting.split("="))
    assert seat("grep", pattern="gre+t").text == "app.py:1:def greet(name):"
    assert not (repo / "ran").exists()


def test_a_worktree_is_searched_with_its_submodules_and_without_the_users_tree(repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.py": "needle\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "src/vendor")
    head = commit(repo, {"src/a.py": "needle\n", "test.pem": "fixture"})
    checkout = asyncio.run(Pool(asyncio.run(open_repo(repo))).claim("run/task", head))
    write_files(checkout.path, {"src/new.py": "needle\n", ".env": "needle\n"})
    with seated(repo, checkout=checkout) as seat:
        for path in ("", "src"):
            found = seat("grep", pattern="needle", path=path).text
            assert found == "src/a.py:1:needle\nsrc/new.py:1:needle\nsrc/vendor/lib.py:1:needle"
        assert seat("glob", pattern="*", path="src/vendor").text == "src/vendor/lib.py"
        assert seat("glob", pattern="src/vendor/*.py").text == "src/vendor/lib.py"
        assert seat("glob", pattern="*.md").text == "README.md"
        assert "fixture" in seat("read", path="test.pem").text and seat("read", path=".env").error
        seat("write", path=str(repo / "made.py"), content="")
        assert (checkout.path / "made.py").exists() and not (repo / "made.py").exists()
