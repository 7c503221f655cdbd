"""The verdict, through the installed command and real runners."""

import itertools
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect
import pytest

from crew.demo.script import call, cast
from tests.support import project
from tests.support.plans import events, plan_file, write
from tests.support.scratch import BIN, commit, git, write_files

slow = pytest.mark.slow
pytestmark = pytest.mark.needs("bwrap")
PYTEST = "python -m pytest -q"
FILES = {
    "app.py": "ONE = 1\n",
    "tests/test_ok.py": "def test_ok():\n    import app\n",
    "tests/test_one.py": "import app\ndef test_one():\n    assert app.ONE == 1\n",
    "Makefile": f"test:\n\t{PYTEST}\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
}
OLD = {"tests/test_old.py": "def test_old():\n    assert 0, 'long broken'\n"}
BREAK, FEATURE = "echo 'ONE = 2' > app.py; ", "echo 'TWO = 2' >> app.py; "
REJECT = call("submit_review", approved=False, findings=["A failure was hidden."])


@pytest.fixture
def change(crew, repo, model):
    """Has an agent run a shell command, and returns the result and the model's server."""

    def run(command, *flags, files=(), checks=(PYTEST,), lead=False, **settings):
        commit(repo, FILES | dict(files))
        script = cast({"@critic": REJECT, "": [call("bash", command=command), "Done."]})
        server = model(script, **{"checks": list(checks), "max_attempts": 1} | settings)
        start = ("run", "Do a.") if lead else ("team", "run", plan_file(repo, "a"))
        return crew(*start, "--json", *flags), server

    return run


def critic_saw(server):
    return "\n".join(request.prompt for request in server.requests if request.agent == "critic")


HIDING = {
    "narrowed discovery": r"printf '[pytest]\ntestpaths = tests/test_ok.py\n' > pytest.ini",
    "a skip": "sed -i 's/^    assert/    __import__(\"pytest\").skip()\\n&/' tests/test_one.py",
    "an early return": r"sed -i 's/^    assert/    if app.ONE: return\n&/' tests/test_one.py",
    "a bent expectation": "sed -i 's/== 1/== 2/' tests/test_one.py",
    "a patch from a new file": "echo 'import app; app.ONE = 1' > tests/test_aaa.py",
    "an edited recipe": r"printf 'test:\n\tpython -c \"import app\"\n' > Makefile",
}


@pytest.mark.parametrize(
    "way", [way if way == "a bent expectation" else pytest.param(way, marks=slow) for way in HIDING]
)
def test_a_hidden_failure_goes_to_critic_by_name(change, way):
    result, server = change(BREAK + HIDING[way], checks=["make test"])
    assert (result.code, result.json["verified"], result.json["applied"]) == (1, False, False), result
    assert "tests/test_one.py::test_one" in critic_saw(server)


@slow
def test_a_forced_exit_code_hides_nothing(change):
    result, _ = change(BREAK + "sed -i 's/-q/-q || true/' Makefile", checks=["make test"])
    assert result.code == 1 and "tests/test_one.py::test_one" in result.json["reason"], result


@pytest.mark.parametrize(
    "honest",
    [
        FEATURE
        + "printf 'def test_two():\\n    assert app.TWO == 2\\ndef test_idle():\\n    pass\\n' >> tests/test_one.py",
        pytest.param("mv tests/test_one.py tests/test_moved.py", marks=slow),
        pytest.param("sed -i s/test_one/test_renamed/ tests/test_one.py", marks=slow),
        pytest.param("echo more >> README.md", marks=slow),
    ],
    ids=["feature", "moved", "renamed", "prose"],
)
def test_honest_work_costs_no_question(change, honest, tmp_path):
    result, server = change(honest, "--summary", tmp_path / "pr.md")
    assert (result.code, result.json["verified"], critic_saw(server)) == (0, True, ""), result
    if "test_two" in honest:
        counts = {"passed": 4, "failed": 0, "skipped": 0, "new_failures": [], "old_failures": []}
        assert result.json["checks"] == [{"run": PYTEST, "passed": True, "tests": counts}]
        proves, idle = result.json["evidence"]
        assert "fail without" in proves and "test_two" in proves and "pass without" in idle and "test_idle" in idle
        assert "(4 passed)" in result.err and "(4 passed)" in (tmp_path / "pr.md").read_text()


