import pytest

from crew.demo.script import Reply, call, cast
from tests.support.plans import plan_file, statuses, together, write, writer
from tests.support.scratch import git, write_files

slow = pytest.mark.slow
SURVEY = [
    {"id": "api", "agent": "explore", "prompt": "Find the API."},
    {"id": "docs", "agent": "explore", "prompt": "Find the docs."},
    {"id": "summary", "agent": "general", "prompt": "Sum up.", "depends_on": ["api", "docs"]},
]


def surveyors():
    both = together(2, lambda request: "In app.py." if "API" in request.prompt else "In README.md.")
    return {
        "@lookout": both,
        "@cadet Sum up.": lambda r: f"Got both: {'In app.py.' in r.prompt and 'In README.md.' in r.prompt}",
    }


def last(request):
    return request.last


def test_a_saved_plan_runs_as_written_and_the_summary_gets_both_results(crew, repo, model):
    model(cast(surveyors()))
    assert crew("team", "create", plan_file(repo, *SURVEY, plan_id="Survey")).code == 0
    report = crew("team", "run", "survey", "--json", "--allow-shell").json
    assert (report["status"], report["answer"]) == ("done", "Got both: True")
    status = crew("team", "status", "SURVEY", "--json").json
    assert (status["run"], statuses(status)) == (report["run"], dict.fromkeys(["api", "docs", "summary"], "done"))


@slow
def test_saved_plans_are_listed_drawn_and_not_replaced_unasked(crew, repo):
    file = plan_file(repo, *SURVEY, checks=["pytest -q"])
    crew("team", "create", file, "--id", "survey")
    crew("team", "create", file, "--user")
    assert crew("team", "create", file, "--id", "survey").code == 0
    assert "╰▸●  summary  cadet    after api, docs  Sum up." in crew("team", "show", "survey").out
    assert "t1 --> t3\n    t2 --> t3" in crew("team", "show", file, "--mermaid").out
    assert "never run" in crew("team", "status", "survey").out
    assert "--yes" in crew("team", "create", plan_file(repo, "other"), "--id", "survey").err
    write_files(repo, {".crew/teams/broken.yaml": "tasks: [{id: a}]"})
    listed = [(team["plan_id"], team["source"], team["tasks"]) for team in crew("team", "list", "--json").json]
    assert listed == [("broken", "project", 0), ("plan", "user", 3), ("survey", "project", 3)]
    assert "crew trust" in crew("team", "run", "survey").err
    assert "Did you mean 'survey'?" in crew("team", "run", "servey", "--trust").err
    assert crew("team", "create", file, "--id", "../up").code == crew("team", "status", "none").code == 2


@slow
def test_an_agent_defines_and_runs_a_plan_without_touching_the_tree(crew, repo, model):
    cycle = call("team_create", plan_id="survey", tasks=[SURVEY[2] | {"depends_on": ["summary"]}])
    both = [call("team_create", plan_id="survey", tasks=SURVEY), call("team_run", plan_id="survey")]
    server = model(cast({"@captain": [cycle, both, call("team_status"), last], **surveyors()}), max_parallel=2)
    assert "survey: done, 3/3 tasks done" in crew("run", "Survey it.", "--allow-shell").out
    told = [request.last for request in server.requests if request.agent == "captain"]
    assert "cycle" in told[1] and "Got both: True" in told[2]
    assert git(repo, "status", "--short") == ""
    assert crew("team", "status", "--json").json[0]["status"] == "done"
    assert crew("team", "run", "survey", "--allow-shell").out == "Got both: True\n"


@slow
@pytest.mark.parametrize("check", ["test -e b.txt", "test -e never"])
def test_an_agents_plan_reaches_its_files_only_if_it_passes(crew, repo, model, check):
    tasks = [{"id": "a", "prompt": "Do a."}, {"id": "b", "prompt": "Do b.", "depends_on": "a"}]
    lead = [call("team_create", plan_id="ab", tasks=tasks, checks=[check]), call("team_run", plan_id="ab"), last]
    model(cast({"@captain": lead, "@cadet": writer, "@craftsman": "I cannot."}), max_parallel=1, max_attempts=1)
    report = crew("run", "Build.", "--json", "--allow-shell").json
    if "never" in check:
        assert "ab: failed" in report["answer"] and git(repo, "status", "--short") == ""
    else:
        assert report["files"] == ["a.txt", "b.txt"] and (repo / "b.txt").exists()
        assert crew("undo", "--yes").code == 0 and git(repo, "status", "--short") == ""


@slow
def test_a_read_only_agent_gains_no_rights_through_a_plan(crew, repo, model):
    def plan(**fields):
        tasks = [{"id": "a", "prompt": "Do a.", **fields}]
        return [call("team_create", plan_id="p", tasks=tasks), call("team_run", plan_id="p")]

    crew("team", "create", plan_file(repo, "mine"), "--user")
    over = call("team_create", plan_id="plan", tasks=[{"id": "a", "prompt": "x"}])
    lead = [plan(verify=f"touch {repo}/x"), plan(writes=True), plan(), over, "Done."]
    server = model(cast({"@captain": lead, "@cadet": writer}))
    assert crew("run", "/review", "--allow-shell").code == 0
    told = [request.last for request in server.requests if request.agent == "captain"]
    assert "You work read-only" in told[1] and "You work read-only" in told[2] and "changed nothing" in told[3]
    assert "The user has a saved plan" in told[4]
    assert git(repo, "status", "--short") == ""


@slow
def test_relay_runs_a_saved_plan_with_its_callers_rights(crew, repo, model):
    crew("team", "create", plan_file(repo, {"id": "a", "writes": True}), "--user")
    parts = {"@captain": [call("delegate", agent="relay", prompt="Run it."), last], "@cadet": writer}
    model(cast(parts | {"@relay": [call("team_run", plan_id="plan"), last]}))
    assert "You work read-only" in crew("run", "/review", "--allow-shell").out and not (repo / "a.txt").exists()
    assert crew("run", "Run the plan.", "--allow-shell", "--json").json["files"] == ["a.txt"]


@slow
def test_an_agents_plan_resumes_after_the_budget_stops_it(crew, repo, model):
    tasks = [{"id": "a", "prompt": "Do a."}, {"id": "b", "prompt": "Do b.", "depends_on": ["a"]}]
    lead = [call("team_create", plan_id="ab", tasks=tasks), call("team_run", plan_id="ab"), "Built."]
    costly = [write("a.txt"), Reply("Wrote a.", input_tokens=900_000)]
    server = model(cast({"@captain": lead, "Do a.": costly, "Do b.": writer}))
    assert crew("run", "Build.", "--allow-shell", "--max-tokens", 500_000).code == 3
    assert crew("team", "status", "ab", "--json").json["status"] == "stopped"
    assert crew("resume", "--max-tokens", 5_000_000, "--json").json["files"] == ["a.txt", "b.txt"]
    assert len(server.requests) == 7
