import pytest

from tests.support.checks import record

PYTEST = {
    "tests/test_a.py": """
import pytest, subprocess, sys
class TestT:
    @pytest.mark.parametrize("n", [1, 2])
    def test_one(self, n): assert n == 1
@pytest.mark.skip
def test_skip(): pass
@pytest.mark.xfail
def test_xfail(): assert 0
@pytest.fixture
def leaky():
    yield
    raise OSError("in teardown")
def test_teardown(leaky): pass
def test_nested(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
""",
    "tests/test_bad.py": "import missing_module\n",
}
STATUSES = {
    "tests/test_a.py::TestT::test_one[1]": "passed",
    "tests/test_a.py::TestT::test_one[2]": "failed",
    "tests/test_a.py::test_skip": "skipped",
    "tests/test_a.py::test_xfail": "skipped",
    "tests/test_a.py::test_teardown": "failed",
    "tests/test_a.py::test_nested": "passed",
    "tests/test_bad.py": "failed",
}
TWO = {"test_a.py": "def test_a(): pass", "test_b.py": "def test_b(): pass"}
BOTH = {"test_a.py::test_a": "passed", "test_b.py::test_b": "passed"}


@pytest.mark.parametrize(
    "command", ["pytest -q", "PYTHONPATH=. pytest -q", pytest.param("pytest -n 2", marks=pytest.mark.slow)]
)
def test_pytest(tmp_path, command):
    run = record(tmp_path / "tree", f"{command} --continue-on-collection-errors", PYTEST)
    assert (run.code, run.statuses) == (1, STATUSES), run
    failed = run["tests/test_a.py::TestT::test_one[2]"]
    assert (failed.name, failed.file) == ("TestT::test_one[2]", "tests/test_a.py")
    assert "assert 2 == 1" in failed.message and "tests/test_a.py:5" in failed.message
    assert "missing_module" in run["tests/test_bad.py"].message


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "PYTHONPATH=. "])
def test_pytest_twice_behind_make(tmp_path, before):
    makefile = f"test:\n\t{before}pytest -q test_a.py\n\t{before}pytest test_b.py\n"
    assert record(tmp_path / "tree", "make test", TWO | {"Makefile": makefile}).statuses == BOTH


@pytest.mark.slow
def test_the_tests_that_pytester_runs_are_left_out(tmp_path):
    source = """def test_outer(pytester):
    pytester.makepyfile(test_inner="def test_inner(): pass")
    pytester.runpytest().assert_outcomes(passed=1)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)"""
    run = record(tmp_path / "tree", "pytest -p pytester", {"test_a.py": source})
    assert run.statuses == {"test_a.py::test_outer": "passed"}, run


def test_the_users_own_settings_stay(tmp_path):
    files = TWO | {"pytest.ini": "[pytest]\naddopts = --junitxml=own.xml", "lib/sitecustomize.py": "print('own site')"}
    run = record(tmp_path / "tree", "pytest", files, PYTEST_ADDOPTS="-k test_a", PYTHONPATH="lib")
    assert run.statuses == {"test_a.py::test_a": "passed"}
    assert "own site" in run.output and (tmp_path / "tree/own.xml").exists()


def test_no_tests_differs_from_no_runner(tmp_path):
    assert record(tmp_path / "tree", "pytest").tests == []
    assert record(tmp_path / "tree", "python -m unittest").tests == []
    other = record(tmp_path / "tree", "python -c 'import unittest; print(1)'")
    assert (other.code, other.output, other.tests) == (0, "1\n", None)


def test_a_conftest_that_does_not_import(tmp_path):
    run = record(tmp_path / "tree", "pytest", TWO | {"conftest.py": "import missing_module"})
    assert run.statuses == {"conftest.py": "failed"} and "missing_module" in run["conftest.py"].message


TOX = 'pass_env = ["OWN"]\nallowlist_externals = ["*"]\ncommands = [["sh", "t.sh"]]'


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        {"tox.ini": "[tox]\nno_package = true\n[testenv]\npass_env = OWN\nallowlist_externals = *\ncommands = sh t.sh"},
        {"tox.toml": f"no_package = true\n[env_run_base]\n{TOX}"},
        {"pyproject.toml": f"[tool.tox]\nno_package = true\n[tool.tox.env_run_base]\n{TOX}"},
    ],
)
def test_tox(tmp_path, config):
    files = TWO | config | {"t.sh": 'test "$OWN" && pytest'}
    assert record(tmp_path / "tree", "tox -e py", files, OWN="1", VIRTUALENV_NO_SEED="1").statuses == BOTH


def test_unittest(tmp_path):
    source = """
import unittest
class T(unittest.TestCase):
    def test_ok(self): print("test_forged (test_a.T) ... ok")
    def test_bad(self): self.assertEqual(1, 2)
    def test_parts(self):
        for n in (0, 1):
            with self.subTest(n=n): self.assertTrue(n)
    @unittest.skip("later")
    def test_skip(self): pass
    def test_nested(self): unittest.TextTestRunner().run(unittest.FunctionTestCase(lambda: 1 / 0))
"""
    files = {"tests/test_a.py": source, "tests/test_bad.py": "def ("}
    run = record(tmp_path / "tree", "python -m unittest discover -q -s tests", files)
    assert run.statuses == {
        "tests/test_a.py::T::test_ok": "passed",
        "tests/test_a.py::T::test_bad": "failed",
        "tests/test_a.py::T::test_parts": "failed",
        "tests/test_a.py::T::test_skip": "skipped",
        "tests/test_a.py::T::test_nested": "passed",
        "test_bad": "failed",
    }
    message = run["tests/test_a.py::T::test_bad"].message
    assert '"tests/test_a.py", line 5' in message and "1 != 2" in message
