"""The one table of toolchains: how each is recognised, installs, caches, builds and checks."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Cache:
    """A folder outside the project that a tool writes."""

    variable: str
    """Points the tool at it."""
    name: str
    """Of the folder that takes its place in the sandbox."""
    defaults: tuple[str, ...] = ()
    """Where the user's may be, if `variable` is not set."""
    downloads: tuple[str, ...] = ()
    """Its subfolders without which the project does not build."""


@dataclass(frozen=True)
class Linter:
    """Or a type checker. Any one of `files`, `setting` and `in_ci` shows that a project uses it."""

    command: str
    files: tuple[str, ...] = ()
    """Globs for its config files."""
    setting: str = ""
    """A pattern for its settings in a manifest."""
    in_ci: str = ""
    """And for its use in CI or by pre-commit."""
    lists_paths: str = ""
    """And for the setting that takes the place of the command's `{paths}`."""


@dataclass(frozen=True)
class Toolchain:
    name: str
    manifests: tuple[str, ...] = ()
    """The names of files that show it is used, besides `locks`."""
    locks: tuple[str, ...] = ()
    relock: str = ""
    """Brings the lock file in line with the manifest."""
    install: str = ""
    """What the user runs after a manifest changed. Empty where the build fetches what it needs."""
    packages: Literal["python", "node"] | None = None
    """The kind of folder that it installs into, for those that crew installs in worktrees."""
    caches: tuple[Cache, ...] = ()
    outputs: tuple[str, ...] = ()
    """Globs for the names of its build output."""
    tracks_inputs: tuple[str, ...] = ()
    """Files that mark a build folder whose tool copes with any change of the sources, deletions included."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set in the sandbox. `{temp}` is the private temp folder, and `{NAME}` a variable's value so far."""
    read_only: Mapping[str, str] = field(default_factory=dict)
    """And for a read-only agent, to move what the tool would write in the project."""
    run: str = ""
    """Goes before a program of the project's packages."""
    test: str = ""
    each: str = ""
    """Runs the script `{}` in each of a workspace's members that has it."""
    linters: tuple[Linter, ...] = ()
    suffixes: tuple[str, ...] = ()
    """Of the source that `test` builds."""
    holds_members: str = ""
    """A pattern for a manifest whose `test` takes in the manifests below it."""
    task_files: tuple[str, ...] = ()
    """Files that mark a part as a manifest does, and have no bearing on its packages."""
    wrapper: str = ""
    """A script in the project that takes the program's place."""


def _xdg(name: str) -> tuple[str, ...]:
    return f"$XDG_CACHE_HOME/{name}", f"~/.cache/{name}"


