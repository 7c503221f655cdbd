"""web_fetch. Only servers on loopback are fetched from; other addresses go to the pure check alone."""

import gzip
import socket
import ssl
import subprocess
from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.tools.web.addresses import refusal
from tests.support.context import seated
from tests.support.mcp_server import serving
from tests.support.pictures import PNG

PAGE = """<html><head><title>Café</title><style>p {}</style></head><body><nav>Menu</nav><main>
<h2>Retries</h2><p>Set <code>max_retries</code>; see <a href="../more?a=1">more</a>.</p><script>track()</script>
<pre><code class="language-python">if a &lt; b:\n    retry()</code></pre>
<table><tr><th>Key</th></tr><tr><td>3</td></tr></table></main><footer>Legal</footer></body></html>"""


def site(request):
    path, _, query = request.path.partition("?")
    match path:
        case "/docs/page":
            request.reply(200, PAGE.encode("latin-1"), "text/html; charset=latin-1")
        case "/minified":
            page = "<head><title>T</title><main><ul><li>é<li>b</ul><table><tr><th>k<th>v<tr><td>1<td>2</table>"
            request.reply(200, f"{page}<pre>a\n\n\nb</pre>{'<div>' * int(query or 0)}end", "text/html")
        case "/go":
            request.reply(302, Location=query or "/go")
        case "/long":
            request.reply(200, "".join(f"line {n}\n" for n in range(6000)), "text/plain")
        case "/chinese":
            request.reply(200, "数据库迁移\n" * 4000, "text/plain")
        case "/picture":
            request.reply(200, PNG, "application/octet-stream")
        case "/huge":
            request.reply(200, gzip.compress(bytes(21 << 20), 1), "text/plain", Content_Encoding="gzip")
        case _:
            request.reply(404, "No such page", "text/plain")


@pytest.fixture
def server():
    with serving(site) as server:
        yield server


@pytest.fixture
def fetch(repo, server):
    """Fetches as an agent whose user allows `server` alone."""
    with seated(repo, tools=["web_fetch"], settings={"permissions": {"private_hosts": [server.url]}}) as seat:
        yield lambda path, **args: seat("web_fetch", url=server.url + path, **args)


def test_a_page_comes_as_markdown_without_its_furniture(fetch, server):
    assert fetch("/go?/docs/page").text == (
        f"[From {server.url}/docs/page]\n# Café\n\n## Retries\n\nSet `max_retries`; see [more]({server.url}/more?a=1)."
        "\n\n```python\nif a < b:\n    retry()\n```\n\n| Key |\n| --- |\n| 3 |"
    )


def test_a_page_that_leaves_out_end_tags_keeps_its_shape(fetch):
    shaped = "# T\n\n- é\n- b\n\n| k | v |\n| --- | --- |\n| 1 | 2 |\n\n```\na\n\n\nb\n```\n\nend"
    assert fetch("/minified").text == shaped
    assert fetch("/minified?3000").text.endswith("end")


def test_a_long_page_is_fetched_once_and_read_in_parts(fetch, server):
    first, _, onward = fetch("/long").text.rpartition("\n")
    rest = fetch("/long", offset=int(onward.rpartition("=")[2].rstrip(".]"))).text
    assert (first + rest).splitlines() == [f"line {n}" for n in range(6000)] and len(server.requests) == 1


def test_the_caps_hold_for_a_script_with_a_token_to_each_character(fetch, seat, repo):
    first, _, onward = fetch("/chinese").text.rpartition("\n")
    assert 10_000 < len(first) < 12_000 and f"offset={len(first)}." in onward
    for name, text in {"lines.txt": "数据库迁移" * 10 + "\n", "line.txt": "数据库迁移" * 10}.items():
        (repo / name).write_text(text * 1000)
        assert 70_000 < len(seat("read", path=name).text.encode()) <= 75_000
        assert 20_000 < len(seat("bash", command=f"head -c 60000 {name}").text.encode()) <= 24_000


