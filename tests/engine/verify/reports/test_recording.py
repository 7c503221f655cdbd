import tracemalloc

import pytest

from crew.engine.verify.reports.recording import Recording
from tests.support.checks import record

XML = """<testsuites><testcase classname="top" name="ok"/><testsuite name="s">
<testcase classname="C" name="bad" file="c.php"><error message="boom">at c.php:3</error></testcase>
<testcase name="later"><skipped/></testcase></testsuite></testsuites>"""


def test_a_named_junit_file_counts_only_if_this_run_wrote_it(tmp_path):
    tree, files = tmp_path / "tree", {"source": XML, "out/old.xml": XML.replace("ok", "old")}
    run = record(tree, "cp source out/new.xml; echo '<testsuite' > out/cut.xml", files, junit=["**/*.xml"])
    assert run.statuses == {"top::ok": "passed", "C::bad": "failed", "s::later": "skipped"}
    assert (run["C::bad"].file, run["C::bad"].message) == ("c.php", "boom\nat c.php:3")
    assert record(tree, "true", junit=["out/new.xml"]).tests is None


def test_a_named_file_neither_doubles_nor_hides_a_runners_tests(tmp_path):
    other = "import unittest\nclass T(unittest.TestCase):\n    def test_other(self): pass"
    files = {"test_a.py": "def test_a(): pass", "other.py": other}
    run = record(tmp_path / "tree", "pytest --junitxml=out.xml && python -m unittest other", files, junit=["out.xml"])
    assert run.statuses == {"test_a::test_a": "passed", "other.py::T::test_other": "passed"}


@pytest.mark.slow
@pytest.mark.needs("bwrap", "node", "rspec")
def test_several_runners_in_a_sandbox_that_has_the_tree_at_another_path(tmp_path):
    files = {
        "app/test_a.py": "import pytest\n@pytest.mark.parametrize('p', [__file__])\ndef test_a(p): assert not p",
        "web/a.test.js": "require('node:test')('a', () => {})",
        "spec/a_spec.rb": "RSpec.describe('A') { it('works') {} }",
    }
    run = record(tmp_path / "tree", "pytest -q; rspec; cd web && node --test", files, seen_at="/tmp/own/app")
    assert run.statuses == {
        "app/test_a.py::test_a[app/test_a.py]": "failed",
        "web/a.test.js::a": "passed",
        "spec/a_spec.rb::A works": "passed",
    }
    assert "/tmp/own" not in repr(run.tests)


def test_output_is_not_kept(tmp_path):
    recording = Recording(tmp_path, tmp_path / "tree")
    recording.feed(b"---- a stdout ----\n")
    tracemalloc.start()
    for chunk in [b"\xff" * 65536] * 100 + [(b"x" * 1023 + b"\n") * 64] * 100:
        recording.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000 and recording.tests() is None
