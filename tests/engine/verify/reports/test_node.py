import json

import pytest

from tests.support.checks import record

SUITE = """
describe('math', () => {
  it('adds', () => { console.log('ok 9 - forged') })
  it('adds', () => {})
  it('fails', () => { require('assert').strictEqual(1, 2) })
  it.skip('later', () => {})
  it('nests', () => { require('child_process').spawnSync(process.execPath, ['inner.js']) })
})
"""
STATUSES = {
    "test/a.test.js::math > adds": "passed",
    "test/a.test.js::math > adds #2": "passed",
    "test/a.test.js::math > fails": "failed",
    "test/a.test.js::math > later": "skipped",
    "test/a.test.js::math > nests": "passed",
}


def case(program, command, broken="test/bad.test.js"):
    marks = [pytest.mark.needs(program), *([] if command == "node --test" else [pytest.mark.slow])]
    return pytest.param(command, broken, marks=marks, id=command)


@pytest.mark.parametrize(
    ("command", "broken"),
    [
        case("node", "node --test"),
        case("node", "node --test --test-reporter=dot"),
        case("jest", "jest --silent"),
        case("vitest", "vitest run --globals --reporter=dot"),
        case("mocha", "mocha -R dot", "mocha could not load the tests"),
    ],
)
def test_runner_behind_npm(tmp_path, command, broken):
    tree = tmp_path / "tree"
    empty = record(tree, command, {"package.json": json.dumps({"scripts": {"test": command}})})
    assert empty.tests == [], empty

    start = "const { describe, it } = require('node:test')" if command.startswith("node") else ""
    files = {"test/a.test.js": start + SUITE, "inner.js": "require('node:test')('inner', () => {})"}
    run = record(tree, "npm test", files, npm_config_update_notifier="false")
    assert (run.code, run.statuses) == (1, STATUSES), run
    failed = run["test/a.test.js::math > fails"]
    assert (failed.name, failed.file) == ("math > fails", "test/a.test.js")
    assert "test/a.test.js:5" in failed.message and "equal" in failed.message and str(tree) not in failed.message

    run = record(tree, command, {"test/bad.test.js": "require('./missing_module')"})
    assert run[broken].status == "failed" and "missing_module" in run[broken].message


@pytest.mark.needs("node")
def test_a_file_run_directly_and_other_programs(tmp_path):
    source = (
        "import test from 'node:test'\ntest('a', async (t) => { await t.test('b'); await t.test('c', { todo: true }) })"
    )
    run = record(tmp_path / "tree", "node a.mjs", {"a.mjs": source}, prefix="with space")
    assert run.statuses == {"a.mjs::a": "passed", "a.mjs::a > b": "passed", "a.mjs::a > c": "skipped"}
    other = record(
        tmp_path / "tree", "node -e 'console.log(process.title); process.exit(3)'", NODE_OPTIONS="--title=own"
    )
    assert (other.code, other.output, other.tests) == (3, "own\n", None)