# A build daemon that runs outside a sandbox sees another tree at the project's path, so none may be shared.
TOOLCHAINS = (
    Toolchain(
        "uv",
        locks=("uv.lock",),
        relock="uv lock",
        install="uv sync --inexact",
        packages="python",
        caches=(Cache("UV_CACHE_DIR", "uv", _xdg("uv")), Cache("UV_TOOL_DIR", "uv-tools")),
        variables={"UV_LINK_MODE": "copy"},
        run="uv run",
    ),
    Toolchain("poetry", (), ("poetry.lock",), "poetry lock", "poetry install", "python", run="poetry run"),
    Toolchain(
        "pdm",
        (),
        ("pdm.lock",),
        "pdm lock --update-reuse",
        "pdm install",
        "python",
        run="pdm run",
        variables={"PDM_LOG_DIR": "{temp}/pdm", "PDM_CHECK_UPDATE": "false"},
    ),
    Toolchain(
        "pipenv", ("Pipfile",), ("Pipfile.lock",), "pipenv lock", "pipenv install --dev", "python", run="pipenv run"
    ),
    Toolchain("conda", ("environment.yml", "environment.yaml"), install="conda env update", run="conda run -n"),
    Toolchain(
        "pip",
        ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"),
        packages="python",
        caches=(Cache("PIP_CACHE_DIR", "pip", _xdg("pip")),),
        read_only={"RUFF_CACHE_DIR": "{temp}/ruff", "MYPY_CACHE_DIR": "{temp}/mypy", "COVERAGE_FILE": "{temp}/cov"},
        linters=(
            Linter("ruff check {paths}", ("ruff.toml", ".ruff.toml"), r"^\[tool\.ruff", r"ruff[ -]check|id: ruff\s"),
            Linter("ruff format --check {paths}", in_ci=r"ruff[ -]format"),
            Linter("flake8 {paths}", (".flake8",), r"^\[flake8\]", r"(id:|run:?|-m|\n) +flake8\s"),
            Linter("black --check {paths}", in_ci=r"id: black\s|black .*--check|psf/black@"),
            Linter(
                "mypy {paths}",
                ("mypy.ini", ".mypy.ini"),
                r"^\[(tool\.)?mypy\]",
                r"(id:|run:?|-m|\n) +mypy\s",
                r"^(files|packages|modules) *=",
            ),
            Linter("pyright", ("pyrightconfig.json",), r"^\[tool\.pyright", r"(id:|run:?|\n) +pyright\s"),
            Linter("pylint --recursive=y {paths}", (".pylintrc", "pylintrc"), r"^\[tool\.pylint"),
        ),
    ),
    Toolchain(
        "tox",
        ("tox.ini", "tox.toml"),
        outputs=(".tox", ".nox"),
        tracks_inputs=(".pkg", "CACHEDIR.TAG"),
        test="tox -e py",
    ),
    Toolchain(
        "pre-commit", (".pre-commit-config.yaml",), caches=(Cache("PRE_COMMIT_HOME", "pre-commit", _xdg("pre-commit")),)
    ),
    Toolchain(
        "pnpm",
        ("pnpm-workspace.yaml",),
        ("pnpm-lock.yaml",),
        "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
        "pnpm install",
        "node",
        run="pnpm exec",
        each="pnpm -r run {}",
    ),
    Toolchain(
        "yarn",
        locks=("yarn.lock",),
        relock="YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install",
        install="yarn install",
        packages="node",
        caches=(Cache("YARN_GLOBAL_FOLDER", "yarn", ("~/.yarn/berry",), ("cache",)),),
        run="yarn run",
    ),
    Toolchain(
        "bun",
        manifests=("bunfig.toml",),
        locks=("bun.lock", "bun.lockb"),
        relock="bun install --lockfile-only",
        install="bun install",
        packages="node",
        caches=(Cache("BUN_INSTALL_CACHE_DIR", "bun", ("~/.bun/install/cache",)),),
        run="bun run",
        test="bun test",
    ),
    Toolchain(
        "npm",
        ("package.json",),
        ("package-lock.json", "npm-shrinkwrap.json"),
        "npm install --package-lock-only --ignore-scripts --no-audit --no-fund",
        "npm install",
        "node",
        caches=(
            Cache("npm_config_cache", "npm", ("~/.npm",)),
            Cache("COREPACK_HOME", "corepack", _xdg("node/corepack")),
        ),
        outputs=("dist", "out", ".next", ".turbo", "*.tsbuildinfo"),
        variables={"NX_DAEMON": "false"},
        run="npx --no-install",
        each="npm run {} --workspaces --if-present",
        linters=(
            Linter("eslint .", (".eslintrc*", "eslint.config.*"), '"eslintConfig"'),
            Linter("biome check .", ("biome.json*",)),
            Linter("tsc --noEmit", ("tsconfig.json",)),
        ),
    ),
    Toolchain(
        "go",
        ("go.mod", "go.work"),
        ("go.sum",),
        "go mod tidy",
        caches=(
            Cache("GOMODCACHE", "go/pkg/mod", ("$GOPATH/pkg/mod", "~/go/pkg/mod"), ("cache/download",)),
            Cache("GOCACHE", "go-build", _xdg("go-build")),
            Cache("GOPATH", "go"),
        ),
        test="go test ./...",
        linters=(
            Linter("go vet ./...", in_ci=r"go[ -]vet"),
            Linter("golangci-lint run", (".golangci.*",), in_ci="golangci-lint"),
            Linter("staticcheck ./...", ("staticcheck.conf",), in_ci="staticcheck"),
        ),
        suffixes=(".go",),
    ),
    Toolchain(
        "cargo",
        ("Cargo.toml",),
        ("Cargo.lock",),
        "cargo update --workspace",
        caches=(
            Cache("CARGO_HOME", "cargo", ("~/.cargo",), ("registry/index", "registry/cache", "git/db", "config.toml")),
        ),
        outputs=("target",),
        tracks_inputs=(".rustc_info.json",),
        variables={"SCCACHE_SERVER_UDS": "{temp}/sccache"},
        read_only={"CARGO_TARGET_DIR": "{temp}/target"},
        test="cargo test",
        linters=(
            Linter("cargo clippy --workspace -- -D warnings", ("*clippy.toml",), r"lints\.clippy", r"cargo.* clippy"),
            Linter("cargo fmt --all --check", ("*rustfmt.toml",), in_ci=r"cargo.* fmt"),
        ),
        suffixes=(".rs",),
        holds_members=r"\[workspace",
    ),
    Toolchain(
        "cmake",
        ("CMakeLists.txt",),
        caches=(Cache("CCACHE_DIR", "ccache", _xdg("ccache")),),
        outputs=("build", "_build", "build-*", "cmake-build-*", "*.o"),
        tracks_inputs=("CMakeCache.txt",),
        test="cmake -S . -B {build}{options} && cmake --build {build} && ctest --test-dir {build} --output-on-failure",
        suffixes=(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu"),
        holds_members="(?i)project|add_subdirectory",
    ),
    Toolchain(
        "maven",
        ("pom.xml",),
        caches=(Cache("MAVEN_USER_HOME", "maven", ("~/.m2",), ("repository", "wrapper")),),
        outputs=("target",),
        variables={"MAVEN_OPTS": "{MAVEN_OPTS} -Dmaven.repo.local={MAVEN_USER_HOME}/repository"},
        test="mvn -B test",
        linters=(
            Linter("mvn -B checkstyle:check", setting="maven-checkstyle-plugin"),
            Linter("mvn -B spotless:check", setting="spotless-maven-plugin"),
        ),
        suffixes=(".java", ".kt", ".scala"),
        holds_members="<module>",
        wrapper="mvnw",
    ),
    Toolchain(
        "gradle",
        ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
        caches=(Cache("GRADLE_USER_HOME", "gradle", ("~/.gradle",), ("caches/modules-2", "wrapper/dists", "init.d")),),
        outputs=("build", ".gradle"),
        variables={
            "GRADLE_OPTS": "{GRADLE_OPTS} -Dorg.gradle.daemon=false -Dorg.gradle.daemon.registry.base={temp}/gradle"
            " -Dorg.gradle.project.kotlin.compiler.execution.strategy=in-process"
        },
        test="gradle test",
        linters=(
            Linter("gradle checkstyleMain", setting=r"\bcheckstyle\b"),
            Linter("gradle spotlessCheck", setting=r"\bspotless\b"),
            Linter("gradle detekt", setting=r"\bdetekt\b"),
        ),
        suffixes=(".java", ".kt", ".scala"),
        holds_members=r"\binclude",
        wrapper="gradlew",
    ),
    Toolchain(
        "bundler",
        ("Gemfile",),
        ("Gemfile.lock",),
        "bundle lock",
        "bundle install",
        run="bundle exec",
        test="rake test",
        linters=(Linter("rubocop", (".rubocop.yml",)), Linter("standardrb", (".standard.yml",))),
        suffixes=(".rb",),
        task_files=("Rakefile",),
    ),
    Toolchain(
        "composer",
        ("composer.json",),
        ("composer.lock",),
        "composer update --minimal-changes --no-install",
        "composer install",
    ),
)
BY_NAME = {toolchain.name: toolchain for toolchain in TOOLCHAINS}
LOCK_FILES = tuple(lock for toolchain in TOOLCHAINS for lock in toolchain.locks)
_BY_FILE = {name: toolchain for toolchain in TOOLCHAINS for name in (*toolchain.manifests, *toolchain.locks)}
_REQUIREMENTS = re.compile(r"(^|/)([\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt$")
_OUTPUT = re.compile("|".join(re.escape(glob).replace(r"\*", ".*") for t in TOOLCHAINS for glob in t.outputs))


def toolchain_of(path: str) -> Toolchain | None:
    """The toolchain whose manifest or lock file this is."""
    if path.endswith(".txt") and _REQUIREMENTS.search(path):
        return _BY_FILE["requirements.txt"]
    return _BY_FILE.get(path.rpartition("/")[2])


def in_use(manifests: Iterable[str]) -> list[Toolchain]:
    names = {toolchain.name for toolchain in map(toolchain_of, manifests) if toolchain}
    return [toolchain for toolchain in TOOLCHAINS if toolchain.name in names]


def tracks_inputs(folder: Path) -> bool:
    markers = (name for toolchain in TOOLCHAINS for name in toolchain.tracks_inputs)
    return not folder.name.endswith("_cache") and any((folder / name).exists() for name in markers)


def is_output(path: Path) -> bool:
    return bool(_OUTPUT.fullmatch(path.name)) or tracks_inputs(path)
