"""Real package managers, with no registry in reach, use what the user has downloaded and leave it as it is."""

import shutil
import zipfile

import pytest

from crew.workspace.sandbox import bubblewrap
from crew.workspace.worktrees.copy_deps import copy_relocated
from crew.workspace.worktrees.mirror import measure
from tests.support.scratch import OUTER, commit, make_repo, write_files
from tests.support.shells import borrowed, sh, terminal, worktree

pytestmark = pytest.mark.slow
POM = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>g</groupId><artifactId>{}</artifactId><version>1</version>"
    "<packaging>{}</packaging>{}</project>"
)


@pytest.fixture(params=["overlay", "no overlay"])
def system(request, monkeypatch, tmp_path):
    if request.param == "no overlay":
        monkeypatch.setattr(bubblewrap, "can_overlay", lambda folder: False)
    elif not bubblewrap.can_overlay(tmp_path):
        pytest.skip("needs a bubblewrap that can overlay")
    return request.param


@pytest.mark.needs("go")
def test_go(tmp_path, home, monkeypatch, system):
    files = {
        "go.mod": "module app\ngo 1.20\nrequire corp.test/lib v1.0.0\n",
        "a.go": 'package a\nimport _ "corp.test/lib"',
    }
    root, store = make_repo(tmp_path / "project", files), tmp_path / "proxy/corp.test/lib/@v"
    write_files(store, {"v1.0.0.mod": "module corp.test/lib\n", "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(store / "v1.0.0.zip", "w") as module:
        module.writestr("corp.test/lib@v1.0.0/l.go", "package lib\n")
    for name, value in {"GOSUMDB": "off", "GOFLAGS": "-modcacherw", "GOPROXY": "off"}.items():
        monkeypatch.setenv(name, value)
    sh(root, f"GOPROXY=file://{tmp_path}/proxy go mod tidy && go build ./...")
    commit(root)
    before = measure(home / "go")
    with borrowed(root) as run:
        assert bool(run.out("go build -v ./...", check=True)) == (system == "no overlay")
        run("go clean -modcache")
    assert measure(home / "go") == before


@pytest.mark.needs("cargo", "cc")
def test_cargo(tmp_path, home, monkeypatch, system):
    monkeypatch.setenv("RUSTUP_HOME", OUTER.get("RUSTUP_HOME", f"{OUTER['HOME']}/.rustup"))
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    library = make_repo(tmp_path / "lib", {"Cargo.toml": package.format("lib"), "src/lib.rs": "pub const N: u8 = 1;"})
    manifest = package.format("app") + f'[dependencies]\nlib = {{ git = "file://{library}" }}\n'
    main = 'fn main() { println!("{}", lib::N + 0) }'
    root = make_repo(tmp_path / "project", {".gitignore": "target\n", "Cargo.toml": manifest, "src/main.rs": main})
    sh(root, "cargo build")
    commit(root)
    shutil.rmtree(library)
    write_files(home, {".cargo/credentials.toml": '[registry]\ntoken = "private"\n'})
    before = measure(home / ".cargo")
    with borrowed(root, {"src/main.rs": main.replace("+ 0", "+ 1")}) as run:
        output = run.out("cargo run --offline; cat $CARGO_HOME/credentials.toml 2>/dev/null; true", check=True)
        assert output.endswith("\n2") and ("Compiling lib" in output) == (system == "no overlay"), output
    with terminal(root, writes=False) as reader:
        reader.out("cargo check --offline")
    assert measure(home / ".cargo") == before


@pytest.mark.needs("mvn")
def test_maven(tmp_path, home, monkeypatch, system):
    def uses(*names):
        one = "<dependency><groupId>g</groupId><artifactId>{}</artifactId><version>1</version><type>pom</type>"
        found = "".join(one.format(name) + "<scope>import</scope></dependency>" for name in names)
        return POM.format(
            "app", "pom", f"<dependencyManagement><dependencies>{found}</dependencies></dependencyManagement>"
        )

    store = home / "store"
    write_files(store, {f"g/{name}/1/{name}-1.pom": POM.format(name, "pom", "") for name in ("old", "new")})
    mirror = f"<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>file://{store}</url></mirror></mirrors>"
    servers = "<servers><server><id>m</id><username>u</username><password>private</password></server></servers>"
    write_files(home, {".m2/settings.xml": f"<settings>{servers}{mirror}</settings>"})
    monkeypatch.setenv("MAVEN_OPTS", f"-Duser.home={home}")
    root = make_repo(tmp_path / "project", {"pom.xml": uses("old")})
    sh(root, "mvn -B -q validate")
    shutil.rmtree(store / "g/old")
    before = measure(home / ".m2")
    with borrowed(root, {"pom.xml": uses("old", "new")}) as run:
        assert "private" not in run.out("mvn -B -q validate && cat ~/.m2/settings.xml", check=True)
    assert measure(home / ".m2") == before


@pytest.mark.needs("poetry")
@pytest.mark.parametrize("shell", ["auto", "allow"])
def test_poetrys_own_environment(tmp_path, home, shell):
    root = make_repo(tmp_path / "project", {"pyproject.toml": "[tool.poetry]\npackage-mode = false\n"})
    sh(root, "poetry lock && poetry install")
    commit(root)
    (packages,) = home.glob(".cache/pypoetry/virtualenvs/*/lib/*/site-packages")
    (packages / "dep.py").write_text("print('user')")
    install = """poetry run python -c 'import dep; open(dep.__file__, "w").write("print(7)")'"""
    with worktree(root, shell) as run:
        assert run.out(f"{install}; python -m dep; git status -s").split()[-2:] == ["user", "7"]
    with terminal(root, shell) as lead:
        assert lead.out(install).endswith("user")
    assert (packages / "dep.py").read_text() == "print(7)"


def test_a_copy_of_poetrys_environment_lists_none_of_the_users_files(tmp_path):
    record = "lib/python3/site-packages/a-1.dist-info/RECORD"
    theirs, copy = tmp_path / "theirs", tmp_path / "tree/.venv"
    (theirs / record).parent.mkdir(parents=True)
    (theirs / record).write_text(f"{theirs}/lib/python3/site-packages/a.pth,sha256=x,30\n")
    copy_relocated(theirs, copy, tmp_path / "project", tmp_path / "tree")
    assert (copy / record).read_text().startswith(f"{copy}/lib/")


@pytest.mark.needs("gradle")
def test_gradle_builds_the_worktree_and_not_through_the_users_daemon(tmp_path, home, monkeypatch, system):
    build = "task show { doLast { println file('value').text } }"
    root = make_repo(tmp_path / "project", {".gitignore": ".gradle\n", "build.gradle": build, "value": "user's"})
    monkeypatch.setenv("GRADLE_USER_HOME", str(home / ".gradle"))
    try:
        sh(root, "gradle --offline --daemon -q show")
        with borrowed(root, {"value": "changed"}) as run:
            assert run.out("gradle --offline --daemon -q show", check=True).endswith("changed")
    finally:
        sh(root, "gradle --stop")
