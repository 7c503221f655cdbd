import pytest

from crew.config.definitions.commands import list_commands
from crew.config.load import load
from crew.demo.script import cast
from crew.errors import Refused
from crew.journal.request import Request
from crew.workflows.requests import from_text
from tests.support.plans import Hold, plan_file, writer
from tests.support.scratch import write_files

slow = pytest.mark.slow


def typed(repo, text):
    return from_text(load(repo), Request(""), text)


def add(home, name, text):
    write_files(home / ".config/crew/commands", {f"{name}.md": text})


def test_the_built_in_commands_choose_their_workflows(repo):
    commands, problems = list_commands(load(repo))
    names = {"init-deep", "refactor", "review", "handoff", "start-work", "loop", "ulw-loop", "stop"}
    assert names <= {command.name for command in commands} and not problems
    assert typed(repo, "/refactor the parser").prompt.startswith("Refactor: the parser\n")
    assert typed(repo, "/refactor ulw the parser").workflow == "ultrawork"
    review = typed(repo, "/REVIEW ultrawork")
    assert (review.workflow, review.params["read_only"]) == ("lead", True)
    loop = typed(repo, "/ulw-loop --max-iterations 4 Fix it --until \"pytest -k 'a b'\"")
    assert (loop.workflow, loop.prompt) == ("loop", "ultrawork Fix it")
    assert (loop.params["until"], loop.params["rounds"]) == ("pytest -k 'a b'", 4)
    assert typed(repo, "/src/app.py is broken").prompt == "/src/app.py is broken"


@pytest.mark.parametrize(
    ("template", "arguments", "prompt"),
    [
        ("Fix $ARGUMENTS now", "it's $1 `id`", "Fix it's $1 `id` now"),
        ("Move $1 to $2", '"a b" c', "Move a b to c"),
        ("Move $1", r"src\new.py", r"Move src\new.py"),
        ("Move $1", "a b", "Move a\n\na b"),
        ("Spend $5.00, $10 or $$1", "", "Spend $5.00, $10 or $1"),
        ("\ufeff---\r\nallowed-tools: Bash\r\nargument-hint: [file]\r\n---\r\nRead\r\n$1\r\n", "a", "Read\na"),
    ],
)
def test_a_users_template_is_filled_in(repo, home, template, arguments, prompt):
    add(home, "mine", template)
    assert typed(repo, f"/mine {arguments}").prompt == prompt


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("/reveiw", "Did you mean 'review'?"),
        ("/refactor", "needs arguments"),
        ("/loop --until true", "needs arguments"),
        ("/loop Go --until", "--until needs a command"),
        ("/loop Go --until pytest -q", "in quotes"),
        ("/loop Go --until 'pytest -q", "in quotes"),
        ("/loop Go --max-iterations many", "whole number"),
        ("/handoff", "no conversation"),
        ("/start-work", "no saved plan"),
        ("/broken", "broken.md:2"),
    ],
)
def test_a_bad_call_is_refused_with_the_remedy(repo, home, text, said):
    add(home, "broken", "---\nwirtes: false\n---\nHello")
    with pytest.raises(Refused) as refused:
        typed(repo, text)
    assert said in str(refused.value)


@slow
def test_a_projects_command_needs_trust_and_replaces_the_built_in_one(crew, repo, model):
    model(lambda request: f"{request.agent}: {request.prompt}")
    write_files(repo, {".crew/commands/review.md": "---\nagent: sage\n---\nWeigh $1."})
    assert "crew trust" in crew("run", "/review this").err
    crew("trust", "--yes")
    assert crew("run", "/review this").out == "sage: Weigh this.\n"
    assert {c["name"]: c["source"] for c in crew("commands", "--json").json}["review"] == "project"


@slow
def test_handoff_sums_up_the_latest_conversation(crew, model):
    model(lambda request: f"You began with: {request.prompt}")
    crew("run", "apples")
    assert crew("run", "/handoff").out == "You began with: apples\n"


@slow
def test_start_work_runs_the_saved_plan_and_stop_ends_it_resumably(crew, repo, model):
    hold = Hold("Wrote a.")
    model(cast({"": [writer, hold]}))
    crew("team", "create", plan_file(repo, "a"))
    assert "nothing to stop" in crew("run", "/stop").err
    process = crew.start("run", "/start-work", "--allow-shell")
    hold.wait()
    assert crew("run", "/stop").code == 0 and crew.finish(process).code == 3
    hold.release()
    assert crew("resume", "--json").json["files"] == ["a.txt"]
