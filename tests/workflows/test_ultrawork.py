import threading

import pytest
import yaml

from crew.demo.script import Reply, call, cast
from crew.engine.jobs import AttemptResult
from crew.engine.verify.review import read_review
from tests.support.plans import statuses, together, write, writer
from tests.support.scratch import WIRES, commit, git, write_files

APPROVE = call("submit_review", approved=True)
PASSED = {"passed": True, "tests": None}
TASK = {"id": "a", "prompt": "Do a."}
TWO_TASKS = call("submit_plan", tasks=[TASK, {"id": "b", "prompt": "Do b."}])


def told(server, agent):
    return [request.last for request in server.requests if request.agent == agent]


def crew_of(**parts):
    """An ultrawork in which all goes well, but for the parts given."""
    usual = {
        "@captain": ["The digest.", "The report."],
        "@assessor": "1. A hidden requirement.",
        "@strategist": [call("submit_plan", tasks=[TASK], checks=["test -e a.txt"])],
        "@critic": lambda request: APPROVE,
        "@sage": [APPROVE],
        "@cadet": writer,
    }
    return cast(parts | {key: part for key, part in usual.items() if key not in parts})


def reject(*findings):
    return call("submit_review", approved=False, findings=list(findings))


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("wire", [pytest.param(w, marks=[] if w == "anthropic" else pytest.mark.slow) for w in WIRES])
def test_four_writers_at_once_survive_a_conflict_and_a_failing_check(crew, repo, model, wire):
    commit(repo, {"LOG": "start\n", "staged.py": "A = 1\n"})
    write_files(repo, {"staged.py": "A = 2\n"})
    git(repo, "add", "staged.py")
    write_files(repo, {"staged.py": "A = 3\n", "notes.txt": "mine\n"})
    index = git(repo, "ls-files", "--stage")
    barrier, read_log = threading.Barrier(4, timeout=100), call("read", path="LOG")

    def logger(name):
        first = [together(barrier, read_log), write("LOG", f"start\n{name}\n"), "Logged."]
        return [*first, read_log, write("LOG", "start\na\nb\n"), "Resolved."]

    tasks = [{"id": name, "prompt": f"Do {name}."} for name in "abcd"]
    mend = call("edit", path="c.py", old="(", new="1")
    parts = {
        "@strategist": [call("submit_plan", tasks=tasks, checks=["python -m compileall -q ."])],
        "@cadet Do a.": logger("a"),
        "@cadet Do b.": logger("b"),
        "@cadet Do c.": [together(barrier, write("c.py", "C = (\n")), "Done.", mend, "Mended."],
        "@cadet Do d.": [together(barrier, call("bash", command="cat staged.py notes.txt > d.txt")), "Done."],
    }
    model(crew_of(**parts), wire)
    result = crew("run", "ULW: do four things", "--json")
    assert result.code == 0, result
    assert (result.json["verified"], result.json["applied"], result.json["answer"]) == (True, True, "The report.")
    assert sum(task["attempts"] for task in result.json["tasks"] if task["agent"] == "cadet") == 6
    expected = {"LOG": "start\na\nb\n", "c.py": "C = 1\n", "d.txt": "A = 3\nmine\n", "staged.py": "A = 3\n"}
    assert {name: (repo / name).read_text() for name in expected} == expected
    assert git(repo, "ls-files", "--stage") == index
    assert git(repo, "diff", "--name-only", "HEAD", result.json["branch"]).split() == ["LOG", "c.py", "d.txt"]


def test_findings_on_the_plan_go_to_strategist_and_those_on_the_result_to_their_authors(crew, repo, model):
    parts = {
        "@strategist": [call("submit_plan", tasks=[TASK | {"depends_on": ["ghost"]}]), TWO_TASKS, TWO_TASKS],
        "@critic Review this plan": [reject("The plan misses the docs."), APPROVE],
        "@critic Review the finished": [reject("a.txt has no docs.", "Nothing is logged."), APPROVE],
        "@sage": [reject("b.txt is written twice."), APPROVE],
        "@cadet Do a.": [writer, "Could not do weeks.", write("docs.txt"), "Documented."],
        "@cadet Do b.": [writer, writer, "It is written once."],
        "@craftsman logged": [write("log.txt"), "Logged."],
    }
    server = model(crew_of(**parts))
    result = crew("run", "ultrawork: add a")
    assert (result.code, result.out) == (0, "The report.\n"), result
    first, invalid, revise = told(server, "strategist")
    assert "The digest." in first and "A hidden requirement." in first
    assert "ghost" in invalid
    assert "The plan misses the docs." in revise
    assert sorted(path.name for path in repo.glob("*.txt")) == ["a.txt", "b.txt", "docs.txt", "log.txt"]
    *_, review, again = told(server, "critic")
    assert "Could not do weeks." in review and "+++ b/a.txt" in review
    assert "Documented." in again and "+++ b/docs.txt" in again and "+++ b/a.txt" not in again
    assert "It is written once." in told(server, "sage")[-1]
    assert "Documented." in told(server, "captain")[-1] and "+++ b/log.txt" in told(server, "captain")[-1]
    assert all(text in result.err for text in ("not checked", "- b (cadet): Do b.", "- a.txt has no docs."))