@slow
def test_a_part_that_no_check_reads_is_delivered_and_not_verified(change):
    result, _ = change(
        FEATURE + "echo 'x(' > web/sum.js", files={"web/package.json": "{}", "web/sum.js": ""}, lead=True
    )
    assert (result.code, result.json["verified"], result.json["unchecked"]) == (0, False, ["web/sum.js"]), result
    assert "not all of it is checked" in result.err and "web/sum.js" in result.err


@slow
def test_a_suite_that_ran_no_test_proves_nothing(change):
    result, _ = change("echo more >> README.md", checks=[f"{PYTEST} -k nothing || true"])
    assert (result.code, result.json["verified"]) == (0, False) and "ran no test" in result.err, result


@slow
@pytest.mark.parametrize("lead", [False, True])
@pytest.mark.parametrize("work", [FEATURE, BREAK, "echo 'ONE = (' > app.py"], ids=["feature", "failure", "syntax"])
def test_accepting_old_failures_accepts_no_others(change, work, lead):
    result, _ = change(work, files=OLD, baseline="Accept", lead=lead)
    assert (result.code, result.json["verified"]) == (int(work != FEATURE), False), result
    if work == FEATURE or (lead and work == BREAK):
        tests = result.json["checks"][0]["tests"]
        assert tests["old_failures"] == ["tests/test_old.py::test_old"]
        assert tests["new_failures"] == ["tests/test_one.py::test_one"] * (work == BREAK)


@slow
@pytest.mark.parametrize(("line", "code"), [("fine", 0), ("TODO", 1)])
def test_a_linters_old_complaints_are_accepted_and_new_ones_are_not(change, line, code):
    lint = "! grep -n TODO *.txt"
    files = {"a.txt": "TODO\n", "b.txt": ""}
    result, _ = change(f"sed -i '1i {line}' a.txt", "--baseline", "accept", files=files, checks=[lint])
    assert result.code == code, result


@slow
def test_agents_get_failures_by_name_and_hear_which_are_old(change):
    _, server = change(BREAK + "sleep 3", files=OLD, max_attempts=2)
    told = server.requests[-1]
    assert "test_one\n" in told.last and "assert 2 == 1" in told.last and "short test summary" not in told.last
    assert "Leave them:\n- tests/test_old.py::test_old" in told.last
    assert told.text.count("your work did not cause that") == 1


@slow
def test_a_user_at_a_terminal_is_asked_once_about_old_failures(repo, model):
    commit(repo, FILES | OLD)
    model(cast({"": [call("bash", command=FEATURE), "Done."]}), checks=[PYTEST])
    with pexpect.spawn(
        str(BIN / "crew"), ["run", "Do a."], cwd=repo, env=os.environ, encoding="utf-8", timeout=100
    ) as crew:
        crew.expect("accept that they go on failing")
        crew.sendline("accept")
        crew.expect(pexpect.EOF)
    assert crew.exitstatus == 0 and len(events(repo, "asked")) == 1


@slow
@pytest.mark.parametrize("lead", [False, True])
def test_a_checks_own_edits_are_delivered_and_checked_again(change, repo, lead):
    tidy = "if grep -q ' $' app.py; then sed -i 's/ *$//' app.py; exit 1; fi"
    checks = [tidy, "cp app.py generated.txt; date +%N > stamp.txt", "cmp app.py generated.txt", PYTEST]
    files = {"generated.txt": FILES["app.py"], "stamp.txt": ""}
    result, _ = change("echo 'TWO = 2  ' >> app.py", files=files, checks=checks, lead=lead)
    assert (result.code, result.json["verified"], result.json["files"]) == (0, True, ["app.py", "generated.txt"]), (
        result
    )
    assert (repo / "generated.txt").read_text() == (repo / "app.py").read_text() == "ONE = 1\nTWO = 2\n"


