"""--debug FILE"""

import pytest

from crew.demo.script import call, steps
from crew.journal.store import Journal
from tests.support.plans import plan_file, writer
from tests.support.scratch import KEY, git, wait_for


@pytest.mark.parametrize("how", [[], ["--background"]], ids=["here", "detached"])
def test_the_log_has_the_whole_run_and_no_secret_and_is_private(crew, repo, model, tmp_path, how):
    model(writer)
    log, plan = tmp_path / "debug.log", plan_file(repo, "a", checks=f"test -n {KEY}")
    log.write_text("earlier\n")
    log.chmod(0o644)

    result = crew("-C", repo, "team", "run", plan, "--json", "--debug", "../debug.log", *how, cwd=tmp_path)
    wait_for(lambda: not Journal(repo).is_live(result.json["run"]), 100)

    text = log.read_text()
    assert text.startswith("earlier\n") and "check_ran" in text and "run_ended {'at'" in text, result
    assert "test -n [masked secret]" in text and KEY not in text
    assert log.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", [["run", "Hello"], ["worker"]])
def test_a_path_that_cannot_be_written_is_refused(crew, tmp_path, command):
    result = crew(*command, "--debug", tmp_path / "missing/debug.log")
    assert result.code == 2 and "Cannot write the debug log" in result.err and "Traceback" not in result.err


def test_a_log_in_the_project_is_no_part_of_the_change(crew, repo, model):
    model(steps(call("write", path="new.txt", content="New.\n"), "Done."))
    result = crew("run", "Write it", "--commit", "--json", "--debug", "debug.log")
    assert result.json["files"] == ["new.txt"], result
    assert git(repo, "status", "--porcelain") == "?? debug.log"
    assert "local/m" in (repo / "debug.log").read_text()