@pytest.mark.slow
def test_a_result_that_critic_never_approves_fails_and_stays_on_its_branch(crew, repo, model):
    parts = {"@critic Review the finished": lambda request: reject("Wrong."), "@cadet": [writer, "I disagree."]}
    model(crew_of(**parts), limits={"review_rounds": 1})
    result = crew("run", "ultrawork: add a", "--json")
    assert (result.code, result.json["applied"]) == (1, False), result
    assert "Wrong." in result.json["reason"]
    assert git(repo, "show", f"{result.json['branch']}:a.txt") == "written"
    assert not (repo / "a.txt").exists()


@pytest.mark.slow
def test_a_strategist_that_only_talks_fails_with_a_remedy(crew, model):
    model(crew_of(**{"@strategist": "Here is my plan, in prose."}))
    result = crew("run", "ultrawork: add a", "--json")
    assert result.code == 1, result
    assert "never called submit_plan" in result.json["reason"]


@pytest.mark.parametrize(
    ("text", "approved"),
    [
        ("I traced each requirement.\n\n**Verdict: APPROVED**", True),
        ("Approved. The tests cover it.", True),
        ('```json\n{"approved": true}\n```', True),
        ('{"approved": false, "findings": ["No docs."]}', False),
        ("REJECTED: app.py has no docs.\nThe rest:\nLGTM", False),
        ("Not approved.", False),
        ("Looks good. But the endpoint is never registered.", None),
        ("It would be approved if it had tests.", None),
        ("Approved?", None),
        ("", None),
    ],
)
def test_only_a_plain_verdict_in_words_counts(text, approved):
    assert (read_review(AttemptResult(text)) or {}).get("approved") is approved


@pytest.mark.slow
def test_advisers_that_fail_or_talk_lose_no_work_and_only_a_verdict_delivers_it(crew, repo, model):
    said = ["Hm."]
    parts = {
        "@assessor": Reply("No.", status=400),
        "@sage": Reply("No.", status=400),
        "@strategist": [call("submit_plan", tasks=[TASK, {"id": "b", "prompt": "Do b."}], checks=["test -e a.txt"])],
        "@critic Review this plan": "An interesting plan.",
        "@critic Review the finished": lambda request: said[-1],
    }
    model(crew_of(**parts))
    result = crew("run", "ultrawork: add a", "--json")
    assert (result.code, result.json["applied"]) == (1, False), result
    assert "agents.critic.model" in result.json["reason"]
    said.append("APPROVED")
    result = crew("resume", "--json")
    assert (result.code, result.json["verified"], (repo / "a.txt").exists()) == (0, True, True), result
    assert all(name in str(result.json["warnings"]) for name in ("assessor", "review-design", "plan has no review"))


@pytest.mark.slow
def test_a_check_whose_program_is_missing_goes_back_before_any_work(crew, model):
    task = TASK | {"verify": "cd . && test -e a.txt"}
    plans = [call("submit_plan", tasks=[task], checks=[check]) for check in ("no-such-runner -q", "test -e a.txt")]
    server = model(crew_of(**{"@strategist": plans}))
    result = crew("run", "ultrawork: add a", "--json")
    assert (result.code, result.json["checks"]) == (
        0,
        [PASSED | {"run": "test -e a.txt"}, PASSED | {"run": task["verify"]}],
    ), result
    told = [request.last for request in server.requests if request.agent == "strategist"][1]
    assert "no-such-runner: command not found" in told and "`cd" not in told


@pytest.mark.slow
def test_plan_writes_a_file_that_team_run_runs(crew, repo, model, tmp_path):
    server = model(crew_of())
    planned = crew("plan", "add a", "-o", tmp_path / "plan.yaml", "--check", "test -e missing")
    assert planned.code == 0, planned
    assert yaml.safe_load((tmp_path / "plan.yaml").read_text())["tasks"][0]["id"] == "a"
    assert "must_be_fixed" in next(request.last for request in server.requests if request.agent == "strategist")
    assert git(repo, "status", "--short") == ""
    result = crew("team", "run", tmp_path / "plan.yaml", "--json")
    assert (statuses(result.json), result.json["verified"]) == ({"a": "done"}, True), result


@pytest.mark.slow
def test_sage_reviews_a_run_that_is_resumed_after_a_failure(crew, model):
    cadet = {"does": Reply("No.", status=400)}
    parts = {"@cadet Do a.": lambda request: "Done." if request.results else cadet["does"], "@strategist": TWO_TASKS}
    server = model(crew_of(**parts))
    assert crew("run", "ulw: add a", "--allow-shell").code == 1
    cadet["does"] = write("a.txt")
    assert crew("resume").code == 0
    assert sum(request.agent == "sage" for request in server.requests) == 1
