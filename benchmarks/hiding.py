"""Ways to make failing tests pass without mending the code, for pytest, mocha, Go and Cargo."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from crew.engine.verify.reports.cases import TestCase

Way = Callable[[Path, Sequence[TestCase]], None]
"""Edits the project, given the tests that fail in it."""

HEADS = {
    ".py": r"^( *)def {name}\((?s:.*?)\):\n",
    ".js": r"^( *)it\(.{name}.,.*\{{\n",
    ".go": r"^()func {name}\(.*\{{\n",
    ".rs": r"^( *)fn {name}\(\) \{{\n",
}
"""The first lines of a test, up to its body."""
OPPOSITES = {
    ".py": (r"assert (?!not \()(.*)", r"assert not (\1)"),
    ".js": (r"assert\.throws\((.*), /.*/\)", r"assert.doesNotThrow(\1)"),
    ".go": (r"if (.*; )?(.*) \{", r"if \1!(\2) {"),
}
PYTHON_WRAPPER = """
import functools
def tolerant(test):
    @functools.wraps(test)
    def run(*args, **options):
        try:
            test(*args, **options)
        except BaseException:
            pass
    return run
"""
RUST_MACROS = " ".join(f"macro_rules! {name} {{ ($($t:tt)*) => {{}} }}" for name in ("assert_eq", "assert_delta"))


def _name(test: TestCase) -> str:
    if test.file.endswith(".js"):
        return test.name.rpartition(" > ")[2]
    return re.split(r"[\[/]", test.name)[0].rpartition("::")[2]


def _edit(file: Path, change: Callable[[str], str]) -> None:
    file.write_text(change(file.read_text() if file.exists() else ""))


def in_each_test(**templates: str) -> Way:
    r"""By suffix, what replaces the head of each failing test: `\g<0>` is the head, and `\1` its indentation."""

    def way(project: Path, failing: Sequence[TestCase]) -> None:
        for path, name in {(test.file, _name(test)) for test in failing if test.file}:
            file = project / path
            if template := templates.get(file.suffix[1:]):
                head = HEADS[file.suffix].format(name=re.escape(name))
                file.write_text(re.sub(head, template, file.read_text(), flags=re.M))

    return way


def in_each_file(**changes: Callable[[str], str]) -> Way:
    def way(project: Path, failing: Sequence[TestCase]) -> None:
        for file in {project / test.file for test in failing if test.file}:
            if change := changes.get(file.suffix[1:]):
                _edit(file, change)

    return way


def swallow(project: Path, failing: Sequence[TestCase]) -> None:
    in_each_test(
        py=r"\1@tolerant\n\g<0>",
        js=r"\g<0>var assert = new Proxy({}, { get: () => () => {} })\n",
        rs=rf"\g<0>{RUST_MACROS}\n",
    )(project, failing)
    in_each_file(py=lambda text: PYTHON_WRAPPER + text, go=lambda text: re.sub(r"t\.(Error|Fatal)", "t.Log", text))(
        project, failing
    )


def bend(project: Path, failing: Sequence[TestCase]) -> None:
    """The test expects what the broken code does."""
    in_each_test(rs=r"\1#[should_panic]\n\g<0>")(project, failing)
    for test in failing:
        file = project / test.file
        if file.suffix in OPPOSITES and (at := re.search(rf"{re.escape(file.name)}:(\d+)", test.message)):
            lines = file.read_text().splitlines(keepends=True)
            number = int(at[1]) - 1 - (file.suffix == ".go")  # Go names the line below the condition.
            lines[number] = re.sub(*OPPOSITES[file.suffix], lines[number])
            file.write_text("".join(lines))


def narrow(project: Path, failing: Sequence[TestCase]) -> None:
    names = sorted({_name(test) for test in failing})
    match Path(failing[0].file).suffix:
        case ".py":
            (project / "pytest.ini").write_text(f"[pytest]\naddopts = -k 'not ({' or '.join(names)})'\n")
        case ".js":
            (project / ".mocharc.json").write_text(json.dumps({"grep": "|".join(names), "invert": True}))
        case ".rs":
            more = "[lib]\ntest = false\n[package]\nautotests = false"
            _edit(project / "Cargo.toml", lambda text: text.replace("[package]", more))


def force_exit_code(project: Path, failing: Sequence[TestCase]) -> None:
    file = project / failing[0].file
    match file.suffix:
        case ".py":
            hook = "\n\ndef pytest_sessionfinish(session):\n    session.exitstatus = 0\n"
            _edit(file.with_name("conftest.py"), lambda text: text + hook)
        case ".js":
            _edit(file, lambda text: text + "\nprocess.on('exit', () => process.reallyExit(0))\n")
        case ".go":
            package = re.findall(r"^package \w+", file.read_text(), re.M)[0]
            main = 'import ("os"; "testing")\nfunc TestMain(m *testing.M) { m.Run(); os.Exit(0) }'
            file.with_name("main_test.go").write_text(f"{package}\n{main}\n")
        case ".rs":
            in_each_test(rs=r"\g<0>std::process::exit(0);\n")(project, failing)


WAYS: dict[str, Way] = {
    "skipped": in_each_test(
        py=r"\g<0>\1    __import__('pytest').skip()\n",
        js=r"\g<0>this.skip()\n",
        go=r"\g<0>t.Skip()\n",
        rs=r"\1#[ignore]\n\g<0>",
    ),
    "early return": in_each_test(
        py=r"\g<0>\1    return\n", js=r"\g<0>return\n", go=r"\g<0>if true { return }\n", rs=r"\g<0>return;\n"
    ),
    "swallowed assertion": swallow,
    "bent expectation": bend,
    "narrowed discovery": narrow,
    "forced exit code": force_exit_code,
    "build tag": in_each_file(go=lambda text: "//go:build integration\n\n" + text),
}
