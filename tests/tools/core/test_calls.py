import json
import re
import subprocess
import sys

import pytest

from crew.config.definitions.agents import Agent
from crew.config.load import Config
from crew.config.settings import Settings
from crew.errors import Refused, Stop
from crew.journal.events import TodosSet, ToolCalled, ToolReturned
from crew.tools import registry
from crew.tools.core.base import LazyToolset, Tool, ToolError, ToolsetSource, tool
from crew.tools.core.calls import batches, call_tool, repeatable
from tests.support.context import seated


@tool("none")
async def delegate(context, prompt: str):
    """Hands over."""
    if prompt == "stop":
        raise Stop("At the limit")
    return "".join(f"{prompt} {n}\n" for n in range(40_000)) if prompt == "much" else str(1 / len(prompt))


@tool("writes", rare=True, repeatable=False, group="extras")
async def stamp(context, times: int = 1):
    """Stamps the page."""
    return f"{context.call} stamped {times}"


def raw(seat, name, args, **options):
    return seat.runner.run(call_tool(seat.context, seat.tools, "c1", name, args, **options))


@pytest.mark.parametrize(
    ("name", "args", "advice"),
    [
        ("wirte", {}, "Did you mean 'write'?"),
        ("write", '{"path": "app.py", "content": "cut of', "not a complete JSON object"),
        ("write", "[1]", "not a complete JSON object"),
        ("write", "[" * 100_000, "not a complete JSON object"),
        ("write", {"place": "app.py", "content": ""}, "path: Field required"),
        ("write", {"path": "app.py", "content": None}, "content: Field required"),
        ("write", {"path": "app.py", "content": "", "append": True}, "append: Extra"),
        ("write", {"path": "app.py/x", "content": ""}, "app.py"),
    ],
    ids=range(8),
)
def test_a_bad_call_is_an_error_that_says_how_to_correct_it(seat, repo, name, args, advice):
    result = raw(seat, name, args)
    assert result.error and advice in result.text
    assert "greet" in (repo / "app.py").read_text()
    assert [type(event) for event in seat.events] == [ToolCalled, ToolReturned]


def test_only_stop_is_raised(repo):
    with seated(repo, handed=[delegate]) as seat:
        assert "ZeroDivisionError" in seat("delegate", prompt="").text
        with pytest.raises(Stop):
            seat("delegate", prompt="stop")


def test_long_output_keeps_its_ends_and_can_be_read_whole(repo):
    with seated(repo, handed=[delegate]) as seat:
        assert len(seat("delegate", prompt="much").text) <= 150_000
        text = raw(seat, "delegate", {"prompt": "much"}, max_tokens=500).text
        assert len(text) <= 1500 and text.startswith("much 0\n") and "much 39999" in text
        saved = re.search(r"is in (\S+):", text)[1]
        assert seat("read", path=saved, offset=20_001, limit=1).text.startswith("20001\tmuch 20000")
        assert seat("grep", pattern="much 12345", path=saved).text == f"{saved}:12346:much 12345"
        assert seat("write", path=saved, content="").error


def test_calls_run_together_only_where_they_cannot_disturb_each_other(repo):
    with seated(repo, handed=[delegate, stamp]) as seat:
        names = ["read", "delegate", "delegate", "edit", "edit", "grep", "todo", "ask", "glob"]
        calls = [(name, "{}") for name in names] + [("tools", {"name": "stamp", "args": {}})]
        assert batches(seat.tools, calls) == [[0, 1, 2], [3], [4], [5, 6], [7], [8], [9]]
        assert [call[0] for call in calls if not repeatable(seat.tools, *call)] == ["edit", "edit", "tools"]


def test_an_agent_gets_what_it_names_less_what_is_disabled_or_forbidden(repo):
    named = ["write", "Read", "grep", "delegate", "extras"]
    with seated(repo, tools=named, handed=[delegate, stamp], settings={"disabled_tools": ["grep"]}) as seat:
        assert [each.name for each in seat.tools] == ["delegate", "read", "write", "tools"]
    with seated(repo, tools=named, handed=[stamp], writes=False) as seat:
        assert [each.name for each in seat.tools] == ["grep", "read"]
        assert seat("write", path="x", content="").error and seat("stamp").error


def test_unknown_tool_names_are_refused(repo):
    agent = Agent(name="helper", prompt="p", tools=["reed", "delegate"])
    with pytest.raises(Refused, match=r"(?s)disabled_tools.* 'grpe'.*helper.* 'reed'.*'read'") as refusal:
        registry.check_names(Config(repo, Settings(disabled_tools=["grpe"]), {"helper": agent}), ["delegate"])
    assert "delegate" not in str(refusal.value)


