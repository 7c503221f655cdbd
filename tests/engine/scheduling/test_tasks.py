import pytest

from crew.demo.script import call, cast
from tests.support.plans import plan_file, statuses, task_of, write, writer
from tests.support.scratch import git


def test_a_dependant_gets_the_results_and_the_files_of_what_it_depends_on(crew, repo, model):
    server = model(cast({"Do a.": writer, "Do b.": [call("read", path="a.txt"), write("b.txt"), "Saw it."]}))
    plan = plan_file(repo, {"id": "b", "depends_on": ["a"]}, {"id": "a", "verify": "test -e a.txt"})
    result = crew("team", "run", plan, "--json")
    assert (result.code, result.json["answer"], result.json["verified"]) == (0, "Saw it.", True), result
    assert "Wrote a." in server.requests[2].prompt
    assert "written" in server.requests[3].last
    assert git(repo, "status", "--short").splitlines() == ["?? a.txt", "?? b.txt"]
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_verify_goes_back_to_the_conversation_and_the_last_attempt_takes_the_next_model(crew, repo, model):
    script = cast({"": [write("a.txt", "1\n"), "Done.", "Done, truly.", write("b.txt"), "Mended."]})
    strong = model(script, name="strong")
    weak = model(script, name="weak", model=["weak/m", "strong/m"])
    result = crew("team", "run", plan_file(repo, {"id": "a", "verify": "ls b.txt"}), "--json")
    (task,) = result.json["tasks"]
    assert (task["status"], task["attempts"], task["model"]) == ("done", 3, "strong/m"), result
    assert task["files"] == ["a.txt", "b.txt"]
    assert "b.txt" in weak.requests[2].last
    assert [request.step for request in strong.requests] == [3, 4]


def test_a_failed_task_skips_its_dependants_and_resume_retries_only_what_is_left(crew, repo, model):
    idle = ["Nothing to do.", write("bad.txt"), "Written."]
    server = model(cast({"Do bad.": idle, "": writer}), max_attempts=1)
    plan = plan_file(repo, {"id": "bad", "writes": True}, {"id": "after", "depends_on": ["bad"]}, "other")
    result = crew("team", "run", plan, "--json")
    assert (result.code, result.json["status"]) == (1, "failed"), result
    assert statuses(result.json) == {"bad": "failed", "after": "skipped", "other": "done"}
    assert result.json["branch"] in result.json["reason"]
    assert git(repo, "status", "--short") == ""

    asked = len(server.requests)
    result = crew("resume", "--json")
    assert set(statuses(result.json).values()) == {"done"}, result
    assert [task_of(request) for request in server.requests[asked:]] == ["bad", "bad", "after", "after"]
    assert sorted(path.name for path in repo.glob("*.txt")) == ["after.txt", "bad.txt", "other.txt"]


@pytest.mark.slow
def test_a_task_marked_read_only_gets_no_tool_that_writes(crew, repo, model):
    server = model(cast({"": [write("a.txt"), "It was refused."]}))
    result = crew("team", "run", plan_file(repo, {"id": "a", "writes": False}), "--json")
    assert result.code == 0, result
    assert not {"write", "edit"} & set(server.requests[0].tools)
    assert not (repo / "a.txt").exists()
