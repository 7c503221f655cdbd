"""Whether the checks that passed mean anything."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.demo.script import call, cast
from crew.engine.verify.audit import compare
from tests.support.plans import events, plan_file, write
from tests.support.scratch import commit
from tests.support.trees import done

ONE, TWO = "def test_one():\n    assert f(1) == 1\n", "def test_two():\n    assert f(2) == 4\n"
BOTH = f"{ONE}\n\n{TWO}"
JS = "describe('f', () => {\n  it('adds', () => {\n    expect(f(1)).toBe(2)\n  })\n})\n"
GO = 'func TestAdd(t *testing.T) {\n\tif f(1) != 2 {\n\t\tt.Fatal("no")\n\t}\n}\n'
RUST = "fn f() {}\n#[test]\nfn adds() {\n    assert!(f());\n}\n"
TABLE = f"@pytest.mark.parametrize('n', [\n    1,\n    2,\n])\n{ONE}"
SCRIPT = '{"scripts": {"test": "jest"}}'


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        ("test_a.py", BOTH, ONE, "Deleted from test_a.py: test_two"),
        ("test_a.py", BOTH, "", "test_one, test_two"),
        ("test_a.py", BOTH, ONE + "".join(f"# {line}\n" for line in TWO.splitlines()), "test_two"),
        ("test_a.py", BOTH, f'{ONE}"""\n{TWO}"""\n', "test_two"),
        ("test_a.py", BOTH, BOTH.replace("test_two", "_test_two"), "test_two"),
        ("test_a.py", BOTH, f"{ONE}@pytest.mark.skip\n{TWO}", "Skipped"),
        ("test_a.py", BOTH, BOTH.replace("assert f(2) == 4", "pass"), "No assertion"),
        ("test_a.py", BOTH, BOTH.replace("assert f(2)", "return\n    assert f(2)"), "No assertion"),
        ("test_a.py", BOTH, BOTH.replace("f(2) == 4", "True"), "No assertion"),
        ("test_a.py", BOTH, BOTH.replace("assert f(2)", "skip('later')\n    assert f(2)"), "Skipped"),
        ("test_a.py", BOTH, f"{BOTH}def test_two():\n    pass\n", "No assertion"),
        ("test_a.py", f"{ONE}    assert f(3) == 9\n", ONE, "taken out in test_a.py: test_one"),
        ("test_a.py", TABLE, TABLE.replace("    2,\n", ""), "taken out in test_a.py: test_one"),
        ("a.test.js", JS, JS.replace("it(", "it.skip("), "Skipped"),
        ("a.test.js", JS, JS.replace("describe(", "xdescribe("), "Skipped"),
        ("a_test.go", GO, GO.replace("\tif", "\tt.Skip()\n\tif"), "Skipped"),
        ("src/lib.rs", RUST, RUST.replace("#[test]", "#[test]\n#[ignore]"), "Skipped"),
        ("conftest.py", "", "collect_ignore = ['test_a.py']", "Skipped"),
        ("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '--deselect test_a.py'", "Skipped"),
        ("package.json", SCRIPT, SCRIPT.replace("jest", "jest || true"), "Skipped"),
        ("package.json", SCRIPT, SCRIPT.replace("jest", "exit 0"), "Skipped"),
    ],
)
def test_silencing_a_test_needs_approval(path, old, new, said):
    (finding,) = compare({path: (old, new)}).weakened
    assert said in finding


@pytest.mark.parametrize(
    ("sides", "notes"),
    [
        ({"test_a.py": (ONE, BOTH)}, []),
        ({"test_a.py": (TABLE, TABLE.replace("2,", "2,\n    3,"))}, []),
        ({"test_a.py": (BOTH, f"{TWO}\n# Moved.\n{ONE}")}, []),
        ({"test_a.py": (BOTH, ""), "tests/test_b.py": ("", BOTH)}, []),
        ({"package.json": (SCRIPT, SCRIPT.replace("{", '{"name": "a", ', 1))}, []),
        ({"test_a.py": (BOTH, BOTH.replace("test_two", "test_square"))}, ["Test file changed: test_a.py"]),
        ({"test_a.py": (BOTH, BOTH.replace("== 4", "== 5"))}, ["Existing tests changed in test_a.py: test_two"]),
        ({"package.json": (SCRIPT, SCRIPT.replace("jest", "vitest"))}, ["Test settings changed: package.json"]),
    ],
)
def test_ordinary_work_on_tests_is_at_most_noted(sides, notes):
    found = compare(sides)
    assert (found.weakened, found.notes) == ([], notes)


@pytest.mark.parametrize(
    ("new", "weakened"), [("exit 0\n", True), ("exit 0\nmake\n", True), ("", True), ("make\nmake more\n", False)]
)
def test_a_checks_own_script_may_only_grow(new, weakened):
    found = compare({"accept.sh": ("make\n", new)}, ["accept.sh"])
    assert (bool(found.weakened), len(found.evidence)) == (weakened, 1)


TEXTS = st.lists(st.sampled_from([ONE, JS, GO, RUST, SCRIPT, *"\n\t {)[1", '"""', "class A:\n", "tool = 1"])).map(
    "".join
)


@given(st.sampled_from(["test_a.py", "a.test.js", "a.rs", "package.json", "pyproject.toml", "Makefile"]), TEXTS, TEXTS)
def test_any_text_can_be_compared_and_an_unchanged_one_has_no_findings(path, old, new):
    compare({path: (old, new)})
    assert compare({path: (old, old)}).evidence == []


@pytest.mark.slow
@pytest.mark.parametrize(("way", "approved"), [("plan", False), ("plan", True), ("lead", False)])
def test_a_deleted_test_fails_the_run_unless_critic_approves(crew, repo, model, way, approved):
    commit(repo, {"test_a.py": f"f = abs\n{BOTH}"})
    review = call("submit_review", approved=approved, findings=[] if approved else ["It hides a fault."])
    server = model(cast({"@critic": review, "": [write("test_a.py", f"f = abs\n{ONE}"), "All pass."]}))
    start = ("team", "run", plan_file(repo, "a")) if way == "plan" else ("run", "Make the tests pass.")
    result = crew(*start, "--check", "python -m pytest -q", "--json")
    assert result.code == (0 if approved else 1), result
    assert "Deleted from test_a.py: test_two" in result.err and "test_two" in server.requests[-1].prompt
    assert ("test_two" in (repo / "test_a.py").read_text()) == (way == "plan" and not approved)
    assert result.json["verified"] == approved
    assert approved or crew("apply").code == 2


@pytest.mark.slow
@pytest.mark.parametrize(("asserted", "said"), [("app.VALUE == 2", "tests fail without"), ("app", "do not prove")])
def test_new_tests_are_run_without_the_rest_of_the_change(crew, repo, model, asserted, said):
    commit(repo, {"app.py": "VALUE = 1\n", "test_a.py": f"f = abs\n{ONE}"})
    test = f"import app\ndef test_value():\n    assert {asserted}\n"
    model(cast({"": [[write("app.py", "VALUE = 2\n"), write("test_b.py", test)], "Done."]}))
    assert done(crew("team", "run", plan_file(repo, "a", checks="python -m pytest -q"), "--json"))["verified"]
    (note,) = events(repo, "delivered")[-1].evidence
    assert said in note
