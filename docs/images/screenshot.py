"""Makes tui.svg: the app in the middle of the real `crew demo`. Run it with `python docs/images/screenshot.py`."""

import asyncio
import os
import re
import shutil
import tempfile
from pathlib import Path

from crew.demo.environment import demo_project
from crew.demo.run_script import MEASURES, REQUEST
from crew.journal import events as ev
from crew.journal.request import Request
from crew.journal.store import Journal
from crew.tui.app import CrewApp
from crew.workflows import launch

SIZE = (164, 48)
PICTURE = Path(__file__).resolve().with_name("tui.svg")


async def photograph(project: Path, run: str) -> str:
    """It is taken once a writer has been sent back by its test, while the others are still running or merging."""
    app = CrewApp(project, run, scripted=True)
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause()
        feed = app.session.feed
        while not any(task.attempts > 1 and task.id in MEASURES for task in feed.state.tasks.values()):
            assert feed.live, feed.state.reason
            await pilot.pause(0.1)
        await pilot.pause(1.5)
        return app.export_screenshot(title="crew demo (scripted model)", simplify=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CACHE_HOME"] = state
        with demo_project(pace=2.0) as project:
            journal = Journal(project)
            run = journal.create()
            launch.detach(journal, project, Request("ultrawork", REQUEST, no_input=True), run)
            picture = asyncio.run(photograph(project, run))
            (ending,) = [event for event in journal.stream(run, follow=True) if isinstance(event, ev.RunEnded)]
        shutil.rmtree(project.parent)
    assert ending.status == "done", ending.reason
    # The font would be fetched from elsewhere, which no page that embeds the picture allows.
    picture = re.sub(r"@font-face \{.*?\}\s*", "", picture, flags=re.DOTALL)
    PICTURE.write_text(picture.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace"))
    print(PICTURE)


if __name__ == "__main__":
    main()
