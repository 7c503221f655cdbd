"""Other hosts are names that only a stand-in for the user's own proxy knows, or are in network namespaces."""

import asyncio
import base64
import http.server
import io
import os
import socket
import subprocess
import sys
import threading
import time
import zipfile

import pytest

from crew.config.settings import Permissions
from crew.workspace.shell.confinement import User
from tests.support.scratch import commit, write_files
from tests.support.shells import terminal

GET = """python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1], timeout=30).read().decode())'"""


def wheel(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(f"{name}.py", "")
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{name}-1.dist-info/RECORD", "")
    return data.getvalue()


@pytest.fixture
def upstream(monkeypatch):
    """The user's proxy, which answers for every host. `seen` holds what reached it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers["Proxy-Authorization"]))
            name, body = self.path.rstrip("/").rpartition("/")[2], b"hello"
            if "/simple/" in self.path:
                body = f'<a href="http://files.test/{name}-1-py3-none-any.whl">x</a>'.encode()
            elif name.endswith(".whl"):
                body = wheel(name.partition("-")[0])
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def do_CONNECT(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.handle_one_request()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:hunter22@127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.mark.needs("curl")
def test_allowed_hosts_go_through_the_users_proxy_and_others_are_refused_with_the_setting(repo, upstream):
    told = []
    with terminal(repo, user=User(tell=told.append), permissions={"network": ["*.Corp.test", "db.test:81"]}) as run:
        assert run.out(f"{GET} http://a.corp.test/plain; curl -sp http://db.test:81/tunnel") == "hello\nhello"
        for command in (f"{GET} http://other.test/", "curl -sS https://other.test/", "curl -sp http://db.test:82/"):
            done = run(command)
            assert done.code and "add it to permissions.network" in done.output
        assert run(f"curl -s -x 127.0.0.1:{upstream.server_port} http://other.test/").code
        assert run(f"curl -sp --noproxy '' http://127.0.0.1:{upstream.server_port}/").code
        assert "hunter22" not in base64.b64decode(run.out("env | base64")).decode()
    login = f"Basic {base64.b64encode(b'me:hunter22').decode()}"
    assert upstream.seen == [("http://a.corp.test:80/plain", login), ("/tunnel", None)]
    assert "other.test" in told[0]


@pytest.mark.needs("curl")
def test_a_read_only_agent_reaches_only_local_services_even_through_a_writers_proxy(repo, upstream):
    allowed = {"network": ["a.test"]}
    with terminal(repo, permissions=allowed) as run, socket.create_server(("127.0.0.1", 0)) as service:
        port = run.out("echo ${http_proxy##*:}")
        assert run.out(f"curl -s -x 127.0.0.1:{port} http://a.test/") == "hello"  # With no password, as Java's tools.
        with terminal(repo, writes=False, permissions=allowed) as reader:
            reader.out(f"echo x >/dev/tcp/127.0.0.1/{service.getsockname()[1]}; test -z $http_proxy")
            tried = asyncio.to_thread(reader, f"curl -sSf -x 127.0.0.1:{port} http://a.test/")
            assert "407" in run.wait(tried).output
    assert len(upstream.seen) == 1


@pytest.mark.needs("curl", "npm")
def test_a_proxy_that_only_npm_or_pip_has_is_followed_and_is_no_way_out(repo, home, upstream, monkeypatch):
    address = os.environ["http_proxy"]
    for name in [name for name in os.environ if name.lower().startswith(("npm_config_", "pip_", "http"))]:
        monkeypatch.delenv(name)
    pip = f"[global]\r\nproxy = {address.replace('me:', 'py:')}\r\n"
    write_files(home, {".npmrc": f'proxy="{address}"\n', ".config/pip/pip.conf": pip})
    with terminal(repo, permissions={"network": ["*.test"]}) as run:
        run("npm view --registry http://npm.test/ --fetch-retries 0 --no-update-notifier wanted")
        run.out('curl -sf -x "$PIP_PROXY" http://pip.test/')
        assert run(f"curl -s -x 127.0.0.1:{upstream.server_port} http://other.test/").code
    logins = {
        (path.split("/")[2], base64.b64decode(login.split()[1]).decode()) for path, login in upstream.seen if login
    }
    assert ("pip.test:80", "py:hunter22") in logins
    assert {path for path, _ in upstream.seen} & {"/wanted", "http://npm.test:80/wanted"}


@pytest.mark.needs("curl")
def test_a_command_that_gave_up_waiting_hears_the_users_answer(repo, upstream):
    async def slowly(host):
        await asyncio.sleep(2)
        return True

    with terminal(repo, user=User(slowly)) as run:
        assert "a.test is allowed now" in run("curl -s -m 1 http://a.test/").output
        assert run.out("curl -s http://a.test/") == "hello"


def test_a_server_that_a_command_starts_is_reached_from_outside_and_by_the_next_command(repo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with terminal(repo) as run:
        run.wait(run.shell.background(f"python3 -m http.server {port}", tmp_path / "log"))
        run.out(f"until (: >/dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep .1; done")
        assert "greet" in run.out(f"{GET} http://localhost:{port}/app.py")
        socket.create_connection(("127.0.0.1", port)).close()


@pytest.mark.needs("uv")
def test_registries_are_learned_from_the_tools_and_from_committed_lock_files(repo, home, upstream, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    write_files(home, {".config/uv/uv.toml": 'index-url = "http://mirror.test/simple"'})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    lock = '"resolved": "http://locked.test/a.tgz", "url": "http://sponsor.test", "resolved": "git+http://forge.test/b"'
    commit(repo, {"package-lock.json": lock})
    monkeypatch.setenv("npm_config_offline", "true")
    with terminal(repo) as run:
        run.out("""echo '"resolved": "http://planted.test/"' >>package-lock.json""")
        run.out(f"uv pip install --python {sys.executable} --target lib wanted && test -f lib/wanted.py")
        run.out(f"{GET} http://locked.test/")
        for host in ("planted", "sponsor", "forge"):
            assert run(f"{GET} http://{host}.test/").code
    with terminal(repo, permissions={"network": False}) as run:
        assert run(f"{GET} http://locked.test/").code


@pytest.mark.parametrize(
    ("written", "read"),
    [("Open", "open"), (False, "off"), (["off"], "off"), ("a.test, https://B.test/", ["a.test", "b.test"])],
)
def test_the_setting_is_read_as_people_write_it(written, read):
    assert Permissions(network=written).network == read


@pytest.mark.parametrize("written", [True, ["open", "a.test"], ["a.test/path"], {"a": 1}])
def test_what_is_no_host_is_refused(written):
    with pytest.raises(ValueError, match="Write"):
        Permissions(network=written)


PEER = """
import select, socket
tcp, udp = socket.create_server(("", 7000)), socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 7000))
print("ready", flush=True)
while True:
    ready = select.select([tcp, udp], [], [])[0]
    print((tcp.accept()[0] if tcp in ready else udp).recv(99).decode(), flush=True)
