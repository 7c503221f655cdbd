"""What the released crew stored still works. These tests see only the command and the model, never a store."""

import json

import pytest

from crew.demo.server import call, cast
from tests.journal.released_stores import APPROVE, CHECK, unpack, write
from tests.support import scratch
from tests.support.project import UNATTENDED, UNSANDBOXED, small
from tests.support.scratch import git, write_files

slow = pytest.mark.slow
KILLED = "The crew process ended before the run did."


class Upgraded:
    """The user of the archive, now with this crew. Each command must end with the exit code `code`."""

    def __init__(self, crew, released):
        self.crew, self.released, self.runs, self.repo = crew, released, released["runs"], crew.cwd

    def __call__(self, *args, code=0, **options):
        result = self.crew(*args, **options)
        assert result.code == code, result
        return result

    def resume(self, name, files):
        """The run must end checked, with exactly these files as its change."""
        report = self("resume", self.runs[name], "--json").json
        assert (report["run"], report["status"], report["files"]) == (self.runs[name], "done", files)
        assert (
            report["applied"]
            and report["verified"]
            and {"run": CHECK, "passed": True, "tests": None} in report["checks"]
        )
        assert all((self.repo / file).exists() for file in files)
        return report

    def read(self, name):
        return (self.repo / name).read_text() if (self.repo / name).exists() else None


@pytest.fixture
def you(tmp_path, servers, configure, monkeypatch):
    root = tmp_path.resolve()
    released = unpack(root)
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "home/.local/state"))
    configure(project=UNATTENDED, max_attempts=2, **UNSANDBOXED)
    with scratch.Crew(root / "work", servers=servers) as crew:
        yield Upgraded(crew, released)


def assert_kept(now, then, where):
    """All that was printed then is printed now. There may be new keys, and new words for what was never stored."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where} has lost {key}"
            assert_kept(now[key], value, f"{where}: {key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_kept(*pair, f"{where}: {number}")
    elif then == KILLED:
        assert now, where
    elif str(then).endswith("…"):  # where a path is cut depends on where the archive was unpacked
        assert now.partition("/")[0] == then.partition("/")[0], where
    else:
        assert now == then, where


def asked(server):
    """Each request's agent, the first sentence of its conversation, and its step."""
    return [(request.agent, request.prompt.partition(".")[0], request.step) for request in server.requests]


def test_runs_and_conversations_are_listed_as_they_were(you):
    for command in ("status", "sessions", "usage"):
        assert_kept(you(command, "--json").json, you.released["json"][command], command)


def test_a_killed_plan_goes_on_in_its_conversation_and_its_worktree(you, model):
    b = [None, call("read", path="half.txt"), "Wrote b."]
    server = model(cast({"Do b.": b, "Do c.": [write("c.txt"), "Wrote c."]}))
    report = you.resume("plan", ["README.md", "a.txt", "c.txt", "half.txt"])
    assert asked(server) == [("cadet", "Do b", 1), ("cadet", "Do b", 2), ("cadet", "Do c", 0), ("cadet", "Do c", 1)]
    assert "Wrote a." in server.requests[0].prompt and "half" in server.requests[1].last
    assert [task["result"] for task in report["tasks"]] == ["Wrote a.", "Wrote b.", "Wrote c."]
    assert (you.read("a.txt"), you.read("README.md")) == ("a\n", "# Sample\nMore.\n")
    you("undo", you.runs["plan"])
    assert (you.read("a.txt"), you.read("README.md"), you.read("left.txt")) == (None, "# Sample\n", "left\n")


@slow
def test_teams_memories_and_transcripts_are_shown_as_they_were(you):
    for command, then in you.released["json"].items():
        if command.startswith(("team ", "memory ", "sessions show ")):
            assert_kept(you(*command.split(), "--json").json, then, command)
    assert [match["session"] for match in you("sessions", "search", "greets", "name", "--json").json] == [
        you.released["json"]["sessions"][0]["id"]
    ]


@slow
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("applied", ["Do right.", "right.txt", "Wrote right."]),
        ("in place", ["Welcome people on port 2.", "local.cfg", "Changed both."]),
        ("plan", ["Wrote a.", "half.txt", "echo More."]),
        ("loop", ["Note 1.", "round2.txt"]),
    ],
)
def test_a_run_is_shown_as_it_was(you, name, said):
    run = you.runs[name]
    assert_kept(you("status", run, "--json").json, you.released["json"][f"status {run}"], name)
    assert you("diff", run).out == you.released["diff"][name]
    log = you("logs", run).out
    assert all(words in log for words in said), log


