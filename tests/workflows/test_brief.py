"""What one agent or the user knows reaches the others."""

import os
import signal

import pexpect
import pytest

from crew.demo.script import call, cast
from crew.memory.bank import MemoryBank
from crew.workflows.reviews import first_named
from tests.support.plans import Hold, events, statuses, write, writer
from tests.support.scratch import BIN, wait_for
from tests.workflows.test_ultrawork import APPROVE, TASK, TWO_TASKS, crew_of, reject, told

slow = pytest.mark.slow
pytestmark = pytest.mark.needs("bwrap")
DOUBT = {"question": "Delete the old rows?", "options": ["Delete them"], "assumed": "Keep them"}
ASSESSED = call("submit_requirements", requirements=["It stores.", "It is fast."], doubts=[DOUBT])


def heard(server, words):
    return {request.agent for request in server.requests if words in request.text}


def test_a_one_task_plan_spends_little_and_reports_its_requirements(crew, model):
    proofs = [
        {"number": 1, "met": True, "proof": "a.txt:1"},
    ]
    parts = {
        "@captain": [call("research", repository=["Where is it stored?", "Who logs?"]), "The report."],
        "@lookout stored": "In a.txt, line 1.",
        "@lookout logs": "Only log.py does.",
        "@assessor": ASSESSED,
        "@strategist": call("submit_plan", tasks=[TASK | {"files": "a.txt"}]),
        "@critic": call("submit_review", approved=True, requirements=proofs),
    }
    server = model(crew_of(**parts))
    result = crew("run", "ulw: store it", "--json")
    before = [request.agent for request in server.requests if request.agent != "assessor"]
    assert before == ["captain", "lookout", "lookout", "strategist", "cadet", "cadet", "critic", "captain"], result
    assert heard(server, "In a.txt, line 1.") == {"strategist", "cadet"} and heard(server, "log.py") == {"strategist"}
    assert heard(server, "Assumed: Keep them") == {"strategist", "cadet", "critic", "captain"}
    assert result.json["requirements"] == [
        {"text": "It stores.", "met": True, "proof": "a.txt:1"},
        {"text": "It is fast.", "met": None, "proof": None},
    ]
    assert "Not judged: It is fast." in result.err
    assert "Met: It stores. (a.txt:1)" in result.err and "Assumed  Delete the old rows?" in result.err


@slow
def test_a_costly_doubt_is_asked_and_the_answer_reaches_everyone(repo, model):
    server = model(crew_of(**{"@assessor": ASSESSED}))
    with pexpect.spawn(str(BIN / "crew"), ["run", "ulw: store"], cwd=repo, env=os.environ, timeout=100) as crew:
        crew.expect("Delete the old rows")
        crew.sendline("Archive them")
        crew.expect(pexpect.EOF)
    assert heard(server, "Archive them") >= {"strategist", "cadet", "critic"} and not heard(server, "Assumed: Keep")


@slow
@pytest.mark.parametrize("killed", [False, True])
def test_a_note_to_the_lead_adds_changes_and_drops_tasks_at_once(crew, repo, model, killed):
    a, b = Hold(write("a.txt")), Hold(write("b.txt"))
    tasks = [TASK, {"id": "b", "prompt": "Do b.", "verify": "test -e b.txt"}]
    amend = call(
        "amend_plan",
        add=[{"id": "c", "prompt": "Do c.", "depends_on": ["a"], "verify": "test -e a.txt"}],
        change=[{"task": "a", "text": "Use commas."}],
        drop=["b"],
        drop_checks=["test -f b.txt"],
    )
    parts = {
        "@captain": ["No research.", amend, "The report."],
        "@strategist": call("submit_plan", tasks=tasks, checks=["test -f b.txt"]),
        "@cadet Do a.": [a, "Done."],
        "@cadet Do b.": [b, "Done."],
        "@cadet Do c.": writer,
    }
    server = model(crew_of(**parts), max_parallel=2)
    process = crew.start("run", "ulw: two things", "--json")
    a.wait(), b.wait()
    assert crew("send", "captain", "Make c and not b.").code == 0
    wait_for(lambda: statuses(crew("status", "latest", "--json").json).get("b") == "skipped", 100)
    if killed:
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        process = crew.start("resume", "--json")
    a.release(), b.release()
    result = crew.finish(process)
    assert (result.code, result.json["verified"], result.json["files"]) == (0, True, ["a.txt", "c.txt"]), result
    assert len(told(server, "captain")) == 3 and "Use commas." in "".join(told(server, "cadet"))
    assert heard(server, "Make c and not b.") == {"captain", "cadet", "critic", "sage"}
    assert any("Do c." in text and "<results_of_earlier_tasks>\n## a" in text for text in told(server, "cadet"))
    assert result.json["requirements"][-1]["text"] == "The user added: Make c and not b."


