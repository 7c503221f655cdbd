"""Which files of a change are tests, which say what a check runs, and which are source."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|specs?|testdata)/|(^|/)(test_[^/]*|tests?\.(py|rs|[jt]s))$"
    r"|[._-](test|spec)s?\.\w+$|\.(snap|ambr|golden)$|[a-z](Tests?|Spec)\.(java|kt|cs|swift|php|scala)$"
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
_MANIFESTS = {"CMakeLists.txt", "go.sum", *(name for names in _LANGUAGES.values() for name in names.split())}


def is_test(path: str) -> bool:
    """Tests, and the helpers, data and runner's settings that go with them."""
    return bool(_TEST_FILE.search(path))


def is_source(path: str) -> bool:
    return is_code(path) and not is_test(path) and not _BUILD_FILE.search(path)


def is_data(path: str) -> bool:
    """Neither code nor a file that says how code is built: so perhaps what a test expects."""
    name = PurePosixPath(path).name
    builds = name in _MANIFESTS or _BUILD_FILE.search(path) or re.fullmatch("|".join(_TASK_FILES.values()), name)
    return not (builds or name.startswith(".") or "lock" in re.split(r"[.-]", name) or is_test(path) or is_source(path))


def is_code(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _BY_SUFFIX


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


def package_of(path: str, tree: Collection[str]) -> tuple[str, PurePosixPath | None]:
    """A file of code's kind of package, and the folder of the nearest one. `tree` has the paths of all files."""
    language = _BY_SUFFIX[PurePosixPath(path).suffix.lower()]
    manifests = _LANGUAGES[language].split()
    packages = (up for up in PurePosixPath(path).parents if any(str(up / name) in tree for name in manifests))
    return _LANGUAGES[language] or language, next(packages, None)


def parts(sources: Iterable[str], tree: Collection[str]) -> list[list[str]]:
    """The source files by language and package."""
    found: dict[object, list[str]] = {}
    for path in sources:
        found.setdefault((_BY_SUFFIX[PurePosixPath(path).suffix.lower()], package_of(path, tree)), []).append(path)
    return list(found.values())
