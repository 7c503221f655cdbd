"""Snapshots, worktrees and branches, in repositories as people really have them."""

import asyncio
import os
from asyncio import run

import pytest

from crew.errors import CrewError
from crew.workspace.git import index_sync
from crew.workspace.git.branches import commit_change, publish
from crew.workspace.git.repo import open_repo
from crew.workspace.snapshots.snapshot import Moved, collect_work, snapshot, switch
from crew.workspace.worktrees import worktree
from crew.workspace.worktrees.pool import Pool
from tests.support.scratch import FILES, commit, git, make_repo, write_files
from tests.support.trees import contents


class Task:
    """A worktree at a snapshot of the user's tree."""

    def __init__(self, root, owner="run/task"):
        self.repo = run(open_repo(root))
        self.pool, self.base = Pool(self.repo), run(snapshot(self.repo, self.repo.checkout))
        self.checkout = run(self.pool.claim(owner, self.base))
        self.path = self.checkout.path

    def work(self, files):
        write_files(self.path, files)
        self.tip = run(snapshot(self.repo, self.checkout))
        return self

    def apply(self):
        run(switch(self.repo, self.repo.checkout, self.base, self.tip))
        return self

    def publish(self, ours=()):
        return run(publish(self.repo, "crew/x", run(self.repo.head()), self.base, self.tip, "Work", ours))

    def commit(self):
        return run(commit_change(self.repo, self.base, self.tip, "Work"))


def stored(root):
    repo = run(open_repo(root))
    return set(repo.own("ls-tree", "-r", "--name-only", run(snapshot(repo, repo.checkout))).split("\n"))


def test_a_worktree_holds_the_users_exact_files_and_their_repository_is_as_it_was(repo):
    commit(repo, {".gitattributes": "* text=auto\n", "gone": "x", "crlf.txt": "a\r\nb\r\n"})
    write_files(repo, {"app.py": "staged\n", "added": "added\n"})
    git(repo, "add", "app.py")
    git(repo, "add", "--intent-to-add", "added")
    git(repo, "update-index", "--assume-unchanged", "README.md")
    odd = {"app.py": "unstaged\n", "README.md": "hidden edit", os.fsdecode(b"caf\xe9 \n:*"): b"\xff", "-n": ""}
    write_files(repo, odd)
    (repo / "gone").unlink()
    (repo / "link").symlink_to("/etc")
    (repo / "-n").chmod(0o755)
    index, refs = (repo / ".git/index").read_bytes(), git(repo, "for-each-ref")
    assert contents(Task(repo).path) == contents(repo)
    assert (repo / ".git/index").read_bytes() == index and git(repo, "for-each-ref", "refs/heads") == refs
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_snapshots_follow_what_is_tracked_ignored_secret_or_huge(repo, monkeypatch):
    monkeypatch.setattr(index_sync, "MAX_NEW_FILE_BYTES", 100)
    write_files(repo, {".env": "A=1", "notes": "n", "venv/lib/x.py": "", "data.bin": "x" * 101})
    assert stored(repo) == {*FILES, "notes"}
    git(repo, "add", ".env", "data.bin")
    write_files(repo, {".git/info/exclude": "notes\n"})
    assert stored(repo) == {*FILES, ".env", "data.bin"}
    git(repo, "rm", "-q", "--cached", ".env")
    assert stored(repo) == {*FILES, "data.bin"}


def test_a_snapshot_survives_git_gc(repo):
    write_files(repo, {"notes": "only in a snapshot"})
    stored(repo)
    git(repo, "gc", "-q", "--prune=now")
    assert (Task(repo).path / "notes").read_text() == "only in a snapshot"


