"""Worktrees run real projects, installed by the real package managers from local files."""

import asyncio
import json
import os
import sys
import tarfile
import zipfile

import pytest

from crew.demo.script import cast
from crew.workspace.worktrees import installs
from crew.workspace.worktrees.mirror import measure as fingerprint
from tests.support.plans import plan_file
from tests.support.scratch import commit, git, make_repo, write_files
from tests.support.shells import sh, terminal, worktree
from tests.support.trees import bash, done, warned

IGNORED = {".gitignore": ".venv\nnode_modules\n__pycache__\n*.egg-info\n_version.py\n.env\nlocal/\n"}
APP = "VALUE = 1\ndef main():\n    print(VALUE)\n"
UV_BUILD = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'


def edit(run, path, old, new):
    file = run.checkout.path / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(autouse=True)
def offline(home, monkeypatch):
    """The only packages are a wheel and a tarball, both named `extra`. State lies under a path with a space."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    (shelf := home / "shelf").mkdir()
    with zipfile.ZipFile(shelf / "extra-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("extra.py", "print('extra')")
        wheel.writestr("extra-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1.0\n")
        wheel.writestr("extra-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("extra-1.0.dist-info/RECORD", "extra.py,,\n")
    write_files(home / "package", {"package.json": '{"name":"extra","version":"1.0.0"}', "index.js": "console.log(7)"})
    with tarfile.open(shelf / "extra.tgz", "w:gz") as tarball:
        tarball.add(home / "package", "package")
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": shelf, "PIP_CONFIG_FILE": os.devnull, "UV_OFFLINE": "1"}
    variables |= {
        "UV_FIND_LINKS": shelf,
        "UV_NO_CONFIG": "1",
        "UV_PYTHON": sys.executable,
        "npm_config_offline": "true",
    }
    for name, value in (variables | {"XDG_STATE_HOME": home / "my state"}).items():
        monkeypatch.setenv(name, str(value))


def python_project(folder, package="src/app", build=""):
    manifest = '[project]\nname = "app"\nversion = "1"\ndependencies = []\nscripts = {app = "app:main"}\n'
    return make_repo(
        folder / "my projéct", IGNORED | {"pyproject.toml": manifest + build, f"{package}/__init__.py": APP}
    )


def install_editable(root, venv, pip=False):
    """setuptools makes a .pth file of a src layout, and an import hook of a flat one."""
    pytest.importorskip("setuptools")
    sh(root, f"{sys.executable} -c 'from setuptools import build_meta; build_meta.build_editable(\"..\")'")
    sh(root, f"{sys.executable} -m venv {venv} {'' if pip else '--without-pip'}")
    sh(root, f"{venv}/bin/pip install ../app-*.whl" if pip else f"uv pip install -p {venv} ../app-*.whl")


@pytest.mark.needs("uv")
@pytest.mark.parametrize("package", ["src/app", "app"])
def test_an_editable_install_imports_the_worktrees_code(tmp_path, monkeypatch, mode, package):
    root = python_project(tmp_path, package)
    install_editable(root, ".venv")
    write_files(root, {f"{package}/_version.py": "print('generated')"})
    monkeypatch.setenv("VIRTUAL_ENV", str(root / ".venv"))
    monkeypatch.setenv("PATH", f"{root}/.venv/bin:{os.environ['PATH']}")
    with worktree(root, mode) as run:
        edit(run, f"{package}/__init__.py", "= 1", "= 2")
        assert run.out("cd / && app && python -c 'import app._version; app.main()'").split() == ["2", "generated", "2"]
        assert run.out('source .venv/bin/activate; echo "$VIRTUAL_ENV"') == str(run.shell.seen_at / ".venv")
        assert run.out("git status --porcelain") == f"M {package}/__init__.py"
    assert sh(root, ".venv/bin/app") == "1"


@pytest.mark.needs("uv")
@pytest.mark.parametrize("package", ["src/app", "app"])
def test_so_does_an_environment_outside_the_project(tmp_path, monkeypatch, package):
    root = python_project(tmp_path, package)
    install_editable(root, tmp_path / "outer")
    monkeypatch.setenv("PATH", f"{tmp_path}/outer/bin:{os.environ['PATH']}")
    before = fingerprint(tmp_path / "outer")
    with worktree(root) as run:
        edit(run, f"{package}/__init__.py", "= 1", "= 2")
        edit(run, "pyproject.toml", "[]", '["extra"]')
        assert run.out("cd / && app && python -m extra") == "2\nextra"
    assert fingerprint(tmp_path / "outer") == before


@pytest.mark.needs("uv")
def test_so_does_a_project_that_was_installed_as_a_copy(tmp_path):
    root = python_project(tmp_path, build=UV_BUILD)
    sh(root, "uv venv && uv pip install -p .venv .")
    with worktree(root) as run:
        edit(run, "src/app/__init__.py", "= 1", "= 2")
        assert run.out("app", check=True) == "2"


def test_a_check_that_names_the_project_by_its_full_path_checks_the_worktree(repo, mode):
    write_files(repo.parent, {"project-2/app.py": "neighbour"})
    with worktree(repo, mode) as run:
        write_files(run.checkout.path, {"app.py": "new "})
        check = f"""cat {repo}/app.py '{repo}/app.py' "{repo}"/a*; cd {repo}; cat app.py {repo}-2/*"""
        assert run.out(check, check=True) == "new new new new neighbour"


def test_state_may_lie_behind_a_link(repo, home, monkeypatch):
    (home / "real").mkdir()
    (home / "link").symlink_to("real")
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "link"))
    write_files(repo, {"node_modules/x.js": "x"})
    with worktree(repo) as run:
        assert run.out("git status -s; ! rm .git 2>/dev/null && cat node_modules/x.js") == "x"


@pytest.mark.slow
def test_pip_installs_a_new_dependency_in_the_worktree_alone(tmp_path):
    root = python_project(tmp_path)
    install_editable(root, ".venv", pip=True)
    before = fingerprint(root / ".venv")
    with worktree(root, "allow") as run:
        assert run.out("pip install -q extra && python -m extra").endswith("extra")
    with worktree(root) as run:
        assert run("python -m extra", check=True).code
        write_files(run.checkout.path, {"requirements-dev.txt": "\ufeffextra\r\n"})
        assert run.out("python -m extra", check=True) == "extra"
    assert fingerprint(root / ".venv") == before


@pytest.mark.needs("uv")
def test_a_uv_project_gets_a_dependency_that_an_earlier_task_added(tmp_path, mode):
    root = python_project(tmp_path, build=UV_BUILD)
    sh(root, "uv sync")
    commit(root)
    before = fingerprint(root / ".venv")
    with worktree(root, mode) as run:
        edit(run, "src/app/__init__.py", "= 1", "= 2")
        assert run.out("app && uv add -q extra && uv run -q app") == "2\n2"
        added = {name: (run.checkout.path / name).read_text() for name in ("pyproject.toml", "uv.lock")}
    for _ in range(2):
        with worktree(root, mode) as run:
            write_files(run.checkout.path, added)
            assert run.out("python -m extra && app", check=True) == "extra\n1"
    with worktree(root, mode) as run:
        assert run("python -m extra", check=True).code
        write_files(run.checkout.path, added | {"uv.lock": "<<<<<<< ours\n=======\n>>>>>>> theirs\n"})
        run.out(installs.relock_command("uv.lock"), check=True)
        assert run.out("python -m extra", check=True) == "extra"
    assert fingerprint(root / ".venv") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "tool", [pytest.param(tool, marks=pytest.mark.needs("node", tool)) for tool in ("npm", "pnpm")]
)
def test_a_node_workspace_imports_across_its_packages(tmp_path, home, tool, mode):
    link = "workspace:*" if tool == "pnpm" else "*"
    top = {"name": "top", "private": True, "dependencies": {"b": link}}
    files = {
        "package.json": json.dumps(top | ({"workspaces": ["packages/*"]} if tool == "npm" else {})),
        "packages/a/package.json": '{"name": "a", "version": "1.0.0"}',
        "packages/a/index.js": "module.exports = 1",
        "packages/b/package.json": json.dumps(
            {"name": "b", "version": "1.0.0", "bin": "cli.js", "dependencies": {"a": link}}
            | {"scripts": {"test": "node cli.js"}}
        ),
        "packages/b/cli.js": "#!/usr/bin/env node\nconsole.log(require('a'))",
    }
    files |= {"pnpm-workspace.yaml": "packages: ['packages/*']"} if tool == "pnpm" else {}
    root = make_repo(tmp_path / "project", IGNORED | files)
    sh(root, f"{tool} install")
    commit(root)
    before = fingerprint(root / "node_modules")
    with worktree(root, mode) as run:
        edit(run, "packages/a/index.js", "1", "2")
        assert run.out(f"node_modules/.bin/b && cd packages/b && {tool} --silent test") == "2\n2"
        edit(run, "packages/b/package.json", '"a":', f'"extra": "file:{home}/shelf/extra.tgz", "a":')
        assert run.out("cd packages/b && node -e 'require(\"extra\")'", check=True) == "7"
        run.out(f"cd packages/a && {tool} add {home}/shelf/extra.tgz")
        assert "??" not in run.out("git status --porcelain")
    assert fingerprint(root / "node_modules") == before
    with terminal(root, mode) as lead:
        lead.out(f"cd packages/a && {tool} add {home}/shelf/extra.tgz")
    sh(root, f"cd packages/b && {tool} add {home}/shelf/extra.tgz")
    assert "??" not in git(root, "status", "--porcelain")


@pytest.mark.slow
@pytest.mark.needs("node", "pnpm")
def test_a_build_script_that_pnpm_skips_does_not_fail_the_install(tmp_path, home):
    write_files(home, {"package/package.json": '{"name":"extra","version":"1.0.0","scripts":{"postinstall":"false"}}'})
    sh(home, "tar czf shelf/extra.tgz package")
    root = make_repo(tmp_path / "project", IGNORED | {"package.json": "{}", "pnpm-workspace.yaml": "packages: []\n"})
    with worktree(root) as run:
        edit(run, "package.json", "{}", json.dumps({"dependencies": {"extra": f"file:{home}/shelf/extra.tgz"}}))
        assert run.out("node -e 'require(\"extra\")'", check=True) == "7"
        assert run("pnpm install --force").code


@pytest.mark.slow
@pytest.mark.needs("uv")
def test_adding_a_dependency_in_a_whole_run(crew, tmp_path, model):
    root = python_project(tmp_path, build=UV_BUILD)
    sh(root, "uv sync")
    commit(root)
    before, add = fingerprint(root / ".venv"), [bash("uv add -q extra"), "Added."]
    model(cast({"Do a.": add, "Do b.": [bash("python -m extra >b.txt"), "Used."], "Add": add}))
    plan = plan_file(root, "a", {"id": "b", "depends_on": "a", "verify": "python -m extra"})
    report = done(crew("team", "run", plan, "--json", cwd=root))
    assert report["verified"] and (root / "b.txt").read_text() == "extra\n"
    assert warned(report, "run: uv sync --inexact") and fingerprint(root / ".venv") == before

    assert "uv sync" in crew("undo", cwd=root).err
    assert done(crew("run", "Add extra.", "--check", "python -m extra", "--json", cwd=root))["verified"]
    assert sh(root, ".venv/bin/python -m extra") == "extra"


def test_folders_are_reused_until_a_tenant_or_the_user_changes_them(repo):
    write_files(repo, {"node_modules/lib/index.js": "user's"})
    look = "cat node_modules/lib/index.js; stat -c ' %i %z' node_modules/lib/index.js"
    with worktree(repo) as run:
        first = run.out(f"{look}; mkdir node_modules/.cache .venv; touch node_modules/.cache/x .venv/x")
    with worktree(repo) as run:
        assert run.out(f"{look}; test ! -e node_modules/.cache -a ! -e .venv") == first
        run.out("echo tenant > node_modules/lib/index.js")
    with worktree(repo) as run:
        assert run.out(look).startswith("user's")
    write_files(repo, {"node_modules/lib/index.js": "newer"})
    with worktree(repo) as run:
        assert run.out(look).startswith("newer")


def test_tracked_folders_stay_and_links_still_lead_somewhere(repo, tmp_path):
    write_files(tmp_path, {"sibling/index.js": "sibling", "shared/lib.js": "shared"})
    write_files(repo, {"kept/node_modules/x.js": "committed", "web/index.js": ""})
    git(repo, "add", "-f", "kept")
    commit(repo)
    write_files(repo, {"kept/node_modules/x.js": "edited since", "node_modules/own.js": ""})
    (repo / "node_modules/sibling").symlink_to("../../sibling")
    (repo / "node_modules/app.py").symlink_to(repo / "app.py")
    (repo / "web/node_modules").symlink_to(tmp_path / "shared")
    with worktree(repo, "allow") as run:
        run.out("echo mine > app.py; echo more >> web/node_modules/lib.js")
        assert run.out("cat kept/*/x.js node_modules/sibling/index.js node_modules/app.py") == "committedsiblingmine"
    assert (tmp_path / "shared/lib.js").read_text() == "shared"


