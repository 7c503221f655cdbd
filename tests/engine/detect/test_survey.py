import json
import subprocess

import pytest

from crew.engine.detect.survey import survey
from tests.support.scratch import write_files

PYTEST = {"tests/test_a.py": "def test_a():\n    assert 1 + 1 == 2\n"}
UNITTEST = {
    "tests/test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): assert 1 + 1 == 2\n"
}
NODE = {"package.json": '\ufeff{"scripts": {"test": "node --test"}}'}
CI = ".github/workflows/ci.yml"


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def package(**fields):
    return {"package.json": json.dumps(fields)}


MONOREPO = (
    package(workspaces=["p/*"])
    | under("p/app", package(name="app", dependencies={"lib": "*"}, scripts={"test": "node --test"}))
    | under("p/lib", package(name="lib", main="dist/index.js", scripts={"build": "tsc"}))
)


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"pyproject.toml": "[project]"}, []),
        ({"pyproject.toml": "[tool.pytest.ini_options]"}, ["python3 -m pytest -q"]),
        (PYTEST | {".venv/bin/python": ""}, [".venv/bin/python -m pytest -q"]),
        (PYTEST | {"uv.lock": ""}, ["uv run python -m pytest -q"]),
        (
            PYTEST | {"uv.lock": "", "pyproject.toml": '[project]\n[project.optional-dependencies]\ndev = ["pytest"]'},
            ["uv run --all-extras python -m pytest -q"],
        ),
        (UNITTEST, ["python3 -m unittest discover -s tests"]),
        (UNITTEST | {"tests/more/test_b.py": UNITTEST["tests/test_a.py"]}, ["python3 -m pytest -q"]),
        (NODE, ["npm test"]),
        (NODE | {"pnpm-lock.yaml": ""}, ["pnpm test"]),
        ({"package.json": '{"packageManager": "yarn@4", "scripts": {"test": "jest"}}'}, ["yarn test"]),
        ({"pnpm-workspace.yaml": "packages:\r\n  - 'p/*'"} | under("p/a", NODE), ["pnpm -r run test"]),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, []),
        ({"package.json": "{"}, []),
        ({"go.mod": "", "Cargo.toml": "[workspace]"}, ["go test ./...", "cargo test --workspace"]),
        ({"Makefile": "all:\r\nlint test: all\r\n\t./run\r\n"}, ["make test"]),
        ({"Makefile": "test := 1\n.PHONY: test\n"}, []),
        ({CI: "run: ./ci/run-tests.sh", "ci/run-tests.sh": ""}, ["bash ./ci/run-tests.sh"]),
        (
            PYTEST | under("api", PYTEST | {"poetry.lock": "", "pyproject.toml": ""}) | under("my $web", NODE),
            [
                "python3 -m pytest -q --ignore api",
                "cd api && poetry run python -m pytest -q",
                "cd 'my $web' && npm test",
            ],
        ),
        (under("tests/fixtures/a", NODE) | under("examples/b", {"go.mod": ""}), []),
        (
            {"pyproject.toml": "[tool.uv.workspace]\n[tool.pytest.ini_options]"}
            | under("p/a", PYTEST | {"pyproject.toml": ""}),
            ["uv run --all-packages python -m pytest -q"],
        ),
        (
            PYTEST
            | {"pdm.lock": "", "pyproject.toml": "[tool.ruff]", "app/a.py": ""}
            | {CI: "run: mypy app $(id) # flake8", ".pre-commit-config.yaml": "- id: ruff-format"},
            [f"pdm run {c}" for c in ("python -m pytest -q", "ruff check .", "ruff format --check .", "mypy app")],
        ),
        ({"manage.py": "import django", "shop/tests.py": ""}, ["python3 manage.py test"]),
        (MONOREPO, ["npm run build --workspaces --if-present && npm run test --workspaces --if-present"]),
        (MONOREPO | {"yarn.lock": ""}, ["(cd p/lib && yarn run build) && cd p/app && yarn test"]),
        (
            package(
                scripts={"test": "jest --watch", "test:ci": "jest", "lint": "x"}, devDependencies={"typescript": ""}
            )
            | {"tsconfig.json": ""},
            ["npm run test:ci", "npm run lint", "npx --no-install tsc --noEmit"],
        ),
        (package() | {"bun.lockb": "", "a.test.ts": ""}, ["bun test"]),
        ({"go.work": "", "a/go.mod": "", CI: "run: go vet ./..."}, ["cd a && go test ./...", "cd a && go vet ./..."]),
        ({"Cargo.toml": "[workspace]", "a/Cargo.toml": ""}, ["cargo test --workspace"]),
        (
            {"CMakeLists.txt": 'project(a)\noption(A_BUILD_TESTS "Tests" OFF)', "t/CMakeLists.txt": "add_test(a)"}
            | {"out/CMakeCache.txt": ""},
            ["cmake -S . -B out -DA_BUILD_TESTS=ON && cmake --build out && ctest --test-dir out --output-on-failure"],
        ),
        ({"pom.xml": "<module>a</module>", "a/pom.xml": "", "mvnw": ""}, ["sh mvnw -B test"]),
        ({"settings.gradle": "include 'a'", "a/build.gradle": ""}, ["gradle test"]),
        (
            {"Gemfile": "", "Rakefile": "Rake::TestTask.new", ".rubocop.yml": ""},
            ["bundle exec rake test", "bundle exec rubocop"],
        ),
    ],
)
def test_the_test_command_is_found(repo, files, checks):
    write_files(repo, files)
    assert survey(repo).checks == checks


def test_an_environment_manager_is_used_if_the_user_has_it(repo, tmp_path, monkeypatch):
    write_files(
        repo, under("a", PYTEST | {"environment.yml": "name: lab\r\n"}) | under("b", PYTEST | {"tox.ini": "[testenv]"})
    )
    write_files(tmp_path / "bin", {"mamba": "", "tox": ""})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert survey(repo).checks == ["cd a && python3 -m pytest -q", "cd b && python3 -m pytest -q"]
    for program in (tmp_path / "bin").iterdir():
        program.chmod(0o755)
    assert survey(repo).checks == ["cd a && mamba run -n lab python -m pytest -q", "cd b && tox -e py"]


def test_parts_with_no_test_are_named(repo):
    write_files(repo, PYTEST | MONOREPO | {"a.py": "", "p/app/a.js": "", "p/lib/a.ts": "", "ios/A.swift": ""})
    assert survey(repo).untested == ["ios/ (ios/A.swift)", "p/lib/ (p/lib/a.ts)"]


@pytest.mark.parametrize("files", [PYTEST, UNITTEST])
def test_the_command_really_runs_the_tests(repo, files):
    for answer, code in (("2", 0), ("22", 1)):
        write_files(repo, {name: text.replace("2", answer) for name, text in files.items()})
        assert subprocess.run(survey(repo).checks[0], shell=True, cwd=repo, capture_output=True).returncode == code
