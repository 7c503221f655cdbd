import contextlib
import os
import shutil
import sys
from unittest import mock

import hypothesis
import pytest

from crew.demo.server import ScriptedServer
from crew.workspace import sandbox
from tests.support import mcp_server, scratch

sys.dont_write_bytecode = False
hypothesis.settings.register_profile(
    "crew", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("crew")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("mounts") and not sandbox.MOUNTS:
        pytest.skip("needs a sandbox with mounts")
    path = f"{scratch.BIN}{os.pathsep}{scratch.OUTER['PATH']}"
    for mark in item.iter_markers("needs"):
        if missing := [program for program in mark.args if not shutil.which(program, path=path)]:
            end = pytest.fail if scratch.OUTER.get("CREW_TESTS_NO_SKIP") == "1" else pytest.skip
            end(f"needs {', '.join(missing)}")


@pytest.fixture(scope="session")
def built_in_servers():
    with mcp_server.serving(mcp_server.built_in, poll=0.2) as server:
        yield server


@pytest.fixture(autouse=True)
def home(tmp_path_factory, built_in_servers):
    """Every test is a new user with no settings and no keys, whose built-in MCP servers are local stand-ins."""
    folder = tmp_path_factory.mktemp("home")
    current = {"PYTEST_CURRENT_TEST": os.environ["PYTEST_CURRENT_TEST"]}
    current |= {f"{name.upper()}_MCP_URL": f"{built_in_servers.url}/{name}" for name in mcp_server.BUILT_IN}
    with mock.patch.dict(os.environ, scratch.clean_environment(folder) | current, clear=True):
        yield folder


@pytest.fixture
def repo(tmp_path, home):
    """A repository with `scratch.FILES` in one commit on main."""
    return scratch.make_repo(tmp_path / "project")


@pytest.fixture
def configure(home):
    """`configure(max_parallel=2)` merges settings into the user's config."""
    return lambda **settings: scratch.configure(home, **settings)


@pytest.fixture
def servers():
    return []


@pytest.fixture
def model(home, servers):
    """`model(script, wire, name="local", **settings)` starts a scripted model and makes `name/m` the user's model."""
    with contextlib.ExitStack() as stack:

        def start(script, wire="openai-compatible", name="local", **settings):
            servers.append(stack.enter_context(ScriptedServer(script)))
            scratch.use_model(home, servers[-1], wire, name, **settings)
            return servers[-1]

        yield start


@pytest.fixture
def crew(repo, servers):
    with scratch.Crew(repo, servers=servers) as command:
        yield command


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """As in most containers: bubblewrap is there, and the kernel refuses it."""
    scratch.write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
