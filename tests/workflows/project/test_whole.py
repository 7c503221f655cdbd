"""Whole projects, through the command line."""

import json
import os
import shutil
import urllib.request

import pytest

from crew import paths
from crew.demo import project_script
from crew.journal.store import Journal
from crew.workspace import sandbox
from tests.support.project import UNATTENDED, UNSANDBOXED, Customer, jot, phase, plan, small, statuses
from tests.support.scratch import git, wait_for, write_files

pytestmark = pytest.mark.timeout(900)

BUILT = dict.fromkeys(["notes", "search", "export"], "done")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "new café").mkdir()
    return tmp_path / "new café"


@pytest.mark.slow
def test_three_phases_from_interview_to_retrospective(crew, model, folder):
    server, you = model(jot(), **({} if sandbox.available() else UNSANDBOXED)), Customer(crew, folder)

    def prompts(marker):
        return [request.prompt for request in server.requests if marker in request.prompt]

    assert you.run("start")["status"] == "waiting" and not server.requests
    asked = you("chat", text=project_script.WISH)
    assert [card["id"] for card in asked["inbox"]] == ["c1", "c2"] and "users" not in asked["covered"]
    assert "Only me / My whole team" in crew("project", "status", cwd=folder).out
    you("answer", id="c1", option=1)
    assert you("answer", id="c2", text="On paper [/]")["stage"] == "spec"
    assert "Only me" in server.requests[-1].last and "On paper [/]" in server.requests[-1].last
    assert "## Assumptions\n\n- Notes are never" in (folder / ".crew/project/spec.md").read_text()

    assert statuses(you("approve-spec")) == dict.fromkeys(BUILT, "pending")
    assert "+- No tracebacks." in you("cto-chat", text="No tracebacks.")["chat"][0]["diff"]
    assert you("skill-accept-suggestions", code=0)["skills"] == {"frontend-ui-ux": ["frontend"]}
    you("set-autorun", phase=2, value=False)
    first = you("approve-plan")
    assert statuses(first) == {"notes": "done", "search": "pending", "export": "pending"}
    assert "start-phase" in first["next"] and first["verified"]
    assert [(m["sender"], m["to"], m["bug"]) for m in first["messages"]] == [
        ("backend", "frontend", False),
        ("frontend", "backend", True),
    ]
    assert all(text in prompts("Write the serve")[0] for text in ("Escape them", "No tracebacks.", "# Contracts"))
    skill = (paths.builtin("skills") / "frontend-ui-ux/SKILL.md").read_text().strip().splitlines()[-1]
    assert {request.agent for request in server.requests if skill in request.system} == {"frontend"}

    try:
        url = you("app-start", code=0)["app"]["url"]
        wait_for(lambda: "Jot is at" in you.status["app"]["log"])
        assert urllib.request.urlopen(url).read() == b"<h1>Jot</h1>"
    finally:
        assert not you("app-stop", code=0)["app"]["running"]
    with pytest.raises(OSError):
        urllib.request.urlopen(url)

    you("send-message", to="backend", text="Keep find short.")
    built = you("start-phase", code=0)
    assert (built["stage"], statuses(built), built["verified"]) == ("done", BUILT, True)
    assert "Keep find short." in prompts("Write the find")[0]
    assert [len(each["failures"]) for each in built["phases"][1]["qa"]] == [1, 0]
    assert "Its test is still to write" in prompts("<handoff_note>")[0]
    review = you("review-phase", phase="search", code=0)["review"]
    assert (
        review["files"] == ["jot/find.py", "tests/test_find.py"]
        and "note.lower()" in review["diff"]
        and review["qa"]["manual_steps"]
    )
    assert git(folder, "tag").split() == [f"crew/project/{name}" for name in sorted(BUILT)]
    assert "letter case" in crew("memory", "list", "--user").out

    (order,) = you("change-request", text="Count them.")["inbox"]
    assert statuses(you.status) == BUILT and not git(folder, "status", "--porcelain")
    assert statuses(you("apply-change-order", id=order["id"], code=0))["count"] == "done"

    write_files(folder, {"mine.txt": "mine"})
    assert "--yes" in you("rollback-phase", phase="export", code=2)["reason"] and (folder / "jot/export.py").exists()
    back = you("rollback-phase", "--yes", phase="export")
    assert statuses(back) == BUILT | {"export": "pending", "count": "pending"}
    assert not (folder / "jot/export.py").exists() and git(folder, "status", "--porcelain") == "?? mine.txt"
    assert "len(store" in git(folder, "show", "crew/project/discarded/1:jot/count.py")
    you("skip-phase", phase="count")
    assert statuses(you("rerun-phase", phase=3, code=0)) == BUILT | {"count": "skipped"}
    assert (folder / "tests/test_export.py").exists()
    assert len(you("rerun-qa", phase="search", code=0)["phases"][1]["qa"]) == 1
    assert "rollback-phase" in crew("undo", cwd=folder).err
    assert "holds a project" in crew("gc", "--days", 0, cwd=folder).out and you.status["stage"] == "done"


