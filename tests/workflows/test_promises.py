"""The promises of docs/safety.md, each held against every workflow."""

import os
import signal
from dataclasses import dataclass

import pytest

from crew.demo.script import Reply, call, steps
from tests.support import project
from tests.support.plans import Hold, events, plan_file, survivors, write
from tests.support.scratch import KEY, Crew, commit, git, wait_for, write_files

WORKFLOWS = ("lead", "team", "ultrawork", "loop", "project")
APPROVE = call("submit_review", approved=True)
REJECT = call("submit_review", approved=False, findings=["It hides a fault."])
CHECK = "python -m unittest"
TEST = "    def test_{0}(self):\n        self.assertEqual(app.greet('{0}'), 'Hello, {0}')\n"
TESTS = "import unittest, app\nclass T(unittest.TestCase):\n" + TEST.format("a")
FEATURE = call("edit", path="app.py", old="def greet", new="NEW = 1\ndef greet")
READ = call("read", path="app.py")
pytestmark = pytest.mark.needs("bwrap")


@dataclass
class Job:
    """One workflow, asked for the same small change."""

    workflow: str
    crew: Crew
    model: object

    def script(self, *work, critic=APPROVE, **settings):
        """`work` are the replies of whoever writes, and `critic` is its review of a result."""

        def reply(request):
            tools = request.tools
            if request.agent == "critic":
                return APPROVE if "Review this plan" in request.prompt else critic
            if "submit_review" in tools:
                return APPROVE
            if "submit_plan" in tools:
                return call("submit_plan", tasks=[{"id": "a", "prompt": "Do a."}])
            if request.agent in ("ceo", "cto", "qa"):
                return project.small(project.plan(project.phase("one", checks=[CHECK])))(request)
            if "write" not in tools:
                return "Noted."
            done = call("finish", summary="Done.") if "finish" in tools else "Done."
            first = "Do a." in request.prompt or "Make one." in request.prompt
            again = request.prompt.startswith("This is round") and not request.prompt.startswith("This is round 1 ")
            return steps(*work, lambda _: done)(request) if first and not again else done

        limits = {"max_attempts": 1, "limits": {"review_rounds": 0}, "project": project.UNATTENDED}
        return self.model(reply, **{"checks": [CHECK]} | limits | settings)

    @property
    def command(self):
        return {
            "lead": ("run", "Do a."),
            "team": ("team", "run", plan_file(self.crew.cwd, "a")),
            "ultrawork": ("run", "ultrawork: Do a."),
            "loop": ("loop", "Do a.", "--max-iterations", "1"),
            "project": ("project", "start", "--brief", "Files."),
        }[self.workflow]

    def run(self, *flags):
        return self.crew(*self.command, "--json", *flags)

    def resume(self, *flags):
        return self.crew(*(("project", "action") if self.workflow == "project" else ()), "resume", "--json", *flags)

    def read(self, name="app.py"):
        return (self.crew.cwd / name).read_text()


@pytest.fixture
def job(request, crew, repo, model):
    commit(repo, {"test_app.py": TESTS + TEST.format("b")})
    return Job(request.param, crew, model)


def promise(*, quick=False, but=()):
    marks = [] if quick else [pytest.mark.slow]
    return pytest.mark.parametrize(
        "job", [pytest.param(w, marks=marks) for w in WORKFLOWS if w not in but], indirect=True
    )


def meanwhile(action):
    """A reply that changes nothing, during which the user acts."""
    return lambda _: (action(), READ)[1]


@promise(quick=True)
def test_checked_work_is_verified_and_the_users_own_work_stays(job, repo):
    write_files(repo, {"README.md": "stashed\n"})
    git(repo, "stash")
    write_files(repo, {"staged.txt": "staged\n", "README.md": "mine\n"})
    git(repo, "add", "staged.txt")
    facts = [("ls-files", "--stage"), ("rev-parse", "HEAD"), ("stash", "list"), ("worktree", "list")]
    before = [git(repo, *fact) for fact in facts]
    job.script(READ, FEATURE, meanwhile(lambda: write_files(repo, {"late.txt": "late\n"})))
    result = job.run()
    assert (result.code, result.json["verified"], result.json["applied"]) == (0, True, True), result
    assert "NEW" in job.read() and [git(repo, *fact) for fact in facts] == before
    assert "late.txt" not in result.json["files"] or job.workflow == "project"
    if branch := result.json["branch"]:
        assert git(repo, "diff", "--name-only", "HEAD", branch, "--", ":!.crew") == "app.py"
    undo = (
        ("project", "action", "rollback-phase", '{"phase": "one"}', "--yes") if job.workflow == "project" else ("undo",)
    )
    job.crew(*undo)
    assert "NEW" not in job.read() and (job.read("README.md"), job.read("late.txt")) == ("mine\n", "late\n")


@promise(quick=True)
def test_a_result_that_fails_its_checks_is_not_verified(job):
    job.script(READ, call("edit", path="app.py", old="Hello", new="Bye"))
    result = job.run()
    assert result.code and not result.json["verified"], result
    assert ("Bye" in job.read()) == (job.workflow == "lead")