def test_no_command_sees_stale_bytecode(repo):
    commit(repo, {"value.py": "VALUE = 1\n"})
    show = "touch -d 2020-01-01 value.py; python -c 'import value; print(value.VALUE)'"
    with worktree(repo) as run:
        assert run.out(f"{show}; ls __pycache__", check=True).startswith("1\nvalue.")
        edit(run, "value.py", "1", "2")
        assert run.out(show, check=True) == "2"


@pytest.mark.mounts
def test_each_worktree_has_its_own_number_and_sees_no_other(repo):
    write_files(repo, {".env": "private"})
    with worktree(repo) as one, worktree(repo) as two:
        assert [run.out("echo $PORT $CREW_SLOT") for run in (one, two)] == ["1", "2"]
        one.out(f"touch {repo}/x")
        assert (one.checkout.path / "x").exists() and not (repo / "x").exists()
        for command in (f"ls '{two.checkout.path}'", f"cat {repo}/.env", "git branch x", "rm .git"):
            assert one(command).code, command
        assert one.out("git log --format=%s") == "Start"


def test_setup_and_copy_come_once_for_each_task_also_for_readers_side_by_side(repo):
    commit(repo, IGNORED)
    write_files(repo, {".env": "A=1\n", "local/data/x": "x\n"})
    workspace = {"copy": [".env", "local/", "missing*"], "setup": ["cat .env local/data/x >> made", "! touch ../made"]}
    for _ in range(2):
        with worktree(repo, workspace=workspace, writes=False) as run:

            async def together():
                return await asyncio.gather(*(run.shell.run("cat made", timeout=60) for _ in range(3)))

            assert [done.output for done in run.wait(together())] == ["A=1\nx\n"] * 3
    with worktree(repo, workspace={"setup": ["echo >> made"]}) as run, terminal(run.checkout) as resumed:
        run.out("true")
        assert resumed.out("wc -l < made") == "1"


