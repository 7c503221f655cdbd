"""Shells for tests that are not async."""

import asyncio
import contextlib
import subprocess
import uuid

import psutil

from crew.config.settings import Settings
from crew.workspace.checkout import Checkout, users_checkout
from crew.workspace.git import objects
from crew.workspace.git.repo import open_repo
from crew.workspace.shell.shell import Shell
from crew.workspace.worktrees.pool import Pool
from tests.support.scratch import git


class Terminal:
    """Calling it runs a command. `asked` holds what the user was asked, and `answer` is what they say."""

    def __init__(self, place, runner, settings, options):
        self.checkout = place if isinstance(place, Checkout) else users_checkout(place)
        self.wait, self.asked, self.answer = runner.run, [], True
        self.shell = Shell(self.checkout, Settings.model_validate(settings), approve=self.approve, **options)

    async def approve(self, command, outside):
        self.asked.append((command, outside))
        return self.answer

    def __call__(self, command, timeout=120, **options):
        return self.wait(self.shell.run(command, timeout=timeout, **options))

    def out(self, command, **options):
        done = self(command, **options)
        assert done.code == 0, done.output
        return done.output.strip()


@contextlib.contextmanager
def terminal(place, shell="auto", allow=(), *, writes=True, readable=(), user=None, **settings):
    settings["permissions"] = {"shell": shell, "allow": list(allow), **settings.get("permissions", {})}
    with asyncio.Runner() as runner:
        run = Terminal(place, runner, settings, {"writes": writes, "readable": readable, "user": user})
        try:
            yield run
        finally:
            runner.run(run.shell.__aexit__())


def sh(folder, command):
    ran = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout.strip()


@contextlib.contextmanager
def worktree(root, *args, **options):
    pool, owner = Pool(asyncio.run(open_repo(root))), f"run/{uuid.uuid4().hex}"
    with terminal(asyncio.run(pool.claim(owner, git(root, "rev-parse", "HEAD"))), *args, **options) as run:
        yield run
    asyncio.run(pool.release(owner))


@contextlib.contextmanager
def borrowed(root, files={}, *args, **options):  # noqa: B006
    """A worktree for checks, at a commit of HEAD with these files. None deletes one."""
    repo, entries = asyncio.run(open_repo(root)), {}
    for path, text in files.items():
        blob = objects.TreeEntry("100644", repo.own("hash-object", "-w", "--stdin", stdin=(text or "").encode()))
        entries[path] = blob.removed() if text is None else blob
    head = git(root, "rev-parse", "HEAD")
    lease = Pool(repo).borrow(objects.commit_tree(repo.own, objects.edit_tree(repo.own, head, entries), [head], "Try"))
    with asyncio.Runner() as runner:
        try:
            with terminal(runner.run(lease.__aenter__()), *args, **options) as run:
                yield run
        finally:
            runner.run(lease.__aexit__(None, None, None))


def unique_seconds():
    """An argument for `sleep` by which `sleepers` finds it."""
    return f"300.{uuid.uuid4().int % 10**12}"


def sleepers(seconds):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", seconds]]
