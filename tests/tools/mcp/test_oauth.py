"""OAuth, against an authorization server on loopback that checks PKCE and rotates refresh tokens."""

import base64
import hashlib
import json
import secrets
import sys
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.context import seated
from tests.support.mcp_server import described, over_http, serving


class Authority:
    def __init__(self):
        self.access = self.refresh = self.asked = None
        self.mcp = over_http(described("whoami"))

    def __call__(self, request):
        url, path = request.server.url, urlsplit(request.path)
        form = dict(parse_qsl(path.query or request.body.decode()))
        if path.path == "/mcp":
            if self.access and request.headers["Authorization"] == f"Bearer {self.access}":
                return self.mcp(request)
            return request.reply(401, WWW_Authenticate=f'Bearer resource_metadata="{url}/resource"')
        if path.path == "/resource" or "oauth-protected-resource" in path.path:
            return request.reply(200, {"resource": f"{url}/mcp", "authorization_servers": [url]})
        if path.path == "/.well-known/oauth-authorization-server":
            ends = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "registration")}
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            return request.reply(200, {"issuer": url, **ends, **supported})
        if path.path == "/registration":
            return request.reply(201, json.loads(request.body) | {"client_id": "registered"})
        if path.path == "/authorization":
            self.asked = form
            return request.reply(
                302, Location=f"{form['redirect_uri']}?{urlencode({'code': 'c', 'state': form['state']})}"
            )
        if path.path != "/token":
            return request.reply(404)
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        if proof.decode() != self.asked["code_challenge"] and form.get("refresh_token", "") != self.refresh:
            return request.reply(400, {"error": "invalid_grant"})
        self.access, self.refresh = secrets.token_hex(), secrets.token_hex()
        return request.reply(200, {"access_token": self.access, "refresh_token": self.refresh, "token_type": "Bearer"})


@pytest.mark.slow
@pytest.mark.parametrize("oauth", [None, {"client_id": "ours", "scopes": ["read"]}])
def test_sign_in_use_refresh_and_sign_out(crew, repo, configure, tmp_path, home, oauth):
    browser = tmp_path / "browser"
    browser.write_text(f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])\n")
    browser.chmod(0o755)
    with serving(authority := Authority()) as server:
        settings = {"mcp": {"work": {"url": f"{server.url}/mcp", "oauth": oauth}}}
        configure(**settings)

        def whoami():
            with seated(repo, settings=settings) as seat:
                return seat("tools", name="work.whoami", args={}).text

        assert "crew mcp login work" in whoami() and authority.asked is None
        assert "needs sign-in" in crew("mcp", "list", "work").out
        result = crew("mcp", "login", "work", env={"BROWSER": browser})
        assert result.code == 0, result
        assert authority.asked["client_id"] == ("ours" if oauth else "registered")
        assert authority.asked.get("scope") == ("read" if oauth else None)
        assert whoami() == "whoami got {}"
        authority.access = None
        assert whoami() == "whoami got {}"
        (store,) = home.rglob("oauth.sqlite3")
        assert store.stat().st_mode & 0o077 == 0
        assert crew("mcp", "logout", "work").code == 0
        assert "crew mcp login work" in whoami()
