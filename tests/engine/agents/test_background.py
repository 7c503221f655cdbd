import os
import signal

import pytest

from crew.demo.script import Reply, call, cast
from crew.journal import sessions
from crew.journal.store import Journal
from tests.support.plans import Hold, plan_file, statuses, survivors, write, writer
from tests.support.scratch import git, wait_for

slow = pytest.mark.slow
LOOK = call("background", agent="explore", prompt="Look around.")


def last(request):
    return request.last


def stage(repo, task):
    journal = Journal(repo)
    return journal.state(journal.find()).tasks[task].stage


def test_the_lead_talks_on_while_a_job_works_and_is_woken_with_its_result(crew, repo, model):
    job, answered = Hold("Found it."), Hold("Still waiting.")
    server = model(cast({"@captain": [LOOK, "Started.", answered, last], "@lookout": job}), max_parallel=2)
    process = crew.start("run", "Go.", "--json", "--allow-shell")
    job.wait()
    wait_for(lambda: stage(repo, "captain") == "waiting")
    assert sessions.send_to_lead(Journal(repo), Journal(repo).find(), "How is it going?")
    answered.wait()
    answered.release()
    job.release()
    report = crew.finish(process).json
    assert report["answer"].startswith('<background id="lookout" status="done">\nFound it.')
    told = [request.last for request in server.requests if request.agent == "captain"]
    assert len(told) == 4 and "id: lookout" in told[1] and told[2] == "How is it going?"


@slow
@pytest.mark.parametrize("flags", [[], ["--no-apply"]])
def test_a_silent_job_is_waited_for_and_its_change_is_checked(crew, repo, model, flags):
    lead = [call("background", prompt="Do a.", notify=False), "Started."]
    server = model(cast({"@captain": lead, "@cadet": writer}), max_parallel=1)
    report = crew("run", "Go.", "--json", "--allow-shell", "--check", "test -e a.txt", *flags).json
    assert (report["verified"], report["files"], statuses(report)["cadet"]) == (True, ["a.txt"], "done")
    assert (repo / "a.txt").exists() != bool(flags)
    assert sum(request.agent == "captain" for request in server.requests) == 2


@slow
def test_a_silent_jobs_failure_is_told(crew, model):
    lead = [call("background", prompt="Do a.", notify=False), "Started.", last]
    model(cast({"@captain": lead, "@cadet": Reply("No such model", status=400)}), max_parallel=1)
    assert 'status="failed"' in crew("run", "Go.", "--allow-shell").out


@slow
def test_jobs_are_read_and_cancelled_and_not_reported_twice(crew, repo, model):
    stuck = Hold("Never.")

    def look(request):
        stuck.wait()
        return [call("background_read", id="cadet"), call("team_status"), call("background_cancel", id="captain")]

    def cancel(request):
        return [call("background_cancel", id="cadet"), call("background", agent="explore", prompt="Look.")]

    def read(request):
        return call("background_read", id="lookout", wait=True)

    lead = [call("background", prompt="Do a."), look, cancel, read, "Done."]
    parts = {"@captain": lead, "@cadet": [write("a.txt"), stuck], "@lookout": Reply("Found it.", delay=3)}
    server = model(cast(parts))
    report = crew("run", "Go.", "--json", "--allow-shell").json
    told = [request for request in server.requests if request.agent == "captain"]
    progress, overview, foreign = told[2].results
    assert "a.txt" in progress and "cadet: running" in overview and "no background job 'captain'" in foreign
    assert told[3].results[0] == "cadet: Cancelled by captain." and told[4].last.startswith("Found it.")
    assert len(told) == 5 and "<background" not in told[4].text
    assert statuses(report) == {"captain": "done", "cadet": "failed", "lookout": "done"}
    assert git(repo, "status", "--short") == ""


@slow
def test_a_stale_job_is_cancelled_with_its_commands(crew, model, home):
    lead = [call("background", prompt="Do a."), "Started.", last]
    model(cast({"@captain": lead, "@cadet": call("bash", command="sleep 100")}), limits={"stall_seconds": 2})
    assert "Cancelled as stale" in crew("run", "Go.", "--allow-shell").out
    wait_for(lambda: not survivors(home))


@slow
def test_a_job_whose_command_keeps_printing_is_not_stale(crew, model):
    lead = [call("background", prompt="Do a."), "Started.", last]
    job = [call("bash", command="for i in $(seq 16); do echo $i; sleep 0.5; done"), "Counted."]
    model(cast({"@captain": lead, "@cadet": job}), limits={"stall_seconds": 2})
    assert statuses(crew("run", "Go.", "--json", "--allow-shell").json) == {"captain": "done", "cadet": "done"}


@slow
def test_a_job_ends_with_a_parent_that_fails(crew, model):
    job = Hold("Never.")

    def fail(request):
        job.wait()
        return Reply("Bad request", status=400)

    model(cast({"@captain": [LOOK, fail], "@lookout": job}))
    report = crew("run", "Go.", "--json", "--allow-shell").json
    assert (report["status"], report["tasks"][1]["error"]) == ("failed", "Cancelled, since captain has ended.")


@slow
def test_a_job_is_taken_up_again_after_a_kill(crew, repo, model):
    job = Hold("Wrote a.")
    lead = [call("background", prompt="Do a."), "Started.", last]
    server = model(cast({"@captain": lead, "@cadet": [write("a.txt"), job]}))
    process = crew.start("run", "Go.", "--allow-shell")
    job.wait()
    wait_for(lambda: stage(repo, "captain") == "waiting")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    job.release()
    report = crew("resume", "--json").json
    assert "Wrote a." in report["answer"] and report["files"] == ["a.txt"]
    assert sum(request.agent == "captain" for request in server.requests) == 3


@slow
def test_a_jobs_question_leaves_the_run_waiting(crew, model):
    asker = [call("ask", question="Which?"), last]
    lead = [call("background", prompt="Choose."), "Started.", last]
    model(cast({"@captain": lead, "@cadet": asker}), agents={"cadet": {"tools": ["ask"]}})
    (question,) = crew("run", "Go.", "--json", "--allow-shell").json["questions"]
    crew("answer", question["id"], "The blue one")
    assert "The blue one" in crew("resume").out


@slow
def test_a_detached_run_outlives_its_terminal(crew, repo, model, home):
    import pexpect

    job = Hold("Wrote a.")
    model(cast({"": [write("a.txt"), job]}))
    command = f"{crew.program} team run {plan_file(repo, 'a')} --background --allow-shell; echo back; sleep 100"
    terminal = pexpect.spawn("sh", ["-c", command], cwd=repo, timeout=100)
    terminal.expect("back")
    job.wait()
    terminal.close(force=True)
    assert crew("status", "latest", "--json").json["status"] == "running"
    job.release()
    wait_for(lambda: not survivors(home), 100)
    assert crew("status", "latest", "--json").json["status"] == "done" and (repo / "a.txt").exists()
