"""Shells for tests that are not async."""

import asyncio
import contextlib
import uuid

import psutil

from crew.config.settings import Settings
from crew.workspace.checkout import Checkout, users_checkout
from crew.workspace.shell.shell import Shell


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
def terminal(place, shell="auto", allow=(), *, writes=True, readable=(), **settings):
    settings["permissions"] = {"shell": shell, "allow": list(allow)}
    with asyncio.Runner() as runner:
        run = Terminal(place, runner, settings, {"writes": writes, "readable": readable})
        try:
            yield run
        finally:
            runner.run(run.shell.__aexit__())


def unique_seconds():
    """An argument for `sleep` by which `sleepers` finds it."""
    return f"300.{uuid.uuid4().int % 10**12}"


def sleepers(seconds):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", seconds]]
