import json

import pytest

from crew.demo.script import call, cast, steps
from crew.journal import sessions
from crew.journal.store import Control, Journal
from tests.support.plans import Hold, write
from tests.support.scratch import git, wait_for

slow = pytest.mark.slow


def echo(request):
    return f"Heard: {request.last}"


def test_continue_sends_the_whole_history_and_sessions_finds_it(crew, model):
    server = model(steps(call("read", path="app.py"), "It greets.", echo))
    first = crew("run", "--agent", "explore", "What is in app.py?", "--json").json
    second = crew("run", "--continue", "Whom?", "--json").json
    assert (second["session"], second["answer"]) == (first["session"], "Heard: Whom?")
    before, after = server.requests[1:]
    assert after.messages[: len(before.messages)] == before.messages
    assert (after.agent, after.messages[-2].text) == ("lookout", "It greets.")
    (listed,) = crew("sessions", "--json").json
    assert (listed["id"], listed["run"], listed["title"]) == (first["session"], second["run"], "What is in app.py?")
    assert [m["role"] for m in crew("sessions", "search", "HELLO", "greet(", "--json").json] == ["tool"]
    assert "#4 lookout\n    It greets." in crew("sessions", "show", first["run"]).out


@slow
def test_session_picks_an_older_conversation_and_bad_ones_spend_nothing(crew, model):
    server = model(echo)
    assert "no conversation to continue" in crew("run", "--continue", "hi").err
    old = crew("run", "apples", "--json").json["session"]
    crew("run", "pears")
    crew("run", "--session", old.upper(), "more")
    assert [m.text for m in server.requests[-1].messages] == ["apples", "Heard: apples", "more"]
    for bad in (["--session", "s-nothing"], ["--session", ""], ["--session", "s-"], ["-c", "--session", old]):
        assert crew("run", *bad, "more", "--json").json["status"] == "refused"
    assert len(server.requests) == 3
    for text in ('"', "%", "' OR 1 --"):
        assert crew("sessions", "search", "--json", "--", text).json == []
    assert old in crew("sessions", "list").out


@pytest.mark.parametrize("flags", [["--commit"], pytest.param(["--no-apply"], marks=slow)])
def test_a_note_sent_as_the_lead_finishes_is_acted_on_and_checked(crew, repo, model, flags):
    hold = Hold("Wrote a.")
    server = model(steps(write("a.txt"), hold, write("b.txt"), "Wrote b too."))
    process = crew.start("run", "Write a.", "--json", "--allow-shell", "--check", "test -e a.txt", *flags)
    hold.wait()
    journal = Journal(repo)
    assert sessions.send_to_lead(journal, journal.find(), "And b.")
    hold.release()
    report = crew.finish(process).json
    assert (report["answer"], report["verified"], report["files"]) == ("Wrote b too.", True, ["a.txt", "b.txt"])
    assert server.requests[2].last.startswith("And b.")
    assert (
        git(repo, "diff", "--name-only", f"{report['branch'] or 'HEAD'}~", report["branch"] or "HEAD") == "a.txt\nb.txt"
    )
    assert not sessions.send_to_lead(journal, journal.find(), "Too late.")


@slow
def test_a_note_sent_while_the_checks_run_is_read(crew, repo, model, tmp_path):
    model(steps(write("a.txt"), "Wrote a.", echo))
    check = f"touch {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.05; done"
    process = crew.start("run", "Write a.", "--json", "--allow-shell", "--check", check)
    wait_for((tmp_path / "began").exists, 100)
    assert crew("send", "captain", "One more thing.").code == 0
    assert "still running in that conversation" in crew("run", "--continue", "Hello?").err
    (tmp_path / "go").touch()
    assert crew.finish(process).json["answer"] == "Heard: One more thing."


@slow
def test_a_note_that_a_run_never_read_reaches_the_next_one_once(crew, repo, model):
    server = model(echo)
    run = crew("run", "first", "--json").json["run"]
    Journal(repo).send(run, Control("send", "captain", "a straggler"))
    crew("run", "-c", "second")
    crew("run", "-c", "third")
    assert ["a straggler" in request.last for request in server.requests] == [False, True, False]


@slow
def test_agents_list_search_and_read_conversations(crew, model):
    def read(request):
        return call("session_read", session=request.results[1].split()[0])

    look = [call("session_list"), call("tools", name="session_search", args={"query": "codeword"})]
    server = model(cast({"Remember": "The codeword is plum.", "What was": [look, read, echo]}))
    crew("run", "Remember a word.")
    answer = crew("run", "What was the codeword?").out
    assert "#1 user: Remember a word.\n\n#2 assistant: The codeword is plum." in answer
    listing, found = server.requests[2].results
    assert "(yours): What was" in listing and len(listing.splitlines()) == 2 and len(found.splitlines()) == 1


def todo(status):
    return call("todo", items=[{"text": "Read", "status": "done"}, {"text": "Mend the roof", "status": status}])


@slow
def test_captain_is_sent_back_to_open_todos(crew, model):
    server = model(steps(todo("doing"), "I will do it next.", todo("done"), "All done."))
    report = crew("run", "Two things.", "--json").json
    assert report["answer"] == "All done." and "todos" not in json.dumps(report["warnings"])
    assert "- Mend the roof" in server.requests[2].last and "- Read" not in server.requests[2].last


@slow
def test_captain_is_sent_back_only_so_often(crew, model):
    server = model(steps(todo("pending"), "Later."), max_attempts=2)
    report = crew("run", "Two things.", "--json", "--allow-shell").json
    assert (report["status"], len(server.requests)) == ("done", 4)
    assert "captain left these todos open: Mend the roof" in report["warnings"]
