"""What one agent or the user knows reaches the others."""

import os
import signal

import pexpect
import pytest

from crew.demo.script import call, cast
from tests.support.plans import Hold, statuses, write, writer
from tests.support.scratch import BIN, wait_for
from tests.workflows.test_ultrawork import APPROVE, TASK, TWO_TASKS, crew_of, reject, told

slow = pytest.mark.slow
pytestmark = pytest.mark.needs("bwrap")
DOUBT = {"question": "Delete the old rows?", "options": ["Delete them"], "assumed": "Keep them"}
ASSESSED = call("submit_requirements", requirements=["It stores.", "It is fast."], doubts=[DOUBT])


def heard(server, words):
    return {request.agent for request in server.requests if words in request.text}


def test_a_one_task_plan_spends_little_and_reports_its_requirements(crew, model):
    proofs = [{"number": 1, "met": True, "proof": "a.txt:1"}, {"number": 2, "met": True}]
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
        {"text": "It is fast.", "met": True, "proof": None},
    ]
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
    )
    parts = {
        "@captain": ["No research.", amend, "The report."],
        "@strategist": call("submit_plan", tasks=tasks),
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
def test_a_stated_preference_reaches_a_later_run_on_another_matter(crew, model):
    remember = call("remember", text="Never use semicolons.", preference=True)
    server = model(cast({"From now on": [remember, "Noted."], "": "Blue."}))
    crew("run", "From now on, never use semicolons.")
    crew("run", "Which colour is the logo?")
    assert "Never use semicolons." in server.requests[-1].prompt