def test_a_failed_setup_fails_every_check_and_lets_the_agent_mend_it(repo):
    with worktree(repo, workspace={"setup": ["echo >> tries; cat needed"]}) as run:
        failed = run("echo ran")
        assert failed.code and "No such file" in failed.output
        assert run.out("wc -l < tries") == "1"
        assert run("true", check=True).code and run("true", check=True).code
        run.out("touch needed")
        run.out("true", check=True)


def test_install_commands_name_each_projects_own_tool(tmp_path):
    names = ["pyproject.toml", "uv.lock", "web/pnpm-workspace.yaml", "web/a/package.json", "my app/package.json"]
    names += ["tool/requirements.txt", "tests/fixtures/package.json", "README.md"]
    write_files(tmp_path, dict.fromkeys(names, ""))
    assert installs.install_commands(tmp_path, [*names, "deleted/package.json"]) == [
        "cd './my app' && npm install",
        "uv sync --inexact",
        "pip install -r tool/requirements.txt",
        "cd ./web && pnpm install",
    ]


@pytest.mark.parametrize(
    ("name", "before", "same", "other"),
    [
        ("package.json", "{}", '\ufeff{"scripts": {"a": "b"}}\r\n', '{"devDependencies": {"a": "1"}}'),
        ("pyproject.toml", "[project]", "[project]\r\n[tool.ruff]\r\nx = 1", "[dependency-groups]\ndev = ['a']"),
        ("requirements.txt", "a\n", "\ufeffa\r\n", "a\nb\n"),
    ],
)
def test_only_a_change_of_requirements_calls_for_an_install(tmp_path, name, before, same, other):
    def digest(text):
        write_files(tmp_path, {name: text})
        return installs.digest(tmp_path / name)

    assert digest(before) == digest(same) != digest(other)