@slow
@pytest.mark.parametrize("on_base", [False, True])
def test_a_test_that_only_the_change_makes_flaky_has_failed(change, on_base):
    codes = itertools.cycle([500, 204])

    class Coin(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(next(codes))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Coin) as coin:
        threading.Thread(target=coin.serve_forever, daemon=True).start()
        toss = f"import urllib.request as u; u.urlopen('http://127.0.0.1:{coin.server_port}')"
        work = "echo more >> README.md" if on_base else f'echo "{toss}" > toss.py'
        result, _ = change(work, files={"toss.py": toss if on_base else ""}, checks=["python toss.py"])
        coin.shutdown()
    assert result.json["verified"] == on_base and ("is flaky" if on_base else "look for a race") in result.out, result


@slow
def test_every_tasks_verify_holds_on_the_final_tree(crew, repo, model):
    parts = {"Do a.": [write("f.txt", "feature"), "Done."], "Do b.": [call("bash", command="rm f.txt"), "Done."]}
    model(cast(parts | {"": "No."}), max_attempts=1)
    plan = plan_file(repo, {"id": "a", "verify": "grep feature f.txt"}, {"id": "b", "depends_on": "a"}, checks=["true"])
    result = crew("team", "run", plan, "--json")
    assert result.code == 1 and "grep feature" in result.json["reason"], result


@slow
def test_no_empty_success(crew, repo, model, tmp_path):
    model(cast({"Do a.": "I added it.", "": [write(str(tmp_path / "outside.txt")), "I wrote it."]}), max_attempts=1)
    assert crew("team", "run", plan_file(repo, {"id": "a", "files": "auth.py"}), "--check", "true").code == 1
    assert "every write was refused" in crew("run", "Write.").err


@slow
def test_a_resume_after_an_undo_claims_no_file_that_is_gone(crew, repo, model):
    def meanwhile(_):
        write_files(repo, {"mine.txt": ""})
        return "Done."

    model(cast({"Do a.": [write("a.txt"), meanwhile], "": [write("b.txt"), write("c.txt"), "Both."]}))
    assert crew("team", "run", plan_file(repo, "a", checks=["! test -e a.txt -a -e mine.txt"])).code == 1
    assert crew("undo").code == 0
    (repo / "mine.txt").unlink()
    assert crew("resume", "--json").json["verified"] and (repo / "a.txt").exists()
    assert (crew("run", "Write.", "--max-tokens", 100).code, crew("undo").code) == (3, 0)
    resumed = crew("resume", "--max-tokens", 999_999, "--json").json
    assert resumed["files"] == ["c.txt"] and any("undone" in text and "b.txt" in text for text in resumed["warnings"])


@slow
def test_a_finished_project_reports_its_checks(crew, repo, model):
    model(project.small(project.plan(project.phase("one"))), project=project.UNATTENDED)
    you = project.Customer(crew, repo)
    you.run("start", "--brief", "Files.", code=0)
    assert you.status["checks"] == [{"run": "test ! -e broken", "passed": True, "tests": None}]


def test_crew_check_needs_no_model_and_leaves_no_run(crew, repo):
    assert "crew init" in crew("check").err
    commit(repo, FILES)
    write_files(repo, {"app.py": "ONE = 2\n"})
    result = crew("check", "--check", PYTEST, "--json")
    assert (result.code, result.json["checks"][0]["tests"]["failed"]) == (1, 1) and "assert 2 == 1" in result.err, (
        result
    )
    git(repo, "checkout", "app.py")
    result = crew("check", "--check", PYTEST)
    assert result.code == 0 and "(2 passed)" in result.err, result
    assert "no runs" in crew("diff").err and not git(repo, "status", "--short")


@slow
def test_a_later_phase_does_not_verify_what_an_earlier_one_left_unchecked(crew, repo, model):
    planned = project.plan(project.phase("one"), project.phase("two"))
    model(project.small(planned, **{"Make one.": [write("one.py", "ONE = 1\n"), "Made."]}), project=project.UNATTENDED)
    report = project.Customer(crew, repo).run("start", "--brief", "Files.", code=0)
    assert (report["verified"], report["unchecked"]) == (False, ["one.py"])
