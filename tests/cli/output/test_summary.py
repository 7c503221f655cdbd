import pytest
from markdown_it import MarkdownIt

from crew.demo.script import cast
from crew.journal import events as ev
from crew.journal.display import run_time
from crew.journal.state import fold
from tests.support.plans import plan_file, write, writer
from tests.support.scratch import commit, git

slow = pytest.mark.slow
ODD = "# Done\n@octocat #12 ![x](http://127.0.0.1/x) <img src=x> \x1b[31m\n```py\nx = a[0] < 1\n```\n```\nopen"


@slow
def test_a_job_in_a_shallow_clone_leaves_a_branch_and_a_report(crew, repo, model, tmp_path):
    commit(repo)
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "ci")
    model(cast({"": [write("a|b.txt"), ODD + "\nlong" * 50_000]}))
    flags = ["--no-apply", "--no-input", "--allow-shell", "--trust", "--require-verified", "--max-tokens", 2_000_000]
    file, clone = tmp_path / "summary.md", tmp_path / "ci"
    report = crew("run", "Fix it.", "--check", "test -e 'a|b.txt'", *flags, "--summary", file, "--json", cwd=clone).json
    git(clone, "push", "-q", "origin", report["branch"])
    assert git(repo, "diff", "--name-only", "main", report["branch"]) == "a|b.txt"
    text = file.read_text()
    page = MarkdownIt().enable("table").render(text)
    assert page.startswith("<h2>Done and checked: Fix it.</h2>") and len(text) < 65_536
    assert "Passed: <code>test -e 'a|b.txt'</code>" in page and "<td>captain</td>" in page
    assert "<code>x = a[0] &lt; 1\n</code>" in page and report["branch"] in page
    assert not [mark for mark in ("<h1", "<img", "<a ", "@octocat", "#12", "\x1b") if mark in page]


@slow
def test_every_ending_writes_a_report(crew, repo, model, tmp_path):
    model(cast({"@cadet": writer, "": "I cannot."}), max_attempts=1)
    file, plan = tmp_path / "summary.md", plan_file(repo, "a", checks=["false"])
    assert crew("team", "run", plan, "--allow-shell", "--summary", file).code == 1
    assert file.read_text().startswith("## Failed") and "**Failed**: ` false `" in file.read_text()
    assert crew("team", "run", "nothing", "--summary", file).code == 2
    assert file.read_text().startswith("## Refused") and "no saved plan" in file.read_text()
    assert crew("team", "run", plan, "--summary", tmp_path).code == 2


def test_the_time_of_a_run_leaves_out_the_night_between_its_stop_and_its_resume():
    request = {"workflow": "lead"}
    first = [ev.RunStarted(request, at=100), ev.RunEnded("stopped", 3, at=102)]
    killed = [ev.RunStarted(request, at=40_000), ev.PhaseStarted("build", at=40_001)]
    last = [ev.RunStarted(request, at=80_000), ev.RunEnded("done", 0, at=80_004), ev.Notice("Later.", at=90_000)]
    assert run_time(fold("run", first + killed + last)) == "7.0s"
