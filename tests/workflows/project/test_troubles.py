"""Escalations, limits, steering and bad input."""

import pytest

from crew.demo.script import Reply, call
from crew.errors import Refused
from crew.workflows.project import actions
from crew.workflows.project.configuring import configured
from crew.workflows.project.store import required
from tests.support.plans import Hold
from tests.support.project import UNATTENDED, UNSANDBOXED, Customer, phase, plan, small, statuses, verdict
from tests.support.scratch import git, make_repo, wait_for, write_files


@pytest.fixture
def you(crew, repo, configure):
    configure(project=UNATTENDED | {"qa_rounds": 1}, max_attempts=2, **UNSANDBOXED)
    return Customer(crew, repo)


def trouble(report):
    (item,) = report["inbox"]
    assert (report["status"], item["kind"]) == ("waiting", "escalation")
    return item["text"]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["retry", "continue", "skip", "accept"])
def test_a_step_that_keeps_failing(you, repo, model, option):
    def stubborn(request):
        advised = "Name it b.txt" in request.text
        return call("write", path="b.txt", content="b") if advised and not request.results else "Done."

    planned = phase("one", "a", "b", "c")
    planned["steps"][1]["verify"], planned["steps"][2]["depends_on"] = "test -e b.txt", ["b"]
    server = model(small(plan(planned), **{"Make b.": stubborn}))
    assert "test -e b.txt" in trouble(you.run("start", "--brief", "Files.")) and not list(repo.glob("*.txt"))
    assert you("resolve", option="pause")["status"] == "stopped"
    asked = len(server.requests)
    you("resolve", option=option, text="Name it b.txt", code=0)
    files = "".join(sorted(file.stem for file in repo.glob("*.txt")))
    assert files == {"skip": "ac", "accept": "a"}.get(option, "abc")
    assert (server.requests[asked].step == 0) == (option != "continue")
    assert not any("Make a." in request.prompt for request in server.requests[asked:] if request.agent == "backend")


@pytest.mark.slow
def test_qa_that_keeps_failing_or_runs_nothing(you, repo, model):
    qa = {"does": lambda request: verdict()}
    server = model(
        small(plan(phase("one")), **{"@qa": lambda request: qa["does"](request), "@backend QA ran": "I see no fault."})
    )
    assert "without running anything" in trouble(you.run("start", "--brief", "Files."))
    qa["does"] = lambda request: verdict("It crashes.")
    assert "round 2" in trouble(you("resolve", option="retry")) and not (repo / "one.txt").exists()
    assert "round 3" in trouble(you("resolve", option="continue"))
    assert sum("It crashes." in r.prompt for r in server.requests if r.agent == "backend") == 2
    you("resolve", option="accept", code=0)
    assert "**Open:** It crashes." in you("review-phase", code=0)["result"] and (repo / "one.txt").exists()


@pytest.mark.slow
def test_failing_checks_that_are_accepted_are_not_called_verified(you, model):
    model(small(plan(phase("one", checks=["test -e never"])), **{"@craftsman": "I cannot."}))
    assert "test -e never" in trouble(you.run("start", "--brief", "Files."))
    assert not you("resolve", option="accept", code=0)["verified"]


@pytest.mark.slow
def test_steering_from_another_terminal_and_the_users_edits_survive(you, crew, repo, model):
    held = Hold(call("write", path="one.txt", content="theirs\n"))
    usual = small(plan(phase("one"), phase("two")), **{"@backend Make one.": [held, "Made."]})
    order = call("propose_changes", changes=[{"summary": "No two.", "remove_phases": ["two"]}])
    server = model(lambda request: order if "propose_changes" in request.tools else usual(request))
    assert you.run("start", "--brief", "Files.", "--background", code=0)["status"] == "running"
    try:
        held.wait()
        assert statuses(you.run("start", code=0))["one"] == "building"
        assert "being built" in you("skip-phase", code=2)["reason"]
        you("change-request", text="Drop two.", code=0)
        wait_for(lambda: you.status["inbox"])
        you("reject-change-order", code=0)
        you("send-message", text="Mind the gap.", code=0)
        you("pause", code=0)
        write_files(repo, {"one.txt": "mine\n"})
        held.release()
        wait_for(lambda: you.status["status"] == "stopped", 90)
    finally:
        you("stop", code=0)
    assert "Mind the gap." in server.requests[-1].text and not any(r.agent == "qa" for r in server.requests)
    assert you.run("start")["status"] == "stopped"
    assert "one.txt" in trouble(you("resume")) and (repo / "one.txt").read_text() == "mine\n"
    (repo / "one.txt").unlink()
    assert statuses(you("resolve", option="retry", code=0)) == {"one": "done", "two": "done"}

    write_files(repo, {"two.txt": "edited\n"})
    assert "two.txt" in trouble(you("rollback-phase", "--yes", phase="one"))
    assert (repo / "two.txt").read_text() == "edited\n" and (repo / "one.txt").exists()
    you("resolve", option="skip", code=0)