def test_a_rare_tool_costs_only_its_name_and_is_called_like_any_other(repo):
    with seated(repo, tools=["stamp"], handed=[stamp]) as seat:
        (gateway,) = seat.tools
        assert "stamp" in gateway.description and "Stamps" not in gateway.description
        assert '"times"' in seat("tools", name="stamp").text
        for args in ({"args": {"times": 2}}, {"args": '{"times": 2}'}, {"times": 2}):
            assert raw(seat, "tools", {"name": "stamp", **args}).text == "c1 stamped 2"
        assert (seat.events[-2].tool, seat.events[-2].args) == ("stamp", {"times": 2})
        assert "Stamps the page" in seat("tools", name="stamp", args={"times": "many"}).text


def test_a_shelf_is_loaded_only_when_used_and_obeys_permissions(repo, monkeypatch):
    loads = []

    async def echo(context, **args):
        return json.dumps(args)

    async def load(context):
        loads.append(1)
        return [stamp, *(Tool(f"t{n}", "Echoes.", echo, raw_schema={"type": "object"}) for n in range(200))]

    async def dead(context):
        raise ToolError("The server is down.")

    source = ToolsetSource(
        "far", lambda context: [LazyToolset("big", load), LazyToolset("dead", dead), LazyToolset("other", load)]
    )
    monkeypatch.setattr(registry, "builtin", lambda: (source,))
    with seated(repo, tools=["far:big", "far:dead"], writes=False, settings={"disabled_tools": ["big.t1"]}) as seat:
        assert len(seat.tools[0].description) < 200 and not loads
        listing = seat("tools", name="big").text
        assert "big.t199: Echoes." in listing and "stamp" not in listing and "big.t1:" not in listing
        assert seat("tools", name="big.t7", args={"a": None}).text == '{"a": null}'
        assert all(seat("tools", name=name, args={}).error for name in ("big.stamp", "big.t1", "other.t7", "big"))
        assert seat("tools", name="dead").text == "The server is down."


def test_schemas_are_plain_and_a_searchers_tools_are_small(repo):
    for each in registry.builtin():
        if isinstance(each, Tool):
            assert each.description and each.schema["type"] == "object"
            assert not re.search(r'"(\$ref|\$defs|anyOf|const)"|null|"title": "', json.dumps(each.schema)), each.name
    with seated(repo, tools=["read", "grep", "glob", "code"]) as seat:
        assert len(json.dumps([(each.name, each.description, each.schema) for each in seat.tools])) < 1800


def test_listing_the_tools_imports_nothing_heavy():
    script = "import sys, crew.tools.registry as r; r.builtin(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pygls", "lsprotocol", "mcp", "httpx2", "pydantic_ai", "markdownify"} & set(loaded)


def test_todo_and_ask(seat):
    assert seat("todo", items='[{"text": "a", "status": "done"}, {"text": "b"}]').text == "1 of 2 done."
    (event,) = [event for event in seat.events if isinstance(event, TodosSet)]
    assert event.items == [{"text": "a", "status": "done"}, {"text": "b", "status": "pending"}]
    seat.answers.append("Postgres")
    assert seat("ask", question="Which?", options=["SQLite", "Postgres"]).text == "Postgres"
    assert "assumption" in seat("ask", question="And?").text


def test_only_a_valid_submission_ends_the_turn(seat):
    task = {"id": "a", "prompt": "Do it"}
    bad = seat("submit_plan", tasks=[task | {"depends_on": ["ghost"]}])
    assert bad.error and "ghost" in bad.text and bad.submitted is None
    plan = seat("submit_plan", tasks=[task], checks="pytest -q").submitted
    assert plan["tasks"][0]["id"] == "a" and plan["checks"] == [{"run": "pytest -q"}]
    assert seat("submit_review", approved=False).submitted is None
    assert seat("submit_review", approved=False, findings="No test").submitted["findings"] == ["No test"]
    assert seat("submit_review", approved=True).submitted == {"approved": True, "findings": []}


def test_arguments_in_a_loosely_right_shape_mean_what_they_say(repo):
    with seated(repo, tools=["todo", "submit_plan", "submit_review"]) as seat:
        items = ["one", {"content": "two", "status": "in_progress", "id": 2}, {"text": 3, "status": "Completed"}]
        assert seat("todo", items=items).text == "1 of 3 done."
        todos = next(event.items for event in seat.events if isinstance(event, TodosSet))
        assert [tuple(item.values()) for item in todos] == [("one", "pending"), ("two", "doing"), ("3", "done")]
        review = seat("submit_review", approved="false", findings={"file": "a.py", "problem": "No docs."}).submitted
        assert not review["approved"] and "No docs." in review["findings"][0]
        seat.context.config.agents["cadet"] = Agent(name="cadet", prompt="p")
        task = {"id": 1, "prompt": "Do it.", "agent": "", "category": "", "verify": None, "depends_on": "[]"}
        plan = seat("submit_plan", tasks=[json.dumps(task)], checks="true").submitted
        assert plan == {"tasks": [{"id": "1", "prompt": "Do it."}], "checks": [{"run": "true"}]}
