"""Serving the app to a browser. Whoever reaches it can run commands as the user, so every request is checked."""

import asyncio
import errno
import secrets
import shlex
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path
from string import Template

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler
from textual_serve.server import Server

from crew.errors import Refused
from crew.journal import locks
from crew.journal.store import Journal

FIRST_PORT = 4477
PORTS_TRIED = 100


def _listen(port: int | None) -> socket.socket:
    for number in range(FIRST_PORT, FIRST_PORT + PORTS_TRIED) if port is None else [port]:
        try:
            return socket.create_server(("127.0.0.1", number))
        except OSError as error:
            if error.errno not in {errno.EADDRINUSE, errno.EACCES}:
                raise
    raise Refused(f"Port {port or FIRST_PORT} is in use or reserved. Name another with --port.")


class WebServer(Server):
    """textual-serve's terminal, behind a token and with a page of crew's own."""

    def __init__(self, root: Path, port: int) -> None:
        super().__init__(f"exec {shlex.quote(sys.executable)} -P -m crew.tui.web", "127.0.0.1", port)
        self.root, self.token = root, secrets.token_urlsafe(24)
        self.one_time_token: str | None = None
        """Good for one visit. A browser's command line, which other users can read, gets it in place of the token."""
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self._sockets: set[web.WebSocketResponse] = set()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        # A cookie would also go to every other port of this host, so each address carries the token.
        app.router.add_get("/", self._page)
        app.router.add_get(f"/{self.token}/ws", self.handle_websocket)
        app.router.add_static(f"/{self.token}/static", self.statics_path)
        app.on_shutdown.append(self._close_sockets)
        app.cleanup_ctx.append(self._attending)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if host not in self._hosts or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="crew answers only its own page, on this machine.\n")
        given = request.query.get("token", "") if request.path == "/" else request.path[1:].partition("/")[0]
        if self.one_time_token and _same(given, self.one_time_token):
            self.one_time_token = None
            raise web.HTTPFound(f"/?token={self.token}")
        if not _same(given, self.token):
            raise web.HTTPForbidden(text="Open the whole address that `crew web` printed, with its token.\n")
        return await handler(request)

    async def _page(self, request: web.Request) -> web.Response:
        template = Template((Path(__file__).parent / "page.html").read_text(encoding="utf-8"))
        policy = (
            f"default-src 'none'; script-src 'self' 'nonce-{self.token}'; style-src 'self' 'unsafe-inline'; "
            "font-src 'self'; img-src data:; "
            f"connect-src ws://{request.host}; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
        )
        return web.Response(
            text=template.substitute(host=request.host, token=self.token),
            content_type="text/html",
            headers={"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"},
        )

    async def _process_messages(self, websocket: web.WebSocketResponse, app_service: object) -> None:
        self._sockets.add(websocket)
        try:
            await super()._process_messages(websocket, app_service)  # type: ignore[arg-type]
        finally:
            self._sockets.discard(websocket)

    async def _close_sockets(self, app: web.Application) -> None:
        await asyncio.gather(*(each.close(code=WSCloseCode.GOING_AWAY) for each in self._sockets))

    async def _attending(self, app: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(_attend(Journal(self.root)))
        yield
        task.cancel()


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


async def _attend(journal: Journal) -> None:
    """With no page open, a question would end a run that the app started. This keeps the rest of its agents running."""
    seen: set[str] = set()
    with ExitStack() as locked:
        while True:
            for run in [run for run in journal.runs()[:10] if run not in seen and journal.is_live(run)]:
                seen.add(run)
                if journal.state(run).request.approve_plan:
                    locked.enter_context(locks.attend(journal.run_folder(run)))
            await asyncio.sleep(0.25)


def serve(root: Path, port: int | None, *, open_browser: bool) -> None:
    """Until Ctrl-C."""
    listener = _listen(port)
    server = WebServer(root, listener.getsockname()[1])
    print(f"{server.public_url}/?token={server.token}", flush=True)
    print("Anyone with this address can act as you. Ctrl-C ends the server; runs carry on.", file=sys.stderr)
    if open_browser:
        server.one_time_token = secrets.token_urlsafe(24)
        threading.Thread(
            target=webbrowser.open, args=[f"{server.public_url}/?token={server.one_time_token}"], daemon=True
        ).start()
    web.run_app(server.application(), sock=listener, print=None, access_log=None, shutdown_timeout=3)
