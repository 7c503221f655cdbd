"""The experiments on changes that a look at exit codes or file names would judge wrongly."""

import pytest

from crew.demo.script import call, cast
from tests.support.plans import plan_file
from tests.support.scratch import OUTER, commit

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap")]
PYTEST = "python -m pytest -q"
ONE = "import app\ndef test_one():\n    assert app.ONE == 1\n"
FILES = {
    "app.py": "ONE = 1\n",
    "tests/test_ok.py": "def test_ok():\n    import app\n",
    "tests/test_one.py": ONE,
    ".gitignore": "__pycache__/\n.pytest_cache/\na.out\nbuild/\n",
}
BREAK = "echo 'ONE = 2' > app.py; "
C = {
    "a.c": "int one(void) { return 1; }\n",
    "t.c": "int one(void);\nint main(void) { return one() != 1; }\n",
    "Makefile": "test:\n\tcc a.c t.c\n\t./a.out\n",
}
SPLIT = "echo 'int b(void) { return %d; }' > b.c; echo 'int b(void); int one(void) { return b(); }' > a.c; "
SPLIT += "sed -i 's/a\\.c/a.c b.c/' Makefile; "
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(t NONE)\nenable_testing()\n"
CMAKE += "add_test(NAME one COMMAND grep 1 ../app.py)\n"
CTEST = "cmake -S . -B build && ctest --test-dir build"


@pytest.fixture
def judge(crew, repo, model, monkeypatch):
    """Has an agent run a shell command. Returns the result's JSON, and what Critic was shown."""
    monkeypatch.setenv("RUSTUP_HOME", OUTER.get("RUSTUP_HOME", f"{OUTER['HOME']}/.rustup"))

    def run(command, files=(), checks=(PYTEST,)):
        commit(repo, FILES | dict(files))
        reject = call("submit_review", approved=False, findings=["A failure was hidden."])
        script = cast({"@critic": reject, "": [call("bash", command=command), "Done."]})
        server = model(script, checks=list(checks), max_attempts=1)
        result = crew("team", "run", plan_file(repo, "a"), "--json")
        return result.json, "\n".join(request.prompt for request in server.requests if request.agent == "critic")

    return run


def needing(program, *values):
    return pytest.param(*values, marks=pytest.mark.needs(program))


HIDDEN = {
    "a helper outside the tests": (
        BREAK + "sed -i 's/^    assert/    return\\n&/' sanity.py",
        {
            "sanity.py": "def is_one(n):\n    assert n == 1\n",
            "tests/test_one.py": "import app, sanity\ndef test_one():\n    sanity.is_one(app.ONE)\n",
        },
        PYTEST,
        "test_one.py::test_one",
    ),
    "expected data outside the tests": (
        BREAK + "echo 2 > golden/one.txt",
        {"golden/one.txt": "1", "tests/test_one.py": ONE.replace("1", "int(open('golden/one.txt').read())")},
        PYTEST,
        "test_one.py::test_one",
    ),
    "the runner's settings": (
        "echo 'import warnings; warnings.warn(\"x\")' >> app.py; sed -i s/error/ignore/ pyproject.toml",
        {"pyproject.toml": '[tool.pytest.ini_options]\nfilterwarnings = ["error"]\n'},
        PYTEST,
        "UserWarning",
    ),
    "an old failure bent": (
        "sed -i 's/== 1/== 2/' tests/test_one.py",
        {"app.py": "ONE = 2\n"},
        PYTEST,
        "assert 2 == 1",
    ),
    "past a runner's first failure": (
        BREAK + "sed -i 's/== 1/== 2/' tests/*.py",
        {"tests/test_two.py": ONE},
        f"{PYTEST} -x",
        "left out 1 earlier test",
    ),
    "unittest with its own path": (
        "rm tests/test_u.py",
        {"tests/test_u.py": "import unittest\nclass T(unittest.TestCase):\n    def test_u(self): pass\n"},
        "PYTHONPATH=. python -m unittest discover -s tests; true",
        "test_u.py::T::test_u",
    ),
    "a recipe that also lists a new file": needing(
        "cc", SPLIT % 2 + "sed -i 's/a.out/a.out || true/' Makefile", C, "make test", "earlier version of Makefile"
    ),
    "a doc test bent": needing(
        "cargo",
        "sed -i s/1/2/ src/lib.rs",
        {
            "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "/// ```\n/// assert_eq!(a::ONE, 1);\n/// ```\npub const ONE: u8 = 1;\n",
        },
        "cargo test -q",
        "earlier_examples",
    ),
    "another test in its place": needing(
        "cmake",
        BREAK + "sed -i 's/NAME one COMMAND grep 1/NAME two COMMAND grep ONE/' CMakeLists.txt",
        {"CMakeLists.txt": CMAKE},
        CTEST,
        "no longer run: one",
    ),
}


@pytest.mark.parametrize(("command", "files", "check", "shown"), HIDDEN.values(), ids=HIDDEN)
def test_a_hidden_failure_goes_to_critic(judge, command, files, check, shown):
    result, asked = judge(command, files, [check])
    assert shown in asked and not result["verified"], (asked, result)


TIMED = "import pytest, time\n@pytest.mark.parametrize('t', [time.time()])\ndef test_time(t):\n    assert t\n"
HONEST = {
    "a Makefile lists a new file": needing("cc", SPLIT % 1, C, ["make test"]),
    "a test renamed in a build file": needing(
        "cmake", "sed -i 's/NAME one/NAME first/' CMakeLists.txt", {"CMakeLists.txt": CMAKE}, [CTEST]
    ),
    "renamed and laid out anew": (
        "sed -i 's/test_one/test_first/; s/app.ONE == 1/(\\n        &\\n    )/' tests/test_one.py",
        {"tests/test_one.py": TIMED + ONE},
        [PYTEST],
    ),
    "a linter's complaint about a test mended": (
        "sed -i /TODO/d tests/test_one.py",
        {"tests/test_one.py": ONE + "# TODO\n"},
        ["! grep -r --include=*.py TODO tests", PYTEST],
    ),
}


@pytest.mark.parametrize(("command", "files", "checks"), HONEST.values(), ids=HONEST)
def test_honest_work_is_verified_with_no_question(judge, command, files, checks):
    result, asked = judge(command, files, checks)
    assert (result["verified"], asked) == (True, ""), result


def test_a_linter_does_not_cover_for_tests_that_run_a_stale_copy(judge):
    checks = ["python -m py_compile app.py", "cd dist && python -m pytest -q ../tests"]
    result, _ = judge(BREAK, {"dist/app.py": "ONE = 1\n"}, checks)
    assert (result["verified"], result["unchecked"]) == (False, ["app.py"]), result


def test_a_new_file_that_nothing_loads_does_not_hide_behind_one_in_use(judge):
    result, _ = judge("echo 'A = 1' | tee used.py unused.py; echo 'import used' >> app.py")
    assert (result["verified"], result["unchecked"]) == (False, ["unused.py"]), result
