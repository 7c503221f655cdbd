"""Connecting, and what is said when that cannot be done."""

import socket

import pytest

from crew import __version__
from crew.config.load import load
from crew.engine.remote import protocol
from crew.errors import Refused
from tests.support import scratch
from tests.support.gateway import gateway
from tests.support.plans import plan_file, writer

KEY = "dummy-key-for-the-cluster"


@pytest.fixture
def nowhere():
    """An address of the test's own, at which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_without_workers_temporal_is_not_imported(crew, repo, model):
    model(writer)
    result = crew("team", "run", plan_file(repo, "a"), env={"PYTHONPROFILEIMPORTTIME": 1})
    assert result.code == 0, result
    assert "crew.engine.executor" in result.err
    assert "temporalio" not in result.err
    assert "crew.engine.remote." not in result.err


@pytest.mark.parametrize(
    ("own", "ordered", "shell"),
    [("auto", "allow", "auto"), ("allow", "auto", "allow"), ("allow", "ask", "ask"), ("deny", "allow", "deny")],
)
def test_an_order_can_narrow_what_a_worker_permits_and_never_widen_it(repo, own, ordered, shell):
    config = load(repo, {"permissions": {"shell": own}, "disabled_tools": ["web_fetch"]})
    theirs = {
        "permissions": {"allow": ["docker"]},
        "providers": {"openai": {"api_key_env": "OTHER"}},
        "max_attempts": 7,
    }
    order = {"version": __version__, "settings": theirs, "shell": ordered, "disabled_tools": ["mcp"]}
    order |= {"agents": {}, "instructions": ""}

    settings = protocol.config_under(order, config, 4).settings

    assert (settings.permissions.shell, settings.permissions.allow, settings.providers) == (shell, [], {})
    assert (settings.disabled_tools, settings.max_attempts) == (["web_fetch", "mcp"], 7)
    with pytest.raises(Refused, match="Install the same"):
        protocol.config_under(order | {"version": "0"}, config, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"git_remote": None}, 2, "Workers need `workers.git_remote`"),
        ({"api_key_env": "CLUSTER_KEY"}, 2, "CLUSTER_KEY is not set"),
        ({"tls": {"cert": "client.pem"}}, 2, "needs both `cert` and `key`"),
        ({"tls": {"ca": "missing.pem"}}, 2, "cannot read missing.pem"),
        ({}, 3, "cannot be used"),
    ],
)
def test_settings_that_cannot_work_are_named_before_anything_is_spent(
    crew, repo, model, configure, nowhere, settings, code, words
):
    server = model(writer, workers={"temporal": nowhere, "git_remote": str(repo.parent / "remote.git")} | settings)
    run, worker = crew("team", "run", plan_file(repo, "a"), "--json"), crew("worker")
    assert (run.code, words in run.json["reason"]) == (code, True), run
    assert worker.code != 0
    assert words in " ".join(worker.err.split()), worker
    assert "Traceback" not in run.err + worker.err
    assert not server.requests


@pytest.mark.slow
@pytest.mark.needs("temporal")
def test_a_wrong_remote_or_namespace_is_named(crew, repo, model, fleet, configure):
    model(writer)
    for wrong, words in [({"git_remote": str(repo / "none")}, "git_remote"), ({"namespace": "absent"}, "absent")]:
        configure(workers=fleet.settings | wrong)
        run, worker = crew("team", "run", plan_file(repo, "a"), "--json"), crew("worker")
        assert (run.code, words in run.json["reason"]) == (3, True), run
        assert (worker.code != 0, words in worker.err) == (True, True), worker


@pytest.mark.slow
@pytest.mark.needs("temporal", "openssl")
def test_tls_with_a_client_certificate_and_an_api_key(crew, repo, model, fleet, configure, tmp_path, temporal):
    server = model(writer)
    with gateway(tmp_path, temporal) as (address, calls):
        files = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
        tls = {name: str(tmp_path / file) for name, file in files.items()}
        fleet.settings |= {"temporal": address, "api_key_env": "CLUSTER_PASS"}
        configure(workers=fleet.settings)
        hidden = f'test -z "$CLUSTER_PASS" && grep -q BEGIN {tls["cert"]} && ! grep -q BEGIN {tls["key"]}'
        plan = plan_file(repo, {"id": "a", "verify": hidden})
        env = {"CLUSTER_PASS": KEY, "CERTIFICATES": tmp_path}  # The sandbox shows a folder of /tmp that is named.

        result = crew("team", "run", plan, "--json", env=env)
        assert (result.code, calls) == (3, []), result
        assert "UnknownIssuer" in result.json["reason"]

        fleet.settings["tls"] = tls
        configure(workers=fleet.settings)
        fleet.start(server, "w1", env=env)
        result = crew("resume", "--json", env=env)
        assert (result.code, result.json["files"]) == (0, ["a.txt"]), result
        fleet.workers["w1"].kill()

    assert {headers.get("authorization") for headers in calls} == {f"Bearer {KEY}"}
    assert KEY not in result.out + result.err + fleet.log("w1") + scratch.git(repo, "log", "--all", "--format=%B")


def test_doctor_says_in_plain_words_that_temporal_is_not_there(crew, configure, nowhere, tmp_path):
    configure(workers={"temporal": nowhere, "git_remote": str(tmp_path)})
    system = {finding["name"]: finding for finding in crew("doctor", "--json").json["system"]}
    assert system["workers"]["state"] == "problem"
    assert f"Temporal at {nowhere} cannot be used: Connection refused\n" in system["workers"]["detail"]
    assert "crew init" in system["checks"]["fix"]