def test_an_image_is_saved_and_each_failure_is_one_error(fetch):
    assert fetch("/picture").media[0].read_bytes() == PNG
    for path, cause in {
        "/absent": "HTTP 404.\nNo such page",
        "/go": "redirects more than",
        "/huge": "over the limit",
        "/go?file:///no-such-file": "not an http or https address",
    }.items():
        assert (result := fetch(path)).error and cause in result.text, path


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_however_it_is_written(repo, server, host):
    with seated(repo, tools=["web_fetch"]) as seat:
        result = seat("web_fetch", url=f"http://{host}:{server.server_port}/docs/page")
    assert result.error and "permissions.private_hosts" in result.text and not server.requests


@pytest.mark.parametrize(
    ("network", "fetched"),
    [([], [True, True, False]), (["docs.test"], [True] * 3), ("open", [True] * 3), ("off", [False] * 3)],
)
def test_an_address_that_could_carry_a_file_needs_an_allowed_host(repo, monkeypatch, network, fetched):
    def unknown(host, *args, **options):
        if host in ("docs.test", b"docs.test"):
            raise socket.gaierror
        return known(host, *args, **options)

    known, link = socket.getaddrinfo, "http://docs.test/" + "a" * 300
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with (
        serving(lambda request: request.reply(200, link, "text/plain")) as proxy,
        seated(repo, tools=["web_fetch"], settings={"permissions": {"network": network}}) as seat,
    ):
        monkeypatch.setenv("http_proxy", proxy.url)
        results = [seat("web_fetch", url=url) for url in ("http://docs.test/?q=retry", link, f"{link}?file=text")]
    assert [not result.error for result in results] == fetched and len(proxy.requests) == sum(fetched)
    assert all("permissions.network" in result.text for result in results if result.error)


def test_a_redirect_is_checked_too(fetch):
    with serving(site) as other:
        assert "private address" in fetch(f"/go?{other.url}/docs/page").text and not other.requests


@pytest.mark.needs("openssl")
def test_https_checks_the_certificate_against_the_name_and_not_the_address(repo, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=tmp_path, check=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with (
        serving(site, tls=tls) as server,
        seated(repo, settings={"permissions": {"private_hosts": "127.0.0.1, ::1"}}) as seat,
    ):

        def fetch(host):
            return seat("web_fetch", url=f"{host}:{server.server_port}/docs/page").text

        assert "certificate" in fetch("localhost")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert "## Retries" in fetch("localhost") and "certificate" in fetch("127.0.0.1")


def test_a_proxy_is_used_and_is_no_way_round_the_check(fetch, server, monkeypatch):
    with serving(site) as other, serving(lambda request: request.reply(302, Location=other.url)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert "private address" in fetch("/docs/page").text
    assert [request.path for request in proxy.requests] == [f"{server.url}/docs/page"] and not server.requests


@pytest.mark.parametrize(
    ("host", "resolved", "allowed", "refused"),
    [
        ("docs.example", "93.184.216.34", [], None),
        ("docs.example", "2606:4700::1", [], None),
        ("docs.example", None, [], None),
        *(("docs.example", at, [], "private") for at in ("10.0.0.1", "100.64.0.1", "0.0.0.0", "::1", "fc00::1")),
        ("wiki", None, [], "private"),
        ("db.internal.", None, [], "private"),
        ("wiki.corp.example", "10.0.0.1", ["*.corp.example"], None),
        ("wiki.corp.example", "10.0.0.1", ["10.0.0.0/8"], None),
        ("wiki.corp.example.net", "10.0.0.1", ["*.corp.example"], "private"),
        ("LOCALHOST", "::1", ["localhost:80"], None),
        ("localhost", "::1", ["localhost:3000"], "private"),
        ("docs.example", "169.254.169.254", ["*", "0.0.0.0/0", "docs.example"], "metadata"),
        ("docs.example", "168.63.129.16", [], "metadata"),
        ("docs.example", "fd00:ec2::254", ["*"], "metadata"),
        ("169.254.1.2", "169.254.1.2", ["169.254.1.2"], None),
    ],
)
def test_the_address_check(host, resolved, allowed, refused):
    why = refusal(host, 80, resolved, allowed)
    assert refused in why if refused else why is None


@given(st.one_of(st.ip_addresses(network=n) for n in ("10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12")))
def test_no_ipv6_form_hides_a_private_address(address):
    for form in (f"::ffff:{address}", f"64:ff9b::{address}", f"::{address}", 0x2002 << 112 | int(address) << 80):
        assert refusal("docs.example", 80, str(IPv6Address(form)), [])