"""
SENDS = """
import contextlib, socket, sys
peer, text = ("198.51.100.2", 7000), sys.argv[1].encode()
def unbound(each):
    each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
    fast_open(each)
def fast_open(each):  # It connects with no call of `connect`.
    each.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, bytes([1] + [0] * 15))
    each.sendto(text, socket.MSG_FASTOPEN, peer)
for way in (
    lambda: socket.create_connection(peer, 5).send(text),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(text, peer),
    lambda: fast_open(socket.socket()),
    lambda: unbound(socket.socket()),
):
    with contextlib.suppress(OSError):
        way()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs network namespaces")
@pytest.mark.needs("unshare", "nsenter", "ip")
def test_no_packet_reaches_another_host_unless_the_network_is_open(repo, request, tmp_path):
    if not (tmp_path.parent / "../inside").exists():
        (tmp_path / "inside").touch()
        again = [sys.executable, "-m", "pytest", "-q", "--slow", request.node.nodeid, f"--basetemp={tmp_path}/base"]
        script = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again, "-pno:cacheprovider"]
        done = subprocess.run(script, cwd=request.config.rootpath, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return
    write_files(repo, {"sends.py": SENDS})
    with subprocess.Popen(["unshare", "-n", sys.executable, "-c", PEER], stdout=subprocess.PIPE, text=True) as peer:
        try:
            assert peer.stdout.readline() == "ready\n"
            up = "ip addr add 198.51.100.{0}/24 dev v{0} && ip link set v{0} up"
            link = f"ip link add v1 type veth peer name v2 netns {peer.pid} && {up.format(1)}"
            subprocess.run(f"{link} && nsenter -t {peer.pid} -n sh -c '{up.format(2)}'", shell=True, check=True)
            with terminal(repo) as run, terminal(repo, writes=False, permissions={"network": "open"}) as reader:
                run.out("python3 sends.py confined")
                reader.out("python3 sends.py read-only")
                assert "set permissions.network to open" in run("echo >/dev/tcp/198.51.100.2/7000").output
            with terminal(repo, permissions={"network": "open"}) as run:
                run.out("python3 sends.py open")
            time.sleep(0.5)
        finally:
            peer.kill()
        assert peer.stdout.read().split() == ["open"] * 4
