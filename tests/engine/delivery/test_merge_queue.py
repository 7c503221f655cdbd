import threading

import pytest

from crew.demo.script import call, cast
from tests.support.plans import events, plan_file, statuses, task_of, together, write, writer
from tests.support.scratch import commit, git

NOT_BOTH = "! { test -e a.txt && test -e b.txt; }"


def test_two_tasks_that_pass_alone_and_fail_together_never_both_land(crew, repo, model):
    both = together(2, writer)
    server = model(lambda request: both(request) if request.step == 0 else "Done.", max_attempts=2)
    result = crew("team", "run", plan_file(repo, "a", "b", checks=[NOT_BOTH]), "--json")
    assert result.code == 1, result
    assert sorted(statuses(result.json).values()) == ["done", "failed"]
    assert len({"a.txt", "b.txt"} & set(git(repo, "ls-tree", "--name-only", result.json["branch"]).split())) == 1
    assert git(repo, "status", "--short") == ""
    assert sum(NOT_BOTH in request.last and "failed" in request.last for request in server.requests) == 1


def test_a_failing_batch_lands_the_innocent_and_returns_the_culprit(crew, repo, model):
    report = together(4, "Done.")

    def script(request):
        steps = [write(f"{task_of(request)}.txt", "bad\n" if task_of(request) == "c" else "good\n"), report]
        answer = [*steps, write("c.txt", "good\n"), "Mended."][request.step]
        return answer(request) if callable(answer) else answer

    server = model(script)
    result = crew("team", "run", plan_file(repo, *"abcd"), "--check", "sleep 0.3; ! grep -s bad *.txt", "--json")
    assert (result.code, result.json["verified"]) == (0, True), result
    assert {task["id"]: task["attempts"] for task in result.json["tasks"]} == {"a": 1, "b": 1, "c": 2, "d": 1}
    (back,) = [request for request in server.requests if request.step == 2]
    assert "bad" in back.last
    assert (repo / "c.txt").read_text() == "good\n"


def test_a_conflict_goes_back_to_its_agent_and_markers_never_land(crew, repo, model):
    barrier = threading.Barrier(2, timeout=100)

    def part(name):
        return [
            call("read", path="README.md"),
            together(barrier, write("README.md", f"# Sample\n{name}\n")),
            "Done.",
            "I looked, and changed nothing.",
            call("read", path="README.md"),
            write("README.md", "# Sample\na\nb\n"),
            "Resolved.",
        ]

    server = model(cast({"Do a.": part("a"), "Do b.": part("b")}))
    result = crew("team", "run", plan_file(repo, "a", "b"), "--json")
    assert result.code == 0, result
    told = {request.step: request.last for request in server.requests}
    assert "- README.md" in told[3]
    assert "Conflict markers are still in: README.md" in told[4]
    assert "<<<<<<<" in told[5]
    assert (repo / "README.md").read_text() == "# Sample\na\nb\n"


def test_a_final_check_that_fails_becomes_a_fix_task(crew, repo, model):
    server = model(cast({"Do a.": writer, "@craftsman": [write("fixed.txt"), "Fixed."]}))
    check = {"run": "test ! -e a.txt || test -e fixed.txt", "when": "final"}
    result = crew("team", "run", plan_file(repo, "a", checks=[check]), "--json")
    assert (result.code, result.json["verified"]) == (0, True), result
    assert statuses(result.json) == {"a": "done", "fix-checks": "done"}
    assert check["run"] in server.requests[-1].prompt
    assert [event.stage for event in events(repo, "check_ran")] == ["baseline", "final", "final"]


@pytest.mark.slow
def test_a_model_that_claims_success_over_a_failing_check_fails_the_run(crew, repo, model):
    model(cast({"Do a.": writer, "@craftsman": "All the tests pass now."}), max_attempts=2)
    result = crew("team", "run", plan_file(repo, "a", checks=[{"run": "test ! -e a.txt", "when": "final"}]), "--json")
    assert (result.code, result.json["verified"], result.json["applied"]) == (1, False, False), result
    assert len(result.json["tasks"]) == 3
    assert not (repo / "a.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "code", "verified", "tasks"),
    [("fix", 0, True, ["a", "fix-checks"]), ("accept", 0, False, ["a"]), ("stop", 1, False, [])],
)
def test_a_check_that_fails_at_the_start(crew, repo, model, baseline, code, verified, tasks):
    model(cast({"Do a.": writer, "@craftsman": [write("fixed.txt"), "Fixed."]}))
    result = crew("team", "run", plan_file(repo, "a"), "--check", "test -e fixed.txt", "--baseline", baseline, "--json")
    assert (result.code, result.json["verified"]) == (code, verified), result
    assert [name for name, status in statuses(result.json).items() if status == "done"] == tasks
    assert "failed before any change" in result.json["warnings"][-1]


@pytest.mark.slow
def test_a_red_check_gates_merges_once_it_has_passed(crew, repo, model):
    commit(repo, {"state.txt": "red\n"})
    edit = [call("read", path="state.txt"), call("edit", path="state.txt", old="green", new="red"), "Done."]
    mend = [call("read", path="state.txt"), call("edit", path="state.txt", old="red", new="green"), "Done."]
    model(cast({"Do mend.": mend, "Do spoil.": edit}), max_attempts=1)
    plan = plan_file(repo, "mend", {"id": "spoil", "depends_on": ["mend"]}, checks=["grep green state.txt"])
    result = crew("team", "run", plan, "--json")
    assert statuses(result.json) == {"mend": "done", "spoil": "failed"}, result
