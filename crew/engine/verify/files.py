"""Which files of a change are tests, which say what a check runs, and which are source."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath

Texts = Mapping[str, tuple[str, str]]
"""Each file's text before and after."""

_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|specs?|testdata)/|(^|/)(test_[^/]*|tests?\.(py|rs|[jt]s))$"
    r"|[._-](test|spec)s?\.\w+$|[a-z](Tests?|Spec)\.(java|kt|cs|swift|php|scala)$"
    r"|(^|/)(conftest\.py|sitecustomize\.py|\.?pytest\.(ini|toml)|\.mocharc\.\w+|phpunit\.xml|\.rspec"
    r"|(jest|vitest|playwright|karma)\.(conf|config|setup)\.\w+)$"
)
_BUILD_FILE = re.compile(r"(^|/)(setup\.py|noxfile\.py|build\.rs|[^/]*\.(config|gradle)\.\w+|\.\w+rc\.\w+)$")
_TASK_FILES = {
    "make": r"(GNUm|[Mm])akefile|.*\.mk",
    "just": r"\.?[Jj]ustfile",
    "task": r"Taskfile\.ya?ml",
    "rake": r"Rakefile",
    "tox": r"tox\.(ini|toml)",
    "nox": r"noxfile\.py",
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), r"package\.json"),
}
_LANGUAGES = {
    "py pyx": "pyproject.toml setup.py setup.cfg",
    "js jsx mjs cjs": "package.json",
    "ts tsx mts cts vue svelte": "package.json",
    "c h cc cpp cxx hh hpp m mm cu": "",
    "go": "go.mod",
    "rs": "Cargo.toml",
    "java": "pom.xml build.gradle build.gradle.kts",
    "kt": "pom.xml build.gradle build.gradle.kts",
    "scala": "build.sbt",
    "rb": "Gemfile",
    "php": "composer.json",
    "swift": "Package.swift",
    "dart": "pubspec.yaml",
    "ex exs": "mix.exs",
    "sh bash zsh": "",
    "pl pm": "",
    "ml mli": "",
    **dict.fromkeys(("cs", "fs", "clj", "erl", "hs", "jl", "lua", "nim", "r", "sql", "tf", "zig", "f90"), ""),
}
"""The suffixes of each language's source, and the files that mark a package of it."""
_BY_SUFFIX = {f".{suffix}": language for language in _LANGUAGES for suffix in language.split()}
_ASSERTION = re.compile(
    r"\s*(>>> |(?!#|//|/?\*|import |from |use ).*?(\b|_)(assert|expect|should|raises|must_"
    r"|t\.(Error|Fatal)|require\.))",
    re.I,
)
_RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\n(?:#[^\n]*\n)*(?:pub )?mod \w+ \{.*?^\}")


def is_test(path: str) -> bool:
    """Tests, and the helpers, data and runner's settings that go with them."""
    return bool(_TEST_FILE.search(path))


def is_source(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _BY_SUFFIX and not is_test(path) and not _BUILD_FILE.search(path)


def scripts_of(command: str, paths: Iterable[str]) -> list[str]:
    """Those of the paths that say what the command does: a script that it names, and its task runner's files."""
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}
    task_files = [pattern for program, pattern in _TASK_FILES.items() if program in words]
    run = re.findall(
        r"(?:(?:^|[;&|(]) *(?:\w+=\S* +)*(?=\S*/)|\b(?:(?:ba)?sh|python[\d.]*|node|ruby) +)(?:\./)?([\w./-]+)", command
    )
    # Either may call on other shell scripts.
    task_files += [r".*\.(ba)?sh"] if task_files or any(name.endswith("sh") for name in run) else []
    return [p for p in paths if p in run or any(re.fullmatch(each, PurePosixPath(p).name) for each in task_files)]


def parts(sources: Iterable[str], tree: Collection[str]) -> list[list[str]]:
    """The source files by language and package. `tree` has the paths of all files."""
    found: dict[tuple[str, PurePosixPath | None], list[str]] = {}
    for path in sources:
        language = _BY_SUFFIX[PurePosixPath(path).suffix.lower()]
        manifests = _LANGUAGES[language].split()
        packages = (up for up in PurePosixPath(path).parents if any(str(up / name) in tree for name in manifests))
        found.setdefault((language, next(packages, None)), []).append(path)
    return list(found.values())


def with_tests_of(tests: str, code: str) -> str:
    """The Rust file `code`, with the test modules of another version of it in place of its own."""
    if _RUST_TESTS.findall(tests) == _RUST_TESTS.findall(code):
        return code
    return "\n".join([_RUST_TESTS.sub("", code).rstrip() + "\n", *_RUST_TESTS.findall(tests), ""]).rstrip() + "\n"


def lost_assertions(texts: Texts) -> dict[str, tuple[list[str], int]]:
    """By file, the assertions that no changed file has any more, and how many others it has gained."""
    sides = {path: [Counter(_assertions(path, text)) for text in both] for path, both in texts.items()}
    gone = {path: old - new for path, (old, new) in sides.items()}
    come = {path: new - old for path, (old, new) in sides.items()}
    moved = sum(gone.values(), Counter()) & sum(come.values(), Counter())
    lost = {path: list((gone[path] - moved).elements()) for path in texts}
    return {path: (lines, (come[path] - moved).total()) for path, lines in lost.items() if lines}


def _assertions(path: str, text: str) -> list[str]:
    if path.endswith(".rs") and not is_test(path):
        text = "\n".join(_RUST_TESTS.findall(text))
    return [" ".join(line.split()) for line in text.splitlines() if _ASSERTION.match(line[:300])]
