import json

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.config.definitions.graph import remaining_path
from crew.config.definitions.plans import Task, dump_plan, load_plan, parse_plan
from crew.config.load import load
from crew.errors import Refused


@pytest.fixture
def config(root):
    return load(root)


@pytest.fixture
def read(root, config):
    def read(text):
        (root / "plan.yaml").write_text(text)
        return load_plan(root / "plan.yaml", config)

    return read


def test_a_plan_comes_back_with_canonical_names(read, root):
    plan = read(f"""
checks: pytest -q
tasks:
  - {{id: Survey, agent: EXPLORE, prompt: Look}}
  - id: api
    prompt: Build  # a comment
    depends-on: survey, Survey
    files: [./a.py, '{root}/a.py', 'b\\c.py']
    writes: yes
    verify: ""
""")
    survey, api = plan.tasks
    assert (survey.agent, api.agent, api.depends_on) == ("lookout", "cadet", ["Survey"])
    assert (api.files, api.writes, api.verify, plan.checks[0].run) == (["a.py", "b/c.py"], True, None, "pytest -q")


@pytest.mark.parametrize("name", ["1", "no", "on", "true", "010", "1.10", "1.5", "1e3", "1_000", "2027-01-02", "étape"])
def test_an_id_is_the_text_that_was_written(read, name):
    plan = read(f"tasks: [{{id: {name}, prompt: {name}}}, {{id: b, prompt: x, depends_on: {name}}}]")
    assert (plan.tasks[0].id, plan.tasks[0].prompt, plan.tasks[1].depends_on) == (name, name, [name])


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("{id: API, prompt: x}", "The id 'API' is repeated"),
        ("{id: b, prompt: x, depends_on: apy}", "depends on 'apy', which is not in the plan. Did you mean 'api'?"),
        ("{id: b, prompt: x, depends_on: b}", "cycle: b -> b"),
        ("{id: b, prompt: x, agent: cadett}", "Did you mean 'cadet'?"),
        ("{id: b, prompt: x, agent: sage, writes: true}", "sage is read-only"),
        ("{id: b, prompt: x, category: deeep}", "Did you mean 'deep'?"),
        ("{id: b, prompt: x, model: x/y}", "There is no provider 'x'"),
        ("{id: b, prompt: x, verify: true}", "Write the command to run"),
        ("{id: b, prompt: x, files: ../x}", "outside the project"),
        ("{id: b, prompt: x, depends: api}", "Did you mean 'depends_on'?"),
        ("{id: ../b, prompt: x}", "cannot be a name"),
        ("{id: b}", "'prompt' is missing"),
        ("prompt: Répare issue #12\n    id: b", "Put the prompt in quotes"),
        ("Just do it", "Write a map"),
    ],
)
def test_a_bad_task_is_refused_with_its_line(read, task, words):
    with pytest.raises(Refused, match=r"plan\.yaml:3: ") as error:
        read(f"tasks:\n  - {{id: api, prompt: é😀}}\n  - {task}\n")
    assert words in str(error.value)


def test_every_reason_is_given_at_once(config):
    needs = {"a": "c", "b": "a", "c": "b", "d": "e", "e": "d", "f": "gone"}
    with pytest.raises(Refused, match="3 problems") as error:
        parse_plan({"tasks": [{"id": a, "prompt": "x", "depends_on": b} for a, b in needs.items()]}, config)
    for words in ("a -> c -> b -> a", "d -> e -> d", "'gone'"):
        assert words in str(error.value)


def test_json_as_programs_write_it(read):
    prompt = "😀 \\ud83d\\ude00 \u2028 a/b"
    assert read(json.dumps({"tasks": [{"id": 1, "prompt": prompt}]}, indent="\t")).tasks[0].prompt == prompt


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def test_whatever_a_model_sends_is_a_plan_or_a_refusal(config):
    tasks = st.dictionaries(st.sampled_from(list(Task.model_fields)), ANY_JSON, max_size=2)

    @given(ANY_JSON | tasks.map(lambda task: {"tasks": [{"id": "a", "prompt": "b"} | task]}))
    def check(data):
        try:
            plan = parse_plan(data, config)
        except Refused as error:
            assert str(error)
        else:
            assert parse_plan(plan.model_dump(mode="json"), config) == plan

    check()


def test_a_dumped_plan_reads_back_the_same(read, config):
    awkward = st.sampled_from(["no", "tRuE", "~", "a #1", " a\n  b\n\n", "a\r\nb", "\x85a", "\ufeffa", "a\x1b[0m"])

    @given((st.text(st.characters(codec="utf-8", min_codepoint=1)) | awkward).filter(str.strip))
    def check(text):
        data = {"checks": [text, {"run": "b", "when": "final"}], "tasks": [{"id": "010", "prompt": text}]}
        plan = parse_plan(data, config)
        assert read(dump_plan(plan)) == plan

    check()
    assert dump_plan(read("{checks: x, tasks: {id: a, prompt: b}}")) == "checks:\n- x\ntasks:\n- id: a\n  prompt: b\n"


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(lambda edge: edge[0] < edge[1]), max_size=20))
def test_remaining_path_is_the_longest_chain(edges):
    tasks = [Task(id=n, prompt="x", depends_on=[a for a, b in edges if b == n]) for n in range(10)]
    graph = nx.DiGraph(list(edges))
    graph.add_nodes_from(range(10))
    longest = {str(n): len(nx.dag_longest_path(graph.subgraph({n, *nx.descendants(graph, n)}))) for n in graph}
    assert remaining_path(tasks) == longest


def test_a_very_deep_chain(config):
    tasks = [{"id": n, "prompt": "x", "depends_on": [n - 1] if n else []} for n in range(3000)]
    assert remaining_path(parse_plan({"tasks": tasks}, config).tasks)["0"] == 3000
    tasks[0]["depends_on"] = [2999]
    with pytest.raises(Refused, match="cycle: 0 -> 2999"):
        parse_plan({"tasks": tasks}, config)
