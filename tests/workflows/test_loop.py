import os
import re
import signal

import pytest

from crew.demo.script import Reply, call, cast, steps
from crew.journal import sessions
from crew.journal.store import Journal
from tests.support.pictures import PNG
from tests.support.plans import Hold, write, writer
from tests.support.providers import hosted, settings_for
from tests.support.scratch import commit, git

slow = pytest.mark.slow
FINISH = call("finish", summary="All is well.")
APPROVE = call("submit_review", approved=True)


def number(request):
    return int(re.match(r"This is round (\d+)", request.prompt)[1])


def rounds(*scripts):
    """The steps of each round. The last serve for all later ones."""
    return lambda request: steps(*scripts[min(number(request), len(scripts)) - 1])(request)


def counting(request):
    return f"Note {number(request)}." if request.step else write(f"{number(request)}.txt")


def loop(crew, *args):
    return crew("loop", *args, "--json", "--allow-shell")


def openings(server):
    return [request for request in server.requests if request.agent == "captain" and not request.step]


def test_a_claim_over_a_failing_check_keeps_it_going(crew, repo, model):
    server = model(rounds([write("a.txt"), "Half done."], [FINISH], [write("b.txt"), FINISH]))
    result = loop(crew, "Write both.", "--until", "cat a.txt && cat b.txt")
    assert (result.code, result.json["verified"], result.json["answer"]) == (0, True, "All is well."), result
    assert git(repo, "status", "--short") == "?? a.txt\n?? b.txt"
    first, second, third = openings(server)
    assert "a.txt: No such file" in first.prompt and "b.txt: No such file" in second.prompt
    assert len(third.messages) == 1 and "Write both." in third.prompt and "Half done." in third.prompt


@slow
def test_polite_rounds_are_a_stall_and_a_resume_gets_three_more(crew, repo, model):
    server = model(rounds([write("a.txt"), "Began."], ["Certainly!"]))
    result = loop(crew, "Do it.", "--until", "false")
    assert (result.code, len(openings(server))) == (1, 4) and "stalled" in result.json["reason"]
    assert git(repo, "status", "--short") == "" and git(repo, "show", f"{result.json['branch']}:a.txt")
    assert (crew("resume").code, len(openings(server))) == (1, 7)


@slow
def test_going_back_and_forth_is_a_stall(crew, model):
    def flip(request):
        return "Flipped." if request.step else call("bash", command=f"echo {number(request) % 2} > flag")

    server = model(flip)
    assert (loop(crew, "Do it.", "--until", "false").code, len(openings(server))) == (1, 5)


@slow
def test_a_better_check_result_is_progress_without_a_change(crew, model, tmp_path):
    def wait(request):
        (tmp_path / f"round{number(request)}").touch()
        return "Waiting."

    server = model(wait)
    result = loop(crew, "Wait.", "--until", f"test -e {tmp_path}/round5", "--check", f"test -e {tmp_path}/round3")
    assert (result.code, result.json["verified"], len(server.requests)) == (0, True, 5)


@slow
def test_limits_stop_it_and_it_resumes(crew, repo, model):
    server = model(lambda r: Reply("Costly.", input_tokens=900_000) if r.step and number(r) == 4 else counting(r))
    result = loop(crew, "Count.", "--until", "test -e 5.txt", "--max-iterations", 2, "--max-tokens", 500_000)
    assert (result.code, result.json["status"], result.json["files"]) == (3, "stopped", ["1.txt", "2.txt"])
    assert (crew("resume", "--max-iterations", 1).code, len(openings(server))) == (3, 3)
    assert "budget" in crew("resume", "--max-iterations", 9, "--json").json["reason"]
    assert crew("resume", "--max-tokens", 5_000_000).code == 0
    assert list(map(number, openings(server))) == [1, 2, 3, 4, 5] and (repo / "5.txt").exists()


@slow
def test_killed_in_round_three_it_resumes_there(crew, repo, model):
    hold = Hold("Note 3.")
    server = model(lambda request: hold(request) if request.step and number(request) == 3 else counting(request))
    process = crew.start("loop", "Count.", "--until", "test -e 4.txt", "--allow-shell")
    hold.wait()
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    hold.release()
    assert "2.txt" in crew("diff").out
    before, report = len(server.requests), crew("resume", "--json").json
    assert [(number(r), r.step) for r in server.requests[before:]] == [(3, 1), (4, 0), (4, 1)]
    assert report["verified"] and sorted(path.name for path in repo.glob("?.txt")) == [f"{n}.txt" for n in "1234"]


@slow
def test_without_until_it_takes_finish_and_passing_checks(crew, model):
    script = rounds(
        [write("a.txt"), "The loop is complete."], [write("bad"), FINISH], [call("bash", command="rm bad"), FINISH]
    )
    server = model(script)
    result = loop(crew, "Do it.", "--check", "test ! -e bad", "--no-apply")
    assert (result.code, result.json["applied"], result.json["files"], len(openings(server))) == (
        0,
        False,
        ["a.txt"],
        3,
    )


