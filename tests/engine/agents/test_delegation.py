import os
import signal

import pytest

from crew.demo.script import Reply, call, cast
from tests.support.plans import Hold, statuses, together, write, writer
from tests.support.scratch import git, write_files

slow = pytest.mark.slow


def last(request):
    return request.last


def delegate(prompt, **args):
    return call("delegate", prompt=prompt, **args)


def run(crew, *flags):
    return crew("run", "Go.", "--json", "--allow-shell", *flags).json


def test_writers_work_at_once_on_the_callers_files_and_land_in_them(crew, repo, model):
    write_files(repo, {"mine.txt": "uncommitted"})
    lead = [[delegate("Do a."), delegate("Do b.")], call("bash", command="cat a.txt b.txt"), last]
    copy = together(2, lambda request: call("bash", command=f"cp mine.txt {request.prompt[3]}.txt"))
    model(cast({"@captain": lead, "@cadet": [copy, "Copied."]}), max_parallel=2)
    report = run(crew, "--check", "cmp a.txt b.txt")
    assert "uncommitted" * 2 in report["answer"]
    assert (report["verified"], report["files"]) == (True, ["a.txt", "b.txt"])


@slow
def test_of_two_writers_on_the_same_lines_the_second_resolves_the_conflict(crew, repo, model):
    first = together(2, lambda request: write("same.txt", request.prompt))
    cadet = [first, "Wrote.", call("bash", command="echo both > same.txt"), "Resolved."]
    model(cast({"@captain": [[delegate("Do a."), delegate("Do b.")], last], "@cadet": cadet}))
    assert run(crew)["answer"].count("Resolved.") == 1 and (repo / "same.txt").read_text() == "both\n"


@slow
def test_a_session_goes_on_with_its_agent_and_whole_history_also_in_a_later_run(crew, model):
    def follow_up(request):
        return delegate("And then?", session=request.text.rsplit("session: ", 1)[1].split()[0])

    lead = [delegate("Look.", agent="Explore"), follow_up, "Done.", follow_up, "Done again."]
    server = model(cast({"@captain": lead, "@lookout": ["One.", "Two.", "Three."]}), max_parallel=1)
    run(crew)
    run(crew, "--continue")
    heard = [request for request in server.requests if request.agent == "lookout"]
    assert [message.text for message in heard[-1].messages] == ["Look.", "One.", "And then?", "Two.", "And then?"]


@slow
def test_bad_calls_and_a_failed_delegate_come_back_as_text(crew, repo, model):
    bad = [delegate(" "), delegate("x", agent="lokout"), delegate("x", category="quik"), delegate("x", session="s-1")]
    cadet = [write("half.txt"), Reply("No such model", status=400)]
    server = model(cast({"@captain": [[*bad, delegate("Do a.")], "It failed."], "@cadet": cadet}))
    assert statuses(run(crew)) == {"captain": "done", "cadet": "failed"}
    hints = ["is empty", "'lookout'", "'quick'", "no session", "No such model"]
    assert all(hint in result for hint, result in zip(hints, server.requests[-1].results, strict=True))
    assert git(repo, "status", "--short") == ""


@slow
def test_a_category_picks_the_delegates_model(crew, model):
    parts = {"@captain": [delegate("Say.", category="writing"), last], "@cadet": lambda r: f"I am {r.model}."}
    model(cast(parts), categories={"writing": {"model": "local/poet"}})
    assert run(crew)["answer"].startswith("I am poet.")


@slow
def test_a_delegate_has_no_more_rights_than_its_parent(crew, repo, model):
    tries = [write("a.txt"), call("bash", command="echo b > b.txt; git tag mine")]
    lead = [[delegate("Do a."), call("background", prompt="Do a.")], "Done."]
    server = model(
        cast({"@sage": lead, "@cadet": [tries, last]}), agents={"sage": {"tools": ["delegate", "background"]}}
    )
    assert statuses(run(crew, "--agent", "sage")) == dict.fromkeys(["sage", "cadet", "cadet-2"], "done")
    assert not any({"write", "edit", "bash"} & set(request.tools) for request in server.requests)
    assert git(repo, "status", "--short") == git(repo, "tag") == ""


@slow
def test_after_a_kill_only_the_unfinished_delegate_goes_on(crew, repo, model):
    hold = Hold("Wrote b.")
    lead = [delegate("Do a."), delegate("Do b."), last]
    server = model(cast({"@captain": lead, "Do a.": writer, "Do b.": [write("b.txt"), hold]}))
    process = crew.start("run", "Go.", "--allow-shell")
    hold.wait()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    hold.release()
    before, report = len(server.requests), crew("resume", "--json").json
    assert [(request.agent, request.step) for request in server.requests[before:]] == [("cadet", 1), ("captain", 2)]
    assert report["files"] == ["a.txt", "b.txt"] and len(report["tasks"]) == 3
