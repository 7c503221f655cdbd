"""crew's own object store: what reaches the user's repository, and what their git cannot take away."""

import os
import subprocess
import tracemalloc
from asyncio import run

import pytest

from crew.engine.delivery.gc import collect
from crew.errors import Refused
from crew.workspace.git.repo import open_repo
from crew.workspace.snapshots.snapshot import collect_work, snapshot, switch
from crew.workspace.worktrees import authored
from tests.support.scratch import FILES, commit, git, make_repo, write_files
from tests.support.trees import contents
from tests.workspace.git.test_repo import Task


def every_object(root):
    return subprocess.run(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=root, capture_output=True).stdout


def prune(root):
    git(root, "reflog", "expire", "--expire=now", "--all")
    git(root, "gc", "-q", "--prune=now")


def undo(task):
    run(snapshot(task.repo, task.repo.checkout))
    run(switch(task.repo, task.repo.checkout, task.tip, task.base))


@pytest.mark.parametrize("hand_over", [Task.publish, Task.commit])
def test_the_users_repository_gets_nothing_private_and_no_plain_text(tmp_path, hand_over):
    root = make_repo(tmp_path / 'odd:"name', FILES | {".gitattributes": "*.key.txt filter=crypt\n"})
    git(root, "config", "filter.crypt.clean", "tr A-Z N-ZA-M")
    commit(root, {"a.key.txt": "PLAIN\n1\n2\n3\n4\n"})
    write_files(root, {"customers.csv": "PRIVATE", "a.key.txt": "PLAIN\n1\n2\n3\n4\nmine\n"})
    task = Task(root).work({"a.key.txt": "PLAIN PLAIN\n1\n2\n3\n4\nmine\n", "new/b.key.txt": "PLAIN"}).apply()
    hand_over(task)
    held = every_object(root)
    assert b"CYNVA CYNVA" in held and not any(text in held for text in (b"PLAIN", b"PRIVATE", b"customers", b"mine"))
    assert git(root, "rev-list", "--glob=refs/crew", "--not", "--branches") == ""
    git(root, "fsck", "--no-dangling")


@pytest.mark.parametrize("crew_gc", [False, True])
def test_nothing_that_the_user_prunes_is_missed(repo, crew_gc):
    git(repo, "switch", "-qc", "other")
    commit(repo, {"made/alike.txt": "as on the other branch\n"})
    git(repo, "switch", "-qc", "topic", "main")
    commit(repo, {"topic.txt": "topic\n"})
    write_files(repo, {"staged/file.txt": "staged\n"})
    git(repo, "add", "staged")
    git(repo, "write-tree")
    task = Task(repo).work({"made/alike.txt": "as on the other branch\n"})
    wanted = contents(task.path)
    run(task.repo.keep("run/tip", task.tip))
    run(task.pool.release("run/task"))
    git(repo, "switch", "-qf", "main")
    git(repo, "branch", "-qD", "other", "topic")
    if crew_gc:
        run(collect(repo, 0))
    prune(repo)
    again = Task(repo).pool.claim("run/again", task.tip)
    assert contents(path := run(again).path) == wanted
    assert git(path, "log", "--format=%s").split() == ["Snapshot", "Snapshot", "Change", "Start"]


def test_gc_frees_the_store_and_lets_go_of_the_users_commits(repo):
    write_files(repo, {"dev.db": os.urandom(1_000_000)})
    task = Task(repo)
    run(task.pool.release("run/task"))
    assert sum(file.stat().st_size for file in (repo / ".git").rglob("*")) < 500_000
    assert "Freed 1.0 MB of snapshots." in run(collect(repo, 0))
    assert git(repo, "for-each-ref", "refs/crew") == "" and contents(Task(repo).path) == contents(repo)


def test_a_git_dir_among_the_files_is_no_part_of_them(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", str(repo), "container/.bare")
    write_files(tmp_path, {"container/.git": "gitdir: ./.bare\n"})
    with pytest.raises(Refused, match="one of its worktrees"):
        run(open_repo(tmp_path / "container"))
    git(repo, "init", "-q", "--separate-git-dir", str(repo / "git data"))
    assert set(contents(Task(repo).path)) == set(FILES)


def test_apply_and_undo_keep_modes(repo):
    modes = {"edited": 0o600, "deleted": 0o600, "renamed": 0o640, "tool": 0o700, "replaced": 0o600}
    commit(repo, {name: name for name in modes})
    for name, mode in modes.items():
        (repo / name).chmod(mode)
    task = Task(repo).work({"edited": "new", "replaced": "new", "deleted": "", "moved": "renamed"})
    for name in ("deleted", "renamed", "tool"):
        (task.path / name).unlink()
    task.work({}).apply()
    assert [(repo / name).stat().st_mode & 0o777 for name in ("edited", "moved")] == [0o600, 0o640]
    (repo / "replaced").chmod(0o644)  # as when a command makes the file anew
    undo(task)
    assert {name: (repo / name).stat().st_mode & 0o777 for name in modes} == modes


def test_a_big_file_is_never_in_memory(repo):
    commit(repo, {"data.csv": "a\r\n"})
    task = Task(repo)
    os.truncate(task.path / "data.csv", size := 40 * 2**20)
    tracemalloc.start()
    try:
        task.work({}).apply().publish()
        run(task.repo.texts(task.base, task.tip, ["data.csv"]))
        assert (repo / "data.csv").stat().st_size == size == int(git(repo, "cat-file", "-s", "crew/x:data.csv"))
        undo(task)
        assert tracemalloc.get_traced_memory()[1] < size / 4 and (repo / "data.csv").read_bytes() == b"a\r\n"
    finally:
        tracemalloc.stop()


def test_source_under_an_ignored_build_folder_is_told_from_output(repo, tmp_path):
    commit(repo, {".gitignore": "build/\n"})
    task = Task(repo)
    write_files(task.path, {f"build/{name}": "print('release')\n" for name in ("a.py", "b.py", "c.py", "made.py")})
    authored.note(task.checkout, path=task.path / "build/a.py")
    for command in ("cd build; cat >b.py <<E\nprint('release')\nE", "mv c.py build/", "make && python build/made.py"):
        authored.note(task.checkout, command=command)
    left_out = run(collect_work(task.repo, task.checkout, tmp_path / "aside")).left_out
    assert left_out == sorted(contents(tmp_path / "aside")) == ["build/a.py", "build/b.py", "build/c.py"]


@pytest.mark.parametrize("depth", [1100, 2030])
def test_gc_removes_a_very_deep_folder(repo, depth):
    task = Task(repo)
    folder = os.open(task.path, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("d", dir_fd=folder)
        folder, above = os.open("d", os.O_RDONLY, dir_fd=folder), folder
        os.close(above)
    os.close(os.open("deep.pem", os.O_CREAT, dir_fd=folder))
    os.close(folder)
    try:
        assert "Removed 1 worktree." in run(collect(repo, 0))
        assert not list(task.pool.folder.glob("*/tree"))
    finally:
        subprocess.run(["rm", "-rf", task.pool.folder.parent], check=True)