def test_an_existing_repository_unattended_and_its_lessons_reach_the_next_plan(crew, repo, model):
    setup = {"setup": ["mkdir -p node_modules; touch node_modules/ready"], "checks": ["test -e node_modules/ready"]}
    server = model(small(plan(phase("one", "a", "b", **setup), phase("two"))), project=UNATTENDED, **UNSANDBOXED)
    write_files(repo, {"README.md": "my draft\n"})
    head, you = git(repo, "rev-parse", "HEAD"), Customer(crew, repo)
    done = you.run("start", "--brief", "Files.", code=0)
    assert (done["verified"], done["branch"]) == (True, "crew/project")
    assert "app.py greets" in (repo / ".crew/project/codebase.md").read_text() and (repo / "two.txt").exists()
    assert git(repo, "rev-parse", "HEAD") == head and not git(repo, "diff", "--cached")
    assert git(repo, "log", "--format=%s", "crew/project").split("\n") == [
        "Hold the retrospective",
        "Two",
        "One",
        "Start",
    ]
    assert git(repo, "show", "crew/project:README.md") == "# Sample" and not (repo / "node_modules").exists()
    assert git(repo, "show", "crew/project/one:b.txt") == "b"

    asked = len(server.requests)
    assert you.run("start", "--brief", "Other.", code=0)["run"] == done["run"] and len(server.requests) == asked
    model(server.script, project={"approve_plan": True})
    assert you.run("start", "--new", "--brief", "Other.")["stage"] == "plan"
    assert "Plan the schema before the routes." in crew.servers[-1].requests[-1].last.partition("<lessons_from")[2]
    assert (repo / ".crew/project/earlier/1/retrospective.md").exists()


@pytest.mark.slow
def test_it_resumes_after_being_killed_in_every_stage(crew, model, folder):
    script, seen, answered = jot(), set(), []
    marks = ("as_it_stands", "<handoff_note>", "has dealt with", "QA ran the")

    def dying(request):
        turn = request.agent, request.prompt, request.step
        kind = request.agent, *request.tools, *(mark in request.last for mark in marks)
        if kind not in seen:
            seen.add(kind)
            processes[-1].kill()
            processes[-1].wait()
        else:
            answered.append(turn)
        return script(request)

    model(dying, max_parallel=1, **UNSANDBOXED)
    processes, stages, you = [], set(), Customer(crew, folder)
    you.run("start")
    for action, payload in [*project_script.CUSTOMER[:3], ("chat", {"text": "Again."}), *project_script.CUSTOMER[3:8]]:
        command = ("action", action, json.dumps(payload), "--yes")
        while True:
            processes.append(crew.start("project", *command, cwd=folder))
            if (result := crew.finish(processes[-1])).code != -9:
                break
            wait_for(lambda: not Journal(folder).is_live(Journal(folder).find()))
            report, command = you.status, ("start",)
            assert report["status"] == "stopped"
            stages |= {report["stage"], *set(statuses(report).values()) - {"done"}}
        assert result.code in (0, 3), result
    assert stages >= {"interview", "spec", "plan", "build", "building", "qa", "done"}
    assert statuses(you.status) == BUILT | {"count": "done"} and len(you.status["messages"]) == 2
    assert len(answered) == len(set(answered))
    assert not git(folder, "status", "--porcelain") and len(git(folder, "log", "--format=%s").split("\n")) == 6


@pytest.mark.slow
@pytest.mark.parametrize("own_branch", [(), ("--commit",)])
def test_it_resumes_after_being_killed_at_every_change_to_git(crew, repo, model, tmp_path, own_branch):
    """Landing, tagging and rolling back ask no model, so here git kills crew, once after each of their writes."""
    model(small(plan(phase("one"))), project=UNATTENDED, **UNSANDBOXED)
    killer = f"""#!/bin/sh
{shutil.which("git")} "$@"; code=$?
case " $* " in *" update-ref "*refs/tags/*|*" update-ref "*HEAD*|*" branch --force "*)
  mkdir {tmp_path}/killed/$(echo "$*" | cksum | tr -d ' ') 2>/dev/null && kill -9 $(cat {tmp_path}/pid);;
esac
exit $code
"""
    write_files(tmp_path, {"bin/git": killer, "killed/.keep": ""})
    (tmp_path / "bin/git").chmod(0o755)

    def until_it_ends(*command):
        kills = 0
        while True:
            process = crew.start("project", *command, "--json", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
            (tmp_path / "pid").write_text(str(process.pid))
            if (result := crew.finish(process)).code != -9:
                return kills, result.json
            command, kills = ("start",), kills + 1

    kills, done = until_it_ends("start", "--brief", "Files.", *own_branch)
    assert kills >= 3 and (done["status"], done["branch"]) == ("done", "main" if own_branch else "crew/project")
    kills, back = until_it_ends("action", "rollback-phase", '{"phase": "one"}', "--yes")
    assert kills >= 3 and statuses(back) == {"one": "pending"} and back["warnings"] == done["warnings"]
    history = git(repo, "log", "--format=%s", done["branch"]).split("\n")
    assert history == ["Roll back: One", "Hold the retrospective", "One", "Start"]
    assert not (repo / "one.txt").exists()
    assert git(repo, "tag").split() == ["crew/project/discarded/1"]


@pytest.mark.slow
def test_the_demo_plays_the_customer_when_there_is_no_terminal(crew, repo, tmp_path):
    result = crew("project", "start", "--demo", "--json", env={"TMPDIR": tmp_path})
    assert (result.code, result.json["stage"]) == (0, "done") and "scripted" in result.err
    assert statuses(result.json) == BUILT | {"count": "skipped"} and not git(repo, "status", "--porcelain")
