"""What the screens show. `CREW_TESTS_UPDATE=1 pytest tests/tui/test_screens.py --slow` writes the snapshots anew."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from textual.color import Color

from crew.journal import events as ev
from crew.tui import theme
from crew.tui.transcript import render
from crew.tui.transcript.entries import Log
from tests.support import recording, scratch
from tests.support.pilot import opened, piloted
from tests.support.recording import Recording

SNAPSHOTS = Path(__file__).parent / "snapshots"


async def matches(user, name):
    file = SNAPSHOTS / f"{name}-{user.app.size.width}x{user.app.size.height}.txt"

    def shown():
        return re.sub(r"\d{6}-[0-9a-f]{6}", "000000-000000", user.screen) + "\n"

    if scratch.OUTER.get("CREW_TESTS_UPDATE"):
        await user.pilot.pause(1)
        file.write_text(shown())
    try:
        await user.until(lambda: shown() == file.read_text(), 30)
    except AssertionError:
        assert shown() == file.read_text()


@pytest.mark.parametrize("size", [(80, 24), pytest.param((200, 60), marks=pytest.mark.slow)])
@piloted
async def test_the_main_screens(repo, model, monkeypatch, size):
    model(lambda _: "")
    monkeypatch.setattr("time.time", lambda: recording.NOW)
    run = recording.midway(repo)
    async with opened(repo, size=size, leave_running=True) as user:
        await matches(user, "welcome")
        await user.press("ctrl+l")
        await matches(user, "runs")
        await user.press("enter")
        await matches(user, "conversation")
        await user.press("ctrl+g")
        await matches(user, "crew")
        await user.press("down", "enter")
        await matches(user, "zoom")
        await user.press("escape", "escape", "ctrl+o")
        await matches(user, "plan")
        await user.press("1")
        await matches(user, "permission")
        await user.press("escape", "ctrl+q")
        await matches(user, "quit")
    run.lock.close()


HOSTILE = "[/] [b +[@click=app.quit]x \x1b[2J\x1b]0;title\x07\x9b31m漢字🎉\u202e\ud800 end"


@piloted
async def test_hostile_text_shows_as_text_on_every_screen(repo):
    run, huge = Recording(repo, HOSTILE), "x" * 1_000_000
    run.task("captain", "captain")
    run.task("a", prompt=HOSTILE)
    for task in ("captain", "a"):
        run.add(ev.ModelChosen(task, HOSTILE), ev.Said(task, huge), ev.Said(task, huge, thinking=True))
        run.tool(task, "write", huge, diff=recording.diff("", f"{huge}\n"), path=huge)
        run.tool(task, HOSTILE, HOSTILE, error=True, diff=recording.diff("", f"{HOSTILE}\n"), path=HOSTILE)
        run.add(ev.Said(task, HOSTILE), ev.TodosSet(task, [{"text": HOSTILE, "status": "doing"}]))
    run.add(ev.PhaseStarted(HOSTILE), ev.Notice(HOSTILE, True), ev.CheckRan(HOSTILE, "final", False, HOSTILE, 1))
    run.add(ev.Asked("q", "a", HOSTILE, "question", [HOSTILE], huge))

    async with opened(repo, run.run, (160, 40), leave_running=True) as user:
        user.app.toast(HOSTILE)
        for keys, sign in [
            ([], "Add a message"),
            (["ctrl+g", "enter"], "Other tasks"),
            (["escape", "escape", "ctrl+o"], "question from a"),
            (["escape", "ctrl+l"], "Runs and conversations"),
            (["escape", "ctrl+r"], "checks on the result"),
        ]:
            await user.press(*keys)
            await user.sees(sign, "[/] [b +[@click=app.quit]x", "漢字🎉")
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ud800]", user.screen)
            assert max(map(cell_len, user.screen.split("\n"))) <= 160
    run.lock.close()


MARKDOWN = st.lists(
    st.sampled_from(["\n", "\n\n", "```\n", "```py\n", "- ", "# ", "> ", "<b> ", "word ", "漢 ", "word " * 400]),
    max_size=40,
).map("".join)


@given(MARKDOWN, st.integers(1, 900), st.integers(20, 120))
def test_no_streamed_word_is_lost_or_drawn_past_the_edge(text, chunk, width):
    log = Log()
    for at in range(0, len(text), chunk):
        log.say(text[at : at + chunk])
    lines = [line for entry in log.entries for line in render.draw(entry, width, theme.palette_for(True))]
    drawn = ["".join(segment.text for segment in line) for line in lines]
    assert all(cell_len(line) <= width for line in drawn)
    prose = re.sub(r"(?m)```.*", "", text)
    for word in ("word", "漢", "<b>"):
        assert prose.count(word) <= re.sub(r"[\s▌]", "", "".join(drawn)).count(word) <= text.count(word)


@pytest.mark.parametrize("theme", [theme.DARK, theme.LIGHT], ids=lambda theme: theme.name)
def test_every_text_colour_meets_wcag_contrast(theme):
    def light(colour):
        parts = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in Color.parse(colour).normalized]
        return 0.05 + sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), parts, strict=True))

    inks = [getattr(theme, name) for name in ("foreground", "primary", "secondary", "accent", "success", "warning")]
    for palette in [*inks, theme.error, theme.variables["muted"]]:
        for paper in (theme.background, theme.surface):
            low, high = sorted([light(palette), light(paper)])
            assert high / low >= 4.5, (palette, paper)


def test_nothing_heavy_loads_before_first_paint():
    code = "import sys, crew.tui.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pydantic", "pydantic_ai", "git", "networkx", "mcp", "aiohttp", "crew.engine.run"}


@piloted
async def test_a_key_pressed_twice_does_not_answer_the_next_question(repo, monkeypatch):
    monkeypatch.setattr("crew.tui.screens.inbox.SETTLE_SECONDS", 3600)
    run = recording.midway(repo)
    async with opened(repo, run.run, leave_running=True) as user:
        await user.sees("2 in the inbox")
        await user.press("ctrl+o")
        await user.sees("1 approve")
        await user.press("1", "1")
        await user.sees("permission from api")
        assert [control for _, control in run.journal.controls(run.run)] == [("answer", "q-1", "approve")]
    run.lock.close()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(scratch.OUTER.get("CREW_TESTS_SEEDS", 2))))
@piloted
async def test_random_keys_clicks_and_sizes_break_nothing_and_escape_leads_home(repo, monkeypatch, seed):
    keys = "ctrl+g ctrl+o ctrl+r ctrl+l ctrl+p f1 f2 f3 tab tab enter enter escape escape up down left right"
    keys += " pageup pagedown home end n x r a u c 1 2 / @"
    chance, run = random.Random(seed), recording.midway(repo)
    async with opened(repo, run.run, leave_running=True) as user:
        monkeypatch.setattr(user.app, "exit", lambda: None)
        for _ in range(150):
            match chance.randrange(12):
                case 0:
                    await user.pilot.resize_terminal(*chance.choice([(20, 6), (60, 15), (80, 24), (150, 40)]))
                case 1 | 2:
                    await user.pilot.click(offset=tuple(map(chance.randrange, user.app.screen.size)))
                case _:
                    await user.press(chance.choice(keys.split()))
        await user.press(*["escape"] * 10)
        assert user.app.screen is user.app.home
    run.lock.close()


@piloted
async def test_pause_and_stop_are_sent_to_the_open_run(repo):
    run = recording.midway(repo)
    async with opened(repo, run.run, leave_running=True) as user:
        await user.send("/pause")
        await user.send("/stop")
        await user.until(lambda: [control.kind for _, control in run.journal.controls(run.run)] == ["pause", "stop"])
    run.lock.close()
