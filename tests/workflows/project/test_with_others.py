"""A project that waits for the user, or works in a provider's CLI."""

from dataclasses import replace

import pytest

from crew.demo.project_script import WISH
from crew.demo.script import call
from crew.demo.server import ScriptedServer
from tests.support.pilot import opened, piloted
from tests.support.plans import Hold
from tests.support.project import UNATTENDED, UNSANDBOXED, Customer, jot, phase, plan, small, statuses
from tests.support.providers import hosted, offered, runner, settings_for


@pytest.mark.slow
@piloted
async def test_questions_in_the_middle_of_a_build(crew, repo, model):
    making = {"Make b.": [call("bash", command="echo b > b.txt"), "Made."]}
    model(small(plan(phase("one", "a", "b")), **making), project=UNATTENDED, permissions={"shell": "ask"})
    you = Customer(crew, repo)
    report = you.run("start", "--brief", "Files.")
    while "qa-one" not in (item := report["inbox"][0])["text"]:
        assert (report["status"], item["kind"]) == ("waiting", "question")
        report = you("answer", id=item["id"], option="yes")
    async with opened(repo, report["run"], size=(80, 24)) as user:
        await user.sees("May qa-one run this?", "Inbox 1")
        await user.send("yes")
        await user.sees("Small is in your folder")
    assert statuses(you.status) == {"one": "done"} and (repo / "b.txt").exists()


@pytest.mark.slow
@piloted
async def test_words_for_a_project_never_become_a_run_of_their_own(crew, repo, model):
    held = Hold(call("write", path="one.txt", content="1"))
    model(small(plan(phase("one")), **{"Make one.": [held, "Made."]}), project=UNATTENDED, **UNSANDBOXED)
    you = Customer(crew, repo)
    run = you.run("start", "--brief", "Files.", "--background", code=0)["run"]
    held.wait()
    async with opened(repo, run) as user:
        await user.sees("Watch the agents")
        await user.press("escape")
        await user.send("Make it blue")
        await user.sees("Press f4", "│ Make it blue")
        held.release()
        await user.sees("Done and checked")
        assert user.app.journal.runs() == [run]
    assert "goes to QA again" in you("rerun-qa", code=0)["result"]


@pytest.mark.slow
@piloted
async def test_at_the_plans_gate(crew, repo, model):
    model(small(plan(phase("one"), hires=[{"name": "backend"}, {"name": "docs"}])), project={"approve_spec": False})
    you = Customer(crew, repo)
    run = you.run("start", "--brief", "Files.")["run"]
    you("skill-select", id="git-master", code=0)
    assert you("skill-remove", id="git-master", agents=["docs"], code=0)["skills"] == {"git-master": ["backend"]}
    assert you("skill-select", id="git-master", agents=["backend"], value=False, code=0)["skills"] == {}
    async with opened(repo, run, size=(80, 24)) as user:
        await user.click("Inbox  App")
        await user.sees("No questions. The plan waits for your approval.")
        await user.press("escape")
        await user.sees("f4 opens the project")
        assert "/resume" not in user.screen and "crew project action" not in user.screen


@pytest.mark.parametrize("kind", [runner("claude"), runner("codex")])
def test_a_project_on_a_provider_cli(kind, crew, repo, configure):
    story = jot()
    with ScriptedServer(hosted(lambda request: story(replace(request, tools=[*offered(request)])))) as server:
        configure(project=UNATTENDED, **settings_for(kind, server), **UNSANDBOXED)
        report = Customer(crew, repo).run("start", "--brief", WISH, code=0)
    assert set(statuses(report).values()) == {"done"} and report["verified"]
