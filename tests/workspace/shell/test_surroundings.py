"""Variables, sockets and servers that a check finds, or is told that it lacks."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import time

import pytest

from tests.support.scratch import commit
from tests.support.shells import borrowed, terminal

LOCAL = ["postgres://u:hunter22@127.0.0.1:5432/t", "redis://:hunter22@localhost", "postgres://u:hunter22@/t?host=/run"]
REMOTE = ["postgres://u:hunter22@db", "mongodb://u:hunter22@localhost,db/t", "postgres://u:hunter22@localhost?host=db"]


def test_local_urls_pass_and_other_secrets_are_named_until_the_user_passes_them(repo, monkeypatch):
    variables = {f"URL{n}": url for n, url in enumerate([*LOCAL, *REMOTE])} | {"API_KEY": "x", "OTHER_TOKEN": "y"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    commit(repo, {"settings.py": "URL0, URL3, API_KEY", "README.md": "OTHER_TOKEN"})
    with terminal(repo) as run:
        done = run("compgen -e", check=True)
        assert variables.keys() & done.output.split() == {"URL0", "URL1", "URL2"}
        assert "mentions: API_KEY, URL3. Name any" in done.hints[0]
    with terminal(repo, workspace={"env": "API_KEY, URL3"}) as run:
        done = run('test "$API_KEY" -a "$URL3"', check=True)
        assert (done.code, done.hints) == (0, ())


def test_a_socket_in_tmp_is_named_with_the_setting_that_shows_it(repo):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as service:
        service.bind(path := f"{folder}/db.sock")
        service.listen()
        commit(repo, {"t.py": f"import socket\nprint({path!r})\nsocket.socket(socket.AF_UNIX).connect({path!r})"})
        with borrowed(repo) as run:
            assert f"{path}. To use it, add it to permissions.write" in run("python3 t.py", check=True).output
        with borrowed(repo, permissions={"write": path}) as run:
            run.out("python3 t.py", check=True)


@pytest.mark.needs("ruff")
def test_a_read_only_agent_can_lint(repo):
    with terminal(repo, writes=False) as run:
        assert run.out("ruff check --select E9 .") == "All checks passed!"


@contextlib.contextmanager
def dev_server(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = f"{sys.executable} -m http.server -b 127.0.0.1 {port}"
    with subprocess.Popen(serve.split(), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield port, serve
        finally:
            server.kill()


@pytest.mark.mounts
def test_a_check_that_would_reuse_the_users_dev_server_starts_its_own(repo):
    commit(repo, {"page": "old"})
    with dev_server(repo) as (port, serve):
        up = f"(: > /dev/tcp/127.0.0.1/{port}) 2>/dev/null"
        get = f"""python3 -c 'import urllib.request as u; print(u.urlopen("http://127.0.0.1:{port}/page").read())'"""
        for text in ("new", "newer"):
            with borrowed(repo, {"page": text}) as run:
                check = f"{up} || {{ {serve} >/dev/null 2>&1 & until {up}; do sleep .1; done; }}; {get}"
                assert run.out(check, check=True) == f"b'{text}'"
        with borrowed(repo, {"page": "new"}) as run:
            done = run(get, check=True)
            assert done.code == 0 and "tested your files and not the change" in done.hints[0]