@slow
def test_every_event_of_every_run_can_be_read(you):
    for name, run in you.runs.items():
        out = you("logs", run, "--json", cwd=you.repo.with_name("product" if name == "project" else "work")).out
        events = [json.loads(line) for line in out.splitlines()]
        assert events[0]["type"] == "run_started" and {event["run"] for event in events} == {run}
        assert {"prompted", "spent"} <= {event["type"] for event in events}, name


@slow
def test_an_unapplied_run_is_applied_and_undone(you):
    run = you.runs["unapplied"]
    assert you("diff", run).out == you.released["diff"]["unapplied"]
    you("apply", run, "--commit")
    assert git(you.repo, "show", "--format=%s", "--name-only").split("\n\n") == ["Write it for later.", "later.txt"]
    assert you.read("later.txt") == "later\n"
    you("undo", run)
    assert you.read("later.txt") is None


@slow
def test_undo_takes_back_each_runs_own_change_and_restores_an_ignored_file(you):
    write_files(you.repo, {"mine.txt": "mine\n"})
    you("undo", you.runs["in place"])
    assert (you.read("app.py"), you.read("local.cfg")) == (scratch.FILES["app.py"], "port = 1\n")
    you("undo", you.runs["applied"])
    you("undo", you.runs["undone"])  # a second undo restores
    assert {path.stem for path in you.repo.glob("*.txt")} == {"form", "mine", "regret", "scout"}


@slow
def test_a_failed_task_is_told_how_it_ended_and_keeps_its_work(you, model):
    server = model(lambda request: "Proved." if request.results else write("proof.txt"))
    you.resume("failed", ["hard.txt", "proof.txt"])
    first, _ = server.requests
    assert "Wrote hard." in first.text and "test -e proof.txt" in first.last


@slow
def test_a_killed_ultrawork_is_not_planned_again(you, model):
    reviews = {"@critic Review the finished": [APPROVE], "@sage": [APPROVE]}
    server = model(cast(reviews | {"@cadet Do u2.": [None, "Wrote u2."], "@captain": [None, "The report."]}))
    report = you.resume("ultrawork", ["u1.txt", "u2.txt"])
    assert report["answer"] == "The report." and "test -e u2.txt" in [check["run"] for check in report["checks"]]
    heard = {request.agent: request.text for request in server.requests}
    assert sorted(request.agent for request in server.requests) == ["cadet", "captain", "critic", "sage"]
    assert "A hidden requirement." in heard["critic"] and "The digest." in heard["captain"]


@slow
def test_a_loop_at_its_limit_goes_on_with_the_next_round(you, model):
    server = model(cast({"This is round 3": [write("round3.txt"), "Note 3."]}))
    you.resume("loop", ["round1.txt", "round2.txt", "round3.txt"])
    first, _ = server.requests
    assert "Count to three." in first.prompt and "Note 2." in first.prompt


@slow
def test_a_background_job_is_taken_up_and_its_lead_is_told(you, model):
    server = model(cast({"@cadet": [None, "Wrote job."], "@captain": [None, None, "The job is done."]}))
    assert you.resume("background", ["job.txt"])["answer"] == "The job is done."
    assert asked(server) == [("cadet", "Do job", 1), ("captain", "Start a job", 2)]
    assert "Wrote job." in server.requests[1].last


@slow
def test_a_killed_lead_keeps_its_edit_its_attachment_and_the_description(you, model):
    def look(request):
        copy = next(line for line in request.prompt.splitlines() if line.endswith(".png"))
        return call("read", path=copy)

    server = model(cast({"@captain": [None, look, "Built."]}), models={"local/m": {"vision": True}})
    you.resume("attachment", ["form.txt"])
    first, second = server.requests
    assert (first.text.count("A login form."), first.images, second.images) == (1, [], ["image/png"])


@slow
def test_a_waiting_question_is_answered(you, model):
    server = model(cast({"Add a server.": [None, "Noted."]}))
    run = you.runs["question"]
    (question,) = you.released["json"][f"status {run}"]["questions"]
    you("answer", question["id"], "Port 8123")
    assert you("resume", run).out == "Noted.\n"
    (request,) = server.requests
    assert "Port 8123" in request.results[0]


