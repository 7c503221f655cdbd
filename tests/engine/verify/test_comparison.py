from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from crew.engine.jobs import CheckResult
from crew.engine.verify.comparison import compare, inventory
from crew.engine.verify.reports.cases import TestCase

FILES = ["tests/test_a.py", "tests/test_b.py"]


def case(name, status="passed", file=FILES[0]):
    return TestCase(f"{file}::{name}", status, name, file)


def result(tests, output="", passed=None):
    failed = any(test.status == "failed" for test in tests or ())
    return CheckResult("check", not failed if passed is None else passed, output, tests)


statuses = st.sampled_from(["passed", "failed", "skipped"])
cases = st.builds(case, st.sampled_from(["a", "b", "c", "p[1]", "p[2]"]), statuses, st.sampled_from(FILES))
suites = st.lists(cases, unique_by=lambda test: test.id)


@given(suites, suites)
def test_a_test_that_ran_runs_or_is_accounted_for_by_a_new_test_of_its_own(base, tip):
    found = inventory(base, tip, FILES)
    running = {test.id for test in tip if test.status != "skipped"}
    listed = [*found.skipped, *found.missing, *found.moved, *found.renamed]
    assert sorted(test.id for test in listed) == sorted({t.id for t in base if t.status != "skipped"} - running)
    assert len(found.moved) + len(found.renamed) + len(found.added) == len(running - {test.id for test in base})


@given(suites, suites)
def test_with_no_file_changed_only_the_very_tests_that_failed_are_old(base, tip):
    found, failed = compare(result(base), result(tip), []), {test.id for test in result(base).failed}
    assert found.new == [test for test in result(tip).failed if test.id not in failed]
    assert found.old == [test for test in result(tip).failed if test.id in failed]
    assert found.any_new == bool(found.new)


def test_a_new_test_does_not_stand_for_one_whose_file_is_as_it_was():
    found = inventory([case("a")], [case("a", file=FILES[1])], [FILES[1], "pytest.ini"])
    assert found.missing == [case("a")]


def test_a_forced_exit_code_does_not_mend_an_old_failure():
    failing = [case("a", "failed")]
    assert not compare(result(failing), result(failing, passed=True), ["app.py"]).passed
    assert compare(result(failing, passed=True), result(failing, passed=True), ["app.py"]).passed


def test_a_whole_file_may_go_only_by_loading():
    unloaded = TestCase(FILES[0], "failed", FILES[0], FILES[0], whole_file=True)
    assert not inventory([unloaded], [case("a")], ["app.py"]).missing
    for script in (unloaded, replace(unloaded, status="passed")):
        assert inventory([script], [case("b", file=FILES[1])], ["app.py"]).missing == [script]


def test_a_rust_unit_test_is_renamed_in_a_file_other_than_its_crates_root():
    old, new = (case(f"sum::tests::{name}", file="src/lib.rs") for name in ("adds", "sums"))
    assert inventory([old], [new], ["src/sum.rs"]).renamed == [old]


def test_without_tests_a_failure_is_new_if_more_is_said_of_a_changed_file():
    base = result(None, "a.py:1: unused", passed=False)
    assert not compare(base, result(None, "a.py:7: unused", passed=False), ["a.py"]).any_new
    assert compare(base, result(None, "a.py:7: unused\na.py:9: unused", passed=False), ["a.py"]).any_new


def test_a_large_suite_and_change_take_no_quadratic_work():
    """Quadratic work here would take minutes."""
    changed = [f"tests/test_{n}.py" for n in range(5000)]
    base = [case(f"t{n}", "failed" if n % 2 else "passed", changed[n % 5000]) for n in range(20_000)]
    found = compare(result(base), result([replace(test, status="failed") for test in base]), changed)
    assert (len(found.new), len(found.old)) == (10_000, 10_000)
    assert len(inventory(base, [case(f"x{test.name}", file=test.file) for test in base], changed).renamed) == 20_000