@pytest.mark.parametrize("kind", ["linked", "sparse", "split", "sha256", "merging"])
def test_other_kinds_of_checkout(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256" if kind == "sha256" else "sha1")
    root = make_repo(tmp_path / "project", FILES | {"far/file": "far\n"})
    if kind == "linked":
        git(root, "worktree", "add", "-q", "../linked")
        root = root.parent / "linked"
    elif kind == "sparse":
        git(root, "sparse-checkout", "set", "near")
    elif kind == "split":
        git(root, "update-index", "--split-index")
    elif kind == "merging":
        git(root, "switch", "-qc", "other")
        commit(root, {"README.md": "theirs\n"})
        git(root, "switch", "-q", "main")
        commit(root, {"README.md": "ours\n"})
        with pytest.raises(Exception, match="exit status 1"):
            git(root, "merge", "other")
    before, task = git(root, "status", "--porcelain").splitlines(), Task(root)
    assert contents(task.path) == contents(root) | {"far/file": (b"far\n", False)}
    task.work({"app.py": "new\n"}).apply()
    assert git(root, "status", "--porcelain").splitlines() == [*before, " M app.py"]
    assert git(root, "diff", "--name-only", "HEAD", task.publish().branch) == "app.py"


def test_an_edit_of_the_same_size_just_after_the_checkout_survives_a_refresh_of_the_index(repo):
    task = Task(repo)
    write_files(task.path, {"README.md": FILES["README.md"].upper()})
    worktree._refresh(task.repo, task.checkout)
    assert run(task.repo.changed(task.base, task.work({}).tip)) == {"README.md": "M"}


def test_a_reused_worktree_has_nothing_of_its_last_task(repo):
    first = Task(repo).work({"app.py": "edited", "new/file": "x", "__pycache__/a.pyc": "x", ".env": "x"})
    git(first.path / "new", "init", "-q")
    (first.path / "new").chmod(0o555)
    run(first.pool.release("run/task"))
    second = Task(repo, "run/second")
    assert second.path == first.path and contents(second.path) == contents(repo)


def test_many_writers_start_at_once_while_another_git_holds_locks(repo):
    locks = dict.fromkeys([".git/index.lock", ".git/HEAD.lock", ".git/config.lock", ".git/refs/heads/main.lock"], "")
    write_files(repo, locks)
    task = Task(repo)

    async def claim_all():
        return await asyncio.gather(*(task.pool.claim(f"run/{number}", task.base) for number in range(12)))

    paths = {checkout.path for checkout in run(claim_all())}
    assert len(paths) == 12 and all(contents(path) == contents(repo) for path in paths)
    task.work({"app.py": "new\n"}).apply().publish()
    with pytest.raises(CrewError, match="Nothing was committed"):
        task.commit()
    assert all((repo / name).exists() for name in locks)


def test_submodules_are_at_their_pinned_commit_or_warned_of(repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.py": "pinned\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "sub")
    commit(repo)
    commit(library, {"lib.py": "newer\n"})
    task = Task(repo)
    assert (task.path / "sub/lib.py").read_text() == "pinned\n" and not run(task.repo.warnings())
    write_files(task.path, {"sub/lib.py": "edited\n"})
    assert run(collect_work(task.repo, task.checkout, tmp_path / "aside")).left_out == ["sub/lib.py"]
    assert (tmp_path / "aside/sub/lib.py").read_text() == "edited\n"

    git(tmp_path, "clone", "-q", str(repo), "clone")
    task = Task(tmp_path / "clone").work({"app.py": "new\n"})
    assert "git submodule update --init" in run(task.repo.warnings())[0]
    assert run(task.repo.changed(task.base, task.tip)) == {"app.py": "M"}


def test_lfs_without_its_program_is_warned_of(repo, monkeypatch):
    commit(repo, {"big.bin": "version 1\noid sha256:0\nsize 1\n"})
    write_files(repo, {".gitattributes": "*.bin filter=lfs -text\n"})
    git(repo, "config", "filter.lfs.clean", "git-lfs-that-is-missing clean")
    git(repo, "config", "filter.lfs.required", "true")
    monkeypatch.setattr("shutil.which", lambda name: None if name == "git-lfs" else name)
    task = Task(repo)
    assert "git-lfs is not installed" in run(task.repo.warnings())[0]
    assert contents(task.path) == contents(repo)


def test_only_work_counts_as_left_out(repo, tmp_path):
    commit(repo, {".gitignore": "lib/\ndist/\n.*_cache\n*.log\nlocal.cfg\n.coverage\n"})
    write_files(repo, {"local.cfg": "copied"})
    task = Task(repo)
    waste = ["dist/app.js", ".pytest_cache/v/x.json", "run.log", ".coverage", "node_modules/x/y.js"]
    write_files(task.path, dict.fromkeys([*waste, "web/lib/util.js", "tests/server.pem", "local.cfg", "ok"], "copied"))
    work = run(collect_work(task.repo, task.checkout, tmp_path / "aside"))
    assert work.left_out == sorted(contents(tmp_path / "aside")) == ["tests/server.pem", "web/lib/util.js"]
    assert run(task.repo.changed(task.base, work.commit)) == {"ok": "A"}


def test_a_switch_never_overwrites_an_ignored_file_or_writes_through_a_link(repo, tmp_path):
    task = Task(repo).work({"app.py": "new\n", "settings": "task's", "out/file": "task's"})
    write_files(repo, {".git/info/exclude": "settings\n", "settings": "user's"})
    (repo / "out").symlink_to(tmp_path)
    before = contents(repo)
    with pytest.raises(Moved, match="out, settings"):
        task.apply()
    assert contents(repo) == before and not (tmp_path / "file").exists()


TEN = "".join(f"{number}\n" for number in range(10))


def test_a_branch_holds_only_the_change_and_borrows_only_what_it_must(repo):
    commit(repo, {"ten": TEN})
    write_files(repo, {"ten": "mine\n" + TEN, "private": "mine\n", "draft": "mine\n"})
    published = Task(repo).work({"ten": f"mine\n{TEN}task\n", "draft": "mine\ntask\n"}).publish()
    assert published.borrowed == ["draft"] and git(repo, "show", "crew/x:ten") == TEN + "task"
    assert git(repo, "diff", "--name-only", "main", "crew/x").split() == ["draft", "ten"]
    assert git(repo, "log", "--format=%an %s", "main..crew/x") == "Test Work"


def test_a_branch_that_the_user_took_up_is_never_moved(repo):
    task = Task(repo)
    first = task.work({"one": "1"}).publish()
    second = task.work({"two": "2"}).publish([first.commit])
    assert second.branch == "crew/x" and task.publish() == second
    git(repo, "switch", "-q", "crew/x")
    theirs = commit(repo, {"mine": "x"})
    git(repo, "switch", "-q", "main")
    assert task.work({"three": "3"}).publish([second.commit]).branch == "crew/x-2"
    assert git(repo, "rev-parse", "crew/x") == theirs


def test_a_commit_takes_the_change_alone_as_git_would_store_it(repo):
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "core.safecrlf", "false")
    crlf = TEN.replace("\n", "\r\n")
    commit(repo, {"ten": crlf})
    write_files(repo, {"README.md": "staged\n", "ten": "mine\r\n" + crlf})
    git(repo, "add", "README.md")
    task = Task(repo).work({"ten": f"mine\r\n{crlf}task\r\n"}).apply()
    assert task.commit() == task.commit() == git(repo, "rev-parse", "HEAD")
    assert git(repo, "show", "--format=", "--numstat") == "1\t0\tten"
    assert git(repo, "status", "--porcelain").splitlines() == ["M  README.md", " M ten"]
    assert (repo / "ten").read_bytes() == f"mine\r\n{crlf}task\r\n".encode()


