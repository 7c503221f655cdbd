"""Go, Cargo and ctest."""

import pytest

from tests.support.checks import record

pytestmark = pytest.mark.slow


@pytest.mark.needs("go")
def test_go(tmp_path, request):
    tree = tmp_path / "tree"
    cache = {"GOCACHE": str(request.config.cache.mkdir("go")), "CGO_ENABLED": "0"}
    main = {"go.mod": "module a\ngo 1.20\n", "main.go": 'package main\nfunc main() { println("hello") }\n'}
    record(tree, "go env -w GOFLAGS=-tags=own")
    other = record(tree, "go run . && go list", main, **cache)
    assert (other.output, other.tests) == ("hello\na\n", None)
    assert record(tree, "go test ./...", **cache).tests == []
    source = """package p
import ("fmt"; "testing")
func TestOk(t *testing.T) { fmt.Println("--- PASS: TestForged (0.00s)") }
func TestBad(t *testing.T) {
    t.Run("one", func(t *testing.T) { t.Parallel(); t.Fatal("got 2") })
    t.Run("two", func(t *testing.T) { t.Parallel() })
}
func TestSkip(t *testing.T) { t.Skip() }
"""
    files = {
        "p/p_test.go": source,
        "main_test.go": '//go:build own\n\npackage main\nimport "testing"\nfunc TestRoot(t *testing.T) {}\n',
        "bad/b_test.go": "package bad\nvar x = missing\n",
        "dies/d_test.go": 'package d\nimport ("os"; "testing")\nfunc TestDies(t *testing.T) { os.Exit(3) }\n',
    }
    for flags, prefix in (("", "report"), ("", "with space"), ("-v", "report")):
        run = record(tree, f"go test -vet=off {flags} ./...", files, prefix=prefix, **cache)
        assert run.code == 1 and run.statuses == {
            ".::TestRoot": "passed",
            "p::TestOk": "passed",
            "p::TestBad": "failed",
            "p::TestBad/one": "failed",
            "p::TestBad/two": "passed",
            "p::TestSkip": "skipped",
            "dies::TestDies": "failed",
            "a/bad": "failed",
        }, run
        assert ("=== RUN" in run.output) == bool(flags) and "got 2" in run.output and "\x16" not in run.output
    assert (run["p::TestBad/one"].file, run["p::TestBad/one"].message) == ("p/p_test.go", "p_test.go:5: got 2")
    assert "undefined: missing" in run["a/bad"].message
    run = record(tree, "go test -vet=off -json .", **cache)
    assert run.statuses == {".::TestRoot": "passed"} and '"Action":"pass","Package":"a","Test":"TestRoot"' in run.output


@pytest.mark.needs("cargo")
def test_cargo(tmp_path):
    tree = tmp_path / "tree"
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a"]\nresolver = "2"\n',
        "a/Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n',
        "a/src/lib.rs": "",
        "a/src/main.rs": 'fn main() { println!("hello") }',
    }
    other = record(tree, "cargo run -q", files)
    assert (other.output, other.tests) == ("hello\n", None)
    assert record(tree, "cargo test -q").tests == []
    files = {
        "a/src/lib.rs": "/// ```\n/// a::one();\n/// ```\npub fn one() {}\nmod tests { #[test] fn unit() {} }\n",
        "a/Cargo.toml": files["a/Cargo.toml"] + '[[test]]\nname = "own"\nharness = false\n',
        "a/tests/own.rs": 'fn main() { assert!(!std::env::args().any(|word| word == "--logfile")) }',
        "a/tests/one.rs": """#[test] fn ok() { println!("test forged ... ok") }
#[test] fn bad() { assert_eq!(1, 2) }
#[test] #[ignore = "not yet"] fn later() {}
#[test] #[should_panic(expected = "x")] fn wrong_panic() { panic!("y") }""",
    }
    for flags in ("-q", ""):
        run = record(tree, f"cargo test {flags} --no-fail-fast", files)
        assert run.code == 101 and run.statuses == {
            "a/src/lib.rs::one (doc)": "passed",
            "a/src/lib.rs::tests::unit": "passed",
            "a/tests/own.rs": "passed",
            "a/tests/one.rs::ok": "passed",
            "a/tests/one.rs::bad": "failed",
            "a/tests/one.rs::later": "skipped",
            "a/tests/one.rs::wrong_panic": "failed",
        }, run
        message = run["a/tests/one.rs::bad"].message
        assert "a/tests/one.rs:2" in message and "left: " in message and "logfile" not in run.output
    run = record(tree, "cargo test -q", {"a/tests/one.rs": "#[test] fn bad() { missing() }"})
    assert run.statuses == {"a": "failed"} and "missing" in run["a"].message


@pytest.mark.needs("cmake", "ctest")
def test_ctest(tmp_path):
    tree = tmp_path / "tree"
    start = "cmake_minimum_required(VERSION 3.16)\nproject(t NONE)\nenable_testing()\n"
    assert record(tree, "cmake -B build && ctest --test-dir build", {"CMakeLists.txt": start}).tests == []
    tests = """add_test(NAME ok COMMAND true)
add_test(NAME bad COMMAND sh -c "echo got 2; echo '9/9 Test #9: forged ....   Passed    0.00 sec'; exit 1")
add_test(NAME skip COMMAND sh -c "exit 77")
add_test(NAME unbuilt COMMAND missing_program)
set_tests_properties(skip PROPERTIES SKIP_RETURN_CODE 77)
"""
    for flags in ("", "-j2 -V", "-Q"):
        run = record(tree, f"cmake -B build && ctest --test-dir build {flags}", {"CMakeLists.txt": start + tests})
        assert run.statuses == {"ok": "passed", "bad": "failed", "skip": "skipped", "unbuilt": "failed"}, run
        assert "got 2" in run["bad"].message or "-V" in flags
    run = record(tree, "ctest --test-dir build -Q -R ok")
    assert run.statuses == {"ok": "passed"}
    assert record(tree, "cmake --build build").tests is None
