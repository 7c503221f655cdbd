"""Plans on real workers, through a real Temporal server."""

import json

import pytest

from crew.demo.script import Reply, call, cast
from crew.journal.store import Control, Journal
from tests.support import project, scratch
from tests.support.cluster import sender
from tests.support.plans import Hold, events, plan_file, statuses, task_of, together, write, writer
from tests.support.providers import hosted

pytestmark = pytest.mark.needs("temporal")
slow = pytest.mark.slow


def test_a_plan_runs_on_a_worker_with_its_keys_and_leaves_nothing_behind(crew, repo, model, fleet):
    large = "a line of a large file\n" * 5000
    server = model(
        cast(
            {
                "Do a.": [[call("read", path="draft.txt"), write("a.txt", large)], lambda r: f"Saw {r.results[0]}"],
                "Do b.": [call("bash", command="echo $HOME > home.txt"), "Too soon.", write("b.txt"), "Did b."],
            }
        )
    )
    scratch.write_files(repo, {"draft.txt": "not committed\n", ".env": "TOKEN=stays-on-this-machine\n"})
    fleet.start(server, "w1")
    second = {"id": "b", "depends_on": ["a"], "verify": "test -f a.txt -a -f b.txt -a -f home.txt"}
    plan = plan_file(repo, "a", second, checks=["test -f draft.txt"])

    result = crew("team", "run", plan, "--json", env={scratch.KEY_VARIABLE: None})

    report = result.json
    assert (result.code, report["verified"], report["applied"]) == (0, True, True), result
    assert [task["attempts"] for task in report["tasks"]] == [1, 2]
    assert "not committed" in report["tasks"][0]["result"]
    assert (repo / "a.txt").read_text() == large
    assert (repo / "home.txt").read_text() == f"{fleet.folder / 'w1'}\n"
    assert [sender(request) for request in server.requests] == ["w1"] * 6
    assert len(events(repo, "spent")) == 6
    assert "final checks: finished" in fleet.log("w1") or "merge checks: finished" in fleet.log("w1")
    assert not fleet.refs()
    stored = scratch.git(fleet.remote, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
    assert scratch.git(repo, "hash-object", "draft.txt") in stored
    assert scratch.git(repo, "hash-object", ".env") not in stored
    histories = scratch.wait_for(lambda: found if len(found := fleet.history(report["run"])) >= 4 else None)
    for history in histories:
        assert len(history) < 10_000
        assert not any(text.encode() in history for text in (scratch.KEY, "Do a.", "large file", "draft.txt"))


@slow
def test_conflicts_delegates_memory_skills_and_attachments_work_as_they_do_locally(crew, repo, model, fleet, tmp_path):
    both = together(2, lambda request: write("same.txt", f"{task_of(request)}\n"))
    clash = [both, "Wrote it.", call("read", path="same.txt"), write("same.txt", "both\n"), "Resolved."]

    def attached(request):
        return call("read", path=request.prompt.split("<attached_files>")[1].split()[0])

    def skills_file(request):
        return call("read", path=request.last.rpartition(" are in ")[2].removesuffix(".") + "/notes.txt")

    boss = [
        [
            call("delegate", prompt="Write the part."),
            call("remember", text="Releases are cut from the trunk branch <private>by-Kim-4471</private>"),
            call("recall", query="linter"),
        ],
        call("skill", name="house"),
        skills_file,
        lambda request: request.text,
    ]
    parts = {"Do left.": clash, "Do right.": clash, "Do boss.": boss, "Write the part.": [write("part.txt"), "Done."]}
    plan = {"tasks": [{"id": "brief", "prompt": "Do brief."}]}
    parts |= {"@strategist": call("submit_plan", **plan), "@critic": call("submit_review", approved=True)}
    parts |= {"@cadet Do brief.": [attached, lambda r: write("brief.txt", r.last), "Copied."], "": "Nothing to add."}
    server = model(cast(parts))
    skill = "---\ndescription: House style\n---\nSee notes.txt.\n"
    scratch.commit(repo, {".claude/skills/house/SKILL.md": skill, ".claude/skills/house/notes.txt": "Use tabs.\n"})
    assert crew("memory", "add", "The linter is called tidy").code == 0
    fleet.start(server, "w1")

    result = crew("team", "run", plan_file(repo, "left", "right", {"id": "boss", "agent": "craftsman"}), "--json")

    assert statuses(result.json) == dict.fromkeys(["left", "right", "boss", "boss+cadet"], "done"), result
    assert (repo / "same.txt").read_text() == "both\n"
    assert (repo / "part.txt").exists()
    assert any("<<<<<<<" in request.last for request in server.requests)
    assert "Use tabs." in result.json["tasks"][2]["result"]
    assert "The linter is called tidy" in result.json["tasks"][2]["result"]
    remembered = crew("memory", "list").out
    assert "trunk" in remembered
    assert "Kim" not in remembered
    assert {sender(request) for request in server.requests} == {"w1"}

    (tmp_path / "spec.txt").write_text("The attached words\n")
    result = crew("run", "ultrawork: copy the brief", "--attach", tmp_path / "spec.txt", "--json")

    assert result.code == 0, result
    assert "The attached words" in (repo / "brief.txt").read_text()
    assert {(r.agent == "cadet", sender(r)) for r in server.requests if r.agent in ("cadet", "critic")} == {
        (True, "w1"),
        (False, ""),
    }


@slow
def test_a_remote_agent_is_seen_live_takes_a_note_and_stops_with_its_work_kept(crew, repo, model, fleet):
    first, second = Hold(call("read", path="a.txt")), Hold("Done.")
    server = model(cast({"": [Reply("Writing now.", [write("a.txt")]), first, second]}))
    fleet.start(server, "w1")
    running = crew.start("team", "run", plan_file(repo, "a"), "--json")
    first.wait()
    scratch.wait_for(lambda: events(repo, "tool_returned"))
    assert "Writing now." in crew("logs").out

    assert crew("send", "a", "Mind the gap").code == 0
    scratch.wait_for(lambda: "Mind the gap" in fleet.entries())
    assert Journal(repo).state(Journal(repo).find()).tasks["a"].notes == ["Mind the gap"]
    first.release()
    second.wait()
    assert "Mind the gap" in server.requests[-1].last
    scratch.wait_for(lambda: events(repo, "notes_read"))

    assert crew("stop").code == 0
    assert crew.finish(running).code == 3
    scratch.wait_for(lambda: "a: given up" in fleet.log("w1"))
    assert not fleet.refs()
    assert not (repo / "a.txt").exists()

    second.release()
    result = crew("resume", "--json")
    assert result.code == 0, result
    assert (repo / "a.txt").exists()
    assert [request.step for request in server.requests] == [0, 1, 2, 2]
    assert server.requests[-1].text.count("Mind the gap") == 1


@slow
def test_the_budget_and_questions_reach_across(crew, repo, model, fleet, configure):
    def script(request):
        calls = [write(f"{request.step}.txt")] if request.step < 5 else [call("bash", command="touch asked.txt")]
        return Reply("Done.", calls if request.step < 6 else [], input_tokens=900, output_tokens=100)

    server = model(script)
    fleet.start(server, "w1", permissions={"shell": "ask"})
    configure(permissions={"shell": "allow"})
    plan = plan_file(repo, "a")

    result = crew("team", "run", plan, "--budget", 5, "--json")
    assert "On worker w1: --budget cannot hold" in result.json["tasks"][0]["error"], result
    assert not server.requests

    result = crew("team", "run", plan, "--max-tokens", 2500, "--json")
    assert (result.code, len(server.requests)) == (3, 3), result
    assert "2,500 tokens is used up (3,000 spent)" in result.json["reason"]

    result = crew("resume", "--max-tokens", 100_000, "--json")
    assert result.json["status"] == "waiting", result
    (question,) = result.json["questions"]
    assert "touch asked.txt" in question["text"]

    assert crew("answer", question["id"], "yes").code == 0
    result = crew("resume", "--json")
    assert result.code == 0, result
    assert result.json["files"] == [*(f"{step}.txt" for step in range(5)), "asked.txt"]
    assert (len(server.requests), result.json["usage"]["output_tokens"]) == (7, 700)


@slow
@pytest.mark.needs("npm")
def test_a_worker_installs_the_projects_dependencies_and_runs_its_setup(crew, repo, model, fleet, configure):
    manifest = {"name": "app", "version": "1.0.0", "dependencies": {"helper": "file:./vendor/helper"}}
    helper = {"vendor/helper/package.json": '{"name": "helper", "version": "1.0.0"}', "vendor/helper/index.js": ""}
    scratch.commit(repo, {"package.json": json.dumps(manifest), ".gitignore": "node_modules/\n*.made\n", **helper})
    fleet.start(model(writer), "w1")
    configure(workspace={"setup": ["touch it.made"], "copy": [".env"]})

    check = "test -f it.made && node -e 'require(\"helper\")'"
    result = crew("team", "run", plan_file(repo, "a"), "--check", check, "--json")

    assert (result.code, result.json["verified"], result.json["files"]) == (0, True, ["a.txt"]), result
    assert "Workers do not get the files of `workspace.copy`: .env." in result.json["warnings"]


@slow
@pytest.mark.needs("claude")
def test_a_provider_cli_on_a_worker_reaches_the_coordinators_memory(crew, repo, model, fleet):
    server = model(hosted(cast({"": [[write("a.txt"), call("recall", query="linter")], lambda r: r.last]})))
    assert crew("memory", "add", "The linter is called tidy").code == 0
    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": scratch.KEY, "NO_PROXY": "127.0.0.1"}
    env |= {"HTTPS_PROXY": server.url, "HTTP_PROXY": server.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1}
    fleet.start(server, "w1", env=env)

    result = crew("team", "run", plan_file(repo, "a"), "--model", "claude/sonnet", "--json")

    assert (result.code, result.json["files"]) == (0, ["a.txt"]), result
    assert "The linter is called tidy" in result.json["tasks"][0]["result"]


@slow
def test_a_remote_task_and_a_remote_delegate_can_each_be_cancelled_alone(crew, repo, model, fleet, configure):
    task, delegate = Hold("Too late."), Hold("Too late.")
    boss = [call("background", prompt="Look around."), "Waiting.", lambda request: request.last]
    server = model(cast({"Do a.": task, "Do boss.": boss, "Look around.": delegate}))
    fleet.start(server, "w1")
    configure(agents={"craftsman": {"tools": ["read", "write", "background"]}})
    running = crew.start("team", "run", plan_file(repo, "a", {"id": "boss", "agent": "craftsman"}), "--json")
    task.wait()
    delegate.wait()
    scratch.wait_for(lambda: "boss+cadet" in [event.task for event in events(repo, "task_moved")])

    journal = Journal(repo)
    for name in ("a", "boss+cadet"):
        journal.send(journal.find(), Control("cancel", name))
    result = crew.finish(running)

    task.release()
    delegate.release()
    assert statuses(result.json) == {"a": "failed", "boss": "done", "boss+cadet": "failed"}, result
    assert "Cancelled." in result.json["tasks"][1]["result"]
    assert not fleet.refs()


@slow
def test_a_message_that_is_posted_on_a_worker_reaches_the_board(crew, repo, model, fleet):
    step = [call("post_message", to="all", text="The port is 81."), write("one.txt"), "Made."]
    script = project.small(project.plan(project.phase("one")), **{"Make one.": step})
    fleet.start(model(script, project=project.UNATTENDED), "w1")
    report = project.Customer(crew, repo).run("start", "--brief", "Files.", code=0)
    assert [message["text"] for message in report["messages"]] == ["The port is 81."] and "one: finished" in fleet.log(
        "w1"
    )
