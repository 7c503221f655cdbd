"""Driving the app as a user does, and reading its screen."""

import asyncio
import contextlib
import functools
import time

from rich.cells import cell_len
from textual import events, keys

from crew.journal.store import Control, Journal
from crew.tui.app import CrewApp
from tests.support.scratch import wait_for


def piloted(test):
    """Lets a test be an `async def`."""
    return functools.wraps(test)(lambda *args, **fixtures: asyncio.run(test(*args, **fixtures)))


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def state(self):
        return self.app.session.feed.state

    async def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert self.app.is_running and time.monotonic() < deadline, f"Still waiting, at:\n{self.screen}"
            await asyncio.sleep(0.05)
        return value

    async def sees(self, *texts):
        await self.until(lambda: (screen := self.screen) and all(text in screen for text in texts))

    async def no_longer_sees(self, text):
        await self.until(lambda: text not in self.screen)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        """All at once, as a fast typist does. `press` waits for the screen after each key."""
        for char in text:
            self.app.post_message(events.Key(keys._character_to_key(char), char))
        await self.pilot.pause()

    async def send(self, text):
        await self.type(text)
        await self.press("enter")

    async def click(self, text, times=1):
        """Once the text has stopped moving, as panes do while they are being arranged."""

        def place():
            lines = enumerate(self.screen.split("\n"))
            return next(((cell_len(line[: line.index(text)]), y) for y, line in lines if text in line), None)

        before = None
        while (offset := await self.until(place)) != before:
            before = offset
            await self.pilot.pause(0.2)
        await self.pilot.click(offset=offset, times=times)


@contextlib.asynccontextmanager
async def opened(root, run=None, size=(120, 40), leave_running=False, **options):
    """The app on a project. Runs that are still at work afterwards are stopped, unless `leave_running` is given."""
    try:
        async with CrewApp(root, run, **options).run_test(size=size, notifications=True) as pilot:
            user = User(pilot)
            await user.until(lambda: user.app.setup)
            yield user
    finally:
        if not leave_running:
            stop_runs(root)


def stop_runs(root):
    journal = Journal(root)
    for run in filter(journal.is_live, journal.runs()):
        journal.send(run, Control("stop"))
        wait_for(lambda run=run: not journal.is_live(run))
