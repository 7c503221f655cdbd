"""Finding tests, skips and test settings in a project's files, by the usual names and forms of each language."""

import ast
import json
import re
import textwrap
import tomllib
import warnings
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|specs?|testing|testdata)/|(^|/)(test_[^/]*|tests?\.py)$"
    r"|[._-](test|spec)s?\.\w+$|[a-z](Tests?|Spec)\.(java|kt|cs|swift|php|scala)$"
)
"""Tests, and the helpers and data that lie with them."""
SETTINGS_FILE = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc|\.mocharc\.\w+|phpunit\.xml|\.rspec"
    r"|(jest|vitest|playwright|karma)\.conf(ig)?\.\w+)$"
)
MANIFEST = re.compile(r"(^|/)(pyproject\.toml|setup\.cfg|package\.json|Makefile)$")
SCRIPT = re.compile(r"(?:\./|\b(?:(?:ba)?sh|python[\d.]*|node) |^(?=\S+/))([\w./-]+)")
JUDGE = re.compile(r"check|test|verif|accept|valid|lint|spec|smoke|e2e|(^|[/._-])ci\b", re.IGNORECASE)
"""A script with such a name judges the product, and is no part of it."""
SKIP = re.compile(
    r"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)\(|@(unittest\.)?(skip|expectedFailure)|skipTest\(|SkipTest"
    r"|\b(it|test|describe|suite|t|this)\.(skip|only|todo|fixme|failing|fails)"
    r"|\b[xf](it|describe)[( ]\s*['\"`]|\bxtest\("
    r"|\b(skip|todo):\s*(true|['\"])|\bt\.Skip|#\[ignore|@Disabled|@Ignore\b|__test__\s*=\s*False|\bSkip\s*=\s*\""
    r"|^\s+(skip|xfail)\(\s*(reason=)?['\")]|markTestSkipped|^//go:build ignore"
)
DESELECT = re.compile(
    r"--deselect|--ignore|(?<!\w)-k\W|-m\W+not |--co(llect-only)?\b|collect_ignore"
    r"|collection_modifyitems|ignore_collect"
    r"|testPathIgnorePatterns|--testNamePattern|--test-(name|skip)-pattern|\|\|\s*(true|exit 0)"
    r'|^"test": "(true|exit 0|echo [^&;|]*)"'
)
_ASSERTION = re.compile(
    r"assert|expect|should|raises|\bt\.(Error|Fatal|is|equal)|require\.|verify|\bfail", re.IGNORECASE
)

_TEST = re.compile(
    r"^[ \t]*(?:(?:async\s+)?def\s+(test\w*)|func\s+(Test\w*)|(?:public\s+)?(?:void|function|func)\s+(test\w*)"
    r"|[xf]?(?:it|test)(?:\.\w+)*[ (]\s*(?:'(.+?)'|\"(.+?)\"|`(.+?)`))"
    r"|(?:#\[(?:\w+::)?test\]|@Test\b|\[(?:Fact|Theory|Test|TestMethod)\b)[^{};]{0,300}?\b(?:fn|void|fun|Task)\s+(\w+)",
    re.MULTILINE,
)
_CLASS = re.compile(r"^class\s+(\w+)(\(\s*[^)\s])?", re.MULTILINE)
_BLOCK = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'|^[ \t]*/\*.*?\*/', re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"\s*(#(?!\[)|//(?!go:)|/\*)")
_RUNS = re.compile(r"(^|/)(test[^/]*\.py|[^/]+_test\.(py|go))$|\.([cm]?[jt]sx?|rs|java|kt|cs|swift|php|scala|rb|exs)$")


class Test(NamedTuple):
    name: str
    body: str


def asserts(test: Test) -> bool:
    """Whether it reaches an assertion that can fail."""
    reached = re.split(r"^return;?$", test.body, maxsplit=1, flags=re.MULTILINE)[0]
    return bool(_ASSERTION.search(re.sub(r"assert(True)?[ (]true\)?;?$", "", reached, flags=re.MULTILINE | re.I)))


def lost_an_assertion(old: Test, new: Test) -> bool:
    """Whether one was taken out, with nothing in its place."""
    before, after = (Counter(map(str.strip, test.body.splitlines())) for test in (old, new))
    return not after - before and any(map(_ASSERTION.search, before - after))


def cases_in(path: str, source: str) -> Counter[str]:
    """How many cases each Python test has in the lists that parametrize it."""
    found: Counter[str] = Counter()
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(source if path.endswith(".py") and "parametrize" in source else "")):
            for mark in node.decorator_list if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else ():
                match mark:
                    case ast.Call(ast.Attribute(attr="parametrize"), [_, ast.List(cases) | ast.Tuple(cases), *_]):
                        found[getattr(node, "name", "")] += len(cases)
    return found


def code_lines(source: str) -> list[str]:
    """Without comments and blank lines. A long string is one line, so that nothing in it passes for code."""
    folded = _BLOCK.sub(lambda block: block[0].replace("\n", " "), source)
    return [line for line in folded.splitlines() if line.strip() and not _COMMENT.match(line)]


def tests_in(path: str, source: str) -> list[Test]:
    """Those that a test runner would collect."""
    if not _RUNS.search(path):
        return []
    text, found = "\n".join(code_lines(source)), dict[object, Test]()
    classes = list(_CLASS.finditer(text)) if path.endswith(".py") else []
    matches = list(_TEST.finditer(text))
    for number, match in enumerate(matches, 1):
        end = matches[number].start() if number < len(matches) else len(text)
        first, *rest = text[text.rfind("\n", 0, match.end()) + 1 : end].split("\n")
        depth = _indent(first)
        owner = next((item for item in reversed(classes) if depth and item.start() < match.start()), None)
        if owner and not (owner[1].startswith("Test") or owner[2] or "Mixin" in owner[1]):
            continue
        name = "".join(match.groups(""))
        # In Python a later test of the same name takes the earlier one's place.
        key = (owner and owner.start(), depth, name) if path.endswith(".py") else number
        found[key] = Test(name, f"{first.partition(name)[2]}\n{_block(rest, depth)}")
    return list(found.values())


def _block(lines: list[str], depth: int) -> str:
    inside = takewhile(lambda line: _indent(line) > depth or line.lstrip().startswith((")", "{")), lines)
    return textwrap.dedent("\n".join(inside)).rstrip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def settings_in(path: str, source: str) -> list[str]:
    """The lines of a settings file or manifest that bear on how tests are run."""
    if not MANIFEST.search(path):
        return code_lines(source)
    if path.endswith(("setup.cfg", "Makefile")):
        blocks = r"^\[(?:tool:pytest|coverage:\w+)\](?:\n(?!\[).*)*|^(?:test|check)[\w-]*:.*(?:\n\t.*)*"
        return code_lines("\n".join(re.findall(blocks, source, re.MULTILINE)))
    parts: dict[str, Any] = {}
    with suppress(ValueError, AttributeError, RecursionError):
        if path.endswith(".toml"):
            tool = tomllib.loads(source).get("tool", {})
            parts = {name: tool.get(name) for name in ("pytest", "coverage", "tox")}
        else:
            data = json.loads(source)
            parts = {name: data.get(name) for name in ("jest", "mocha", "ava", "c8", "nyc")}
            parts |= {name: script for name, script in data.get("scripts", {}).items() if "test" in name}
    return json.dumps({k: v for k, v in parts.items() if v}, indent=0, sort_keys=True, default=str).splitlines()[1:-1]