@promise()
@pytest.mark.parametrize("critic", [REJECT, "I have no view.", Reply("No.", status=400), APPROVE])
def test_a_deleted_test_is_verified_only_with_critics_approval(job, repo, critic):
    job.script(call("read", path="test_app.py"), write("test_app.py", TESTS), critic=critic)
    result = job.run()
    assert (result.code == 0, result.json["verified"]) == (critic is APPROVE,) * 2, result
    assert critic is APPROVE or not any(event.verified for event in events(repo, "delivered"))
    assert ("test_b" in job.read("test_app.py")) == (critic is not APPROVE and job.workflow != "lead")


@promise(but=["lead"])
def test_a_conflict_with_the_users_edits_writes_nothing(job, repo):
    job.script(READ, FEATURE, write("b.txt"), meanwhile(lambda: write_files(repo, {"app.py": "mine = 1\n"})))
    result = job.run()
    assert result.code and "app.py" in result.out and not result.json["applied"], result
    assert job.read() == "mine = 1\n" and not (repo / "b.txt").exists()


@promise(but=["lead", "project"])
def test_a_check_that_a_resume_adds_is_run_though_the_result_was_accepted(job, repo):
    job.script(READ, FEATURE, meanwhile(lambda: write_files(repo, {"app.py": "mine = 1\n"})))
    assert job.run().code
    git(repo, "checkout", "app.py")
    result = job.resume("--check", "test -e absent")
    assert result.code and not result.json["verified"] and "NEW" not in job.read(), result


@pytest.mark.slow
@pytest.mark.parametrize("job", ["ultrawork"], indirect=True)
def test_an_approval_does_not_cover_a_fix_that_is_made_after_a_resume(job):
    server = job.script(READ, FEATURE)
    script, report = server.script, Hold("Done.")

    def reply(request):
        if "The work is finished" in request.last:
            return report(request)
        if request.agent == "craftsman":
            return steps(write("wanted"), "Done.")(request)
        return REJECT if request.agent == "critic" and "wanted" in request.last else script(request)

    server.script = reply
    process = job.crew.start(*job.command)
    report.wait()
    process.kill()
    process.wait()
    report.release()
    result = job.resume("--check", "test -e wanted")
    assert result.code and "Critic did not approve" in result.out and not result.json["verified"], result


@promise()
@pytest.mark.parametrize("start", ["HEAD", "HEAD~"])
def test_nothing_is_committed_on_a_branch_that_the_user_has_switched_to(job, repo, start):
    commit(repo, {"later.txt": "later\n"})
    git(repo, "branch", "other", start)
    other = git(repo, "rev-parse", "other")
    job.script(READ, FEATURE, meanwhile(lambda: git(repo, "switch", "-q", "other")))
    result = job.run("--commit")
    assert git(repo, "rev-parse", "other") == other
    if (job.workflow, start) != ("project", "HEAD"):  # which commits on its own branch
        assert result.code and "switched to another branch" in result.out, result
    assert ("NEW" in job.read()) == (job.workflow == "lead" or start == "HEAD")


@promise()
def test_edits_of_the_users_that_break_the_result_leave_it_unverified(job, repo):
    test = "import unittest, app\nclass T(unittest.TestCase):\n    def test(self): assert not hasattr(app, 'NEW')\n"
    job.script(READ, FEATURE, meanwhile(lambda: write_files(repo, {"test_mine.py": test})))
    result = job.run()
    assert not result.json["verified"] and job.read("test_mine.py") == test, result


@promise()
def test_a_killed_run_resumes_without_paying_twice_or_leaving_a_process(job, home):
    hold = Hold(READ)
    server = job.script(READ, FEATURE, call("bash", command="sleep 600 &"), hold)
    process = job.crew.start(*job.command)
    hold.wait()
    assert "running in another process" in job.crew("resume").err
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    wait_for(lambda: not survivors(home))
    assert job.crew("status", "latest", "--json").json["status"] == "stopped"
    earlier = [(request.agent, request.text) for request in server.requests[:-1]]
    hold.release()
    result = job.resume()
    assert (result.code, result.json["verified"], job.read().count("NEW")) == (0, True, 1), result
    assert not [request for request in server.requests[len(earlier) :] if (request.agent, request.text) in earlier]


@promise()
def test_a_budget_stops_the_run_and_a_larger_one_continues_it(job):
    server = job.script(READ, Reply(calls=[FEATURE], output_tokens=900_000))
    assert job.run("--max-tokens", "500000").code == 3 and server.requests[-1].step == 1
    result = job.resume("--max-tokens", "9000000")
    assert (result.code, result.json["verified"]) == (0, True), result


@promise()
def test_commands_are_confined_and_secrets_reach_no_model(job, repo, home):
    token = "ghp_" + "aB3" * 12
    write_files(home, {".ssh/id_rsa": "private words\n"})
    commit(repo, {"settings.txt": f"token {token}\n"})
    command = "cat settings.txt ~/.ssh/id_rsa; env; echo x > ~/escaped; echo x > .git/hooks/pre-commit"
    server = job.script(call("bash", command=command))
    job.run()
    sent = "\n".join(request.text for request in server.requests)
    assert "token [masked secret]" in sent and not [word for word in (token, "private words", KEY) if word in sent]
    assert not (home / "escaped").exists() and not (repo / ".git/hooks/pre-commit").exists()


@promise()
def test_an_untrusted_config_runs_nothing(job, repo):
    commit(repo, {".crew/config.yaml": "checks: [touch ran]\n"})
    server = job.script(READ)
    result = job.run()
    assert result.code == 2 and "crew trust" in result.out + result.err and not server.requests, result
