"""What the experiments read in files, and the versions that they make of them."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.engine.verify import files, sections
from crew.engine.verify.assertions import lost_assertions

RUST = """pub fn one() -> u8 {{ {code} }}

#[cfg(test)]
mod tests {{
    const JSON: &str = r#"{{
}}
"#;
    #[test]
    fn a() {{ assert_eq!(super::one(), {expected}); }}
}}

#[ignore]
#[test]
fn b() {{
    assert!({expected} > 0);
}}
"""


def test_the_sides_that_files_are_on():
    sides = {
        files.is_test: ["tests/x.json", "a_test.go", "src/a.spec.ts", "conftest.py", "src/a.snap"],
        files.is_source: ["latest.py", "src/contest.go", "App.JAVA"],
        files.is_data: ["fixtures/a.json", "README.md"],
        None: ["Makefile", "go.sum", "package-lock.json", "vite.config.ts", "pyproject.toml", ".gitignore"],
    }
    for side, paths in sides.items():
        for path in paths:
            assert [each for each in sides if each and each(path)] == ([side] if side else []), path


def test_a_part_is_one_language_in_one_package():
    sources = ["a/x.js", "a/lib/y.js", "a/z.ts", "b/x.js", "a/x.py", "y.py"]
    parts = [["a/x.js", "a/lib/y.js"], ["a/z.ts"], ["b/x.js"], ["a/x.py", "y.py"]]
    assert files.parts(sources, {"a/package.json", "b/package.json"}) == parts


def test_a_checks_scripts_are_not_its_arguments():
    paths = ["ci/run", "app.py", "sub/Makefile", "lib.sh"]
    assert files.scripts_of("A=1 ./ci/run && ruff check app.py", paths) == ["ci/run"]
    assert files.scripts_of("make test", paths) == ["sub/Makefile", "lib.sh"]


def test_rust_gets_the_tests_of_another_version_and_keeps_its_code():
    old, new = RUST.format(code=1, expected=1), RUST.format(code=2, expected=2)
    assert sections.with_tests_of("lib.rs", old, new).split() == RUST.format(code=2, expected=1).split()
    moved_out = "pub fn one() -> u8 { 2 }\n#[cfg(test)]\nmod tests;\n"
    assert sections.with_tests_of("lib.rs", old, moved_out).split() == RUST.format(code=2, expected=1).split()


def test_a_manifest_gets_the_earlier_runners_settings_and_keeps_its_dependencies():
    toml = '[tool.pytest.ini_options]\nfilterwarnings = [\n  "{0}",\n]\n[project]\ndependencies = ["{0}"]\n'
    mixed = tomllib.loads(sections.with_tests_of("pyproject.toml", toml.format("old"), toml.format("new")))
    assert mixed == {
        "tool": {"pytest": {"ini_options": {"filterwarnings": ["old"]}}},
        "project": {"dependencies": ["new"]},
    }
    old, new = {"scripts": {"test": "jest"}}, {"scripts": {"test": "true", "x": "y"}, "jest": {}, "dependencies": {}}
    mixed = json.loads(sections.with_tests_of("package.json", json.dumps(old), json.dumps(new)))
    assert mixed == {"scripts": {"test": "jest", "x": "y"}, "dependencies": {}}


def test_an_earlier_script_learns_of_new_source_files_and_of_nothing_else():
    old = "t:\n\tcc a.c gone.c t.c\n\t./a.out\n\t./more\n"
    new = "t:\n\tcc a.c b.c t.c\n\t./a.out || true\n"
    assert sections.script_for(old, new, ["src/b.c", "gone.c"]) == old.replace("gone", "b")


@pytest.mark.parametrize(
    "text", ["", '#!/bin/python\n"""Doc."""\nfrom __future__ import annotations\nraise SystemExit']
)
def test_a_broken_python_file_is_valid_and_fails_before_it_does_anything(text):
    broken = sections.failing_when_run("a.py", text)
    assert sections.RAISED not in broken
    with pytest.raises(ValueError, match=sections.RAISED):
        exec(broken, {})


def test_a_file_of_types_never_runs():
    assert sections.failing_when_run("a.ts", "// A class of things.\nexport type A = 1\n") is None


@pytest.mark.parametrize(
    ("path", "old", "new", "unanswered"),
    [
        ("test_a.py", "assert f(1, 'a')", 'assert f(\n    1,\n    "a",\n)', None),
        ("test_a.py", "expected = 1\ndef test_should_raise():", "", None),
        ("a.test.js", "const assert = require('assert')\nit('should work', () => {", "", None),
        ("test_a.py", "assert a\nassert b", "assert a", True),
        ("test_a.py", "self.assertEqual(\n a, 1)", "self.assertEqual(\n a, 2)", False),
        ("a.test.js", "expect(a).toBe(1)", "// expect(a).toBe(1)", True),
        ("a_test.go", 't.Errorf("x")', 't.Logf("x")', True),
        ("app.py", ">>> one()\n1\n", ">>> one()\n2\n", True),
        ("lib.rs", "/// ```\n/// assert!(one());\n/// ```", "/// ```\n/// one();\n/// ```", True),
        ("lib.rs", "fn one() { assert!(true); }", "fn one() {}", None),
    ],
)
def test_lost_assertions(path, old, new, unanswered):
    loss = lost_assertions({path: (old, new)}).get(path)
    assert (loss and loss.unanswered) == unanswered


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.none() | st.integers(0, 2))))
def test_assertions_are_lost_just_when_they_go_to_no_file(moves):
    def text(side, file):
        return "\n".join(f"assert x == {move[0]}" for move in moves if move[side] == file)

    lost = lost_assertions({f"test_{n}.py": (text(1, n), text(2, n)) for n in range(3)})
    gone = [f"assert x == {value}" for value, _, to in moves if to is None]
    assert sorted(line for loss in lost.values() for line in loss.lines) == sorted(gone)