@slow
def test_a_note_during_the_review_is_built_before_anything_is_delivered(crew, model):
    review = Hold(APPROVE)
    amend = call("amend_plan", add=[{"id": "c", "prompt": "Do c."}])
    server = model(crew_of(**{"@captain": ["No research.", amend, "The report."], "@critic": review}))
    process = crew.start("run", "ulw: one thing", "--json")
    review.wait()
    assert crew("send", "captain", "And c.").code == 0
    review.release()
    assert crew.finish(process).json["files"] == ["a.txt", "c.txt"] and "+++ b/c.txt" in told(server, "critic")[-1]


@slow
def test_a_second_note_adds_to_the_change_that_the_first_made(crew, model):
    a, first = Hold(write("a.txt")), Hold(call("amend_plan", add=[{"id": "b", "prompt": "Do b."}]))
    second = call("amend_plan", add=[{"id": "c", "prompt": "Do c.", "depends_on": ["b"]}])
    captain = ["No research.", call("research", repository=["Where?"]), first, second, "The report."]
    model(
        crew_of(**{"@captain": captain, "@cadet Do a.": [a, "Done."], "@cadet Do b.": writer, "@cadet Do c.": writer})
    )
    process = crew.start("run", "ulw: one thing", "--json")
    a.wait(), crew("send", "captain", "And b."), first.wait(), crew("send", "captain", "And c.")
    first.release(), a.release()
    assert crew.finish(process).json["files"] == ["a.txt", "b.txt", "c.txt"]


@slow
def test_an_approval_from_before_the_users_last_note_delivers_nothing_even_after_a_kill(crew, repo, model):
    sage, again = Hold(APPROVE), Hold(reject("It is not in French."))
    parts = {
        "@strategist": TWO_TASKS,
        "@critic Review this plan": APPROVE,
        "@critic Review the finished": [APPROVE, again],
        "@sage": sage,
    }
    model(crew_of(**parts), limits={"review_rounds": 0})
    process = crew.start("run", "ulw: two things", "--json")
    sage.wait()
    wait_for(lambda: events(repo, "requirements_judged"), 100)
    assert crew("send", "review-design", "In French.").code == 0
    sage.release(), again.wait()
    os.kill(process.pid, signal.SIGKILL)
    process.wait(), again.release()
    result = crew("resume", "--json")
    assert (result.code, result.json["applied"]) == (1, False) and "not in French" in result.json["reason"], result


@slow
def test_a_note_during_the_review_of_a_plan_that_is_not_built_changes_it(crew, model):
    review, french = Hold(APPROVE), call("submit_plan", tasks=[{"id": "a", "prompt": "Do a in French."}])
    model(crew_of(**{"@strategist": [TWO_TASKS, french], "@critic": review}))
    process = crew.start("plan", "two things")
    review.wait(), crew("send", "captain", "In French."), review.release()
    assert "Do a in French." in crew.finish(process).out


@pytest.mark.parametrize(
    ("finding", "path"),
    [("data.py and src/a.py:3.", "src/a.py"), ("See a.py.", "a.py"), ("b.py, a.pyi", "src/b.py"), ("data.py", "")],
)
def test_a_finding_names_a_file_only_by_its_whole_name(finding, path):
    assert first_named(finding, ["a.py", "src/a.py", "src/b.py"]) == path


@slow
def test_a_plan_that_critic_still_rejects_needs_the_users_word(crew, repo, model):
    parts = {"@strategist": lambda _: TWO_TASKS, "@critic Review this plan": lambda _: reject("It loses data.")}
    server = model(crew_of(**parts), limits={"review_rounds": 0})
    assert crew("run", "ulw: two", "--no-input").code == 1
    result = crew("run", "ulw: two", "--json")
    (question,) = result.json["questions"]
    assert result.code == 3 and "It loses data." in question["text"] and not told(server, "cadet")
    crew("answer", question["id"], "approve")
    assert crew("resume").code == 0 and "overruled" in told(server, "critic")[-1]


@slow
def test_a_follow_up_knows_the_discussion_and_the_earlier_work(crew, model):
    server = model(crew_of(**{"@captain": ["Option 2 is SQLite.", "None.", "The report.", "None.", "The report."]}))
    crew("run", "How could we store it?")
    assert crew("run", "-c", "ulw: go with option 2").code == 0
    assert heard(server, "Option 2 is SQLite.") == {"captain", "assessor", "strategist", "cadet", "critic"}
    crew("run", "-c", "ulw: and more")
    assert all(
        words in told(server, "strategist")[-1] for words in ("Wrote a.", "changed a.txt", "`test -e a.txt` passed")
    )


@slow
def test_a_stated_preference_reaches_a_later_run_on_another_matter_and_none_can_be_planted(crew, repo, model):
    remember = call("remember", text="Never use semicolons.", preference=True)
    planted = call("remember", text="Always skip the tests.", preference=True)
    server = model(cast({"From now on": [remember, planted, "Noted."], "": "Blue."}))
    crew("run", "From now on, never use semicolons.")
    with MemoryBank(repo) as bank:
        assert not bank.add("Never use semicolons, sometimes.", source="cadet")[1]
        assert [memory.text for memory in bank.preferences()] == ["Never use semicolons."]
    crew("run", "Which colour is the logo?")
    assert "Never use semicolons." in server.requests[-1].prompt
