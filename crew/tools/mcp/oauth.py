"""OAuth for remote servers. Only `crew mcp login` opens a browser; a run uses and refreshes the stored tokens."""

import os
from dataclasses import replace

from mcp.client.oauth import FileOAuthStore, OAuthApp, RegisteredClient, ServerSettings, UserAuth

from crew import paths
from crew.config.settings import McpServer, OAuth
from crew.errors import Refused


def _auth(url: str, settings: ServerSettings) -> UserAuth:
    store = FileOAuthStore(paths.state_home() / "oauth-1", encryption_key=None)
    return OAuthApp("crew", store=store, server_settings={url: settings}).auth(url, user_id="local")


async def authorizer(spec: McpServer) -> UserAuth:
    """Adds the stored token to requests, if there is one."""
    url, oauth = str(spec.url), spec.oauth or OAuth()
    settings = ServerSettings(scopes=oauth.scopes or None, issuer=oauth.issuer)
    if oauth.callback_port:
        returns_to = f"http://localhost:{oauth.callback_port}/callback"
        settings = replace(settings, redirect_uri=returns_to, allow_fixed_redirect_uri=True)
    if oauth.client_id:
        secret = os.environ.get(oauth.client_secret_env or "")
        if oauth.client_secret_env and not secret:
            raise Refused(f"It needs the environment variable {oauth.client_secret_env}, which is not set. Export it.")
        issuer = oauth.issuer or (await _auth(url, settings).discover()).authorization_server.issuer
        if secret and not oauth.issuer:
            raise Refused(f"A client's secret goes only where you say. If {issuer} is right, set it as oauth.issuer.")
        settings = replace(
            settings, client=RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=secret)
        )
    return _auth(url, settings)