@slow
def test_with_no_checks_critic_must_agree(crew, model):
    def critic(request):
        return APPROVE if "b.txt" in request.prompt else call("submit_review", approved=False, findings=["No b."])

    server = model(cast({"@captain": rounds([write("a.txt"), FINISH], [write("b.txt"), FINISH]), "@critic": critic}))
    result = loop(crew, "Write both.")
    assert (result.code, result.json["verified"]) == (0, False) and "- No b." in openings(server)[1].prompt


@slow
def test_deleting_the_failing_test_does_not_end_it(crew, repo, model):
    commit(repo, {"test_a.py": "def test_a():\n    assert False\n"})
    reject = call("submit_review", approved=False, findings=["Put it back."])
    script = rounds([call("bash", command="rm test_a.py"), FINISH], [FINISH])
    server = model(cast({"@captain": script, "@critic": lambda request: reject}))
    assert loop(crew, "Pass.", "--until", "! grep -r False --include=*.py .").code == 1
    assert "Put it back." in openings(server)[1].prompt and (repo / "test_a.py").exists()


@slow
def test_a_note_holds_for_all_later_rounds(crew, repo, model):
    hold = Hold("Note 1.")
    server = model(rounds([write("1.txt"), hold, "Noted."], [counting, counting]))
    process = crew.start("run", "/loop Count. --until 'test -e 3.txt' --max-iterations=9", "--allow-shell")
    hold.wait()
    assert sessions.send_to_lead(Journal(repo), Journal(repo).find(), "Use tabs.")
    hold.release()
    assert crew.finish(process).code == 0
    assert "- Use tabs." in openings(server)[2].prompt and "--until" not in openings(server)[0].prompt


@slow
def test_with_ultrawork_each_round_plans_from_the_last_checkpoint(crew, repo, model):
    def plan(request):
        name = "b" if "a.txt" in request.last else "a"
        return call("submit_plan", tasks=[{"id": name, "prompt": f"Do {name}."}])

    parts = {"@captain": "Digest.", "@assessor": "None.", "@strategist": [call("glob", pattern="*.txt"), plan]}
    parts |= {"@critic": lambda request: APPROVE, "@sage": [APPROVE], "@cadet": writer, "@craftsman": "I cannot."}
    server = model(cast(parts), max_attempts=1)
    result = crew("run", "/ulw-loop Write both. --until 'cat a.txt b.txt'", "--json", "--allow-shell")
    assert (result.code, result.json["verified"], result.json["files"]) == (0, True, ["a.txt", "b.txt"]), result
    assert sum(request.agent == "strategist" for request in server.requests) == 4 and (repo / "b.txt").exists()


@slow
def test_a_provider_failure_fails_the_round_and_a_resume_carries_it_on(crew, model):
    answers = iter([Reply("Bad request", status=400), write("a.txt"), FINISH])
    model(lambda request: next(answers))
    assert "Round 1 failed" in loop(crew, "Do it.", "--until", "test -e a.txt").json["reason"]
    assert crew("resume", "--json").json["answer"] == "All is well."


@slow
def test_bad_loops_are_refused(crew, model):
    server = model(steps("Never."))
    for bad in (["--until", " "], ["--max-iterations", 0], ["--agent", "explore"]):
        assert loop(crew, "Do it.", *bad).code == 2
    assert not server.requests


@slow
@pytest.mark.needs("claude")
def test_a_provider_cli_loops_with_background_work_and_finish(crew, repo, model, configure):
    def captain(request):
        if "This is round 1" in request.text:
            return steps(call("background", prompt="Write a."), "Started.", "It is written.")(request)
        assert "It is written." in request.text
        return steps(FINISH, "Finished.")(request)

    cadet = steps(write("a.txt"), "Wrote a.")
    server = model(hosted(lambda request: (cadet if request.agent == "cadet" else captain)(request)))
    configure(**settings_for("claude", server), agents={"cadet": {"model": "local/m"}})
    result = loop(crew, "Get it written.", "--check", "test -e a.txt")
    assert (result.code, result.json["answer"], result.json["files"]) == (0, "All is well.", ["a.txt"]), result


@slow
def test_attachments_go_to_spotter_and_its_words_to_the_lead(crew, model, tmp_path):
    (tmp_path / "shot.png").write_bytes(PNG)
    server = model(cast({"@spotter": "A red button.", "": [write("a.txt"), FINISH]}))
    result = crew("run", "/loop Build it --until 'cat a.txt'", "--attach", tmp_path / "shot.png", "--allow-shell")
    assert result.code == 0, result
    assert {request.agent for request in server.requests if request.images} == {"spotter"}
    assert "A red button." in openings(server)[0].prompt