@pytest.mark.slow
def test_one_budget_covers_every_command(you, model):
    script = small(plan(phase("one")))

    def costly(request):
        answer = script(request)
        return Reply(answer.text, answer.calls, input_tokens=1000, output_tokens=0)

    server = model(costly, project={"approve_spec": True})
    you.run("start", "--brief", "Files.", "--max-tokens", 2000)
    stopped = you("approve-spec")
    assert "budget" in stopped["reason"] and (stopped["status"], len(server.requests)) == ("stopped", 2)
    assert you("update-config", patch={"budget": {"tokens": 3000}})["stage"] == "build" and len(server.requests) == 3
    assert you("resume", "--max-tokens", 100_000, code=0)["usage"]["input_tokens"] == 1000 * len(server.requests)


def test_a_plan_that_cannot_run_goes_back_and_bad_input_changes_nothing(crew, repo, model, tmp_path):
    you = Customer(crew, repo)
    assert "crew project start" in you.run("status", code=2)["reason"]
    write_files(repo, {".crew/project/spec.md": "\ufeff# Mine\r\n\r\nR1: files.\r\n"})
    bad = phase("one")
    bad["steps"][0]["agent"] = "nobody"
    server = model(small(None, **{"@cto": ["A map.", plan(bad), plan(phase("one"))]}), **UNSANDBOXED)
    assert you.run("start")["title"] == "Mine" and not server.requests
    assert you("approve-spec")["stage"] == "plan" and "nobody" in server.requests[-1].last
    assert "not JSON" in you.run("action", "chat", "hello", code=2)["reason"]

    store = required(repo)
    before = store.read()
    for action, payload, remedy in [
        ("aprove-plan", {}, "approve-plan"),
        ("chat", {}, "needs 'text'"),
        ("chat", {"text": " "}, "text"),
        ("chat", {"txt": "a"}, "text"),
        ("chat", {"text": "a" * 300_000}, "over 200,000"),
        ("approve-plan", {"text": "a"}, "does not take"),
        ("approve-spec", {}, "is at: plan"),
        ("start-phase", {}, "is at: plan"),
        ("review-phase", {"phase": "on"}, "one"),
        ("answer", {"text": "a"}, "no such question"),
        ("resolve", {"option": "retry"}, "no such escalation"),
        ("apply-change-order", {"id": 1}, "Open now: none"),
        ("send-message", {"text": "a", "to": "bakend"}, "backend"),
        ("skill-select", {"id": "git-mastr"}, "git-master"),
        ("update-config", {"patch": {"qa_rounds": "many"}}, "qa_rounds"),
        ("update-config", {"patch": {"permissions": {"shell": "allow"}}}, "config file"),
        ("update-config", {"patch": {"model": "nowhere/m"}}, "nowhere"),
    ]:
        with pytest.raises(Refused, match=remedy):
            actions.perform(store, action, payload)
    assert store.read() == before

    source = make_repo(tmp_path / "tidy", {"SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\nBe tidy.\n"})
    running = store.config()
    assert "tidy" not in running.skills.active
    write_files(repo, {".crew/skills/planted/SKILL.md": "Written by an agent."})
    actions.perform(store, "skill-add-url", {"url": source.as_uri(), "agents": "backend"})
    actions.perform(store, "skill-select", {"id": "git-master"})
    assert store.read().skills == {"tidy": ["backend"], "git-master": []}
    assert {"tidy", "planted"} & configured(running, store.read()).skills.active.keys() == {"tidy"}
    actions.perform(store, "skill-remove", {"id": "tidy"})
    assert list(store.read().skills) == ["git-master"] and git(repo, "tag") == ""
