"""Whole projects, through the app."""

from functools import partial

import pytest

from crew.demo import project_script
from crew.tui.screens.project.tab_view import ActionButton
from crew.workflows.project.store import required
from tests.support import scratch
from tests.support.browser import chromium
from tests.support.pilot import opened, piloted, stop_runs
from tests.support.project import UNSANDBOXED, Customer, jot, phase, plan, small, statuses
from tests.support.scratch import git, wait_for

PICTURES = scratch.OUTER.get("CREW_TESTS_PICTURES")


async def push(user, label):
    """With the mouse, on the button and not on the same words in a text."""

    def found():
        return [b for b in user.app.screen.query(ActionButton) if b.trigger.label == label and b.region.area]

    await user.until(found)
    await user.pilot.pause()
    await user.pilot.click(found()[0])


async def look(user, tab, *texts, name=""):
    """Turns to a tab. `CREW_TESTS_PICTURES=FOLDER` saves what is then on the screen."""
    if tab:
        await user.pilot.click(offset=(user.screen.split("\n")[1].index(tab), 1))
    await user.sees(*texts)
    if PICTURES:
        await user.pilot.pause(0.3)
        user.app.save_screenshot(f"{name or tab}-{user.app.size.width}.svg".lower(), PICTURES)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(80, 24), *[(200, 60)] * bool(PICTURES)])
@pytest.mark.timeout(900)
@piloted
async def test_three_phases_from_interview_to_retrospective(model, tmp_path, size):
    server, folder = model(jot(), **UNSANDBOXED), tmp_path / "jot"
    folder.mkdir()
    async with opened(folder, size=size) as user:
        see = partial(look, user)
        await user.send("/project")
        await push(user, "Begin a project here")
        await see("", "What do you want built?", name="welcome")
        await user.send(project_script.WISH)
        await see("", "Who writes in the notebook?", "Open: users, data", name="cards")
        await user.press("tab", "enter")
        await user.sees("Where should the notes be kept?")
        await user.send("In [b]one[/] file")
        await see("", "R1: jot add", "Approve the spec", name="spec")
        assert "Only me" in server.requests[-1].last and "In [b]one[/] file" in server.requests[-1].last
        await push(user, "Approve the spec")
        await see("", "1 Write and read notes", "Approve the plan", name="board")
        await user.send("No tracebacks.")
        await see("", "Every step will be told", "+ - No tracebacks.", name="cto")
        await see("Docs", "contracts.md", "backend")
        await see("Skills", "The CTO suggests it")
        await push(user, "Accept all")
        await user.sees("Given to frontend.")
        await push(user, "Give to…")
        await user.sees("To whom?")
        await user.send("backend, qa")
        await user.sees("Given to backend, qa.")
        user.app.clear_notifications()
        await see("Settings", "When it is on")
        await user.press("down", "down", "down")
        await user.send("many")
        await user.sees("patch")
        await user.press(*["backspace"] * 4)
        user.app.clear_notifications()
        await user.send("2")
        await user.until(lambda: required(folder).read().rules.qa_rounds == 2)
        await see("Plan", "Approve the plan")
        await push(user, "Approve the plan")
        await user.until(lambda: required(folder).read().stage == "done", 300)
        await see("Review", "Export as Markdown", "Try it yourself")
        await push(user, "See the diff")
        await user.sees("jot/export.py")
        await user.press("down")
        await see("", "def markdown(notes)", name="diff")
        await user.press("escape")
        try:
            await push(user, "Run app")
            await see("", "Jot is at", "Running at http", name="app")
        finally:
            await push(user, "Stop app")
        await user.sees("[stopped]")
        await see("Plan", "fix-bug", "fix-qa-backend", name="built")
        await see("Activity", "The retrospective found")
        await user.press("down")
        await see("", "frontend → backend · bug", "Escape them", name="messages")
        await user.press("down")
        await see("", "by phase", "by agent", name="usage")

        await see("CTO", "Report a fault", name="ask")
        await user.send("Count them.")
        await user.sees("Inbox 1")
        await see("Inbox", "Add a count command")
        assert not (folder / "jot/count.py").exists()
        await push(user, "Apply")
        await user.until(lambda: len((project := required(folder).read()).landings) == 4 and project.stage == "done")
        await see("Review", "─ 4 Count the notes", name="last")
        await push(user, "Roll back")
        await see("", "Roll back count?", name="rollback")
        await user.press("enter")
        await user.no_longer_sees("Roll back count?")
        assert not required(folder).read().rollback and (folder / "jot/count.py").exists()
        await push(user, "Roll back")
        await user.click("Yes")
        await user.sees("Phase 4 (count) waits for you to start it")
    assert not (folder / "jot/count.py").exists() and git(folder, "show", "crew/project/discarded/1:jot/count.py")
    project = required(folder).read()
    assert [len(each.progress.rounds) for each in project.phases] == [1, 2, 1, 0] and project.lessons
    assert any("ended as partial" in text for _, text in project.timeline)


@pytest.mark.slow
@piloted
async def test_a_spec_of_ones_own_and_an_escalation(crew, repo, model):
    planned = phase("one", "a", "b", title="[/] \x1b[31mOne")
    planned["steps"][1]["verify"] = "test -e never"
    model(small(plan(planned)), max_attempts=1, project={"approve_plan": False}, **UNSANDBOXED)
    async with opened(repo, Customer(crew, repo).run("start")["run"], size=(200, 60)) as user:
        await push(user, "Write my own spec")
        await user.sees("# Title")
        await user.type("My ")
        await user.press("ctrl+s")
        await push(user, "Approve the spec")
        await look(user, "", "Inbox 1", "test -e never", "Timeline", name="escalation")
        await push(user, "Pause")
        await user.sees("The project is paused.", "Resume")
        await push(user, "Skip")
        await user.sees("is in your folder", "[/] One")
    assert (repo / "a.txt").exists() and "My # Title" in (repo / ".crew/project/spec.md").read_text()


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_chromium_approves_the_plan(crew, repo, model, tmp_path):
    model(small(plan(phase("one"))), project={"approve_spec": False}, **UNSANDBOXED)
    you = Customer(crew, repo)
    assert you.run("start", "--brief", "Files.")["stage"] == "plan"
    url = crew.start("web", "--no-open", "--port", 0).stdout.readline().strip()
    try:
        with chromium(tmp_path / "profile") as tab:
            tab.visit(url)
            tab.sees("Approve the plan")
            tab.press("Tab")
            tab.press("Enter")
            wait_for(lambda: required(repo).read().stage != "plan", 90)
        wait_for(lambda: you.status["status"] == "done", 120)
    finally:
        stop_runs(repo)
    assert statuses(you.status) == {"one": "done"} and (repo / "one.txt").exists() and not tab.complaints