def test_a_commit_that_would_take_the_users_edits_along_is_refused(repo):
    write_files(repo, {"app.py": "mine\n"})
    head = git(repo, "rev-parse", "HEAD")
    with pytest.raises(CrewError, match=r"builds on uncommitted work in app\.py"):
        Task(repo).work({"app.py": "mine, improved\n"}).apply().commit()
    assert git(repo, "rev-parse", "HEAD") == head and git(repo, "status", "--porcelain") == " M app.py"


def test_a_sparse_partial_clone_fetches_nothing_and_loses_nothing(repo, tmp_path):
    commit(repo, {"far/file": "far\n"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", "--sparse", repo.as_uri(), "clone")
    repo.rename(tmp_path / "unreachable")
    task = Task(root := tmp_path / "clone")
    assert contents(task.path) == contents(root) and git(task.path, "status", "--porcelain") == ""
    task.work({"app.py": "new\n", "far/added": "x"}).apply()
    assert run(task.repo.changed(task.base, task.tip)) == {"app.py": "M", "far/added": "A"}
    assert contents(run(task.pool.claim("run/next", task.tip)).path) == contents(root)
    assert git(root, "diff", "--no-renames", "--name-only", "HEAD", task.publish().branch).split() == [
        "app.py",
        "far/added",
    ]


@pytest.mark.parametrize("then", ["claim", "release", "save"])
def test_a_parked_task_gives_up_its_worktree_and_keeps_its_work(repo, then):
    first = Task(repo).work({"app.py": "parked\n"})
    run(first.pool.park("run/task", first.tip))
    second = Task(repo, "run/second")
    assert second.path == first.path and contents(second.path) == contents(repo)
    git(repo, "gc", "-q", "--prune=now")
    assert first.pool.held("run") == ["run/second", "run/task"]
    if then == "claim":
        again = run(first.pool.claim("run/task", second.base))
        assert (again.path / "app.py").read_text() == "parked\n" and first.pool.base(again) == first.base
    elif ref := run(first.pool.release("run/task", save=then == "save")):
        assert first.repo.own("show", f"{ref}:app.py") == "parked"
    assert bool(first.repo.own("for-each-ref", "refs/crew/saved")) == (then == "save")