@slow
@pytest.mark.parametrize(("wire", "name"), [("anthropic", "claude"), ("openai-compatible", "local")])
def test_a_conversation_goes_on_with_all_that_was_said(you, model, wire, name):
    server = model(lambda request: "Still nobody.", wire, name)
    report = you("run", "--continue", "And now?", "--json").json
    assert (report["answer"], report["session"]) == ("Still nobody.", you.released["json"]["sessions"][0]["id"])
    (request,) = server.requests
    said = ["What does the app do?", "Let me look.", "def greet", "It greets by name.", "Who calls it?", "Nobody calls"]
    places = [request.text.index(words) for words in [*said, "And now?"]]
    assert places == sorted(places)
    calls = [made for message in request.messages for made in message.calls]
    assert [made.name for made in calls] == ["read", "remember", "todo"] and calls[0] == call("read", path="app.py")
    assert all(request.raw.count(made.id.encode()) == 2 for made in calls), "Each call has its result"
    if wire == "anthropic":
        thinking = {"type": "thinking", "thinking": "The answer is in app.py.", "signature": "scripted"}
        assert request.body["messages"][1]["content"][0] == thinking


@slow
def test_trust_holds_until_a_file_changes_and_memories_reach_the_model(you, model):
    server = model(lambda request: "Hello.")
    you("run", "/hello the invoices, rounded, and the changelogs, in the imperative")
    prompt = server.requests[0].prompt
    assert prompt.startswith("Greet the invoices") and "half to even" in prompt and "Changelogs are written" in prompt
    write_files(you.repo, {".crew/commands/hello.md": "Insult $ARGUMENTS.\n"})
    refusal = you("run", "/hello again", code=2).err
    assert "hello.md" in refusal and "config.yaml" not in refusal and "pair.json" not in refusal


@slow
def test_a_plan_that_an_agent_saved_can_be_run_again(you, model):
    model(cast({"Do scout.": [write("map.txt"), "Mapped."]}))
    assert you("team", "run", "scouts", "--json").json["files"] == ["map.txt"]


@slow
def test_gc_frees_what_was_applied_and_keeps_what_was_not(you, model):
    you("gc", "--days", 0, "--yes")
    left = {report["run"] for report in you("status", "--json").json}
    unfinished = ("unapplied", "plan", "failed", "ultrawork", "loop", "background", "question")
    assert left >= {you.runs[name] for name in unfinished}
    branches = git(you.repo, "branch", "--list", "crew/*").split()
    assert set(branches) == {f"crew/{you.runs[name]}" for name in ("unapplied", "loop")}
    model(cast({"Do b.": [None, "Wrote b."], "Do c.": [write("c.txt"), "Wrote c."]}))
    you.resume("plan", ["README.md", "a.txt", "c.txt", "half.txt"])


@slow
def test_a_project_in_mid_build_is_finished_and_rolled_back(you, model):
    product = you.repo.with_name("product")

    def project(*args, code=0):
        return you("project", *args, "--json", cwd=product, code=code).json

    assert_kept(project("status"), you.released["project"], "project status")
    board = ["The ground is soft.", "Mind the gap."]

    def roof(request):
        """A new message reaches a step that is at work within a moment."""
        return (
            "Made." if board[1] in request.text or request.step > 5 else call("bash", command=f"sleep {request.step}")
        )

    server = model(small(None, **{"@backend Make roof.": roof}))
    report = project("action", "send-message", json.dumps({"text": board[1]}))
    assert (report["stage"], report["verified"], report["run"]) == ("done", True, you.runs["project"])
    assert [message["text"] for message in report["messages"]] == board
    *roofing, paint, _ = [request for request in server.requests if request.agent == "backend"]
    assert all("Make roof." in request.prompt and request.step for request in roofing) and "Make paint." in paint.prompt
    assert all(request.text.count(text) == 1 for request in (roofing[-1], paint) for text in board)
    assert [request.agent for request in server.requests if request.agent != "backend"] == ["qa", "qa", "cto"]
    assert {path.stem for path in product.glob("*.txt")} == {"one", "walls", "roof", "paint"}
    assert git(product, "tag").split() == ["crew/project/one", "crew/project/two"]

    project("action", "rollback-phase", '{"phase": "one"}', "--yes", code=3)
    assert not list(product.glob("*.txt"))


@slow
def test_snapshots_leave_the_users_repository_and_outlast_its_gc(you, model):
    git(you.repo, "update-ref", "refs/crew/run-of-another-worktree/main/base", "HEAD")
    you("diff", you.runs["plan"])
    assert git(you.repo, "rev-list", "--glob=refs/crew", "--not", "--branches") == ""
    assert git(you.repo, "for-each-ref", "refs/crew/run-of-another-worktree")
    git(you.repo, "gc", "-q", "--prune=now")
    model(cast({"Do b.": [None, "Wrote b."], "Do c.": [write("c.txt"), "Wrote c."]}))
    you.resume("plan", ["README.md", "a.txt", "c.txt", "half.txt"])
    you("apply", you.runs["unapplied"])
    you("undo", you.runs["in place"])
    assert (you.read("app.py"), you.read("later.txt")) == (scratch.FILES["app.py"], "later\n")
